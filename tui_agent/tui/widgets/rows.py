"""One-line rows of styled text: a list with a cursor, and a bar."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from tui_agent.tui.render.lines import Span, Spans, cells, fitting, plain, shown
from tui_agent.tui.themes import palette


def fit(spans: Iterable[Span], width: int) -> Spans:
    """Exactly `width` cells: padded, or cut with an ellipsis."""
    spans = [(shown(text).replace("\n", "␊"), style) for text, style in spans]
    if (spare := width - cells(plain(spans))) >= 0:
        return (*spans, (" " * spare, ""))
    kept, room = [], width - 1
    for text, style in spans:
        kept.append((text[: fitting(text, room)], style))
        room -= cells(kept[-1][0])
        if kept[-1][0] != text:
            break
    return (*kept, ("…" + " " * room, "faint")) if width > 0 else ()


def spread(left: Sequence[Span], right: Sequence[Span], width: int) -> Spans:
    """`left`, and `right` against the right edge if there is room for both."""
    room = width - cells(plain(right))
    return (*fit(left, room), *right) if room >= min(8, cells(plain(left))) else fit(left, width)


class Painted(Widget):
    """A widget that says what each of its lines holds, and repaints only those that changed."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._painted: dict[int, Spans] = {}

    def spans(self, y: int, width: int) -> Spans:
        raise NotImplementedError

    def repaint(self) -> None:
        width = self.size.width
        for y in range(self.size.height):
            if self._painted.get(y) != self.spans(y, width):
                self.refresh(Region(0, y, width, 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = self.rich_style + palette(self.app).text  # slow to work out, and the same for every line
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        width, styles, base = self.size.width, palette(self.app), self._base
        spans = self._painted[y] = self.spans(y, width)
        return Strip(Segment(text, base + styles[style]) for text, style in spans).adjust_cell_length(width, base)


class Bar(Painted):
    """One line with a left and a right side."""

    DEFAULT_CSS = "Bar { height: 1; padding: 0 1; }"
    _sides: tuple[Sequence[Span], Sequence[Span]] = (), ()

    def show(self, left: Sequence[Span], right: Sequence[Span] = ()) -> None:
        self._sides = left, right
        self.repaint()

    def spans(self, y: int, width: int) -> Spans:
        return spread(*self._sides, width)


class Rows(Painted):
    """A list of any length that draws only the rows in view."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        Binding("home", "move(-1000000)"),
        Binding("end", "move(1000000)"),
    ]

    class Clicked(Message):
        """The row under the cursor was clicked."""

    cursor: int | None = None
    _top: int | None = 0
    """The first row in view, or None to keep the last one in view."""

    def length(self) -> int:
        raise NotImplementedError

    def row(self, index: int, width: int) -> Spans:
        raise NotImplementedError

    @property
    def top(self) -> int:
        last = max(self.length() - self.size.height, 0)
        return last if self._top is None else min(self._top, last)

    def spans(self, y: int, width: int) -> Spans:
        if (index := self.top + y) >= self.length():
            return ()
        row = self.row(index, width)
        if index != self.cursor:
            return row
        coloured = not palette(self.app).selected.reverse  # reversed, each colour would become a background
        return tuple((text, f"{style * coloured} selected") for text, style in row)

    def point_at(self, index: int) -> None:
        """Move the cursor, and keep it in view."""
        self.cursor = max(min(index, self.length() - 1), 0)
        self._top = max(min(self.top, self.cursor), self.cursor - max(self.size.height, 1) + 1)
        self.repaint()

    def action_move(self, by: int) -> None:
        self.point_at((self.cursor or 0) + by)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is not None and self.top + offset.y < self.length():
            if self.cursor == self.top + offset.y:
                self.post_message(self.Clicked())
            self.point_at(self.top + offset.y)

    def on_mouse_scroll_up(self) -> None:
        self._top = max(self.top - 3, 0)
        self.repaint()

    def on_mouse_scroll_down(self) -> None:
        self._top = self.top + 3
        self.repaint()


class Menu(Rows):
    """Choices, each a name with a detail beside it."""

    DEFAULT_CSS = "Menu { height: 1; }"
    _choices: Sequence[tuple[str, str]] = ()
    _column = 0

    def show(self, choices: Sequence[tuple[str, str]], most: int) -> None:
        self._choices, self._top, self.cursor = choices, 0, 0
        self._column = max((cells(name) for name, _ in choices[:200]), default=0)
        self.styles.height = max(min(len(choices), most), 1)
        self.refresh()

    def length(self) -> int:
        return len(self._choices)

    def spans(self, y: int, width: int) -> Spans:
        return super().spans(y, width) if self._choices else fit([("  Nothing matches.", "muted")], width)

    def row(self, index: int, width: int) -> Spans:
        name, detail = self._choices[index]
        column = min(self._column, max(width - 5 - cells(detail), width * 3 // 5)) if detail else width - 2
        lead = ("▸ ", "primary") if index == self.cursor else ("  ", "")
        return fit((lead, *fit([(name, "text")], column), (detail and f"  {detail}", "muted")), width)
