"""Walking a tree as git would see it, without git."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from tui_agent.core.globs import Matcher, matcher
from tui_agent.workspace.git import git_folders, read_git_file, repository_top

WalkEntry = tuple[str, os.DirEntry[str]]
"""A path relative to the top of the walk, and its folder entry."""

_IGNORE_FILE_LIMIT = 1_000_000


class IgnorePatterns:
    """Lines in .gitignore syntax, matched against one path at a time: a folder's match says nothing of its contents."""

    def __init__(self, lines: Iterable[str]) -> None:
        wanted = [line for line in map(_trimmed, lines) if line.strip("!/") and not line.startswith("#")]
        self._runs: list[tuple[bool, Matcher, Matcher]] = []
        for negated, run in groupby(reversed(wanted), lambda line: line.startswith("!")):
            globs = [line.removeprefix("!") for line in run]
            names = [glob for glob in globs if "/" not in glob.removesuffix("/")]
            paths = [_anchored(glob) for glob in globs if "/" in glob.removesuffix("/")]
            self._runs.append((not negated, matcher(names), matcher(paths)))

    def selects(self, path: str, name: str) -> bool | None:
        """What the last line that matches says of the path, or None. A folder's `path` and `name` end with `/`."""
        for selects, by_name, by_path in self._runs:
            if by_name(name) or by_path(path):
                return selects
        return None


def _trimmed(line: str) -> str:
    """A line without the spaces at its end, unless they are escaped."""
    return line if line.endswith("\\ ") else line.rstrip(" ")


def _anchored(glob: str) -> str:
    """To git, a closing `**` stands for at least one more name."""
    return re.sub(r"(^|/)\*\*(/?)$", r"\1**/*\2", glob.removeprefix("/"))


_IgnoreFile = tuple[IgnorePatterns, str, int]
"""An ignore file, and how to make a path relative to it: what to put before it, and how much to cut from its start."""


def walk(
    top: Path,
    depth: int | None = None,
    ignored: Callable[[str, os.DirEntry[str]], object] | None = None,
    root: Path | None = None,
    skip: Callable[[str], object] | None = None,
) -> Iterator[WalkEntry]:
    """Every file, folder and link below `top` that is not ignored, shallowest first and then by name.

    `ignored` is told of each ignored entry, none of which is entered. Links are not followed, and `.git` and folders
    that cannot be read are passed over. Outside a repository, the ignore files of parents up to `root` apply.
    A path for which `skip` is true is left out, with all below it.
    """
    queue = deque([("", _inherited(top, root), 1)])
    while queue:
        prefix, ignore_files, level = queue.popleft()
        entries = list_folder(os.path.join(top, prefix))
        ignore_files = _in_force(top, prefix, {entry.name for entry in entries}, ignore_files)
        for entry in entries:
            name = entry.name
            path = prefix + name
            if name == ".git" or (skip and skip(path)):
                continue
            slash = "/" if entry.is_dir(follow_symlinks=False) else ""
            if not (ignore_files and _is_ignored(ignore_files, path + slash, name + slash)):
                yield path, entry
                if slash and level != depth:
                    queue.append((path + slash, ignore_files, level + 1))
            elif ignored:
                ignored(path, entry)


def list_folder(folder: str) -> list[os.DirEntry[str]]:
    """A folder's entries by name, or none if it cannot be read."""
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))
    except OSError:
        return []


def _is_ignored(ignore_files: list[_IgnoreFile], path: str, name: str) -> bool:
    for patterns, lead, cut in ignore_files:
        if (selected := patterns.selects(lead + path[cut:], name)) is not None:
            return selected
    return False


def _in_force(top: Path, prefix: str, names: set[str], outer: list[_IgnoreFile]) -> list[_IgnoreFile]:
    """The ignore files in force in a folder that holds `names`, strongest first. A repository starts afresh."""
    if ".git" not in names and ".gitignore" not in names:
        return outer
    own = [(patterns, "", len(prefix)) for patterns in _ignore_files(top / prefix)]
    return own if ".git" in names else own + outer


def _inherited(top: Path, root: Path | None) -> list[_IgnoreFile]:
    """The ignore files above `top`. If they ignore `top` itself, it was asked for regardless, and none applies."""
    base = repository_top(top) or root or top
    ignore_files: list[_IgnoreFile] = []
    for folder in top.parents:
        if folder.is_relative_to(base):
            ignore_files += [(patterns, f"{top.relative_to(folder)}/", 0) for patterns in _ignore_files(folder)]
    return [] if _is_ignored(ignore_files, "", f"{top.name}/") else ignore_files


def _ignore_files(folder: Path) -> Iterator[IgnorePatterns]:
    for path in (folder / ".gitignore", git_folders(folder / ".git")[1] / "info/exclude"):
        if text := read_git_file(path, _IGNORE_FILE_LIMIT):
            yield _patterns(text)


@lru_cache(256)
def _patterns(text: str) -> IgnorePatterns:
    return IgnorePatterns(line.removesuffix("\r") for line in text.split("\n"))
