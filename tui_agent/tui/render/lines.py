"""Lines of styled text, and how they wrap into rows."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rich.cells import cell_len

from tui_agent.core.text import visible

Span = tuple[str, str]
"""Text as it was given, and the palette names of its style. `blank` among them makes its white space visible."""
Spans = tuple[Span, ...]
Ranges = Sequence[tuple[int, int]]
"""Starts and ends of stretches of characters."""

LONGEST_WRAPPED = 20_000
"""A line of more characters is data. It is cut into equal rows, because measuring it would hold the screen."""

_RUNS = re.compile(b"\0+|\1+")
_NEVER_FIRST = "，。、；：！？）」』》”’\u200d\ufe0f"


class Row(NamedTuple):
    """One row of the screen. `spans` begin `start` characters into their line; `fill` is the style behind them."""

    gutter: Spans
    spans: Spans
    start: int = 0
    fill: str = ""


class Line:
    """Text that wraps as a unit. Given as a function, its spans are not worked out until it comes into view.

    `gutter` goes before the first row and `hang` before the others; neither is copied. `source` is what copying the
    whole line gives, if that is not its text. A `clipped` line takes one row at most.
    """

    __slots__ = ("_rows", "_spans", "_width", "clipped", "fill", "gutter", "hang", "source")

    def __init__(
        self,
        spans: Spans | Callable[[], Spans] = (),
        gutter: Spans = (),
        hang: Spans | None = None,
        fill: str = "",
        source: str | None = None,
        clipped: bool = False,
    ) -> None:
        self._spans, self.gutter, self.hang = spans, gutter, hang
        self.fill, self.source, self.clipped = fill, source, clipped
        self._width = -1
        self._rows: Sequence[Row] = ()

    @property
    def spans(self) -> Spans:
        if callable(self._spans):
            self._spans = self._spans()
        return self._spans

    def copy(self, start: int = 0, end: int | None = None) -> str | None:
        """The text between two offsets, or the source if they take in all of it."""
        if self.source is not None and not start and (end is None or end >= len(plain(self.spans))):
            return self.source
        return plain(self.spans)[start:end]

    def rows(self, width: int) -> Sequence[Row]:
        """The line wrapped to `width` cells: always at least one row."""
        if width != self._width:
            self._width, self._rows = width, self._wrap(width)
        return self._rows

    def _wrap(self, width: int) -> Sequence[Row]:
        gutter, hang = self.gutter, self.hang
        if cells(plain(gutter)) > width - 8:
            gutter, hang = gutter[-1:], hang and hang[-1:]
        indent = cells(plain(gutter))
        if hang is None:
            hang = ((" " * indent, ""),)
        if self.clipped:
            return [Row(gutter, _clip(self.spans, width - indent), 0, self.fill)]
        if sum(len(text) for text, _ in self.spans) > LONGEST_WRAPPED and "\n" not in plain(self.spans):
            return _EqualRows(Row(gutter, self.spans, 0, self.fill), hang, width - indent)
        pieces = wrap(self.spans, width - indent)
        return [Row(hang if start else gutter, spans, start, self.fill) for start, spans in pieces]


class _EqualRows(Sequence[Row]):
    """The rows of `whole`, made on demand, each of as many characters as are sure to fit."""

    def __init__(self, whole: Row, hang: Spans, width: int) -> None:
        text = plain(whole.spans)
        widest = len("<202E>") if not text.removesuffix("\r").isprintable() else 1 if text.isascii() else 2
        self._whole, self._hang, self._starts = whole, hang, range(0, len(text), max(width // widest, 1))

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        start, offset, spans = self._starts[index], 0, []
        for text, style in self._whole.spans:
            if piece := text[max(start - offset, 0) : max(start + self._starts.step - offset, 0)]:
                spans.append((piece, style))
            offset += len(text)
        return Row(self._hang if start else self._whole.gutter, tuple(spans), start, self._whole.fill)


class Decoration(Line):
    """A line that is ours and not the source's, so it is never copied."""

    def copy(self, start: int = 0, end: int | None = None) -> None:
        return None


AWAITED = Decoration()
"""Stands for lines that are still being made."""


class HorizontalLine(Line):
    """A horizontal line across the view."""

    def _wrap(self, width: int) -> list[Row]:
        return [Row(self.gutter, (("─" * (width - cells(plain(self.gutter))), "faint"),))]


def text_lines(text: str, style: str = "", gutter: Spans = (), hang: Spans | None = None, fill: str = "") -> list[Line]:
    """Unformatted text. Only its first row gets the `gutter`."""
    if hang is None:
        hang = ((" " * cells(plain(gutter)), ""),)
    return [Line(((line, style),), hang if n else gutter, hang, fill) for n, line in enumerate(text.split("\n"))]


def plain(spans: Iterable[Span]) -> str:
    """The text without its styles."""
    return "".join([text for text, _ in spans])


def shown(text: str, style: str = "") -> str:
    """What the screen shows for `text`."""
    if "blank" in style:
        text = text.replace(" ", "·").replace("\t", "→   ")
    return text if text.isprintable() else visible(text).replace("\t", "    ")


def cells(text: str) -> int:
    """The width of `text` on the screen."""
    return cell_len(shown(text))


def fitting(text: str, width: int) -> int:
    """How many characters of `text` fit in `width` cells."""
    if text.isascii() and text.isprintable():
        return max(min(len(text), width), 0)
    return bisect_right(range(1, len(text) + 1), width, key=lambda end: cells(text[:end]))


def wrap(spans: Spans, width: int) -> Iterator[tuple[int, Spans]]:
    """Rows of at most `width` cells, each with its offset. Only newlines are left out."""
    text, width = plain(spans), max(width, 2)
    start = index = offset = 0
    while True:
        end = start + _row_length(text[start : start + 2 * width].partition("\n")[0], width)
        row = []
        while index < len(spans) and offset < end:
            piece, style = spans[index]
            row.append((piece[max(start - offset, 0) : end - offset], style))
            if offset + len(piece) > end:
                break
            index, offset = index + 1, offset + len(piece)
        yield start, tuple(row)
        if end == len(text):
            return
        start = end + (text[end] == "\n")


def _clip(spans: Spans, width: int) -> Spans:
    kept: list[Span] = []
    for text, style in spans:
        if (size := cells(text[: 2 * width + 2])) >= width:
            return (*kept, (text[: fitting(text[: 2 * width], width - 1)], style), ("…", "faint"))
        kept.append((text, style))
        width -= size
    return spans


@lru_cache(2048)
def _row_length(text: str, width: int) -> int:
    if cells(text) <= width:
        return len(text)
    end = max(fitting(text, width), 1)
    if cell_len(text[end - 1 : end + 1]) > 2:  # Chinese and Japanese break between any two characters
        return end - (end > 1 and text[end : end + 1] in _NEVER_FIRST)
    space = text.rfind(" ", 0, end) + 1
    return space if space > end // 2 else end


def restyle(spans: Spans, ranges: Ranges, extra: str) -> Spans:
    """Add the style `extra` to these ranges of characters."""
    if not ranges:
        return spans
    mask = bytearray(len(plain(spans)))
    for start, end in ranges:
        part = slice(max(start, 0), max(end, 0))
        mask[part] = b"\1" * len(mask[part])
    result, offset = [], 0
    for text, style in spans:
        for run in _RUNS.finditer(mask, offset, offset + len(text)):
            piece = text[run.start() - offset : run.end() - offset]
            result.append((piece, f"{style} {extra}" if mask[run.start()] else style))
        offset += len(text)
    return tuple(result)
