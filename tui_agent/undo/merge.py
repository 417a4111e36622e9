"""Taking changes back out of a file, by three-way merge."""

from collections.abc import Callable, Sequence

from tui_agent.core.changes import FileChange, FileState
from tui_agent.store.files import digest
from tui_agent.workspace import diffs
from tui_agent.workspace.text import is_binary
from tui_agent.workspace.versions import Version

Load = Callable[[FileState | None], Version]
"""Finds the saved version with a state, or raises `ConflictError`."""


class ConflictError(Exception):
    """A path must be left as it is. The message is a phrase that says why."""


def is_captured(state: FileState | None) -> bool:
    return state is None or state.kind == "folder" or bool(state.digest)


def revert(now: Version, changes: Sequence[FileChange], load: Load) -> Version:
    """`now` without `changes`, which are one path's and oldest first. Whatever else was done to it stays."""
    spans: list[list[FileState | None]] = []
    for change in changes:
        if spans and spans[-1][1] == change.before:
            spans[-1][1] = change.after
        else:
            spans.append([change.before, change.after])
    for before, after in reversed(spans):
        now = now if before == after else _revert_one(now, before, after, load)
    return now


def _revert_one(now: Version, before: FileState | None, after: FileState | None, load: Load) -> Version:
    state = now.state
    if state == before:
        return now
    if state == after or (state is None and not is_captured(after)):
        return load(before)
    if state is None:
        raise ConflictError("it has been deleted since")
    if before and (state.kind, state.digest) == (before.kind, before.digest) and not after:
        return now
    if after and state.kind == after.kind == "folder" and not (before and before.kind == "folder"):
        return load(before)
    if not (before and after and state.kind == before.kind == after.kind != "link"):
        raise ConflictError("it has changed since" if after else "something else is there now")
    if len({state.mode, before.mode, after.mode}) == 3:
        raise ConflictError("its permissions have changed since")
    mode = before.mode if state.mode == after.mode else state.mode
    if state.kind == "folder":
        return Version(FileState("folder", mode=mode))
    data = _merge(load(after).data, now.data, load(before).data)
    return Version(FileState("file", digest(data), mode), data)


def _merge(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Both sides' changes to `base`. Changes that touch clash, unless they are the same change."""
    if ours == base or theirs in (base, ours):
        return theirs if ours == base else ours
    if any(map(is_binary, (base, ours, theirs))):
        raise ConflictError("it is not text, and has changed since")
    old, *sides = ([line.decode("latin-1") for line in data.splitlines(keepends=True)] for data in (base, ours, theirs))
    edits = {(start, end, tuple(new[i:j])) for new in sides for start, end, i, j in diffs.changes(old, new)}
    merged, position = [], -1
    for start, end, lines in sorted(edits):
        if start <= position:
            raise ConflictError("the same lines, or the ones next to them, have changed since")
        merged += [*old[max(position, 0) : start], *lines]
        position = end
    return "".join(merged + old[position:]).encode("latin-1")
