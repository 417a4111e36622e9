"""Taking recorded changes back out of the files as they are now: first a plan, then the writing."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from tui_agent.core.changes import Changes, FileChange, FileState
from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line
from tui_agent.store.files import digest, locked
from tui_agent.undo.blobs import BlobStore, StoreError
from tui_agent.undo.last_copies import LastCopies, StepPath
from tui_agent.undo.merge import ConflictError, is_captured, revert
from tui_agent.undo.snapshot import FILE_BYTES, content, state_of
from tui_agent.workspace.files import FileError, write_bytes
from tui_agent.workspace.links import is_shared
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.versions import Version, describe

_ABSENT = Version()
_WRITERS = 8
_BEHIND_LINK = "a folder above it is now a link or a file"


class Conflict(NamedTuple):
    """A path that is left as it is."""

    path: str
    why: str


class FileRestore(Struct, frozen=True, kw_only=True):
    """What is to become of one file, link or folder. An `unexplained` change may be the user's, made meanwhile."""

    path: str
    action: Literal["restore", "merge", "delete", "recreate"]
    diff: str
    by_command: bool
    unexplained: bool
    now: Version
    target: Version


class Selection(Struct, frozen=True, kw_only=True):
    """What the user has said about single paths of an undo."""

    keep: frozenset[str] = frozenset()
    """The paths to leave out."""
    include: frozenset[str] = frozenset()
    """The paths to take back even if they may be last copies, or were left out before."""
    earlier: Mapping[StepPath, str] = {}
    """What an earlier undo left out, and why."""


class Plan:
    """How to take back the changes of `steps`, by number and oldest first. Making it changes nothing."""

    def __init__(
        self,
        workspace: Workspace,
        blobs: BlobStore,
        steps: Mapping[int, Changes],
        by_command: Collection[str],
        selection: Selection,
    ) -> None:
        self.conflicts: dict[str, str] = {}
        self.kept: dict[StepPath, str] = {}
        """Why each step's change to a path is left out on purpose."""
        self.kept_folders: list[str] = []
        """Folders that were to go, and stay because other things are in them."""
        self._workspace, self._blobs, self._by_command = workspace, blobs, by_command
        self._histories: defaultdict[str, dict[int, FileChange]] = defaultdict(dict)
        for number, changes in steps.items():
            for change in changes.files:
                self._histories[change.path][number] = change
        self._names: dict[Path, set[str]] = {}
        self._now: dict[str, Version] = {}
        self._targets: dict[str, Version] = {}
        self._uncaptured: set[str] = set()
        for path in self._histories.keys() & selection.keep:
            self._keep(path, "you left it out")
        for (number, path), why in selection.earlier.items():
            if path in self._histories and path not in selection.include:
                self._keep(path, why, through=number)
        self._aim(list(self._histories))
        self._fit_folders()
        while self._keep_last_copies(steps, selection):  # leaving one path as it is can hold up others
            self._fit_folders()
        self.files = [self._file(path) for path in sorted(self._targets)]

    def _keep(self, path: str, why: str, through: float = float("inf")) -> None:
        """Leave out a path's changes up to step `through`. Later ones can still be taken back."""
        for number in self._histories[path]:
            if number <= through:
                self.kept.setdefault((number, path), why)

    def _to_revert(self, path: str) -> list[FileChange]:
        return [change for number, change in self._histories.get(path, {}).items() if (number, path) not in self.kept]

    def _aim(self, paths: Collection[str]) -> None:
        """Work out what each of these paths is to become."""
        found = {}
        for path in paths:
            changes = self._to_revert(path)
            self._targets.pop(path, None)
            try:
                if not all(is_captured(c.before) and (c.before or is_captured(c.after)) for c in changes):
                    self._uncaptured.add(path)
                elif changes:
                    found[path] = self._find(path, changes[-1].after)
            except ConflictError as clash:
                self.conflicts[path] = str(clash)
        self._now |= found
        # What was only renamed can be put back even if its saved copy is gone.
        at_hand = {now.state.digest: now.data for now in self._now.values() if now.state}
        for path, now in found.items():
            try:
                if (target := revert(now, self._to_revert(path), lambda s: load(self._blobs, s, at_hand))) != now:
                    self._targets[path] = target
            except ConflictError as clash:
                self.conflicts[path] = str(clash)

    def _keep_last_copies(self, steps: Mapping[int, Changes], selection: Selection) -> bool:
        """Leave out what would remove a last copy, and say whether there was any."""
        stuck = {*self.conflicts, *self._uncaptured}
        stranded = {*self.kept, *((number, path) for path in stuck for number in self._histories.get(path, ()))}
        found = LastCopies(self._workspace.root, steps, stranded, selection.keep)
        copies = [copy for copy in found if copy.path not in selection.include]
        for copy in copies:
            if copy.origin in self.conflicts:  # it can be tried again, once that one is resolved
                self._give_up(copy.path, f"it holds what was in {one_line(copy.origin)}, which cannot be put back")
            else:
                self._keep(copy.path, copy.reason, through=copy.step)
        self._aim({copy.path for copy in copies} - self.conflicts.keys())
        return bool(copies)

    def _fit_folders(self) -> None:
        conflicts = -1
        while conflicts != len(self.conflicts):
            conflicts = len(self.conflicts)
            self._keep_occupied_folders()
            for path in sorted(path for path, target in self._targets.items() if target.state):
                if not self._provide_folder(os.path.dirname(path)):
                    self._give_up(path, _BEHIND_LINK)

    def _find(self, path: str, expected: FileState | None) -> Version:
        real = self._workspace.root / path
        if _is_behind_link(real):
            if expected and os.path.lexists(real):
                raise ConflictError(_BEHIND_LINK)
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
        self._targets.pop(path, None)
        self.conflicts[path] = why

    def _file(self, path: str) -> FileRestore:
        now, target, changes = self._now[path], self._targets[path], self._to_revert(path)
        action: Literal["restore", "merge", "delete", "recreate"]
        if now.state and target.state:
            action = "restore" if target.state == changes[0].before else "merge"
        else:
            action = "delete" if now.state else "recreate"
        return FileRestore(
            path=path,
            action=action,
            diff=describe(now, target, path, self._workspace.is_hidden(self._workspace.root / path)),
            by_command=path in self._by_command,
            unexplained=(now.kind or target.kind) != "folder" and any(change.unexplained for change in changes),
            now=now,
            target=target,
        )


