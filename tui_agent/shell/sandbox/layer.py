"""Reading the copy-on-write layer of a rehearsal as a diff."""

import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from tui_agent.core.changes import FileState
from tui_agent.core.text import shown
from tui_agent.workspace.files import FileError, read_bytes
from tui_agent.workspace.paths import PROTECTED, Workspace
from tui_agent.workspace.text import is_binary
from tui_agent.workspace.versions import Version, describe

MAX_FILE = 1 << 20
MAX_DIFF = 500_000
"""Past this many characters, files are only named."""


def layer_diff(workspace: Workspace, upper: Path) -> str:
    """What the workspace would gain, lose and change if it took on the layer `upper`."""
    pieces, size = [], 0
    for label, old, new in _differences(workspace.root, upper):
        path = workspace.root / label
        if {*label.lower().split("/")} & {*PROTECTED} or workspace.rules.denying_path(path, "write"):
            continue  # the real run would not keep it
        pieces.append(_describe(label, old, new, show=size < MAX_DIFF and not workspace.is_hidden(path)))
        size += len(pieces[-1])
    return "".join(pieces)


def _differences(root: Path, upper: Path) -> Iterator[tuple[str, Path | None, Path | None]]:
    """Each file, link or empty folder that may differ, where it was and where it is. No link is followed."""
    stack: list[tuple[str, Path | None, Path | None, bool]] = [("", root, upper, False)]
    while stack:
        label, old, new, replaced = stack.pop()
        # overlayfs marks a deleted path with a device.
        old, new = (path if _mode(path) and not stat.S_ISCHR(_mode(path)) else None for path in (old, new))
        was, now = (path if stat.S_ISDIR(_mode(path)) else None for path in (old, new))
        replaced = replaced or not now or _is_opaque(now)
        names = sorted({*_names(now), *(_names(was) if replaced else ())}, reverse=True)
        stack += [(os.path.join(label, name), was and was / name, now and now / name, replaced) for name in names]
        if names:
            old, new = None if was else old, None if now else new
        if label and (old or new):
            yield label, old, new


def _describe(label: str, old: Path | None, new: Path | None, show: bool) -> str:
    """No line starts with a name or is broken by one, so that no name can pass for a part of a diff."""
    before, after = _version(old, show), _version(new, show)
    if before and after and "folder" not in {before.kind} ^ {after.kind}:
        return describe(before, after, label, hidden=False)
    return f"{'Changed' if old and new else 'Created' if new else 'Deleted'} {shown(label)}\n"


def _version(path: Path | None, show: bool) -> Version | None:
    """None where there is no text to show."""
    if path is None:
        return Version()
    mode = _mode(path)
    if stat.S_ISDIR(mode):
        return Version(FileState("folder", mode=stat.S_IMODE(mode)))
    try:
        data = os.fsencode(os.readlink(path)) if stat.S_ISLNK(mode) else read_bytes(path, MAX_FILE)
    except (OSError, FileError):
        return None
    if not show or is_binary(data):
        return None
    return Version(FileState("link" if stat.S_ISLNK(mode) else "file", mode=stat.S_IMODE(mode)), data)


def _mode(path: Path | None) -> int:
    try:
        return path.lstat().st_mode if path else 0
    except OSError:
        return 0


def _names(folder: Path | None) -> list[str]:
    try:
        return os.listdir(folder) if folder else []
    except OSError:
        return []


def _is_opaque(folder: Path) -> bool:
    """Whether overlayfs marked the folder as removed and made anew."""
    try:
        return sys.platform == "linux" and os.getxattr(folder, "user.overlay.opaque") == b"y"
    except OSError:
        return False
