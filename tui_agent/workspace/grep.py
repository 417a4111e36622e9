"""Matching lines in given files, always in a process that can be killed: a regex may run for years."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path

from msgspec import Struct

from tui_agent.core.errors import ToolError
from tui_agent.workspace.files import EDIT_LIMIT, FileError, read_sample
from tui_agent.workspace.processes import Program, running
from tui_agent.workspace.text import TextFile

WIDTH = 200
"""The most characters shown of a matching line."""

_WORKER = ("-P", "-Xutf8", "-Wignore", "-m", "tui_agent.workspace.grep_worker")
# One thread keeps the files in order.
_RG = ("--no-config", "--no-messages", "--no-mmap", "--threads=1", "--crlf", f"--max-columns={EDIT_LIMIT}")
_RG_FORMAT = ("--with-filename", "--null", "--no-heading", "--line-number", "--column", "--color=never")
_BINARY_NOTICES = re.compile(rb"(?s).*\(found \"\\0\" byte around offset \d+\)\n")
# Syntax that rg accepts but reads in another way.
_NOT_FOR_RG = re.compile(r"\\[<>]|[*+?}]\+|\{,|\[[^\]]*(?:\[|--|&&|~~)")
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\[xuU]")


class Hit(Struct, frozen=True):
    """A matching line, cut to a window around the match. Number 0 stands for the file itself."""

    name: str
    number: int = 0
    text: str = ""


class _Failed(ToolError):
    """The matching process gave up."""


async def grep(regex: str, folder: Path, names: list[str], rg: str | None) -> AsyncGenerator[Hit]:
    """The lines that match a Python regex in text files of `folder`, in the order of `names`. `rg` is faster."""
    if rg and not _NOT_FOR_RG.search(regex):
        command = [rg, *_RG, *_RG_FORMAT, "-e", regex]
        with suppress(_Failed):  # it has no look-around and no back-references
            if not _BEYOND_ASCII.search(regex):
                async with aclosing(_hits(command, folder, names, raw=True)) as hits:
                    async for hit in hits:
                        yield hit
                return
            # rg would miss such text in a GBK or cp1252 file, so it only rules out the plain files with no match.
            command += ["-e", r"(?-u:[\x80-\xff])", "--max-count=1"]
            async with aclosing(_hits(command, folder, names)) as hits:
                names = [hit.name async for hit in hits]
    if names:
        async with aclosing(_hits([sys.executable, *_WORKER, regex], folder, names)) as hits:
            async for hit in hits:
                yield hit


async def _hits(matcher: list[str], folder: Path, names: list[str], raw: bool = False) -> AsyncGenerator[Hit]:
    """Run a matcher. One that is `raw` prints a file's own bytes, except that it turns UTF-16 into UTF-8."""
    command = [*matcher, "--", *(f"./{name}" for name in names)]  # or rg would take a file named `-` for its input
    environment = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    current, codec = "", None
    async with running(Program(command, environment, folder, separate_errors=True), EDIT_LIMIT + 1000) as process:
        while record := await _record(process.stdout):
            name, number, column, line = record
            if name != current:
                current, codec = name, await asyncio.to_thread(_codec, folder / name) if raw else "utf-8"
            if codec:
                yield Hit(name, number, _window(line, column - 1, codec))
        complaint, code = (await process.stderr.read()).strip(), await process.wait() or 0
    if code > 128:
        raise ToolError("The search was killed, perhaps for lack of memory. Narrow the path or glob.")
    if code and complaint:
        raise _Failed(f"The search failed: {complaint.splitlines()[-1].decode(errors='replace')}")


async def _record(stream: asyncio.StreamReader) -> tuple[str, int, int, bytes] | None:
    """The next `name NUL number:column:line`, where the column counts bytes from 1."""
    try:
        name = _BINARY_NOTICES.sub(b"", await stream.readuntil(b"\0"), 1)
        number, column, line = (await stream.readuntil(b"\n")).split(b":", 2)
    except asyncio.IncompleteReadError:
        return None
    return os.fsdecode(name[2:-1]), int(number), int(column), line.removesuffix(b"\n").removesuffix(b"\r")


def _codec(path: Path) -> str | None:
    """How to read what rg prints of a file, or None if the file is not text."""
    try:
        file = TextFile.of(read_sample(path)[0])
    except (OSError, FileError):
        return None
    return None if file.binary else "utf-8" if file.encoding.startswith("utf") else file.encoding


def _window(line: bytes, offset: int, codec: str) -> str:
    text = line.decode(codec, "replace")
    start = max(0, min(len(line[:offset].decode(codec, "replace")) - WIDTH // 3, len(text) - WIDTH))
    return ("…" if start else "") + text[start : start + WIDTH] + ("…" if start + WIDTH < len(text) else "")
