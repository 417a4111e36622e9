"""Where a command's new contents came from, so that undo can tell when one is the last copy of something older."""

import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tui_agent.core.changes import Changes, FileChange, Footprint, Source, Use
from tui_agent.undo.blobs import BlobStore, StoreError
from tui_agent.undo.snapshot import BAD_NAME, GENERATED, GIT, SPECIAL, PathRecord, Snapshot, is_below
from tui_agent.undo.sources import digest_at, listing, members, source_of
from tui_agent.workspace.paths import Workspace

_MOST_ITEMIZED = 1_000
"""Past this many files, copied folders are logged by their fingerprints, which any change at all spoils."""
_NO_SOURCE = (GIT, SPECIAL, BAD_NAME)


class Provenance:
    """Made just before a command starts, because the command may remove what it reads."""

    def __init__(self, workspace: Workspace, blobs: BlobStore, footprint: Footprint, before: Snapshot) -> None:
        self._root, self._blobs, self._footprint, self._before = workspace.root, blobs, footprint, before
        self._writes = {workspace.label(path) for path in footprint.writes}
        self._copied = {workspace.label(path) for path in footprint.copies}
        self._names = {workspace.label(path) for path in footprint.names if not self._root.is_relative_to(path)}
        self._absent = [path for path in self._writes if not os.path.lexists(self._root / path)]
        self._fills_old_file = any(workspace.label(path) in before for path in footprint.fills)
        self._listings = {path: found for path in self._unseen() if (found := listing(self._root, path))}
        self._started = time.time()

    def annotate(self, changes: Changes, after: Snapshot) -> Changes:
        """`changes`, with what is known of who made each and of where its content came from."""
        made = self._made(after)
        if not (changes.files or made):
            return changes
        written = {file.path: after[file.path] for file in changes.files if has_new_content(file)}
        written = {path: entry for path, entry in written.items() if entry.size}
        holders = self._holders(written)
        holders |= {file.before.digest: file.path for file in changes.files if file.before and file.before.digest}
        moved_in = self._moved_in({path: entry for path, entry in written.items() if entry.digest not in holders})
        parents = {str(folder) for path in self._writes for folder in Path(path).parents}
        files = []
        for file in changes.files:
            named = file.path in self._names or file.path.rpartition(".")[0] in self._names  # as a.gz for `gzip a`
            explained = named or file.path in parents or is_below(file.path, self._writes)
            holder = holders.get(written[file.path].digest, "") if file.path in written else ""
            if holder and self._is_reformatted(file):
                holder = ""
            files.append(replace(file, unexplained=not explained, copy_of=holder, moved_in=file.path in moved_in))
        return replace(changes, files=tuple(files), sources=self._sources(after), made=made)

    def _unseen(self) -> list[str]:
        """What the command names, or copies along with a folder, and the checkpoint does not hold."""
        paths, given = self._names - self._before.keys(), self._copied | self._names
        for path, old in self._before.items():
            if not old.why or old.why in _NO_SOURCE:
                continue
            tops = self._copied if _is_build_folder(old) else given
            if path in self._names or is_below(path, tops):
                paths.add(path)
        if len(self._captured_copies()) > _MOST_ITEMIZED:
            paths |= self._copied & self._before.keys()
        return sorted(paths)

    def _captured_copies(self) -> list[str]:
        if not self._copied:
            return []
        return [path for path, old in self._before.items() if not old.why and is_below(path, self._copied)]

    def _holders(self, written: Snapshot) -> dict[str, str]:
        """For each of these contents, a file that held it and that the command may have read, if there is one."""
        digests = {entry.digest for entry in written.values()} - {""}
        sizes = {entry.size for entry in written.values()}
        found = [(path, entry.digest) for path, entry in self._before.items() if entry.digest in digests]
        moved = {entry.identity: entry.digest for entry in written.values()}
        for listed in self._listings.values():
            for path, old in listed.items():
                if stat.S_ISREG(old.st_mode) and old.st_size in sizes and path not in written:
                    found.append((path, moved.get((old.st_mtime, old.st_ino)) or digest_at(self._root / path)))
        found = [(path, digest) for path, digest in found if digest in digests]
        names = self._names | {"."} if self._root in self._footprint.names else self._names
        named = {digest: path for path, digest in found if is_below(path, names)}
        if self._footprint.names_sources:
            return named
        return {digest: path for path, digest in found} | named

    def _is_reformatted(self, file: FileChange) -> bool:
        """Whether a file has the words that it had, so that it owes nothing to another that it now equals."""
        if not (file.before and file.after) or file.path in self._writes:
            return False
        with suppress(StoreError):
            old, new = self._blobs.get(file.before.digest), self._blobs.get(file.after.digest)
            if old and new:
                return _words(old) == _words(new)
        return False

    def _moved_in(self, written: Snapshot) -> set[str]:
        """A file keeps its modification time when it is moved or compressed, but also when it is unpacked."""
        old = [path for path, entry in written.items() if self._predates(entry.modified)]
        if not old or self._footprint.names_sources:
            return set()
        unpacked = {member for path in self._copied for member in members(self._root / path)}
        return {path for path in old if (os.path.basename(path), written[path].size) not in unpacked}

    def _predates(self, modified: float) -> bool:
        tick = 0.012 if modified % 1 else 2.0  # a file system's clock lags, and some count pairs of seconds
        return modified < self._started - tick

    def _made(self, after: Snapshot) -> tuple[Source, ...]:
        """What the command created out of the checkpoint's sight."""
        made = []
        for path in sorted(self._absent):
            listed = {} if path in after else listing(self._root, path)
            if listed and not any(self._predates(status.st_mtime) for status in listed.values()):
                made.append(source_of(path, listed, "named"))
        return tuple(made)

    def _sources(self, after: Snapshot) -> tuple[Source, ...]:
        """What the command named, and what it destroyed uncaptured while it ran a program that may do anything."""
        sources = [source_of(path, listed, self._use(path)) for path, listed in self._listings.items()]
        paths = set(self._captured_copies())
        if len(paths) > _MOST_ITEMIZED:
            paths.clear()
        if self._footprint.names_sources:  # of any other command, a named file is more likely its program than its data
            paths |= self._names & self._before.keys()
        for path, old in self._before.items():
            size = 0 if old.is_folder else old.size
            if not old.why:
                if path in paths:
                    sources.append(Source(path, size))
            elif self._footprint.complete or path in self._listings or old.why in (*_NO_SOURCE, GENERATED):
                continue
            elif path not in after or after[path].size < size:
                sources.append(Source(path, size, self._use(path)))
        return tuple(sources)

    def _use(self, path: str) -> Use:
        if is_below(path, self._copied):
            return "copied"
        if self._fills_old_file or (is_below(path, self._names) and not _is_build_folder(self._before.get(path))):
            return "named"
        return "guessed"


def has_new_content(change: FileChange) -> bool:
    """Whether it leaves a file or link with other content than it had."""
    if not change.after or change.after.kind == "folder":
        return False
    return not change.before or change.before.digest != change.after.digest


def _is_build_folder(entry: PathRecord | None) -> bool:
    """A program that is given one more likely writes there than reads."""
    return entry is not None and entry.is_folder and entry.why == GENERATED


def _words(data: bytes) -> list[bytes]:
    return sorted(re.findall(rb"[\w\x80-\xff]+", data))
