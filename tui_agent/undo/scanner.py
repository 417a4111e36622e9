"""Taking snapshots of the workspace, with the contents saved.

Only the first scan reads the whole tree. A later one checks each known path's stamp, lists only the folders that
changed and reads only the files that did. It keeps every known path ignored or not, as it was, so that a command which
edits .gitignore cannot make files seem to appear or vanish.
"""

import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from msgspec import msgpack
from msgspec.structs import replace

from tui_agent.store.files import digest
from tui_agent.undo.blobs import BlobStore, StoreError
from tui_agent.undo.coverage import is_generated
from tui_agent.undo.snapshot import (
    GENERATED,
    GIT,
    LASTING,
    UNREADABLE,
    UNSAVED,
    PathRecord,
    Snapshot,
    content,
    is_below,
    is_cache,
    obstacle,
    parent,
    stamp_of,
)
from tui_agent.workspace.files import FileError, is_recent
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.walk import list_folder, walk

TREE_BYTES = 500_000_000
MOST_PATHS = 150_000
IGNORED_BYTES = 100_000_000
IGNORED_PATHS = 10_000
LIST_SECONDS = 5.0
SAVE_SECONDS = 15.0

_BATCH_BYTES, _BATCH_FILES = 4_000_000, 200
_FEW_FOLDERS = 100

_FolderContents = dict[str, dict[str, tuple[os.DirEntry[str], bool]]]
"""The paths in each folder, each with its entry and whether it is ignored."""


class Stopped(Exception):
    """Nobody is waiting for the scan any more."""


