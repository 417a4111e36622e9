"""The scrolling view beneath the chat and documents. It lays out only the rows that show."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from math import ceil
from typing import ClassVar, NamedTuple, Self

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from tui_agent.core.text import visible
from tui_agent.tui.render.lines import AWAITED, Line, Row, Span, cells, fitting, plain, restyle, shown
from tui_agent.tui.themes import palette


class Place(NamedTuple):
    """A line of a section, and either a row of that line or an offset in its text."""

    section: int
    line: int = 0
    within: int = 0


Placed = tuple[Place, Row]
PaintedRow = tuple[Row, Span]
"""A row, and the cell of the scrollbar beside it."""

RETRY = 0.03
"""Seconds between looks at whether awaited lines have come."""
_NO_BAR = (" ", "")


class Pager(Widget):
    """Sections of lines. Its position is a place in them, so the height of what is out of view is never needed."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", "Scroll up", show=False),
        Binding("down", "move(1)", "Scroll down", show=False),
        Binding("pageup", "page(-1)", "Page up", show=False),
        Binding("pagedown", "page(1)", "Page down", show=False),
        Binding("home", "jump(0)", "Top", show=False),
        Binding("end", "jump(1)", "Bottom", show=False),
    ]
    FOLLOWS: ClassVar[bool] = False
    """Whether a view that reaches the bottom stays there as lines are added."""

    def __init__(self, id: str | None = None) -> None:
        self._frame: list[Strip] = []
        super().__init__(id=id)
        self._top: Place | None = Place(0)
        self._placed: list[Placed] = []
        self._painted: list[PaintedRow] = []
        self._strips: dict[PaintedRow, Strip] = {}
        self._selection: tuple[Place, Place] | None = None
        self._pressed: Offset | None = None
        self._columns = self._height = 0
        self._owed = 0
        """Rows still to be scrolled, once the lines on the way have come."""

    def sections(self) -> int:
        """How many sections there are."""
        raise NotImplementedError

    def lines(self, section: int) -> Sequence[Line]:
        """The lines of a section, which may be none. It is called for every frame."""
        raise NotImplementedError

    def margin(self, place: Place) -> Span:
        """What goes in the leftmost column."""
        return (" ", "")

    def clicked(self, place: Place) -> None:
        """The user clicked a row."""

    @property
    def following(self) -> bool:
        return self._top is None

    @property
    def top(self) -> Place:
        """The place in the first row."""
        return self._placed[0][0] if self._placed else Place(0)

    def scroll_into_view(self, place: Place) -> None:
        """Go to `place`, unless it already shows with a few rows under it."""
        if len(self._placed) > 3 and self.top <= place <= self._placed[-3][0]:
            self.repaint()
        else:
            self.go_to(place)

    def go_to(self, top: Place | None) -> None:
        """Put `top` in the first row, or as near as the content allows. None is the bottom."""
        self._top, self._owed = top, 0
        self.repaint()

    def page(self, direction: int) -> None:
        """Scroll by a screen: up for -1, down for 1."""
        self.action_move(direction * max(self._height - 2, 1))

    def action_page(self, direction: int) -> None:
        self.page(direction)

    def action_move(self, rows: int) -> None:
        rows += self._owed
        passed = list(islice(self._walk(self.top, 1 if rows > 0 else -1), abs(rows) + 1))
        if any(self.lines(place.section)[place.line] is AWAITED for place, _ in passed):
            self._owed = rows
            self.set_timer(RETRY, lambda: self.action_move(0) if self._owed else None)
        else:
            self.go_to(passed[-1][0] if passed else None)

    def action_jump(self, fraction: float) -> None:
        section, rest = divmod(max(fraction, 0) * self.sections(), 1)
        if section >= self.sections():
            return self.go_to(None)
        lines = self.lines(int(section))
        line, rest = divmod(rest * len(lines), 1)
        row = rest * len(lines[int(line)].rows(self._columns)) if lines else 0
        return self.go_to(Place(int(section), int(line), int(row)))

    # Layout

    def _walk(self, start: Place, step: int) -> Iterator[Placed]:
        """The rows from `start` on, downwards for a `step` of 1 and upwards for -1."""
        for section in _indexes(self.sections(), step, start.section):
            lines = self.lines(section)
            for line in _indexes(len(lines), step, start.line if section == start.section else None):
                rows = lines[line].rows(self._columns)
                first = min(start.within, len(rows) - 1) if (section, line) == start[:2] else None
                for row in _indexes(len(rows), step, first):
                    yield Place(section, line, row), rows[row]

    def _lay_out(self) -> list[PaintedRow]:
        height = self._height
        placed = [] if self._top is None else list(islice(self._walk(self._top, 1), height + 1))
        more_below = len(placed) > height
        if not more_below:
            placed = list(islice(self._walk(Place(self.sections()), -1), height))[::-1]
            self._top = None if self.FOLLOWS else placed[0][0] if placed else Place(0)
        self._placed = placed = placed[:height]
        bar = self._scrollbar(more_below) if placed and not self.following else [_NO_BAR] * height
        return [(self._dress(place, row), cell) for (place, row), cell in zip(placed, bar, strict=False)]

    def _scrollbar(self, more_below: bool) -> list[Span]:
        height, first = self._height, self._placed[0][0]
        more_above = len(list(islice(self._walk(first, -1), 2))) > 1
        if not more_above and not more_below:
            return [_NO_BAR] * height
        start, end = self._fraction(first), self._fraction(self._placed[-1][0])
        size = max(min(ceil((end - start) * height), height - 2), 1)
        # The thumb touches an end only when the view does.
        top = max(min(int(start * height), height - size - 1), 1) * more_above if more_below else height - size
        return [("┃", "muted") if top <= y < top + size else ("│", "faint") for y in range(height)]

    def _fraction(self, place: Place) -> float:
        lines = self.lines(place.section)
        line = place.line + place.within / len(lines[place.line].rows(self._columns))
        return (place.section + line / len(lines)) / self.sections()

    def _dress(self, place: Place, row: Row) -> Row:
        spans = row.spans
        if self._selection:
            first, last = sorted(self._selection)
            if first[:2] <= place[:2] <= last[:2]:
                start = first.within - row.start if first[:2] == place[:2] else 0
                end = last.within - row.start if last[:2] == place[:2] else len(plain(spans))
                spans = restyle(spans, [(start, end)], "selected")
        return Row((self.margin(place), *row.gutter), spans, 0, row.fill)

    # Painting

    def repaint(self) -> None:
        """Lay out the view again, and repaint the rows that differ."""
        if not self._height:
            return
        before, after = self._painted, self._lay_out()
        self._painted = after
        if changed := [y for y in range(self._height) if before[y : y + 1] != after[y : y + 1]]:
            self.refresh(Region(0, changed[0], self._columns + 2, changed[-1] - changed[0] + 1))

    def refresh(self, *regions: Region, repaint: bool = True, layout: bool = False, recompose: bool = False) -> Self:
        if not regions:
            self._frame = []
        return super().refresh(*regions, repaint=repaint, layout=layout, recompose=recompose)

    def notify_style_update(self) -> None:
        self._frame = []
        super().notify_style_update()

    def render_line(self, y: int) -> Strip:
        return Strip.blank(self._columns + 2, self._base)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Textual keeps finished rows by position, so each scroll would border, filter and encode every row again.
        # Here it draws only the empty frame, and finished rows are kept by their content.
        width, height = self.outer_size
        if len(self._frame) != height or (height and self._frame[0].cell_length != width):
            self._columns, self._height = max(self.size.width - 2, 1), self.size.height
            self._base, self._background = self.rich_style, self.background_colors[1]
            self._frame = super().render_lines(Region(0, 0, width, height))
            self._painted, self._strips = self._lay_out(), {}
        strips, top, kept = self._frame.copy(), self.gutter.top, self._strips
        self._strips = {}
        for y, painted in zip(range(top, height), self._painted, strict=False):
            strips[y] = self._strips[painted] = kept.get(painted) or self._strip(painted, self._frame[top])
        return [strip.crop(crop.x, crop.right) for strip in strips[crop.y : crop.bottom]]

    def _strip(self, painted: PaintedRow, frame: Strip) -> Strip:
        (gutter, spans, _, fill), bar = painted
        styles = palette(self.app)
        base = self._base + styles.text
        filled = base + styles[fill]
        segments = [Segment(shown(text, name), filled + styles[name]) for text, name in (*gutter[1:], *spans) if text]
        segments = [
            Segment(gutter[0][0], base + styles[gutter[0][1]]),
            *Segment.adjust_line_length(segments, self._columns, filled),
            Segment(bar[0], base + styles[bar[1]]),
        ]
        if (width := self.size.width) < 3:
            segments = Segment.adjust_line_length(segments, width)
        for line_filter in self.get_line_filters():
            segments = line_filter.apply(segments, self._background)
        left = self.gutter.left
        segments = [*frame.crop(0, left), *segments, *frame.crop(left + width)]
        return Strip(Segment.simplify(segments), frame.cell_length)

    # The mouse

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.action_move(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.action_move(3)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1 and self._placed and (offset := event.get_content_offset(self)) is not None:
            self.capture_mouse()
            self._pressed, self._selection = offset, (self._character_at(offset),) * 2
            self._drag(offset)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self._drag(event.get_content_offset_capture(self))

    def on_mouse_up(self, event: events.MouseUp) -> None:
        offset, pressed = event.get_content_offset_capture(self), self._pressed
        self._drag(offset)
        self.release_mouse()
        if pressed is None:
            return
        if self._selection and self._selection[0] != self._selection[1]:
            self._copy(self._selection, min(self._selection).section, [])
        elif offset == pressed and offset.x <= self._columns and offset.y < len(self._placed):
            self.clicked(self._placed[offset.y][0])
        self._pressed = None

    def on_mouse_release(self) -> None:
        self._pressed = None

    def _drag(self, offset: Offset) -> None:
        if self._pressed is None or self._selection is None or not self._placed:
            return
        if self._pressed.x > self._columns:
            self.action_jump(offset.y / max(self._height - 1, 1))
        elif offset != self._pressed or self._selection[0] != self._selection[1]:
            if not 0 <= offset.y < self._height:
                self.action_move(1 if offset.y > 0 else -1)
            self._selection = (self._selection[0], self._character_at(offset))
        self.repaint()

    def _character_at(self, offset: Offset) -> Place:
        place, row = self._placed[min(max(offset.y, 0), len(self._placed) - 1)]
        column = offset.x - 1 - cells(plain(row.gutter)) if offset.y < len(self._placed) else self._columns
        return place._replace(within=row.start + fitting(plain(row.spans), column))

    def _copy(self, selection: tuple[Place, Place], start: int, pieces: list[str | None]) -> None:
        """Copy the source of `selection`, without wrapping or gutters. `pieces` are those before section `start`."""
        if selection != self._selection:
            return
        (first, last), deadline = sorted(selection), time.monotonic() + RETRY
        for section in range(start, last.section + 1):
            lines = self.lines(section)
            if (lines and lines[-1] is AWAITED) or (section > start and time.monotonic() > deadline):
                self.set_timer(RETRY, partial(self._copy, selection, section, pieces))
                return
            for line in range(first.line * (section == first.section), len(lines)):
                if (at := (section, line)) > last[:2]:
                    break
                pieces.append(
                    lines[line].copy(first.within * (at == first[:2]), last.within if at == last[:2] else None)
                )
        if text := visible("\n".join(piece for piece in pieces if piece is not None).strip("\n")):
            self.app.copy_to_clipboard(text)

    def forget_selection(self) -> None:
        """The lines that were selected are gone."""
        self._selection = None


def _indexes(length: int, step: int, start: int | None) -> range:
    """The indexes below `length` in the direction of `step`, from `start` if there is one."""
    if step > 0:
        return range(start or 0, length)
    return range(length - 1 if start is None else min(start, length - 1), -1, -1)
