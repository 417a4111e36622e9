"""Taking recorded changes back out of the files as they are now: first a plan, then the writing."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from tui_agent.core.changes import FileChange, FileState
from tui_agent.core.text import one_line
from tui_agent.store.blobs import Blobs
from tui_agent.workspace.files import FileError, digest, locked, write_bytes
from tui_agent.workspace.links import is_shared
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.snapshot import FILE_BYTES, content, state_of
from tui_agent.workspace.versions import Clash, Version, describe, is_captured, revert

Histories = Mapping[str, Sequence[FileChange]]
"""Each path's changes, oldest first."""

_ABSENT = Version()
_NO_CONTENT = ("", digest(b""))
_WRITERS = 8
_BEHIND_LINK = "a folder above it is now a link or a file"


class Conflict(NamedTuple):
    """A path that is left as it is."""

    path: str
    why: str


class FileRestore(Struct, frozen=True):
    """What is to become of one file, link or folder. A change `by_command` may be the user's, made meanwhile."""

    path: str
    action: Literal["restore", "merge", "delete", "recreate"]
    diff: str
    by_command: bool
    now: Version
    target: Version


class Plan:
    """How to take back `histories`. Making it changes nothing."""

    def __init__(self, workspace: Workspace, blobs: Blobs, histories: Histories, by_command: Collection[str]) -> None:
        self.conflicts: dict[str, str] = {}
        self.kept_folders: list[str] = []
        """Folders that were to go, and stay because other things are in them."""
        self._workspace, self._blobs, self._by_command = workspace, blobs, by_command
        self._names: dict[Path, set[str]] = {}
        self._now: dict[str, Version] = {}
        self._targets: dict[str, Version] = {}
        self._plan(histories)
        self.files = [self._file(path, histories.get(path, ())) for path in sorted(self._targets)]

    def _plan(self, histories: Histories) -> None:
        for path, changes in histories.items():
            try:
                if all(is_captured(c.before) and (c.before or is_captured(c.after)) for c in changes):
                    self._now[path] = self._find(path, changes[-1].after)
            except Clash as clash:
                self.conflicts[path] = str(clash)
        # What was only renamed can be put back even if its saved copy is gone.
        at_hand = {now.state.digest: now.data for now in self._now.values() if now.state}
        for path, now in self._now.items():
            try:
                if (target := revert(now, histories[path], lambda s: load(self._blobs, s, at_hand))) != now:
                    self._targets[path] = target
            except Clash as clash:
                self.conflicts[path] = str(clash)
        settled = -1
        while settled != len(self.conflicts):  # leaving one path as it is can hold up others
            settled = len(self.conflicts)
            self._keep_last_copies(histories)
            self._keep_occupied_folders()
            for path in sorted(path for path, target in self._targets.items() if target.state):
                if not self._provide_folder(os.path.dirname(path)):
                    self._give_up(path, _BEHIND_LINK)

    def _find(self, path: str, expected: FileState | None) -> Version:
        real = self._workspace.root / path
        if _is_behind_link(real):
            if expected and os.path.lexists(real):
                raise Clash(_BEHIND_LINK)
            return _ABSENT
        now = _read(real)
        # Where case does not count, a file renamed from a.txt to A.txt still answers to its old name.
        return _ABSENT if now.state and not expected and real.name not in self._listing(real.parent) else now

    def _listing(self, folder: Path) -> set[str]:
        if folder not in self._names:
            self._names[folder] = {""}  # if it cannot be read, it may hold anything
            with suppress(OSError):
                self._names[folder] = set(os.listdir(folder))
        return self._names[folder]

    def _keep_last_copies(self, histories: Histories) -> None:
        """Never undo half a rename: content that cannot return to its old path stays at its new one."""
        receivers = defaultdict(list)
        for path, changes in histories.items():
            for change in changes:
                if change.after and change.after.digest not in _NO_CONTENT:
                    receivers[change.after.digest].append(path)
        held = {*self.conflicts}
        for source in (queue := sorted(held)):
            for before in (change.before for change in histories.get(source, ()) if change.before):
                for path in set(receivers.pop(before.digest, ())) - held:
                    held.add(path)
                    queue.append(path)
                    if path in self._targets:
                        self._give_up(path, f"it holds what was in {one_line(source)}, which cannot be put back")

    def _keep_occupied_folders(self) -> None:
        filled = {os.path.dirname(path) for path, target in self._targets.items() if target.state}
        for path in sorted(self._targets, reverse=True):
            if self._now[path].kind != "folder" or self._targets[path].kind == "folder":
                continue
            inside = [f"{path}/{name}" for name in self._listing(self._workspace.root / path)]
            staying = [child for child in inside if self._targets.get(child) != _ABSENT]
            if (staying or path in filled) and (self._targets[path].state or self.conflicts.keys() & staying):
                self._give_up(path, "it is a folder that is not empty")
            elif staying or path in filled:
                del self._targets[path]
                self.kept_folders.append(path)

    def _provide_folder(self, path: str) -> bool:
        """Whether `path` will be a real folder. One that has gone since is added to the plan."""
        if path in self._targets:
            return self._targets[path].kind == "folder"
        real = self._workspace.root / path
        if not _is_behind_link(real) and os.path.lexists(real):
            return real.is_dir() and not real.is_symlink()
        if not self._provide_folder(os.path.dirname(path)):
            return False
        self._now[path], self._targets[path] = _ABSENT, Version(FileState("folder", mode=0o755))
        return True

    def _give_up(self, path: str, why: str) -> None:
        del self._targets[path]
        self.conflicts[path] = why

    def _file(self, path: str, changes: Sequence[FileChange]) -> FileRestore:
        now, target = self._now[path], self._targets[path]
        diff = describe(now, target, path, self._workspace.is_hidden(self._workspace.root / path))
        details = diff, path in self._by_command, now, target
        if now.state and target.state:
            return FileRestore(path, "restore" if target.state == changes[0].before else "merge", *details)
        return FileRestore(path, "delete" if now.state else "recreate", *details)