def load(blobs: BlobStore, state: FileState | None, at_hand: Mapping[str, bytes] | None = None) -> Version:
    """The saved version with that state. Raises `ConflictError` if there is none."""
    if state is None or state.kind == "folder":
        return Version(state)
    if not state.digest:
        raise ConflictError("it was not captured")
    data = at_hand[state.digest] if at_hand and state.digest in at_hand else blobs.get(state.digest)
    if data is None:
        raise ConflictError("its saved copy is gone")
    return Version(state, data)


def carry_out(
    workspace: Workspace, blobs: BlobStore, files: Sequence[FileRestore]
) -> tuple[list[FileChange], dict[str, str]]:
    """Save what is there, write what was planned, and return the changes made and the paths that had to be left."""
    conflicts = _save(blobs, files)
    states = {file.path: file.now.state for file in files}

    def move(file: FileRestore, version: Version) -> None:
        if file.path not in conflicts and version.state != states[file.path]:
            try:
                _move(workspace, workspace.root / file.path, states[file.path], version, file.by_command)
                states[file.path] = version.state
            except (ConflictError, AgentError, OSError) as error:
                conflicts[file.path] = getattr(error, "strerror", None) or str(error)

    _in_order(files, move)
    return [FileChange(f.path, f.now.state, states[f.path]) for f in files if states[f.path] != f.now.state], conflicts


def _save(blobs: BlobStore, files: Sequence[FileRestore]) -> dict[str, str]:
    """Save what a redo will need, and return the paths for which there was no room."""

    def put(some_files: Sequence[FileRestore]) -> None:
        versions = [version for file in some_files for version in (file.now, file.target)]
        contents = {
            version.state.digest: version.data for version in versions if version.state and version.state.digest
        }
        blobs.put(contents)
        blobs.keep(contents)

    with suppress(StoreError):
        put(files)
        return {}
    blobs.put({digest(b""): b""})  # a store that takes nothing at all is not tried again for each file
    failed = {}
    for file in sorted(files, key=lambda file: len(file.now.data)):
        try:
            put([file])
        except StoreError as error:
            failed[file.path] = f"it could not be saved for a redo: {error}"
    return failed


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
            raise ConflictError(_BEHIND_LINK)
        if _read(path).state != expected:
            raise ConflictError("it has changed since the preview")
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
        raise ConflictError(f"it cannot be read: {error.strerror}") from None
    except FileError:
        raise ConflictError(
            f"it is not a file of at most {FILE_BYTES:,} bytes, so a redo could not bring it back"
        ) from None