class Scan:
    """One look at some paths or at the tree. Fill it with `only`, `fresh` or `since`, then `save` it."""

    def __init__(
        self, workspace: Workspace, blobs: BlobStore, stop: threading.Event, written: Collection[str] = ()
    ) -> None:
        """What is new at, above or below a `written` path is captured even if it looks like build output."""
        self.entries: Snapshot = {}
        self.outdated = False
        """Whether what is ignored or out of reach may have changed, which only a fresh scan takes in."""
        self.store_problem = ""
        self._root = workspace.root
        self._own = {workspace.label(path) for path in workspace.own_folders}
        self._blobs, self._stop, self._written = blobs, stop, written
        self._started = time.time()
        self._unsaved: list[str] = []
        self._ignored_folders: list[str] = []

    def only(self, paths: list[str]) -> None:
        """Look at `paths` alone, ignored or not."""
        for path in paths:
            self._look(path, GIT if ".git" in path.split("/") else "")

    def fresh(self) -> None:
        """Walk the whole tree, trusting the store for the files whose stamp it knows."""
        seen = {path: (stamp, saved) for path, stamp, saved in self._blobs.sightings()}
        self._look(".")
        self._list(".", None)
        self._list_ignored()
        for path in self._unsaved:
            stamp, (seen_stamp, saved) = self.entries[path].stamp, seen.pop(path, (b"", ""))
            if seen_stamp == msgpack.encode(stamp):
                self.entries[path] = PathRecord(stamp, saved, ignored=self.entries[path].ignored)
        self._unsaved = [path for path in self._unsaved if self.entries[path].why]
        with suppress(StoreError):  # a later scan will
            self._blobs.forget(seen)
        self.outdated = False

    def since(self, known: Snapshot) -> None:
        """Bring `known` up to date."""
        folders: list[str] = []
        for folder in self._recheck(known):
            if self.entries[folder].ignored:
                self._ignored_folders.append(folder)
            else:
                folders.append(folder)
        if len(folders) > _FEW_FOLDERS:  # one walk of everything is cheaper than very many small ones
            self._list(".", None)
        else:
            for folder in folders:
                self._list(folder, 1)
        self._list_ignored()

    def save(self, backlog: bool = False) -> None:
        """Save the new contents, smallest first, within the limits. `backlog` adds what earlier scans left out."""
        entries, paths = self.entries, self._unsaved
        room = {False: TREE_BYTES, True: IGNORED_BYTES}  # by whether a file is ignored
        if backlog and (paths := [p for p, e in entries.items() if e.why and e.why not in LASTING and not e.is_folder]):
            for entry in entries.values():
                if entry.digest and not entry.why:
                    room[entry.ignored] -= entry.size
        batch: list[str] = []
        size, deadline = 0, time.monotonic() + SAVE_SECONDS
        for path in sorted(paths, key=lambda path: (entries[path].ignored, entries[path].size)):
            entry = entries[path]
            room[entry.ignored] -= entry.size
            if room[entry.ignored] < 0 or time.monotonic() > deadline:
                continue
            batch.append(path)
            size += entry.size
            if size > _BATCH_BYTES or len(batch) == _BATCH_FILES:
                self._save(batch, size)
                batch, size = [], 0
                if self.store_problem and backlog:  # after a step, the digests alone let it be undone
                    return
        if batch:
            self._save(batch, size)

    def _recheck(self, known: Snapshot) -> list[str]:
        """Check every known path, and return the folders whose list of names may have changed."""
        entries, lstat, stopped = self.entries, os.lstat, self._stop.is_set
        changed: list[str] = []
        shut: set[str] = set()
        root = os.open(self._root, os.O_RDONLY)
        try:
            for path, old in known.items():  # the hot loop: one system call a path, and little else
                if shut and parent(path) in shut:
                    shut.add(path)
                    continue
                try:
                    if stamp_of(lstat(path, dir_fd=root)) == old.stamp and not old.racy and not stopped():
                        entries[path] = old
                        continue
                except OSError:
                    pass
                self._look_again(path, old)
                if self._is_open(path):
                    changed.append(path)
                elif old.is_folder:
                    shut.add(path)
        finally:
            os.close(root)
        return changed

    def _look_again(self, path: str, old: PathRecord) -> None:
        closed = old.why in (GENERATED, GIT) or (old.is_folder and bool(old.why))
        self._look(path, old.why if closed else "", old.ignored, old)
        self.outdated |= closed and old.why in (UNREADABLE, UNSAVED) and _differs(self.entries.get(path), old)

    def _look(self, path: str, why: str = "", ignored: bool = False, old: PathRecord | None = None) -> None:
        """Note what is at `path`, if anything."""
        if self._stop.is_set():
            raise Stopped
        real = path if path.startswith("/") else f"{self._root}/{path}"
        try:
            stamp = stamp_of(os.lstat(real))
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError:  # out of sight is not absent
            self.entries[path] = PathRecord((0, 0, 0, 0, 0), why=why or UNREADABLE, ignored=ignored)
        else:
            why = why or obstacle(path, real, stamp)
            if not why and not stat.S_ISDIR(stamp[0]):
                why = UNSAVED
                self._unsaved.append(path)
            self.entries[path] = PathRecord(stamp, "", why, is_recent(stamp[3], self._started), ignored)
        self.outdated |= path.endswith(".gitignore") and not ignored and _differs(self.entries.get(path), old)

    def _add(self, path: str, entry: os.DirEntry[str], ignored: bool) -> None:
        why = GENERATED if ignored and is_generated(entry) else ""
        if why and (is_below(path, self._written) or any(is_below(inner, {path}) for inner in self._written)):
            why, self.outdated = "", True  # the next checkpoint leaves it out
        self._look(path, why, ignored)
        if ignored and self._is_open(path):
            self._ignored_folders.append(path)

    def _close(self, folder: str) -> None:
        """Leave out what is in a folder."""
        self.entries[folder] = replace(self.entries[folder], why=UNSAVED)

    def _is_wanted(self, path: str, name: str) -> bool:
        return not is_cache(name) and path not in self._own

    def _is_open(self, path: str) -> bool:
        return (entry := self.entries.get(path)) is not None and entry.is_folder and not entry.why

    def _list(self, top: str, depth: int | None) -> None:
        """Add the unknown paths down to `depth` below `top`, and everything under those that is not ignored."""
        listing, whole = self._walk(top, depth)
        folders = [top]
        for folder in folders:
            names = listing.get(folder, {})
            new = {path: found for path, found in names.items() if path not in self.entries}
            # No folder may take more than half of the room left, so that a data set leaves some for the code.
            if 2 * len(new) > MOST_PATHS - len(self.entries) or not (whole or names):
                self._close(folder)
                continue
            for path, (entry, ignored) in new.items():
                self._add(path, entry, ignored)
            self._look(".git" if folder == "." else f"{folder}/.git", GIT)
            inner = [path for path in (names if depth is None else new) if self._is_open(path) and not names[path][1]]
            if depth is None:
                folders += inner
            else:
                for path in inner:
                    self._list(path, None)

    def _walk(self, top: str, depth: int | None) -> tuple[_FolderContents, bool]:
        """What is in each folder, and whether there was time to see it all."""
        listing: _FolderContents = defaultdict(dict)
        prefix, deadline = "" if top == "." else f"{top}/", self._started + LIST_SECONDS

        def note(name: str, entry: os.DirEntry[str], ignored: bool = True) -> None:
            if self._is_wanted(path := prefix + name, entry.name):
                listing[parent(path)][path] = entry, ignored

        for name, entry in walk(self._root / top, depth, note, self._root):
            if self._stop.is_set():
                raise Stopped
            if depth is None and time.time() > deadline:
                listing.pop(parent(prefix + name), None)
                return listing, False
            note(name, entry, ignored=False)
        return listing, True

    def _list_ignored(self) -> None:
        """Add the unknown paths in ignored folders, shallowest first, while there is room."""
        if not self._ignored_folders:
            return
        room = IGNORED_PATHS - sum(entry.ignored for entry in self.entries.values())
        for folder in self._ignored_folders:  # it grows as folders are found
            found = {f"{folder}/{entry.name}": entry for entry in list_folder(f"{self._root}/{folder}")}
            new = [path for path in found if path not in self.entries and self._is_wanted(path, found[path].name)]
            if new and 2 * len(new) > room:
                self._close(folder)
                continue
            room -= len(new)
            for path in new:
                if found[path].name == ".git":
                    self._look(path, GIT)
                else:
                    self._add(path, found[path], ignored=True)

    def _save(self, paths: list[str], size: int) -> None:
        """Read one batch of files, and save them unless the store has failed."""
        contents: dict[str, bytes] = {}
        done: Snapshot = {}
        for path in paths:
            if self._stop.is_set():
                raise Stopped
            entry = self.entries[path]
            try:
                data = content(os.path.join(self._root, path), entry.stamp[0])
                done[path] = replace(entry, digest=digest(data), why="")
                contents[done[path].digest] = data
            except (OSError, FileError):
                self.entries[path] = replace(entry, why=UNREADABLE)
        if not self.store_problem:
            sightings = [(path, msgpack.encode(e.stamp), e.digest) for path, e in done.items() if not e.racy]
            try:
                self._blobs.require_room(size)
                self._blobs.put(contents, sightings)
            except StoreError as error:
                self.store_problem = str(error)
        if self.store_problem:
            done = {path: replace(entry, why=self.store_problem) for path, entry in done.items()}
        self.entries.update(done)


def _differs(new: PathRecord | None, old: PathRecord | None) -> bool:
    return (new and new.stamp) != (old and old.stamp)
