"""What write_file and edit_file share: from a file's new text to a previewed, re-checked write."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.action import Action, Edit, FileView, Output, PathPermission, Revision, Risk, RunContext
from tui_agent.core.credentials import credentials_in
from tui_agent.core.errors import ToolError
from tui_agent.core.text import clip, count, shown
from tui_agent.store.files import Busy, digest, locked
from tui_agent.tools._reading import explained, require_unmoved
from tui_agent.workspace.check_syntax import LANGUAGES, syntax_error
from tui_agent.workspace.diffs import compare, keep_hunks, unified
from tui_agent.workspace.files import EDIT_LIMIT, read_bytes, write_bytes
from tui_agent.workspace.links import is_shared
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.text import BOM, TextFile

_REVISION_LIMIT = 4000
_LOCK_WAITS = 500


class Original(Struct, frozen=True):
    """A file as it was when the call was prepared. An absent file has no `data`."""

    permission: PathPermission
    data: bytes | None
    file: TextFile
    links: int = 1
    shared: bool = False
    """Whether it has hard links that the write must not reach."""

    @property
    def path(self) -> Path:
        return self.permission.paths[0]

    @property
    def label(self) -> str:
        return shown(self.permission.subject)

    @property
    def text(self) -> str | None:
        return None if self.data is None else self.file.text


async def write_action(
    workspace: Workspace, path: str, rewrite: Callable[[Original], Awaitable[str]], whole: bool
) -> Action:
    """The action that gives a file the text from `rewrite`. With `whole`, the model wrote all of that text."""
    permission = workspace.permission(path, "write")
    if any(workspace.rules.denying_path(spelling, "write") for spelling in permission.paths):
        return _failing(permission, ToolError("A deny rule forbids writing this file."))
    try:
        with explained(permission):
            original = await asyncio.to_thread(_load, workspace, permission)
            text = await rewrite(original)
        await asyncio.to_thread(_refuse_placeholders, original, text)
        return await asyncio.to_thread(_propose, original, whole, text, text)
    except ToolError as error:
        if workspace.permission(path, "read").risk is Risk.NONE:
            raise
        return _failing(permission, error)  # the error tells of a private file, so it too needs permission


def _failing(permission: PathPermission, error: ToolError) -> Action:
    async def run(context: RunContext) -> Output:
        raise error

    return Action(run, permission.subject, (permission,), f"This will write nothing, and tell the model:\n{error}")


def _current(path: Path) -> bytes | None:
    try:
        return read_bytes(path, EDIT_LIMIT)
    except FileNotFoundError:
        return None


def _load(workspace: Workspace, permission: PathPermission) -> Original:
    data = _current(permission.paths[0])
    if data is None:
        return Original(permission, None, TextFile(""))
    path = permission.paths[0]
    original = Original(
        permission, data, TextFile.of(data), links=path.stat().st_nlink, shared=is_shared(workspace, path)
    )
    if original.file.binary:
        raise ToolError(f"{original.label} is a binary file, not text.")
    if not os.access(original.path, os.W_OK):
        raise ToolError(f"{original.label} is read-only. Ask the user whether it may be changed.")
    with suppress(UnicodeError):
        if original.file.encode(original.file.text) == data:
            return original
    encoding = original.file.encoding
    raise ToolError(f"{original.label} has bytes that would not survive being saved as {encoding}. Tell the user.")


def _refuse_placeholders(original: Original, text: str) -> None:
    before = original.file.text
    if text.count("[redacted") > before.count("[redacted") and credentials_in(before):
        raise ToolError(
            f"[redacted] is only a placeholder for a credential in {original.label}, so nothing was written. "
            "Use edit_file on the text around the credential, or ask the user to move or copy it."
        )


def _encode(original: Original, text: str) -> bytes:
    try:
        data = original.file.encode(text)
    except UnicodeEncodeError as error:
        raise ToolError(
            f"{original.label} is in {original.file.encoding}, which cannot hold {error.object[error.start]!r}. "
            "Use another character or an escape."
        ) from None
    if len(data) > EDIT_LIMIT:
        raise ToolError(f"The result would be larger than the limit of {EDIT_LIMIT:,} bytes.")
    return data


def _propose(original: Original, whole: bool, proposed: str, text: str) -> Action:
    """The action that writes `text`, which is the model's `proposed` text unless the user revised it."""
    text = text.removeprefix(original.file.bom)
    data, edit = _encode(original, text), _edit(original, text, whole)
    revision = unified(proposed, text, original.permission.subject)
    view = _view(original, data, text, whole) if len(revision) <= _REVISION_LIMIT else None

    async def run(context: RunContext) -> Output:
        warning = await _syntax_warning(original, text)
        await _commit(original, data)
        summary = f"+{edit.added} −{edit.removed}"
        report = f"Wrote {original.label} ({summary})." if edit.diff else f"{original.label} is unchanged."
        if edit.diff and original.shared:
            report += " It was a hard link, and is now a copy of its own: its other names are unchanged."
        if revision:
            report += " The user revised your text. From yours to what the file now holds:\n"
            report += clip(revision.split("\n", 2)[2], _REVISION_LIMIT, "read the file").removesuffix("\n")
        return Output(report + warning, summary=summary, view=view)

    async def revise(revised: str) -> Action:
        action = await asyncio.to_thread(_propose, original, whole, proposed, revised)
        as_edit = {"old_string": original.text, "new_string": revised, "replace_all": False}
        return replace(action, revision=Revision({"content": revised} if whole else as_edit))

    return Action(
        run,
        target=original.permission.subject,
        permissions=(original.permission,),
        preview=f"{edit.verb} {original.label}: {count(edit.added, 'line')} added, {edit.removed:,} removed",
        edit=edit,
        revise=revise,
    )


