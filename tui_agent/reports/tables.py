"""A markdown-it plugin for tables as models write them."""

import re
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table

_PIPE = re.compile(r"(?<!\\)\|")
_CELL = re.compile(r"((?:\\\||``.+?``|`[^`]*`|[^|])*)\|")


def keep_cells(parser: MarkdownIt) -> None:
    """GitHub drops cells past the header's count, which `a | b` in code makes. Here the last column takes them."""
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    first = len(state.tokens)
    found = table(state, start, end, silent)
    inlines = (token for token in state.tokens[first:] if token.type == "inline")
    for line, (*tokens, last) in groupby(inlines, lambda token: (token.map or [0])[0]):
        row = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].strip().removeprefix("|")
        row += "" if _PIPE.match(row, len(row) - 1) else " |"
        if len(_PIPE.findall(row)) > len(tokens) + 1:
            cells = (cell.strip().replace("\\|", "|") for cell in _CELL.findall(row))
            for token in tokens:
                token.content = next(cells, "")
            last.content = " | ".join(filter(None, cells))
    return found
