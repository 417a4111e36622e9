"""Which calls a hook is for: its group's `matcher`, and its own `if`."""

import re
from collections.abc import Iterable
from pathlib import Path

from tui_agent.core.action import CommandPermission, Permission, Risk, files_of
from tui_agent.core.approval import ToolUse
from tui_agent.core.errors import AgentError
from tui_agent.core.policy.rules import Rule, Rules, matches
from tui_agent.workspace.paths import PATH_RULES, READERS, WRITERS

ALIASES = {
    "shell": ("Bash",),
    "read_file": ("Read",),
    "write_file": ("Write", "apply_patch"),
    "edit_file": ("Edit", "MultiEdit", "apply_patch"),
    "search": ("Grep",),
    "list_dir": ("LS", "Glob"),
    "web_fetch": ("WebFetch",),
    "delegate": ("Agent", "Task"),
    "skill": ("Skill",),
}
"""Our tools as existing hooks know them. The first name is the one that a hook is told."""

BUILT_IN = (*ALIASES, "ask_user", "calculator", "memory", "plan")

_CLAUDE_ONLY = ("NotebookEdit", "NotebookRead", "PowerShell", "Monitor", "WebSearch", "TodoWrite", "ExitPlanMode")
"""Claude Code's tools that we lack. Beside a tool of ours in a list, they are no mistake."""

_FAMILIES = {"edit": WRITERS, "read": READERS}
"""With a path, Claude Code's `Edit` and `Read` rules are about every tool that changes or reads it."""

_EXPANSION = re.compile(r"[$`{*?\[~]|[<>]\(")
_LOOSE_GIT_OPTION = re.compile(r"""\bgit (?>-[Cc] \S+ |-\S+ )*(?:-[Cc] |-)[^\s"']*[$`]""")
"""Unquoted, the `$dir` of `git -C $dir status` can split into several words, and so supply the subcommand."""


def names_of(tool: str) -> tuple[str, ...]:
    """Every name by which a hook may ask for `tool`."""
    return (tool, *ALIASES.get(tool, ()))


class HookMatcher:
    """A list of tool names, or else a regular expression. One that has a `fault` matches every tool."""

    def __init__(self, text: str) -> None:
        self.text = text.strip()
        self.fault = ""
        self._names: list[str] = []
        self._expression = ""
        if re.fullmatch(r"[\w|, -]+", self.text):
            self._names = re.findall(r"[\w-]+", self.text)
        elif self.text != "*":
            try:
                self._expression = re.compile(self.text).pattern
            except re.error as error:
                self.fault = str(error)

    def matches(self, tool: str) -> bool:
        if self._names:
            return any(_is_name_of(name, tool) for name in self._names)
        # Case is ignored only from a name's start, or `Read.*` would match `mcp__chat__thread`.
        return any(
            re.search(self._expression, name) or re.match(self._expression, name, re.IGNORECASE)
            for name in names_of(tool)
        )

    def unmatched(self, tools: Iterable[str]) -> list[str]:
        """The parts that match none of `tools`, and do not look meant for an MCP server's, which are known later."""
        tools = list(tools)
        matched = any(map(self.matches, tools))
        if not self._names:
            for_mcp = "mcp" in self.text.lower() or "__" in self.text or self.text.startswith(".*")
            return [] if matched or for_mcp else [self.text]
        names = [name for name in self._names if not name.lower().startswith("mcp__")]
        if matched or names != self._names:
            names = [name for name in names if name not in _CLAUDE_ONLY]
        return [name for name in names if not any(_is_name_of(name, tool) for tool in tools)]


class Condition:
    """A hook's `if`: one rule, in our spelling or Claude Code's, that reaches as wide as a deny rule."""

    def __init__(self, text: str) -> None:
        self.rule = Rule.parse(text)
        if re.match(r"[^(]*\)\s*(&&|\|\|?|,)?\s*[\w-]+\(", self.rule.pattern):
            raise AgentError(f"{text!r} is more than one rule. Write one hook for each.")

    def names(self, tool: str) -> bool:
        """Whether some call of `tool` can meet this."""
        if self.rule.pattern and tool in _FAMILIES.get(self.rule.tool.lower(), ()):
            return True
        return _is_name_of(self.rule.tool, tool)

    def holds(self, use: ToolUse, root: Path) -> bool:
        """Whether the call meets this. Where that cannot be told it does, so that a guard gets its say."""
        if not self.names(use.tool):
            return False
        pattern, permissions = self.rule.pattern, use.action.permissions
        if not pattern or use.tool == "delegate":  # `Agent(Explore)` names a kind of sub-agent, and we have one kind
            return True
        if use.tool in PATH_RULES:
            # To Claude Code, `/src` starts at the project and `//src` at the file system's root.
            globs = [pattern, f".{pattern}"] if re.match("/[^/]", pattern) else [pattern]
            rules = Rules(root, [f"read_file({glob})" for glob in globs], PATH_RULES)
            return any(rules.denying_path(path, "read") for file in files_of(permissions) for path in file.paths)
        if pattern.endswith(":*"):
            pattern = pattern.removesuffix(":*") + " *"
        if use.tool == "web_fetch":
            pattern = pattern.removeprefix("domain:")
        if any(_may_turn_out(pattern, part) for part in permissions if isinstance(part, CommandPermission)):
            return True
        target = str(use.arguments.get("name")) if use.tool == "skill" else use.action.target
        as_deny_rule = Rules(root, [f"*({pattern})"], path_rules={})
        return as_deny_rule.denying(use.tool, (*permissions, Permission(Risk.NONE, target))) is not None


def _is_name_of(name: str, tool: str) -> bool:
    rule = Rule(name.lower())
    return any(rule.names(known.lower()) for known in names_of(tool))


def _may_turn_out(pattern: str, permission: CommandPermission) -> bool:
    """Whether a part of a command line could match once it runs, as `git $verb` could match `git push *`."""
    if permission.unparsed:
        return True
    commands = permission.aliases
    if any(command.startswith("xargs ") for command in commands):
        commands = tuple(f"{command} $input" for command in commands)
    elif not permission.opaque:
        return False
    if _LOOSE_GIT_OPTION.search(permission.subject):
        commands = (*commands, "git $words")
    program = pattern.partition(" ")[0]
    return any(matches(f"{program} *", command) and _may_expand_to(pattern, command) for command in commands)


def _may_expand_to(pattern: str, command: str) -> bool:
    """Whether `command` has an expansion, and the text before it agrees with the pattern's literal start."""
    expansion = _EXPANSION.search(command)
    if not expansion:
        return False
    known = command[: expansion.start()]
    start, star, _ = pattern.partition("*")
    if star:
        return start.startswith(known) or known.startswith(start)
    return f"{pattern} ".startswith(known)
