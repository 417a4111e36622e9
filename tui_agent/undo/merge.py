"""Versions of one path: taking changes back out of them by three-way merge, and showing how two differ."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from tui_agent.core.changes import FileChange, FileState
from tui_agent.core.text import one_line
from tui_agent.store.files import digest
from tui_agent.workspace import diffs
from tui_agent.workspace.text import decode, is_binary


class Version(Struct, frozen=True):
    """A path's state, with a file's bytes or a link's target. An absent path has the state None."""

    state: FileState | None = None
    data: bytes = b""

    @property
    def kind(self) -> str:
        return self.state.kind if self.state else ""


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


def describe(before: Version, after: Version, label: str, hidden: bool) -> str:
    """A unified diff of two versions, with a line for what it cannot show. A `hidden` file is only named."""
    if before.state == after.state:
        return ""
    name, mode = one_line(label), ""
    if before.state and after.state and before.kind == after.kind and before.state.mode != after.state.mode:
        mode = f"Mode of {name}: {before.state.mode:o} -> {after.state.mode:o}\n"
    if (before.kind, before.data) == (after.kind, after.data):
        return mode
    if hidden and "file" in (before.kind, after.kind):
        return f"{mode}Secret file {name} differs; its content is not shown\n"
    if is_binary(before.data) or is_binary(after.data):
        return f"{mode}Binary file {name} differs\n"
    old, new = _text(before), _text(after)
    if old == new and old is not None:
        return f"{mode}The encoding of {name} differs\n"
    return mode + diffs.unified(old, new, label)


def _text(version: Version) -> str | None:
    if version.kind == "link":
        return f"link to {version.data.decode(errors='replace')}\n"
    return decode(version.data) if version.kind == "file" else None
