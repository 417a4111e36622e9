"""Markdown's blocks as lines."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import pairwise, takewhile
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from tui_agent.core.text import visible
from tui_agent.reports.tables import keep_cells
from tui_agent.tui.render.code import chunk_starts, highlighted
from tui_agent.tui.render.lines import Decoration, HorizontalLine, Line, Span, Spans
from tui_agent.tui.render.table import Table, TableRow

_DEEPEST = 40
_PIECE_CHARACTERS, _PIECE_LINES = 4_000, 100  # a longer paragraph is styled in pieces of whole lines
_LONGEST_STYLED, _MOST_BRACKETS = 10_000, 500  # a line with more is data, and styling it would hold the screen
# Link definitions and underlined headings would let a later line change an earlier one, so they stay text.
_PARSER = MarkdownIt("js-default", {"maxNesting": _DEEPEST}).disable(["reference", "lheading"]).use(keep_cells)
_HEADINGS = {"h1": "primary bold underline", "h2": "primary bold"}
_EMPHASES = {"strong": "bold", "em": "italic", "s": "strike", "a": "primary underline"}
_QUOTE = ("▎ ", "faint")


class Restart(NamedTuple):
    """At a line of source: how many lines show before it, its gutter so far, and the blocks that it starts or is in."""

    shown: int
    gutter: Spans
    blocks: tuple[Token, ...]


class Blocks:
    """The `lines` that show `source`, and the `restarts`: by number, the source lines at which they can be cut.

    The source before line `resumed` is context, and `table` is the one that the line before that belongs to.
    """

    def __init__(self, source: list[str], resumed: int = 0, table: Table | None = None) -> None:
        self.lines: list[Line] = []
        self.restarts: dict[int, Restart] = {}
        self._source, self._resumed, self._continued = source, resumed, table
        self._open: tuple[Token, ...] = ()
        self._gutter: Spans = ()
        self._hang: Spans = ()
        self._spaced = True
        tokens: list[Token] = []
        # The parser would drop a stray return at a paragraph's edge, even a whole line of them.
        _PARSER.block.parse("\n".join(source).replace("\r", visible("\r")), _PARSER, {}, tokens)
        self._tokens: Iterator[Token] = iter(tokens)
        self._children()

    def context(self, line: int) -> list[str]:
        """The source that opens the blocks which a restart is inside, with the blank lines that set them apart."""
        starts = {_extent(token)[0] for token in self.restarts[line].blocks}
        rules = {_extent(token)[0] + 1 for token in self.restarts[line].blocks if token.tag == "table"}
        blanks = {start - 1 for start in starts if start and _is_blank(self._source[start - 1])}
        return [self._source[number] for number in sorted(starts | rules | blanks) if number < line]

    def state(self, line: int) -> object:
        """All that decides how the source shows from `line` on. None if it is no restart."""
        if not (restart := self.restarts.get(line)):
            return None
        starts = [(token.type, _extent(token)[0]) for token in restart.blocks]
        return restart.gutter, [(kind, self._source[start], start == line) for kind, start in starts]

    def _children(self) -> None:
        outer = self._open
        for token in self._tokens:
            if token.nesting < 0:
                break
            start, end = _extent(token)
            if not self._spaced:
                self._space(token, start)
            self._open = (*outer, token)
            self._restart(start)
            self._block(token, start, end)
        self._open = outer

    def _restart(self, line: int, ahead: int = 0) -> None:
        self.restarts.setdefault(line, Restart(len(self.lines) + ahead, self._gutter, self._open))

    def _space(self, token: Token, start: int) -> None:
        if _is_blank(above := self._source[start - 1]):
            self.lines.append(Line((), self._hang, source=above))
        elif token.level == 0:
            self.lines.append(Decoration())
        self._spaced = True

    def _block(self, token: Token, start: int, end: int) -> None:
        match token.tag:
            case "ul" | "ol":
                self._children()
            case "li":
                marker = f"{token.info}. " if token.info else "•◦"[len(self._hang) % 2] + " "
                self._container(token, start, end, (marker, "primary"), (" " * len(marker), ""))
            case "blockquote":
                self._container(token, start, end, _QUOTE, _QUOTE)
            case "code":
                self._code(token, start, end)
            case "table":
                self._table(start)
            case "hr":
                self._add(HorizontalLine((), self._gutter, source=self._source[start]))
            case tag:
                style = _HEADINGS.get(tag, "bold") if tag != "p" else "muted" if _QUOTE in self._hang else ""
                self._prose(style, start, end)

    def _add(self, line: Line) -> None:
        self.lines.append(line)
        self._gutter, self._spaced = self._hang, False

    def _text(self, spans: Spans | Callable[[], Spans], start: int, end: int) -> None:
        self._add(Line(spans, self._gutter, self._hang, source="\n".join(self._source[start:end])))

    def _prose(self, style: str, start: int, end: int) -> None:
        texts, _ = next(self._tokens).content.split("\n"), next(self._tokens)
        cuts, size = [start], len(self._source[start])
        for number in range(start + 1, end):
            size += len(self._source[number])
            if number == self._resumed or size > _PIECE_CHARACTERS or number - cuts[-1] == _PIECE_LINES:
                cuts.append(number)
                size = len(self._source[number])
        for first, last in pairwise([*cuts, end]):
            self._restart(first)
            text = "\n".join(texts[first - start : last - start]).strip(" \t")
            self._text(partial(_inline, text, style), first, last)

    def _container(self, token: Token, start: int, end: int, first: Span, rest: Span) -> None:
        outer, before = self._hang, len(self.lines)
        self._gutter, self._hang = (*self._gutter, first), (*outer, rest)
        self._children()
        if token.level + 1 >= _DEEPEST:  # the parser skips what is nested so deep
            self._text((("\n".join(self._source[start:end]), ""),), start, end)
        elif len(self.lines) == before:
            self._text((), start, start + 1)
        self._gutter = self._hang = outer

    def _code(self, token: Token, start: int, end: int) -> None:
        code = token.content.removesuffix("\n").split("\n") if token.content else []
        language, first = token.info.strip().partition(" ")[0], start + (token.type == "fence")
        opening = partial(Line, source=self._source[start]) if first > start else Decoration
        self._add(opening(((token.info.strip(), "faint"),), (*self._gutter, (" ", "")), fill="surface", clipped=True))
        # A fence's lines must be lexed in the same chunks wherever it is cut. Indented code is not lexed.
        for ahead in chunk_starts(code) if code and first > start else range(len(code)):
            self._restart(first + ahead, ahead)
        gutter, hang = (*self._hang, ("  ", "")), (*self._hang, ("↪ ", "faint"))
        for number, spans in enumerate(highlighted(code, language), first):
            self.lines.append(Line(spans, gutter, hang, "surface", self._source[number]))
        closing = partial(Line, source=self._source[end - 1]) if first + len(code) < end else Decoration
        self._add(closing((), gutter, fill="surface"))

    def _table(self, start: int) -> None:
        table = self._continued if start + 2 == self._resumed else None
        texts: list[str] = []
        aligns: list[str] = []
        number, header, body = start, partial(_inline, style="primary bold"), partial(_inline, style="")
        for token in takewhile(lambda token: token.type != "table_close", self._tokens):
            if token.type == "th_open":
                aligns.append(str(token.attrs.get("style")))
            elif token.type == "inline":
                texts.append(token.content)
            elif token.type in ("tr_close", "thead_close"):
                table = table or Table(aligns)
                if number > start + 1:
                    self._restart(number)
                inline = header if number == start else body
                self._add(TableRow(table, texts, inline, self._gutter, self._hang, self._source[number]))
                texts, number = [], number + 1


def _extent(token: Token) -> list[int]:
    return token.map or [0, 0]


def _is_blank(line: str) -> bool:
    return not line.strip(" \t>")


@lru_cache(256)
def _inline(text: str, style: str) -> Spans:
    if len(text) > _LONGEST_STYLED or text.count("[") > _MOST_BRACKETS:
        return ((text, style),)
    tokens: list[Token] = []
    _PARSER.inline.parse(text, _PARSER, {}, tokens)
    spans: list[Span] = []
    styles, address = [style], ""
    for token in tokens:
        if token.nesting > 0:
            emphasis = _EMPHASES[token.tag]
            styles.append(styles[-1] if emphasis in styles[-1] else f"{styles[-1]} {emphasis}")
            address = str(token.attrs.get("href", address))
        elif token.nesting < 0:
            styles.pop()
            # A link's text can say anything, so where it leads shows too.
            if token.tag == "a" and not token.markup and address != (spans[-1][0] if spans else ""):
                spans.append((f" ({address})", "muted"))
        elif token.type == "image":
            spans.append((f"[image: {token.content}] ({token.attrs['src']})", "muted"))
        elif token.tag == "br":
            spans.append(("\n", ""))
        elif token.content:
            spans.append((token.content, f"{styles[-1]} code" if token.tag == "code" else styles[-1]))
    return tuple(spans)
