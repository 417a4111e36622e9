"""Syntax highlighting, a few lines at a time, so that only what is in view is lexed."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import pairwise
from pathlib import PurePath
from threading import Lock
from typing import TYPE_CHECKING

from tui_agent.tui.render.lines import Line, Ranges, Span, Spans, restyle

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_LONGEST_LEXED = 1_000
"""A longer line is minified or data, on which some lexers take quadratic time."""
_COMPILING = Lock()
_DELIMITERS = re.compile(r"\"\"\"|'''|`|(?<!\S)/\*|\*/(?!\S)")
_UNUSUAL = re.compile(r"[^\x00-\x7f]")
_STYLES = {
    "Comment": "comment italic",
    "Comment.Preproc": "keyword",
    "Generic.Deleted": "removed",
    "Generic.Heading": "primary bold",
    "Generic.Inserted": "added",
    "Generic.Prompt": "muted",
    "Generic.Subheading": "primary",
    "Keyword": "keyword",
    "Keyword.Constant": "number",
    "Keyword.Type": "type",
    "Literal": "string",
    "Literal.Number": "number",
    "Name.Attribute": "type",
    "Name.Builtin": "type",
    "Name.Class": "type",
    "Name.Constant": "number",
    "Name.Decorator": "function",
    "Name.Exception": "type",
    "Name.Function": "function",
    "Name.Tag": "function",
    "Name.Variable": "type",
    "Operator.Word": "keyword",
}


def preload(*languages: str) -> None:
    """Compile these languages' lexers ahead of need. Any thread may call it."""
    for language in languages:
        _lexer(language)


def chunk_starts(lines: Sequence[str]) -> Iterator[int]:
    """The lines at which lexing starts afresh: outside strings and comments, and after a blank line if there is one.

    Each depends only on the lines since the one before, so more text never moves it.
    """
    yield 0
    length = delimiters = 0
    for number, line in enumerate(lines[:-1], 1):
        length += 1 + len(line) // 100
        delimiters += len(_DELIMITERS.findall(line))
        if length >= (120 if delimiters % 2 else 24 if line else 8):
            yield number
            length = delimiters = 0


def highlighted(lines: Sequence[str], language: str) -> list[Callable[[], Spans]]:
    """For each line, a function that gives its spans."""
    result: list[Callable[[], Spans]] = []
    for start, end in pairwise([*chunk_starts(lines), len(lines)]):
        chunk = tuple(lines[start:end])
        result += [partial(_line, chunk, language, index) for index in range(end - start)]
    return result


def code_lines(text: str, language: str = "", marks: Ranges = ()) -> list[Line]:
    """Code exactly as it is, with `marks` emphasised and a sign on every row that only continues a line."""
    lines, result, offset = text.split("\n"), [], 0
    for line, spans in zip(lines, highlighted(lines, language), strict=True):
        marked = partial(_marked, spans, line, [(start - offset, end - offset) for start, end in marks])
        result.append(Line(marked, (("  ", ""),), (("↪ ", "faint"),), "surface", line))
        offset += len(line) + 1
    return result


def _marked(spans: Callable[[], Spans], line: str, marks: Ranges) -> Spans:
    trailing = [(len(line.rstrip(" \t")), len(line))]
    return exact(restyle(restyle(spans(), trailing, "faint blank"), marks, "marked"))


def exact(spans: Spans) -> Spans:
    """Spell out the characters that look like a space or like nothing."""
    return tuple((text if text.isprintable() else _UNUSUAL.sub(_spelled, text), style) for text, style in spans)


def _spelled(match: re.Match[str]) -> str:
    return f"<{ord(match[0]):04X}>" if unicodedata.category(match[0]) in ("Cf", "Zs") else match[0]


def _line(chunk: tuple[str, ...], language: str, index: int) -> Spans:
    return _lex(chunk, language)[index]


@lru_cache(64)
def _lex(chunk: tuple[str, ...], language: str) -> list[Spans]:
    unstyled: list[Spans] = [((line, ""),) for line in chunk]
    lexer = _lexer(language) if language and max(map(len, chunk)) <= _LONGEST_LEXED else None
    if lexer is None:
        return unstyled
    source, pieces = "\n".join(chunk) + "\n", []
    lines: list[list[Span]] = [[]]
    for _, token, value in lexer.get_tokens_unprocessed(source):
        pieces.append(value)
        style = _style(token)
        for number, text in enumerate(value.split("\n")):
            if number:
                lines.append([])
            line = lines[-1]
            # Every span costs an escape sequence, so neighbours merge where they would look the same.
            if line and (line[-1][1] == style or text == " "):
                line[-1] = (line[-1][0] + text, line[-1][1])
            elif text:
                line.append((text, style))
    # Some lexers drop or change text that they do not expect.
    return [tuple(line) for line in lines] if "".join(pieces) == source else unstyled


@cache
def _style(token: tuple[str, ...]) -> str:
    return _STYLES.get(".".join(token)) or _style(token[:-1]) if token else ""


@lru_cache(64)
def _lexer(language: str) -> "Lexer | None":
    """The lexer for a language's name or a file's."""
    from pygments.lexers import get_lexer_by_name

    names, path = _names(), PurePath(language)
    for key in (language.lower(), path.name, path.suffix[1:], f"*{path.suffix}", f"*.{language}"):
        if key in names:
            with _COMPILING:
                return get_lexer_by_name(names[key], startinline=True)
    return None


@cache
def _names() -> dict[str, str]:
    # Pygments' own search by file name compiles a pattern for every lexer and scans for plugins.
    from pygments.lexers import get_all_lexers

    lexers = [(aliases, patterns) for _, aliases, patterns, _ in get_all_lexers(plugins=False) if aliases]
    return {key: aliases[0] for aliases, patterns in reversed(lexers) for key in (*aliases, *patterns)}
