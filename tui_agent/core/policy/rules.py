"""Allow and deny rules: `tool` or `tool(pattern)`."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from tui_agent.core.action import Access, CommandPermission, PathPermission, Permission, files_of
from tui_agent.core.errors import AgentError
from tui_agent.core.globs import Matcher, literal_path, matcher

SANDBOX = "sandbox"
"""In a rule, this stands for a command that runs in the sandbox."""

_SYNTAX = re.compile(r"([\w.*-]+)(?:\((.+)\))?", re.DOTALL)
_WILDCARD = re.compile(r"(?<!\\)[*?\[]")


class Rule(Struct, frozen=True):
    """For a file tool the pattern is a path glob. For any other it is text in which `*` matches anything."""

    tool: str
    pattern: str = ""

    @classmethod
    def parse(cls, text: str) -> "Rule":
        match = _SYNTAX.fullmatch(text.strip())
        if not match or (match[2] is not None and not match[2].strip()):
            raise AgentError(f"{text!r} is not a rule. Write tool or tool(pattern), such as 'shell(pytest *)'.")
        return cls(match[1], (match[2] or "").strip())

    def __str__(self) -> str:
        return f"{self.tool}({self.pattern})" if self.pattern else self.tool

    @property
    def confines(self) -> bool:
        return self.tool == SANDBOX and bool(self.pattern)

    def names(self, tool: str) -> bool:
        """Whether the rule is about `tool`. `mcp__server` stands for all of that server's tools."""
        return matches(self.tool, tool) or (self.tool.startswith("mcp__") and tool.startswith(self.tool + "__"))


def matches(pattern: str, text: str) -> bool:
    r"""Match with `*` for anything and `\*` for a star. `git log *` also matches plain `git log`."""
    return _text_pattern(pattern).fullmatch(text) is not None


def literal(text: str) -> str:
    """The text pattern that matches only `text`."""
    return text.replace("*", r"\*")


class Rules:
    """The deny rules in force, and how any rule applies in the workspace at `root`.

    A deny rule that `path_rules` names is about paths, and binds every tool.
    """

    def __init__(self, root: Path, deny: Iterable[str], path_rules: Mapping[str, Access]) -> None:
        self.root = root
        self.deny = [Rule.parse(text) for text in deny]
        self.on_paths = [
            (rule, path_rules[rule.tool]) for rule in self.deny if rule.pattern and rule.tool in path_rules
        ]

    def denying_path(self, path: Path | str, access: Access) -> Rule | None:
        """The rule that forbids this absolute path to every tool. What may not be read may not be written either."""
        for rule, denied in self.on_paths:
            if (denied == "read" or access == "write") and _denied(self.root, rule.pattern)(_folded(f"{path}/")):
                return rule
        return None

    def denying(self, tool: str, permissions: Sequence[Permission]) -> Rule | None:
        """The rule that forbids a call with these permissions."""
        is_command = any(isinstance(permission, CommandPermission) for permission in permissions)
        own = [rule for rule in self.deny if rule.names(tool) or (rule.confines and is_command)]
        if any(isinstance(permission, PathPermission) for permission in permissions):
            globs = {rule for rule, _ in self.on_paths}
            own = [rule for rule in own if rule not in globs]
        texts = [text for permission in permissions for text in (permission.subject, *permission.aliases)]
        for rule in own:
            if not rule.pattern or any(matches(rule.pattern, text) for text in texts):
                return rule
        found = (self.denying_path(path, file.access) for file in files_of(permissions) for path in file.paths)
        return next(filter(None, found), None)

    def covers(self, rule: Rule, tool: str, permission: Permission) -> bool:
        """Whether the allow rule `rule`, which is about this call of `tool`, grants `permission`."""
        if isinstance(permission, PathPermission) and rule.tool == tool:
            root = literal_path(str(self.root))
            pattern = os.path.normpath(os.path.join(root, os.path.expanduser(rule.pattern)))
            is_named = pattern.removeprefix(f"{root}/").startswith(permission.required_prefix)
            return is_named and bool(_at_or_below(pattern)(f"{permission.paths[0]}/"))
        matches_anything = rule.pattern in ("", "*")
        if isinstance(permission, CommandPermission):
            if (permission.exact and not rule.confines) or (permission.opaque and not matches_anything):
                return False
            if matches_anything:
                return True
        pattern = rule.pattern or "*"
        return pattern.startswith(permission.required_prefix) and matches(pattern, permission.subject)


@cache
def _text_pattern(pattern: str) -> re.Pattern[str]:
    stem = pattern.removesuffix(" *")
    parts = [re.escape(part.replace(r"\*", "*")) for part in re.split(r"(?<!\\)\*", stem)]
    # Atomic groups keep a pattern with many stars from backtracking without end.
    middle = "".join(f"(?>.*?{part})" for part in parts[1:-1])
    body = parts[0] + middle + (f".*{parts[-1]}" if len(parts) > 1 else "")
    return re.compile(body + ("( .*)?" if stem != pattern else ""), re.DOTALL)


@cache
def _at_or_below(*globs: str) -> Matcher:
    """Matches `path + "/"` for a path that one of these absolute globs names, and for all below it."""
    return matcher(f"{os.path.normpath(glob).rstrip('/')}/**" for glob in globs)


def _folded(path: str) -> str:
    """One form for the spellings that name one file on a case-insensitive file system, as on macOS."""
    return unicodedata.normalize("NFC", path).lower()


@cache
def _denied(root: Path, pattern: str) -> Matcher:
    """A deny pattern reaches wide: a bare name at any depth, and the real place behind any link that it names."""
    pattern = os.path.expanduser(pattern).rstrip("/") or "/"
    names = pattern.split("/")
    fixed = next((index for index, name in enumerate(names) if _WILDCARD.search(name)), len(names))
    stem = re.sub(r"\\(.)", r"\1", "/".join(names[:fixed])) or ("/" if pattern.startswith("/") else "")
    places = {os.path.join(root, stem), os.path.realpath(root / stem)}
    globs = {os.path.join(literal_path(place), *names[fixed:]) for place in places}
    if len(names) == 1:
        globs.add(os.path.join(literal_path(str(root)), "**", pattern))
    return _at_or_below(*map(_folded, globs))
