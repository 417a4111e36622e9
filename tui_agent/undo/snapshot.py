"""Snapshots: what was at each path at one moment, and what changed between two of them."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Container, Iterator
from operator import attrgetter

from msgspec import Struct

from tui_agent.core.changes import Changes, FileChange, FileState
from tui_agent.core.text import some
from tui_agent.workspace.files import read_bytes

FILE_BYTES = 10_000_000

# Why something is not captured.
GENERATED = "dependencies or build output"
GIT = "part of a git repository's own data"
SPECIAL = "not a regular file"
BAD_NAME = "a name that is not UTF-8"
UNREADABLE = "unreadable"
LARGE = f"larger than {FILE_BYTES // 1_000_000} MB"
UNSAVED = "past the limits of a checkpoint"
LASTING = {GENERATED, GIT, SPECIAL, BAD_NAME, UNREADABLE, LARGE}
"""The reasons that trying again would not remove."""

is_cache = re.compile(
    r"__pycache__|\.(?:(?:pytest|mypy|ruff)_cache|hypothesis|coverage|eslintcache|DS_Store)"
).fullmatch
"""Whether a name is that of a tool's cache, which is not even mentioned when it changes."""

_SURROGATE = re.compile("[\ud800-\udfff]").search

Stamp = tuple[int, int, float, float, int]
stamp_of = attrgetter("st_mode", "st_size", "st_mtime", "st_ctime", "st_ino")


class PathRecord(Struct, frozen=True, gc=False):
    """One path. `why` says why it, or a folder's inside, is not captured.

    A `racy` entry changed so shortly before it was seen that a further change could leave the same stamp.
    """

    stamp: Stamp
    digest: str = ""
    why: str = ""
    racy: bool = False
    ignored: bool = False

    @property
    def size(self) -> int:
        return self.stamp[1]

    @property
    def modified(self) -> float:
        return self.stamp[2]

    @property
    def inode(self) -> int:
        return self.stamp[4]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.stamp[0])

    @property
    def state(self) -> FileState:
        return state_of(self.stamp[0], self.digest)

    @property
    def identity(self) -> tuple[float, int]:
        """What a rename leaves as it was."""
        return self.modified, self.inode


Snapshot = dict[str, PathRecord]
"""Entries by path, each after its folder. The root is "."."""

_Pair = tuple[str, PathRecord | None, PathRecord | None]


def state_of(mode: int, digest: str) -> FileState:
    """The state of a path with that `st_mode`."""
    if stat.S_ISLNK(mode):
        return FileState("link", digest)
    return FileState("folder" if stat.S_ISDIR(mode) else "file", digest, stat.S_IMODE(mode))


def content(path: str, mode: int) -> bytes:
    """A file's bytes or a link's target. Raises `OSError` or `FileError`."""
    return os.readlink(os.fsencode(path)) if stat.S_ISLNK(mode) else read_bytes(path, FILE_BYTES)


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "."


def is_below(path: str, tops: Container[str]) -> bool:
    """Whether `path` is one of `tops`, or in one. A path outside the workspace is not in "."."""
    while path not in tops:
        if "/" not in path[1:]:
            return "." in tops and not path.startswith("/")
        path = parent(path)
    return True


def obstacle(path: str, real: str, stamp: Stamp) -> str:
    """Why a path cannot be captured, or ""."""
    mode = stamp[0]
    if not path.isascii() and _SURROGATE(path):  # the log could not hold it
        return BAD_NAME
    if stat.S_ISDIR(mode):
        return "" if os.access(real, os.R_OK | os.X_OK) else UNREADABLE
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return SPECIAL
    return LARGE if stamp[1] > FILE_BYTES else ""


def compare(before: Snapshot, after: Snapshot) -> Changes:
    """The changes between two snapshots. Whatever changed and cannot be put back is named in the gaps."""
    pairs = list(_changed(before, after))
    lost = {old.identity: old.why for _, old, new in pairs if old and old.why and old.is_folder and not new}
    cargo = _cargo(before, after, pairs)
    moved: dict[str, str] = {}
    files, missed = [], defaultdict(list)
    for path, old, new in pairs:
        # An uncaptured folder that was only renamed is not new: deleting it would destroy the one copy.
        if why := moved.get(parent(path)) or (new and lost.get(new.identity)):
            moved[path] = why
            continue
        sides = [entry for entry in (old, new) if entry]
        # To take a change back, the new content need only be recognised.
        reasons = [entry.why for entry in sides if entry.why and (entry is old or not entry.digest)]
        if reasons:
            missed[reasons[0]].append(f"{path}/" if sides[-1].is_folder else path)
        if all(map(_is_listed, sides)):
            states = old.state if old else None, new.state if new else None
            moved_with = next((inside for folder, inside in cargo.items() if is_below(path, {folder})), "")
            files.append(FileChange(path, *states, ignored=sides[0].ignored, moved_with=moved_with))
    for path, why in moved.items():
        if parent(path) not in moved:
            missed[why].append(path)
    return Changes(tuple(files), tuple(f"Not captured ({why}): {some(paths)}." for why, paths in missed.items()))


def _cargo(before: Snapshot, after: Snapshot, pairs: list[_Pair]) -> dict[str, str]:
    """For the old and the new name of each renamed folder, something uncaptured that went with it."""
    arrived = {new.inode: path for path, _, new in pairs if new}
    cargo = {}
    for path, old, _ in pairs:
        if not (old and old.why) or (old.why == GENERATED and not old.is_folder):  # an object file is no loss
            continue
        source, target = path, arrived.get(old.inode, path)
        inside = target
        while _is_renamed(before, after, parent(source), parent(target)):
            source, target = parent(source), parent(target)
        if source != path and os.path.basename(inside) == os.path.basename(path):  # inodes get reused
            cargo[source] = cargo[target] = inside
    return cargo


def _is_renamed(before: Snapshot, after: Snapshot, old: str, new: str) -> bool:
    return old != new and old in before and new in after and before[old].inode == after[new].inode


def _is_listed(entry: PathRecord) -> bool:
    """Whether a change to it belongs among a step's files, even if it is not captured."""
    return not entry.why or not (entry.is_folder or entry.why in (GENERATED, GIT, SPECIAL, BAD_NAME))


def _changed(before: Snapshot, after: Snapshot) -> Iterator[_Pair]:
    suspects = [path for path, entry in after.items() if before.get(path) is not entry]
    hidden: set[str] = set()
    for path in sorted([*suspects, *(before.keys() - after.keys())]):
        old, new = before.get(path), after.get(path)
        if parent(path) in hidden or (new and new.why and new.is_folder):
            hidden.add(path)
        if parent(path) in hidden and not new:  # its folder is out of reach now, which is not to say that it is gone
            continue
        if not (old and new and _same(old, new)):
            yield path, old, new


def _same(old: PathRecord, new: PathRecord) -> bool:
    if old.why == GIT and old.is_folder:  # even `git status` writes there
        return old.inode == new.inode
    return old.stamp == new.stamp if old.why or new.why else old.state == new.state
