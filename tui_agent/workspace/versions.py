"""Versions of one path, and how two of them differ."""

from msgspec import Struct

from tui_agent.core.changes import FileState
from tui_agent.core.text import shown
from tui_agent.workspace import diffs
from tui_agent.workspace.text import decode, is_binary


class Version(Struct, frozen=True):
    """A path's state, with a file's bytes or a link's target. An absent path has the state None."""

    state: FileState | None = None
    data: bytes = b""

    @property
    def kind(self) -> str:
        return self.state.kind if self.state else ""


def describe(before: Version, after: Version, label: str, hidden: bool) -> str:
    """A unified diff of two versions, with a line for what it cannot show. A `hidden` file is only named."""
    name, mode = shown(label), ""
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
