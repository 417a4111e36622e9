"""Long texts as runs of lines. A run is only counted until it comes into view."""

import re
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tui_agent.tui.render.lines import Line

PIECE = 32_000
"""About as many characters as can be laid out between two keys without delaying the second."""


class LineRun(NamedTuple):
    """`length` lines, and how to make them. An `anchor` is a place to jump to."""

    length: int
    make: Callable[[], list[Line]]
    anchor: bool = False

    @classmethod
    def of(cls, *lines: Line, anchor: bool = False) -> "LineRun":
        return cls(len(lines), lambda: list(lines), anchor)


class Lines(Sequence[Line]):
    """The lines of the runs that have been `read` so far."""

    def __init__(self, runs: Iterable[LineRun]) -> None:
        self.anchors: list[int] = []
        self._unread = iter(runs)
        self._runs: list[LineRun] = []
        self._starts = [0]
        self._made: dict[int, list[Line]] = {}

    def read(self, seconds: float) -> bool:
        """Take in runs for about that long, and say whether there may be more."""
        deadline = time.monotonic() + seconds
        for run in self._unread:
            if run.anchor:
                self.anchors.append(len(self))
            self._runs.append(run)
            self._starts.append(len(self) + run.length)
            if time.monotonic() > deadline:
                return True
        return False

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        index = range(len(self))[index]
        run = bisect_right(self._starts, index) - 1
        if run not in self._made:
            self._made[run] = self._runs[run].make()
        return self._made[run][index - self._starts[run]]


def made(runs: Iterable[LineRun]) -> list[Line]:
    """All the lines at once."""
    return [line for run in runs for line in run.make()]


def pieces(text: str, preferred: str = "\n\n") -> Iterator[tuple[int, str]]:
    """`text` cut at newlines, each piece with its offset. A cut waits up to 500 lines for a `preferred` newline."""
    start, wait = 0, re.compile(rf"(?:\n.*+){{0,500}}?(?={re.escape(preferred)}|\Z)")
    while (end := text.find("\n", start + PIECE)) >= 0:
        end = near.end() if (near := wait.match(text, end)) else end
        if end == len(text):
            break
        yield start, text[start:end]
        start = end + 1
    yield start, text[start:]
