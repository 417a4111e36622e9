"""Programs that run other commands: `env`, `timeout`, `xargs`, `bash -c`, `find -exec` and the like."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.action import Risk
from tui_agent.shell.analysis.parse import LinePart, Word, parse
from tui_agent.shell.analysis.places import UNKNOWN
from tui_agent.shell.analysis.programs import SHELLS, Effect, effect, first, operands

_WRAPPERS = {  # each with its options that take a value
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "npx", "bunx", "uvx"), "(?!)"),
    **dict.fromkeys(("poetry run", "pipenv run", "pdm run", "pipx run", "bundle exec", "pnpm exec", "npm exec"), "-p"),
    **dict.fromkeys(("sudo", "doas"), "-[ugCDhpRT]"),
    **dict.fromkeys(("nice", "ionice", "watch"), "-[nc]"),
    "uv run": "-p|--(with|python|extra|group|package|project)",
    "env": "-u",
    "exec": "-a",
    "time": "-f",
    "stdbuf": "-[ioe]",
    "timeout": "-[sk]",
    "xargs": "-[EILPdns]",
}
_TRANSPARENT = ("command", "nice", "time", "timeout", "xargs")  # they add nothing to what their command can do
_OBSCURING = re.compile(r"env -(\w*[SC]|-split|-chdir)|time -(\w*[oa]|-[oa])|xargs -(\w*a|-arg)")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[.*\])?\+?=")
_HIJACKING = re.compile(r"(PATH|ENV|BASH\w*|IFS|SHELLOPTS|PS4|HOME|(LD|DYLD|GIT)_\w+)\W")


class Wrapping(Struct):
    """The wrappers and assignments before the word at `start`, which is the real program."""

    start: int = 0
    names: frozenset[str] = frozenset()
    effect: Effect = Effect(Risk.NONE)
    assigns: bool = False
    hijacks: bool = False
    """An assignment can change which code runs."""
    obscure: bool = False
    """An option changes the command, or uses files of its own."""


def unwrap(argv: Sequence[str]) -> Wrapping:
    """Look through whatever a command starts with."""
    found = Wrapping()
    while found.start < len(argv):
        word, name = argv[found.start], os.path.basename(argv[found.start])
        if _ASSIGNMENT.match(word):
            end, own = found.start + 1, Effect(reason="sets a variable")
            found.assigns = True
            if _HIJACKING.match(word):
                found.hijacks = True
        elif end := _wrapper_end(argv, found.start):
            own = Effect(Risk.READING_COMMAND, "runs a command") if word in _TRANSPARENT else effect(name, (), "")
            found.names |= {name}
            if any(_OBSCURING.match(f"{name} {option}") for option in argv[found.start : end]):
                found.obscure = True
        else:
            break
        found.start, found.effect = end, found.effect.at_least(own)
    return found


def _wrapper_end(argv: Sequence[str], start: int) -> int:
    name, *following = os.path.basename(argv[start]), *argv[start + 1 : start + 2]
    key = next((key for key in (" ".join((name, *following)), name) if key in _WRAPPERS), None)
    if key is None or (name == "command" and following == ["-v"]):
        return 0
    index = start + len(key.split())
    while index < len(argv) and argv[index].startswith("-"):
        index += 2 if re.fullmatch(_WRAPPERS[key], argv[index]) else 1
    if name == "timeout":
        index += 1  # the duration
    return min(index, len(argv))


def inner_parts(name: str, args: Sequence[Word], part: LinePart) -> list[LinePart]:
    """The commands that the program `name` is given to run."""
    values = [word.value for word in args]
    unparsed = [replace(part, kind="unparsed")]
    if name == "find":
        starts = [index + 1 for index, value in enumerate(values) if re.fullmatch("-(exec|ok)(dir)?", value)]
        return [_executed(args[start:], part) for start in starts] if len(starts) < 8 else unparsed
    if name in ("eval", "trap") or (name in SHELLS and first(r"-[a-z]*c[a-z]*", values)):
        script = " ".join(values if name == "eval" else operands(values, "-[a-z]*o")[:1])
        is_dynamic = any(word.dynamic and word.value in script for word in args)
        return parse(script) + unparsed if is_dynamic else parse(script)
    reads_stdin = name in SHELLS and (not operands(values) or "-s" in values) and "--version" not in values
    return unparsed if reads_stdin else []


def _executed(words: Sequence[Word], part: LinePart) -> LinePart:
    end = next((index for index, word in enumerate(words) if word.value in (";", "+")), len(words))
    argv = tuple(
        replace(word, value=UNKNOWN.value, dynamic=True) if "{}" in word.value else word for word in words[:end]
    )
    return replace(part, text=" ".join(word.text for word in argv), words=argv)
