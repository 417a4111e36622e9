"""Finding what the sandbox has to hide or guard in the folders that it shows."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from tui_agent.core.errors import ToolError
from tui_agent.core.text import count
from tui_agent.workspace.files import is_recent
from tui_agent.workspace.paths import PROTECTED, Workspace

MAX_ENTRIES = 1_000_000

_FEW_LINKS = 8


class Guarded(Struct, frozen=True):
    """What is at a path that may not be written. `link` is its target, if it is a link."""

    inode: int = 0
    link: str = ""


class Findings(Struct):
    """Absolute paths that may not be read, and those that may not be written."""

    hidden: list[str] = []
    guarded: dict[str, Guarded] = {}
    linked: list["HardLink"] = []
    """The ordinary names of files that have several."""


class HardLink(Struct, frozen=True, gc=False):
    """One name of a file that had `names` of them when it was seen."""

    path: str
    file: tuple[int, int]
    names: int


class _FolderFindings(Findings):
    changed: int = 0
    size: int = 0
    folders: list[str] = []


class WorkspaceSurvey:
    """Walks folders again for each command, but lists only those that changed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._listings: dict[str, _FolderFindings] = {}
        self._denies_git = any(".git/" in rule.pattern for rule in workspace.rules.deny)

    def take(self, tops: Iterable[str]) -> Findings:
        """What there is at and under `tops` now. It blocks, so call it in a thread."""
        found, listings, size = Findings(), {}, 0
        pending = list(tops)
        while pending:
            if (folder := pending.pop()) in listings:
                continue
            listing = listings[folder] = self._listing(folder)
            pending += listing.folders
            if listing.hidden or listing.guarded or listing.linked:
                found.linked += listing.linked
                found.hidden += listing.hidden
                found.guarded |= listing.guarded
            if (size := size + listing.size) > MAX_ENTRIES:
                raise ToolError(f"The folder holds over {count(MAX_ENTRIES, 'file')}, too many to check for secrets.")
        self._listings = listings
        return found

    def _listing(self, folder: str) -> _FolderFindings:
        try:
            changed = os.stat(folder).st_ctime_ns  # unlike mtime, tar and rsync cannot set it back
            known = self._listings.get(folder)
            return known if known and known.changed == changed else self._list(folder, changed)
        except (FileNotFoundError, NotADirectoryError):
            return _FolderFindings()
        except OSError:  # a command could make it readable
            protected = (f"{folder}/{name}" for name in PROTECTED)
            return _FolderFindings([folder], dict.fromkeys(filter(os.path.lexists, protected), Guarded()))

    def _list(self, folder: str, changed: int) -> _FolderFindings:
        listing = _FolderFindings(changed=0 if is_recent(changed / 1e9, time.time()) else changed)
        workspace = self._workspace
        with os.scandir(folder) as entries:
            for entry in entries:
                listing.size += 1
                hidden = self._hides(entry)
                guarded = entry.name.lower() in PROTECTED or workspace.rules.denying_path(entry.path, "write")
                if hidden:
                    listing.hidden.append(entry.path)
                if guarded:
                    link = os.readlink(entry) if entry.is_symlink() else ""
                    listing.guarded[entry.path] = Guarded(entry.inode(), link)
                if entry.is_file(follow_symlinks=False) and not (hidden or guarded):
                    listing.linked += _hard_link(entry)
                if entry.is_dir(follow_symlinks=False) and not hidden and (entry.name != ".git" or self._denies_git):
                    listing.folders.append(entry.path)
        return listing

    def _hides(self, entry: os.DirEntry[str]) -> bool:
        if not entry.is_symlink() and not (entry.is_file() or entry.is_dir()):
            return True  # a socket or a pipe leads to a program outside
        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        return self._workspace.is_hidden_folder(entry.path) if is_folder else self._workspace.is_hidden(entry.path)


def _hard_link(entry: os.DirEntry[str]) -> list[HardLink]:
    try:
        status = entry.stat(follow_symlinks=False)
    except FileNotFoundError:
        return []
    return [HardLink(entry.path, (status.st_dev, status.st_ino), status.st_nlink)] if status.st_nlink > 1 else []


def shared_places(linked: Iterable[HardLink], tops: Collection[str]) -> list[str]:
    """The files that also have a name elsewhere. A folder below `tops` that holds many stands for them all."""
    linked = list(linked)
    seen = Counter(link.file for link in linked)
    places: defaultdict[str, list[str]] = defaultdict(list)
    for link in linked:
        if seen[link.file] < link.names:
            places[os.path.dirname(link.path)].append(link.path)
    while inner := [folder for folder in places if folder not in tops]:
        depth = max(folder.count("/") for folder in inner)
        for folder in (folder for folder in inner if folder.count("/") == depth):
            paths = places.pop(folder)
            places[os.path.dirname(folder)] += [folder] if len(paths) > _FEW_LINKS else paths
    return [path for paths in places.values() for path in paths]
