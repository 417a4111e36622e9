"""Where a command's new contents came from, so that undo can tell when one is the last copy of something older."""

import os
import stat
from pathlib import Path

from msgspec.structs import replace

from tui_agent.core.changes import Changes, FileChange, Footprint, Source
from tui_agent.undo.snapshot import BAD_NAME, GENERATED, GIT, SPECIAL, PathRecord, Snapshot, parent
from tui_agent.workspace.paths import Workspace

_MOST_SOURCES = 50


class Provenance:
    """Made just before a command starts, at the time `started`."""

    def __init__(self, workspace: Workspace, footprint: Footprint, before: Snapshot, started: float) -> None:
        self._root, self._footprint, self._before, self._started = workspace.root, footprint, before, started
        self._writes = {workspace.label(path) for path in footprint.writes}
        self._names = {workspace.label(path) for path in footprint.names} - {"."}
        # These are looked at now, because the command may remove them.
        self._unseen = [source for name in self._names - before.keys() if (source := _source_at(self._root, name))]

    def annotate(self, changes: Changes, after: Snapshot) -> Changes:
        """`changes`, with what is known of who made each and of where its content came from."""
        if not changes.files:
            return changes
        holders = self._holders({file.after.digest for file in changes.files if file.after} - {""})
        holders |= {file.before.digest: file.path for file in changes.files if file.before and file.before.digest}
        parents = {str(folder) for path in self._writes for folder in Path(path).parents}
        files = []
        for file in changes.files:
            named = file.path in self._names or file.path.rpartition(".")[0] in self._names  # as a.gz for `gzip a`
            explained = named or file.path in parents or _is_below(file.path, self._writes)
            file = replace(file, unexplained=not explained)
            if file.after and has_new_content(file) and after[file.path].size:
                holder = holders.get(file.after.digest, "")
                file = replace(file, copy_of=holder, moved_in=not holder and self._predates(after[file.path]))
            files.append(file)
        return replace(changes, files=tuple(files), sources=self._sources(after))

    def _holders(self, digests: set[str]) -> dict[str, str]:
        """For each of these contents, a file that held it and that the command may have read, if there is one."""
        names = {"."} if self._root in self._footprint.names else self._names
        found = [(path, entry.digest) for path, entry in self._before.items() if entry.digest in digests]
        named = {digest: path for path, digest in found if _is_below(path, names)}
        return named if self._footprint.names_sources else {digest: path for path, digest in found} | named

    def _predates(self, entry: PathRecord) -> bool:
        """A file keeps its modification time when it is moved or compressed, but also when it is unpacked."""
        tick = 0.012 if entry.modified % 1 else 2.0  # a file system's clock lags, and some count pairs of seconds
        return entry.modified < self._started - tick and not self._footprint.names_sources

    def _sources(self, after: Snapshot) -> tuple[Source, ...]:
        """What the command named, and what it destroyed uncaptured while it ran a program that may do anything."""
        sources = sorted(self._unseen, key=lambda source: source.path)
        if self._footprint.names_sources:  # of any other command, a named file is more likely its program than its data
            named = ((name, self._before.get(name)) for name in sorted(self._names))
            sources += [Source(name, 0 if old.is_folder else old.size) for name, old in named if old and not old.why]
        for path, old in self._before.items():
            if not old.why or old.why in (GIT, SPECIAL, BAD_NAME) or (old.why == GENERATED and old.is_folder):
                continue
            size = 0 if old.is_folder else old.size
            destroyed = path not in after or after[path].size < size
            if destroyed and old.why != GENERATED and not self._footprint.complete:
                sources.insert(0, Source(path, size))
            elif _is_below(path, self._names):
                sources.insert(0 if destroyed else len(sources), Source(path, size))
        return tuple(sources[:_MOST_SOURCES])


def has_new_content(change: FileChange) -> bool:
    """Whether it leaves a file or link with other content than it had."""
    if not change.after or change.after.kind == "folder":
        return False
    return not change.before or change.before.digest != change.after.digest


def is_gone(root: Path, source: Source) -> bool:
    """Whether a source has been removed, or cut short."""
    now = _source_at(root, source.path)
    return now is None or now.size < source.size


def _source_at(root: Path, path: str) -> Source | None:
    try:
        status = os.lstat(root / path)
    except OSError:
        return None
    return Source(path, status.st_size if stat.S_ISREG(status.st_mode) else 0)


def _is_below(path: str, tops: set[str]) -> bool:
    while path not in tops and path != ".":
        path = parent(path)
    return path in tops
