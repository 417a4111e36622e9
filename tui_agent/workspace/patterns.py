"""Path patterns in .gitignore syntax."""

import re
import warnings
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

# A valid pattern such as `[[]` makes `re` print a warning, which would land on the screen.
warnings.filterwarnings("ignore", "Possible (nested )?set", FutureWarning)

_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t\r\f\v",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class _PatternLine(NamedTuple):
    selects: bool
    by_name: bool
    regex: str


class Patterns:
    """Lines of patterns, matched against one path at a time: a folder's match says nothing of its contents."""

    def __init__(self, lines: Iterable[str]) -> None:
        parsed = [line for line in map(_parse, lines) if line]
        runs = [list(run) for _, run in groupby(reversed(parsed), lambda line: line.selects)]
        self._runs = [(run[0].selects, _any_of(run, True), _any_of(run, False)) for run in runs]

    def verdict(self, path: str, name: str) -> bool | None:
        """Whether the last line that matches selects the path, or None. A folder's `path` and `name` end with `/`."""
        for selects, by_name, by_path in self._runs:
            if by_name(name) or by_path(path):
                return selects
        return None


def expand_classes(pattern: str) -> str:
    """Spell out POSIX classes such as `[[:digit:]]`, which Python's regexes lack."""
    return re.sub(r"\[:(\w+):\]", lambda match: _CLASSES.get(match[1], match[0]), pattern)


def _parse(line: str) -> _PatternLine | None:
    """None for a comment, a blank or a malformed line, all of which git skips."""
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    body = expand_classes(line.removeprefix("!"))
    body = body if body.endswith("\\ ") else body.rstrip(" ")
    stem = body.removesuffix("/")
    if line.startswith("#") or not stem.strip("/"):
        return None
    # pathspec's regex also matches all below a path. So add a last name, and cut the regex where that starts.
    anchored = "/" + re.sub(r"(^|/)\*\*$", r"\1**/*", stem.removeprefix("/")) + "/@"
    try:
        whole = GitIgnoreBasicPattern.pattern_to_regex(anchored)[0] or ""
        regex = whole[1 : whole.rindex("/@")] + ("/" if body.endswith("/") else "/?")
        re.compile(regex)
    except (ValueError, re.error):
        return None
    return _PatternLine(not line.startswith("!"), "/" not in stem, regex)


def _any_of(lines: list[_PatternLine], by_name: bool) -> Callable[[str], object]:
    """One regex for many lines, since a call for each is many times slower."""
    regex = "|".join(line.regex for line in lines if line.by_name == by_name)
    return re.compile(regex or "(?!)", re.DOTALL).fullmatch
