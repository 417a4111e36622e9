"""A scrolling view of text, code and diffs that wraps everything and hides nothing."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct
from textual.geometry import Size

from tui_agent.tui.render.code import code_lines
from tui_agent.tui.render.diff import diff_runs
from tui_agent.tui.render.lazy_lines import LineRun, Lines, pieces
from tui_agent.tui.render.lines import Line, Ranges, cells, text_lines
from tui_agent.tui.widgets.pager import Pager, Place

_SLICE = 0.01


class Heading(Struct, frozen=True):
    """A title for the parts after it."""

    text: str


class Plain(Struct, frozen=True):
    """Unformatted text. `style` is one or more palette names."""

    text: str
    style: str = "text"


class Prose(Struct, frozen=True):
    """Markdown."""

    markdown: str


class Code(Struct, frozen=True):
    """Code in a language, given by its name or a file's. `marks` are ranges of characters to emphasise."""

    text: str
    language: str = ""
    marks: Ranges = ()


class Diff(Struct, frozen=True):
    """A unified diff of one file or many. Its hunks are numbered from 0."""

    unified: str
    dropped: frozenset[int] = frozenset()
    current: int | None = None


class Pairs(Struct, frozen=True):
    """Names in one column, and their values in another."""

    rows: Sequence[tuple[str, str]]


Part = Heading | Plain | Prose | Code | Diff | Pairs


def part_runs(parts: Iterable[Part]) -> Iterator[LineRun]:
    """The parts with a blank line between them, except under a heading and between plain ones."""
    previous = None
    for part in parts:
        if previous and previous is not Heading and not (previous is Plain and isinstance(part, Plain)):
            yield LineRun.of(Line())
        yield from _runs(part)
        previous = type(part)


def _runs(part: Part) -> Iterator[LineRun]:
    match part:
        case Heading():
            yield LineRun.of(*text_lines(part.text, "primary bold"))
        case Plain():
            for _, text in pieces(part.text):
                yield LineRun(text.count("\n") + 1, partial(text_lines, text, part.style))
        case Prose():
            yield from _prose(part.markdown)
        case Code():
            for offset, text in pieces(part.text):
                marks = [(start - offset, end - offset) for start, end in part.marks]
                yield LineRun(text.count("\n") + 1, partial(code_lines, text, part.language, marks))
        case Diff():
            yield from diff_runs(part.unified, part.dropped, part.current)
        case Pairs():
            width = max(map(cells, {name for name, _ in part.rows}), default=0) + 2
            for name, value in part.rows:
                yield LineRun(value.count("\n") + 1, partial(_pair, name, value, width))


def _prose(text: str) -> Iterator[LineRun]:
    from tui_agent.tui.render.markdown import Markdown

    markdown = Markdown()
    lines, whole = markdown.latest(text)
    while not whole:
        yield LineRun.of()
        lines, whole = markdown.latest(text)
    yield LineRun.of(*lines)


def _pair(name: str, value: str, width: int) -> list[Line]:
    return text_lines(value, "text", ((name + " " * (width - cells(name)), "accent"),))


class Document(Pager, can_focus=True):
    """The body of a modal. A long one shows its start at once, and takes in the rest between keys."""

    DEFAULT_CSS = "Document { height: auto; max-height: 100%; }"

    def __init__(self, *parts: Part, id: str | None = None) -> None:
        super().__init__(id=id)
        self.show(*parts)

    def show(self, *parts: Part) -> None:
        """Replace the content, and go to its start."""
        self._lines = Lines(part_runs(parts))
        self.forget_selection()
        self._read_on(self._lines)
        self.go_to(Place(0))

    def reveal_hunk(self, number: int) -> None:
        """Scroll to a hunk."""
        while number >= len(self._lines.anchors) and self._lines.read(_SLICE):
            pass
        self._lines.read(_SLICE)  # the lines under it
        self.go_to(Place(0, self._lines.anchors[number]))

    def on_mount(self) -> None:
        self.call_after_refresh(self._read_on, self._lines)

    def _read_on(self, lines: Lines) -> None:
        if lines is self._lines and lines.read(_SLICE) and self.is_running:
            self.set_timer(_SLICE / 4, partial(self._read_on, lines))
        self.refresh(layout=True)

    def sections(self) -> int:
        return 1

    def lines(self, section: int) -> Sequence[Line]:
        return self._lines

    def get_content_width(self, container: Size, viewport: Size) -> int:
        return container.width

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        rows = 0
        for line in self._lines:
            if (rows := rows + len(line.rows(max(width - 2, 1)))) >= viewport.height:
                break
        return min(rows, viewport.height)
