"""Tables, bars and JSON that are safe to print."""

import json
import re
import shutil
import sys
import time
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size

from tui_agent.core.text import one_line
from tui_agent.store.conversations import ConversationSummary

_EIGHTHS = " ▏▎▍▌▋▊▉"


def bold(text: str) -> str:
    """`typer.echo` drops the codes where the output is no terminal."""
    return f"\x1b[1m{text}\x1b[0m"


def bar(value: float, most: float, width: int = 16) -> str:
    """A bar that fills `width` cells at `most`. Any value above zero shows."""
    eighths = max(round(8 * width * value / most), 1) if value > 0 else 0
    return ("█" * (eighths // 8) + _EIGHTHS[eighths % 8]).rstrip()


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. One whose heading starts with `>` is set to the right."""
    cells = [[one_line(str(cell)) for cell in row] for row in ([name.lstrip(">") for name in header], *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, width: int, name: str) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if name.startswith(">") else cell + gap

    head, *lines = ("  ".join(map(pad, row, widths, header)).rstrip() for row in cells)
    return "\n".join([bold(head), *lines])


def listing(conversations: Sequence[ConversationSummary], with_folder: bool) -> str:
    """One line for each conversation. On a terminal, none is wider than the screen."""
    header = ["Id", "Last used", "Folder", "Title"]
    rows = [[one.id, moment(one.modified), one.workspace, one.title] for one in conversations]
    if not with_folder:
        for row in (header, *rows):
            del row[2]
    head, *lines = table(header, rows).split("\n")
    if sys.stdout.isatty():
        width = shutil.get_terminal_size().columns
        lines = [set_cell_size(line, width - 1) + "…" if cell_len(line) > width else line for line in lines]
    return "\n".join([head, *lines])


def moment(seconds: float) -> str:
    """A time, to the minute, on the local clock."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def as_json(value: object) -> str:
    """Indented JSON in which any language stays readable, and what a terminal might act on is escaped."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return re.sub(r"[^\n -~]", lambda match: match[0] if match[0].isprintable() else json.dumps(match[0])[1:-1], text)