def load(blobs: Blobs, state: FileState | None, at_hand: Mapping[str, bytes] | None = None) -> Version:
    """The saved version with that state. Raises `Clash` if there is none."""
    if state is None or state.kind == "folder":
        return Version(state)
    if not state.digest:
        raise Clash("it was not captured")
    data = at_hand[state.digest] if at_hand and state.digest in at_hand else blobs.get(state.digest)
    if data is None:
        raise Clash("its saved copy is gone")
    return Version(state, data)


def carry_out(
    workspace: Workspace, blobs: Blobs, files: Sequence[FileRestore]
) -> tuple[list[FileChange], dict[str, str]]:
    """Save what is there, write what was planned, and return the changes made and the paths that had to be left."""
    versions = [version for file in files for version in (file.now, file.target)]
    contents = {version.state.digest: version.data for version in versions if version.state and version.state.digest}
    blobs.put(contents)
    blobs.keep(contents)
    states = {file.path: file.now.state for file in files}
    conflicts: dict[str, str] = {}

    def move(file: FileRestore, version: Version) -> None:
        if file.path not in conflicts and version.state != states[file.path]:
            try:
                _move(workspace, workspace.root / file.path, states[file.path], version, file.by_command)
                states[file.path] = version.state
            except (Clash, FileError, OSError) as error:
                conflicts[file.path] = getattr(error, "strerror", None) or str(error)

    _in_order(files, move)
    return [FileChange(f.path, f.now.state, states[f.path]) for f in files if states[f.path] != f.now.state], conflicts


def _in_order(files: Sequence[FileRestore], move: Callable[[FileRestore, Version], None]) -> None:
    """Take sorted paths to their targets in an order that the file system allows, even with read-only folders."""
    folders = [file for file in files if file.target.kind == "folder"]
    for file in files:
        move(file, _writable(file.now))
    for file in reversed(files):
        if file.now.kind != file.target.kind:
            move(file, _ABSENT)
    for file in folders:
        move(file, _writable(file.target))
    with ThreadPoolExecutor(_WRITERS) as pool:  # most of the time goes on waiting for the disk
        list(pool.map(lambda file: move(file, _writable(file.target)), files))
    for file in reversed(folders):
        move(file, file.target)


def _writable(version: Version) -> Version:
    state = version.state
    return Version(FileState("folder", mode=state.mode | 0o700)) if state and state.kind == "folder" else version


def _move(workspace: Workspace, path: Path, expected: FileState | None, version: Version, by_command: bool) -> None:
    with locked(path):
        if _is_behind_link(path):
            raise Clash(_BEHIND_LINK)
        if _read(path).state != expected:
            raise Clash("it has changed since the preview")
        state = version.state
        if state is None:
            (os.rmdir if expected and expected.kind == "folder" else os.unlink)(path)
        elif state.kind == "folder":
            path.mkdir(0o700, exist_ok=True)
            path.chmod(state.mode)
        elif state.kind == "link":
            path.unlink(missing_ok=True)
            os.symlink(version.data, bytes(path))
        else:
            # A command may have made this a hard link to another file, which writing in place would change too.
            write_bytes(path, version.data, state.mode, unlink=by_command or is_shared(workspace, path))


def _is_behind_link(path: Path) -> bool:
    return os.path.realpath(folder := os.path.dirname(path)) != folder


def _read(path: Path) -> Version:
    try:
        mode = os.lstat(path).st_mode
        if (state := state_of(mode, "")).kind == "folder":
            return Version(state)
        data = content(str(path), mode)
        return Version(state_of(mode, digest(data)), data)
    except (FileNotFoundError, NotADirectoryError):
        return _ABSENT
    except OSError as error:
        raise Clash(f"it cannot be read: {error.strerror}") from None
    except FileError:
        raise Clash(f"it is not a file of at most {FILE_BYTES:,} bytes, so a redo could not bring it back") from None
