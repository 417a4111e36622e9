"""The search tool."""

import asyncio
import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from tui_agent.core.action import Action, Output, PathPermission
from tui_agent.core.errors import ToolError
from tui_agent.core.globs import alternatives
from tui_agent.core.text import clip, shown
from tui_agent.core.tool import tool
from tui_agent.tools._reading import denied_below, read_action
from tui_agent.workspace.files import EDIT_LIMIT, FileError, open_regular, read_sample
from tui_agent.workspace.grep import Hit, grep
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.text import is_binary
from tui_agent.workspace.walk import IgnorePatterns, walk

MAX_MATCHES = 200
MAX_PATTERN = 2000
SECONDS = 30

_BATCH_BYTES = 100_000  # of names, which must fit on a command line
_AT_ONCE = min(os.cpu_count() or 1, 4) + 1

_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t\r\f\v",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
"""Python's regexes lack these."""

_Glob = Callable[[str, str], bool]
"""Whether a file is wanted, by its path from the searched folder or by its path from the workspace."""


@tool.prepare(kind="read", read_only=True)
async def search(workspace: Workspace, pattern: str, path: str = ".", glob: str = "") -> Action:
    """Find lines that match a regex, case-sensitive unless it starts with `(?i)`. `glob` picks files: `*.py`,
    `src/**/*.{js,ts}`. An empty pattern lists the files instead. Skips ignored, binary and secret files."""
    if len(pattern) + len(glob) > MAX_PATTERN:
        raise ToolError(f"pattern and glob may hold {MAX_PATTERN:,} characters. Search for something shorter.")
    regex = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), pattern)
    try:
        with warnings.catch_warnings(action="ignore"):  # of `[[]` and the like, which would land on the screen
            re.compile(regex)
    except (re.error, RecursionError, OverflowError) as error:
        raise ToolError(f"Bad regex: {error}. Use Python's syntax, and escape ( [ {{ * + ? with a backslash.") from None
    if re.search("[\0\ud800-\udfff]", regex):
        raise ToolError("The pattern must be plain text.")
    about = " ".join(filter(None, (pattern, glob, "in ")))
    return read_action(workspace, path, partial(_search, workspace, regex, _glob_test(glob)), about)


async def _search(workspace: Workspace, regex: str, wanted: _Glob, permission: PathPermission) -> Output:
    top = permission.paths[0]
    if top.is_dir():
        os.scandir(top).close()  # the walk would pass over an unreadable folder in silence
        folder, batches = top, _batches(workspace, permission, wanted)
    else:
        open_regular(top).close()
        folder, batches = top.parent, iter([[top.name]])
    hits: list[Hit] = []
    try:
        async with asyncio.timeout(SECONDS):
            await _collect(hits, regex, folder, batches, workspace.program("rg"))
        note = f"[Stopped at {MAX_MATCHES}. Narrow the pattern, path or glob]" if len(hits) > MAX_MATCHES else ""
    except TimeoutError:
        note = f"[Stopped after {SECONDS} s with files left. Simplify the pattern, or narrow the path or glob]"
    if not (hits or note):
        note = "No matches." + (" A pattern cannot span lines." if re.search(r"\n|\\n", regex) else "")
    return _report(workspace, folder, hits[:MAX_MATCHES], note)


async def _collect(hits: list[Hit], regex: str, folder: Path, batches: Iterator[list[str]], rg: str | None) -> None:
    """Add to `hits`, in the batches' order, until there are too many. Later batches are searched meanwhile."""
    ahead: deque[_Search] = deque()
    try:
        while True:
            while len(ahead) < _AT_ONCE and (names := await asyncio.to_thread(next, batches, None)) is not None:
                ahead.append(_Search(regex, folder, names, rg))
            if not ahead:
                return
            while hit := await ahead[0].hits.get():
                hits.append(hit)
                if len(hits) > MAX_MATCHES:
                    return
            await ahead.popleft().task
    finally:
        for search in ahead:
            search.task.cancel()
        await asyncio.gather(*(search.task for search in ahead), return_exceptions=True)


class _Search:
    """The search of one batch, in the background. None follows its last hit."""

    def __init__(self, regex: str, folder: Path, names: list[str], rg: str | None) -> None:
        self.hits: asyncio.Queue[Hit | None] = asyncio.Queue()
        self.task = asyncio.create_task(self._find(regex, folder, names, rg))
        self.task.add_done_callback(lambda _: self.hits.put_nowait(None))

    async def _find(self, regex: str, folder: Path, names: list[str], rg: str | None) -> None:
        if not regex:
            for name in names:
                self.hits.put_nowait(Hit(name))
        elif names:
            async with aclosing(grep(regex, folder, names, rg)) as found:
                while self.hits.qsize() <= MAX_MATCHES and (hit := await anext(found, None)):
                    self.hits.put_nowait(hit)


def _batches(workspace: Workspace, permission: PathPermission, wanted: _Glob) -> Iterator[list[str]]:
    """The files to search. Unwanted ones count towards a batch's size too, so that none takes long to make."""
    tops = (
        () if workspace.is_secret_folder(permission.paths[0]) else [os.path.join(top, "") for top in permission.paths]
    )
    start = "" if permission.subject == "." else f"{permission.subject}/"
    names, size = [], 0
    for path, entry in walk(permission.paths[0], root=workspace.root, skip=denied_below(workspace, permission)):
        chosen = entry.is_file(follow_symlinks=False) and wanted(path, start + path)
        if chosen and not any(workspace.is_secret(top + path) for top in tops) and not _is_large_binary(entry):
            names.append(path)
        if (size := size + len(path) + 10) > _BATCH_BYTES:
            yield names
            names, size = [], 0
    yield names


def _is_large_binary(entry: os.DirEntry[str]) -> bool:
    """`rg` reads to its end any file that it is given by name."""
    with suppress(OSError, FileError):
        return entry.stat().st_size > EDIT_LIMIT and is_binary(read_sample(entry.path)[0])
    return False


def _glob_test(glob: str) -> _Glob:
    """A leading `!` picks the files that do not match."""
    if not glob:
        return lambda path, label: True
    negated = glob.startswith("!")
    try:
        globs = alternatives(glob.removeprefix("!").removeprefix("./"))
    except ValueError as error:
        raise ToolError(f"Use a simpler glob: {error}.") from None
    patterns = IgnorePatterns(text + "**" if text.endswith("/") else text for text in globs)

    def wanted(path: str, label: str) -> bool:
        name = path.rpartition("/")[2]
        return bool(patterns.selects(path, name) or patterns.selects(label, name)) != negated

    return wanted


def _report(workspace: Workspace, folder: Path, hits: list[Hit], note: str) -> Output:
    lines = []
    for name, group in groupby(hits, lambda hit: hit.name):
        lines.append(shown(workspace.label(folder / name)))
        lines += [f"{hit.number}|{hit.text}" for hit in group if hit.number]
    text = "\n".join([*lines, note]).removesuffix("\n")
    summary = f"{len(hits)}{'+' if hits and note else ''} match{'' if len(hits) == 1 else 'es'}"
    return Output(clip(text, advice="narrow the pattern, path or glob"), summary=summary)