def _edit(original: Original, text: str, whole: bool) -> Edit:
    diff = compare(original.text, text, original.permission.subject)
    return Edit(
        path=original.path,
        verb="create" if original.data is None else "overwrite" if whole else "edit",
        before=original.text,
        after=text,
        diff=diff.text,
        added=diff.added,
        removed=diff.removed,
        hunks=diff.hunks,
        with_hunks=partial(keep_hunks, original.text or "", text),
    )


def _view(original: Original, data: bytes, text: str, whole: bool) -> FileView:
    lines = TextFile(text).line_count
    return FileView(str(original.path), digest(data), 1, lines, lines, "" if whole else digest(original.data or b""))


async def _syntax_warning(original: Original, text: str) -> str:
    """A note if this write breaks the syntax. A file that was broken may be of a dialect that we do not know."""
    language = LANGUAGES.get(original.path.suffix.lower())
    error = language and await syntax_error(language, text.removeprefix(BOM))
    if not language or not error or (original.text and await syntax_error(language, original.text)):
        return ""
    return f"\nWarning: the file now has a {language} syntax error: {error}"


async def _commit(original: Original, data: bytes) -> None:
    """Write once the lock is free. Nothing is awaited from the check on, so cancelling cannot leave it half done."""
    for _ in range(_LOCK_WAITS):
        with suppress(Busy), explained(original.permission), locked(original.path, timeout=0):
            require_unmoved(original.permission)
            if _current(original.path) != original.data:
                raise ToolError(f"{original.label} changed after this call was made, so nothing was written. Read it.")
            if data != original.data:
                _write(original, data)
            return
        await asyncio.sleep(0.02)
    raise ToolError(f"Another tui-agent is writing {original.label}, so nothing was written. Try again.")


def _write(original: Original, data: bytes) -> None:
    path = original.path
    linked_since = original.data is not None and path.stat().st_nlink != original.links
    missing = [folder for folder in path.parents if not folder.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, data, unlink=original.shared or linked_since)
    except OSError:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
        raise
