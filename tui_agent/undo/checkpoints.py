"""Checkpoints: a snapshot before a step that can write, and what has changed after it."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from tui_agent.core.changes import Changes, Coverage, FileChange, Footprint, by_path
from tui_agent.core.errors import AgentError
from tui_agent.undo.blobs import BlobStore
from tui_agent.undo.coverage import coverage, uncaptured
from tui_agent.undo.net import counted
from tui_agent.undo.overlap import WorkspaceLock
from tui_agent.undo.provenance import Provenance
from tui_agent.undo.scanner import Scan, Stopped
from tui_agent.undo.snapshot import Snapshot, compare
from tui_agent.workspace.git import head
from tui_agent.workspace.paths import Workspace

COUNT_SECONDS = 1.0

T = TypeVar("T")


class Checkpointer:
    """Takes the checkpoints of one workspace. It touches the disk only once it is used, and then in threads."""

    def __init__(self, workspace: Workspace, report: Callable[[str], None] = lambda problem: None) -> None:
        self.workspace = workspace
        self.blobs = BlobStore(workspace.root)
        self._report = report
        self._known: Snapshot | None = None
        self._scanning = threading.Lock()

    async def warm(self) -> None:
        """Do the first scan ahead of need. Cancelling it stops it at once, and keeps what it has saved."""
        await self._look(None, Footprint())

    async def take(self, file: Path | None = None, footprint: Footprint | None = None) -> "ScanCheckpoint":
        lock = WorkspaceLock(self.workspace.root)
        try:
            await lock.acquire()
            checkpoint = await self._look(file, footprint)
            await asyncio.to_thread(checkpoint.begin, lock, footprint or Footprint())
        except BaseException:
            lock.release()
            raise
        return checkpoint

    async def coverage(self, file: Path | None = None, footprint: Footprint | None = None) -> Coverage:
        if file:
            footprint = Footprint(writes=(file,), complete=True)
        if not footprint or (footprint.complete and not footprint.writes):
            return Coverage()
        checkpoint = await self._look(file, None if file else footprint)
        if problem := checkpoint.store_problem or checkpoint.failure:
            return Coverage(obstacle=problem)
        if file:
            reasons = [f"{name}: {entry.why}" for name, entry in checkpoint.named.items() if entry.why]
            return Coverage(obstacle=reasons[0] if reasons else "")
        return await asyncio.to_thread(coverage, self.workspace, checkpoint.tree or {}, footprint)

    async def restorable(self, paths: Sequence[Path]) -> list[bool]:
        """For each absolute path, whether everything at or under it would be captured. Caches do not count."""
        tree = (await self._look(None, Footprint())).tree
        return [tree is not None and not uncaptured(self.workspace, tree, path) for path in paths]

    async def net(self, changes: Sequence[FileChange]) -> list[FileChange]:
        histories = list(by_path(changes).values())
        if len(histories) == len(changes):
            return list(changes)
        deadline = time.monotonic() + COUNT_SECONDS
        return await asyncio.to_thread(
            lambda: [counted(self.blobs, history, deadline) if history[1:] else history[0] for history in histories]
        )

    def scan_paths(self, paths: list[str], stop: threading.Event) -> Scan:
        scan = Scan(self.workspace, self.blobs, stop)
        scan.only(paths)
        scan.save()
        return scan

    def scan_tree(self, stop: threading.Event, base: Snapshot | None = None, written: Collection[str] = ()) -> Scan:
        """The tree as it is now. With `base`, it ignores just what that snapshot did, so that the two compare."""
        while not self._scanning.acquire(timeout=0.05):
            if stop.is_set():
                raise Stopped
        try:
            scan = Scan(self.workspace, self.blobs, stop, written)
            if known := base or self._known:
                scan.since(known)
            if not base and (not known or scan.outdated):
                scan = Scan(self.workspace, self.blobs, stop)
                scan.fresh()
            scan.save(backlog=not base)
            self._known = None if scan.outdated else scan.entries
            return scan
        finally:
            self._scanning.release()

    async def _look(self, file: Path | None, footprint: Footprint | None) -> "ScanCheckpoint":
        checkpoint = await _in_thread(lambda stop: self._capture(file, footprint, stop))
        if self.blobs.damaged:
            checkpoint = await _in_thread(lambda stop: self._capture(file, footprint, stop))
        while self.blobs.set_aside:
            aside = self.blobs.set_aside.pop()
            self._report(f"The checkpoint store was damaged, so a new one has begun. The old one is now {aside}.")
        return checkpoint

    def _capture(self, file: Path | None, footprint: Footprint | None, stop: threading.Event) -> "ScanCheckpoint":
        checkpoint, root = ScanCheckpoint(self), self.workspace.root
        if footprint and Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(root):
            checkpoint.failure, footprint = "commands are not checkpointed in a home folder or above one", None
        if not (file or footprint):
            return checkpoint
        try:
            if not self.blobs.prepare():
                self._known = None
            if file:  # writing a file makes its missing folders
                missing = (folder for folder in file.parents if not os.path.lexists(folder))
                checkpoint.paths = [self.workspace.label(path) for path in (file, *missing)]
                scan = self.scan_paths(checkpoint.paths, stop)
                checkpoint.named, checkpoint.store_problem = scan.entries, scan.store_problem
            if footprint:
                scan = self.scan_tree(stop)
                checkpoint.tree, checkpoint.store_problem = scan.entries, checkpoint.store_problem or scan.store_problem
            self.blobs.require_room(0)
        except (AgentError, OSError) as error:
            checkpoint.store_problem = str(error)
            if checkpoint.tree is None and not checkpoint.paths:
                checkpoint.failure = str(error)
        return checkpoint


class ScanCheckpoint:
    """Some `paths`, the whole `tree` or both, just before a step. `failure` says why one of them is missing."""

    def __init__(self, owner: Checkpointer) -> None:
        self.paths: list[str] = []
        self.named: Snapshot = {}
        self.tree: Snapshot | None = None
        self.failure = self.store_problem = ""
        self._owner = owner
        self._promised: set[str] = set()
        self._commit = head(owner.workspace.root)

    def begin(self, lock: WorkspaceLock, footprint: Footprint) -> None:
        """The step is about to run."""
        self._lock = lock
        if self.tree is None:
            return
        workspace = self._owner.workspace
        self._provenance = Provenance(workspace, self._owner.blobs, footprint, self.tree)
        if footprint.complete and not any(uncaptured(workspace, self.tree, path) for path in footprint.writes):
            self._promised = set(map(workspace.label, footprint.writes))

    def abandon(self) -> None:
        self._lock.release()

    async def changes(self) -> Changes:
        try:
            changes = await _in_thread(self._changes)
        except (AgentError, OSError) as error:
            changes = Changes(gaps=(f"Nothing was captured: {error}.",))
        finally:
            overlapped = self._lock.release()
            self._owner.blobs.reserve.release_if_full()  # so that the log can take these changes
        return replace(changes, overlapped=overlapped and self.tree is not None)

    def _changes(self, stop: threading.Event) -> Changes:
        owner, changes = self._owner, Changes()
        if self.tree is not None:
            after = owner.scan_tree(stop, self.tree, self._promised).entries
            changes = self._provenance.annotate(compare(self.tree, after), after)
        named = compare(self.named, owner.scan_paths(self.paths, stop).entries)
        files = {file.path: file for file in (*changes.files, *named.files)}.values()
        gaps = changes.gaps + named.gaps
        if self.failure:
            gaps += (f"Nothing was captured: {self.failure}.",)
        if files:
            with suppress(AgentError):  # they are saved, and pruning spares even what nothing refers to
                owner.blobs.keep(state.digest for file in files for state in (file.before, file.after) if state)
        deadline = time.monotonic() + COUNT_SECONDS
        with_counts = tuple(counted(owner.blobs, [file], deadline) for file in files)
        return replace(changes, files=with_counts, gaps=gaps, head=self._commit)


async def _in_thread(work: Callable[[threading.Event], T]) -> T:
    """Run `work` in a thread, and tell it to stop once nobody waits for it."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(work, stop)
    finally:
        stop.set()
