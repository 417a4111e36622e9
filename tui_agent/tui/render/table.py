"""Markdown tables. Each row is laid out alone, against column widths that the rows share."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from tui_agent.tui.render.lines import LONGEST_WRAPPED, Line, Row, Span, Spans, cells, plain, wrap

_DIVIDER = (" │ ", "faint")
_WIDEST = 2_000  # no view has more columns, so measuring a cell can stop here


class Table:
    """The alignment of each column, and the width that it would like."""

    def __init__(self, aligns: list[str]) -> None:
        self.aligns = aligns
        self.wanted = (1,) * len(aligns)

    def widths(self, room: int) -> list[int] | None:
        """The widths that fit, narrowing the widest first, or None if the columns would be too thin to read."""
        room -= len(_DIVIDER[0]) * (len(self.wanted) - 1)
        for done, wanted in enumerate(sorted(self.wanted)):
            if wanted > (share := room // (len(self.wanted) - done)):
                return [min(width, share) for width in self.wanted] if share >= 5 else None
            room -= wanted
        return list(self.wanted)


class TableRow(Line):
    """A row, or with no `texts` the rule under the header. Any selection of it copies its source."""

    __slots__ = ("_inline", "_key", "_texts", "table", "wanted")

    def __init__(
        self, table: Table, texts: list[str], inline: Callable[[str], Spans], gutter: Spans, hang: Spans, source: str
    ) -> None:
        super().__init__((), gutter, hang, source=source)
        self.table, self._texts, self._inline = table, tuple(texts), inline
        self._key: object = None
        # The source is about as wide as what it shows, and measuring it needs no parsing.
        sizes = (cells(text[:_WIDEST].replace("`", "")) for text in texts)
        self.wanted = table.wanted = tuple(map(max, zip_longest(table.wanted, sizes, fillvalue=0)))

    def copy(self, start: int = 0, end: int | None = None) -> str | None:
        return self.source

    def rows(self, width: int) -> Sequence[Row]:
        if self._key != (width, self.table.wanted):
            self._key, self._rows = (width, self.table.wanted), self._wrap(width)
        return self._rows

    def _wrap(self, width: int) -> Sequence[Row]:
        if len(self.source or "") > LONGEST_WRAPPED:
            return Line(((" | ".join(self._texts), ""),), self.gutter, self.hang).rows(width)
        widths = self.table.widths(width - cells(plain(self.gutter)))
        if widths is None:
            run_on = [span for text in self._texts for span in (_DIVIDER, *self._inline(text))]
            return Line(tuple(run_on[1:]), self.gutter, self.hang).rows(width)
        if not self._texts:
            return [Row(self.gutter, (("─┼─".join("─" * size for size in widths), "faint"),))]
        columns = [[row for _, row in wrap(self._inline(t), size)] for t, size in zip(self._texts, widths, strict=True)]
        rows: list[Row] = []
        for pieces in zip_longest(*columns, fillvalue=()):
            spans: list[Span] = []
            for piece, size, align in zip(pieces, widths, self.table.aligns, strict=True):
                spare = size - cells(plain(piece))
                left = spare if "right" in align else spare // 2 if "center" in align else 0
                spans += (_DIVIDER, (" " * left, ""), *piece, (" " * (spare - left), ""))
            rows.append(Row(self.hang or () if rows else self.gutter, tuple(spans[1:])))
        return rows
