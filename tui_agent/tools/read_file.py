"""The read_file tool."""

import asyncio
import io
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TextIO

from tui_agent.core.action import Action, FileView, Output, PathPermission
from tui_agent.core.errors import ToolError
from tui_agent.core.text import RESULT_LIMIT, count, shown
from tui_agent.core.tool import tool
from tui_agent.store.files import digest
from tui_agent.tools._reading import read_action
from tui_agent.workspace.files import open_regular, read_sample
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.text import BOM, TextFile

_PAGE = RESULT_LIMIT - 200  # leaves room for the closing note
_CHUNK = 1 << 20


@tool.prepare(kind="read", read_only=True)
async def read_file(workspace: Workspace, path: str, offset: int = 1, limit: int = 2000) -> Action:
    """Read `limit` lines of a text file, from line `offset`. Each is shown after its number and `|`."""
    if offset < 0 or limit < 1:
        raise ToolError("offset is a line number, from 1, and limit is a count of lines, at least 1.")
    return read_action(workspace, path, partial(_read, max(offset, 1), min(limit, _PAGE)))


def numbered(lines: Iterable[str], first: int) -> list[str]:
    """Lines as every file tool shows them. The separator is not a tab, which would pass for indentation."""
    return [f"{number}|{line}" for number, line in enumerate(lines, first)]


async def _read(first: int, limit: int, permission: PathPermission) -> Output:
    path = permission.paths[0]
    if path.is_dir():
        raise ToolError(f"{shown(permission.subject)} is a folder. Use list_dir.")
    file, content = await asyncio.to_thread(_load, path)
    if file.binary:
        raise ToolError(
            f"{shown(permission.subject)} is a binary file of {count(path.stat().st_size, 'byte')}, not text."
        )
    if not content:
        with io.TextIOWrapper(open_regular(path), file.encoding, "replace", newline="\n") as stream:
            text = (await _skip(stream, first - 1)).replace("\r\n", "\n")
        return _page(text.removeprefix(BOM), first, limit, None)[0]
    view, total = file.view, file.line_count
    output, last = _page(await _skip(io.StringIO(view), first - 1) if first > 1 else view, first, limit, total)
    return Output(output.text, summary=output.summary, view=FileView(str(path), content, first, last, total))


def _load(path: Path) -> tuple[TextFile, str]:
    """A file and its digest, or the start of a large file and no digest."""
    data, whole = read_sample(path)
    return TextFile.of(data), digest(data) if whole else ""


async def _skip(stream: TextIO, lines: int) -> str:
    """What follows the first `lines` lines: more than a page of it, if there is that much."""
    while (chunk := await asyncio.to_thread(stream.read, _CHUNK)) and (ends := chunk.count("\n")) < lines:
        lines -= ends
    return chunk.split("\n", lines)[-1] + stream.read(2 * _PAGE) if chunk else ""


def _page(text: str, first: int, limit: int, total: int | None) -> tuple[Output, int]:
    """As much of `text` as one result holds, and the number of the last line shown in full."""
    if not text and first > 1:
        size = "" if total is None else f", which has {count(total, 'line')}"
        raise ToolError(f"offset={first} is past the end of the file{size}.")
    if not text:
        return Output("[empty file]", summary="empty"), 0
    lines = text[: _PAGE + 2].removesuffix("\n").split("\n", limit)
    body = "\n".join(numbered(lines[:limit], first))
    more = len(lines) > limit or len(body) > _PAGE
    end = body.rfind("\n", 0, _PAGE + 1) if len(body) > _PAGE else len(body)
    if end < 0:
        note = f"[Line {first} is cut here; search it to see other parts. Read on with offset={first + 1}]"
        return Output(f"{body[:_PAGE]}\n{note}", summary="part of a line"), first - 1
    last = first + body.count("\n", 0, end)
    of = "" if total is None else f" of {total}"
    note = f"\n[Lines {first}-{last}{of}. Read on with offset={last + 1}]" if more else ""
    return Output(body[:end] + note, summary=count(last - first + 1, "line")), last
