"""How rules meet a command: the spellings that a deny rule sees, and the allow rule to offer."""

import os
import re
from collections.abc import Sequence

from tui_agent.core.action import CommandPermission, Risk
from tui_agent.core.policy.rules import literal
from tui_agent.shell.analysis import programs
from tui_agent.shell.analysis.git_commands import subcommand_at
from tui_agent.shell.analysis.parse import Word
from tui_agent.shell.analysis.programs import Effect

_STARTS = 12  # words that a wrapped command may start at
_SUBCOMMAND = re.compile(r"[a-z][a-z:-]*")
_GROUPS = ("run", "compose", "stash", "remote", "submodule", "worktree", "pip", "mod", "tool", "container", "image")
_RUNS_ANYTHING = ("run", "exec", "x", "dlx", "api", "config", "foreach", "rebase", "bisect", "rm", "delete", "destroy")


def aliases(values: Sequence[str], start: int) -> tuple[str, ...]:
    """A command without its quotes, its program's folder, git's own options and what wraps the word at `start`.

    A wrapper may have options that we do not know, so any of the words just behind one is taken as a start.
    """
    spellings = []
    starts = {start, *range(_STARTS)} if start else {0}
    for index in sorted(index for index in starts if index < len(values)):
        name, args = os.path.basename(values[index]), values[index + 1 :]
        spellings += [[values[index], *args], [name, *args]]
        if name == "git":
            spellings.append([name, *args[subcommand_at(args) :]])
    return tuple(dict.fromkeys(map(" ".join, spellings)))


def loose_aliases(text: str) -> tuple[str, ...]:
    """Whatever looks like a command in text that could not be parsed."""
    pieces = re.split(r"[;&|(){}`\n]", re.sub(r"""\\\n|["'\\]""", "", text))
    return tuple(alias for piece in pieces for alias in aliases(piece.split(), 1))


def narrowest_pattern(
    permission: CommandPermission, words: Sequence[Word], start: int, effect: Effect, cwd: str
) -> str | None:
    """The program, its subcommands and `*`; or only this very command, where a wildcard would allow too much."""
    if permission.opaque:
        return None
    risky = effect.warning or effect.flag or effect.destroys or start == len(words)
    length = 0 if risky else _stem(words[start:], effect, cwd)
    if not length:
        return literal(permission.subject)
    return literal(" ".join(word.text for word in words[: start + length])) + " *"


def _stem(words: Sequence[Word], effect: Effect, cwd: str) -> int:
    """How many words say what a command is, or 0 if no start of it does."""
    name, *args = (word.value for word in words)
    name = os.path.basename(name)
    if programs.INTERPRETERS.fullmatch(name):
        if name.startswith(("python", "pypy")) and args[:1] == ["-m"] and args[1:]:
            length = _stem(words[2:], effect, cwd)
            return 2 + length if length else 0
        return 2 if args and os.path.isfile(os.path.join(cwd, args[0])) else 0
    if not programs.FAMILIES.fullmatch(name):
        is_subcommand = args and _SUBCOMMAND.fullmatch(args[0]) and not os.path.lexists(os.path.join(cwd, args[0]))
        return 2 if is_subcommand and effect.risk is Risk.COMMAND and not effect.writes else 1
    depth = 2 if name in ("gh", "aws", "gcloud") or (args and args[0] in _GROUPS) else 1
    stem = args[:depth]
    named = len(stem) == depth and all(map(_SUBCOMMAND.fullmatch, stem))
    return 1 + depth if named and stem[-1] not in _RUNS_ANYTHING else 0
