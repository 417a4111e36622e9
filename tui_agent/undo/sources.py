"""The files and folders that a command may take content from: what they hold, and whether they still do."""

import math
import os
import stat
import tarfile
import zipfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tui_agent.core.changes import Source, Use
from tui_agent.store.files import digest
from tui_agent.undo.snapshot import content, is_cache
from tui_agent.workspace.files import FileError
from tui_agent.workspace.walk import list_folder

MOST_LISTED = 20_000
_ARCHIVE_BYTES = 100_000_000

Listing = dict[str, os.stat_result]
"""A path and what is below it, named as in a snapshot."""


def listing(root: Path, top: str) -> Listing:
    """What is at or below `top`, less caches and git's own data. It stops once it is longer than `MOST_LISTED`."""
    found, paths = {}, [top]
    for path in islice(paths, MOST_LISTED + 1):  # it grows as folders are found
        with suppress(OSError):
            found[path] = os.lstat(real := os.path.join(root, path))
            if stat.S_ISDIR(found[path].st_mode):
                names = [entry.name for entry in list_folder(real)]
                paths += [
                    f"{path}/{name}".removeprefix("./") for name in names if name != ".git" and not is_cache(name)
                ]
    return found


def source_of(path: str, listed: Listing, use: Use, until: float = math.inf) -> Source:
    """Files modified after `until` are no part of the fingerprint, so that a folder may gain new ones."""
    files = [
        (name, status.st_size, status.st_mtime)
        for name, status in listed.items()
        if not stat.S_ISDIR(status.st_mode) and status.st_mtime <= until
    ]
    return Source(
        path=path,
        size=listed[path].st_size if stat.S_ISREG(listed[path].st_mode) else len(listed) - 1,
        use=use,
        modified=max((modified for _, _, modified in files), default=0.0),
        fingerprint=digest(ascii(files).encode()) if len(listed) <= MOST_LISTED else "",
    )


def is_gone(root: Path, source: Source) -> bool:
    """Whether some of what a source held may be there no longer."""
    if not (listed := listing(root, source.path)):
        return True
    now = source_of(source.path, listed, source.use, until=source.modified)
    if source.size and not now.fingerprint:  # too large to check
        return source.use != "guessed"
    if source.use == "copied":
        return now.fingerprint != source.fingerprint
    return now.size < source.size


def members(path: Path) -> set[tuple[str, int]]:
    """The base name and size of each file in a tar or zip archive. Anything else has none."""
    with suppress(Exception):  # each decompressor has errors of its own
        if path.is_file() and path.stat().st_size <= _ARCHIVE_BYTES:
            if tarfile.is_tarfile(path):
                with tarfile.open(path) as tar:
                    return {(os.path.basename(file.name), file.size) for file in islice(tar, MOST_LISTED)}
            with zipfile.ZipFile(path) as archive:
                return {(os.path.basename(file.filename), file.file_size) for file in archive.infolist()}
    return set()


def digest_at(path: Path) -> str:
    """The digest of a file or link that could be captured, or ""."""
    try:
        return digest(content(str(path), os.lstat(path).st_mode))
    except (OSError, FileError):
        return ""
