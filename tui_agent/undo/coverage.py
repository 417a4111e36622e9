"""What checkpoints leave out, and so how far a command could be undone."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tui_agent.core.changes import Coverage, Footprint
from tui_agent.core.text import one_line
from tui_agent.undo.snapshot import FILE_BYTES, GENERATED, GIT, LARGE, SPECIAL, Snapshot, is_cache, parent
from tui_agent.undo.sources import listing
from tui_agent.workspace.links import is_shared
from tui_agent.workspace.paths import Workspace

_FOLDERS = re.compile(
    r"node_modules|bower_components|vendor|Pods|deps|site-packages|\.?venv|__pypackages__|.*\.egg-info|\.eggs"
    r"|_?build|dist|target|out|obj|cmake-build-.*|DerivedData|dist-newstyle|zig-out|_site|htmlcov|coverage"
    r"|\.(?:tox|nox|next|nuxt|output|svelte-kit|turbo|angular|parcel-cache|cache|gradle|terraform|yarn|pnpm-store"
    r"|dart_tool|stack-work|zig-cache|build|pixi|direnv)"
)
_FILES = re.compile(r".*\.(?:o|obj|a|so|dylib|dll|pyc|pyo|class|rlib|gcda|gcno|tsbuildinfo)")
_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt", "conda-meta")


def is_generated(entry: os.DirEntry[str]) -> bool:
    """Whether something that git ignores is dependencies or build output."""
    if not entry.is_dir(follow_symlinks=False):
        return _FILES.fullmatch(entry.name) is not None
    return bool(_FOLDERS.fullmatch(entry.name)) or any(os.path.lexists(f"{entry.path}/{name}") for name in _MARKERS)


def coverage(workspace: Workspace, tree: Snapshot, footprint: Footprint) -> Coverage:
    if problem := next(_obstacles(workspace, tree, footprint), ""):
        return Coverage(obstacle=problem)
    if footprint.complete:
        return Coverage()
    named = {workspace.label(path) for path in footprint.names}
    left_out = [(path, entry) for path, entry in tree.items() if entry.why and entry.why not in (GIT, SPECIAL)]
    left_out.sort(key=lambda pair: (pair[0] not in named, pair[1].why == GENERATED))
    return Coverage(exceptions=tuple(f"{path}/" if entry.is_folder else path for path, entry in left_out))


def _obstacles(workspace: Workspace, tree: Snapshot, footprint: Footprint) -> Iterator[str]:
    for path in footprint.writes:
        name = workspace.label(path)
        if problem := uncaptured(workspace, tree, path):
            yield problem
        elif any(map(is_cache, name.split("/"))):
            yield f"{one_line(name)}: a tool's cache"
    for path in footprint.fills:
        name = workspace.label(path)
        if path.is_file() and is_shared(workspace, path):
            yield f"{one_line(name)}: hard-linked to a file elsewhere"
        size = tree[name].size if name in tree else 0
        if footprint.complete and footprint.output and size + footprint.output > FILE_BYTES:
            yield f"{one_line(name)}: may grow {LARGE}"
    if footprint.complete:
        for path in footprint.copies:
            for name, status in listing(workspace.root, workspace.label(path)).items():
                if status.st_size > FILE_BYTES:
                    yield f"a copy of {one_line(name)}: {LARGE}"
                elif os.path.lexists(f"{workspace.root / name}/.git"):
                    yield f"a copy of {one_line(name)}/.git: {GIT}"


def uncaptured(workspace: Workspace, tree: Snapshot, path: Path) -> str:
    """Something at, above or below the absolute `path` that the snapshot does not hold, and why. Else ""."""
    name = workspace.label(path)
    if not workspace.contains(path):
        return f"{one_line(name)}: outside the workspace"
    if any(map(is_cache, name.split("/"))):
        return ""
    found = name
    while found not in tree and found != ".":
        found = parent(found)
    if found == name and tree[name].is_folder and not tree[name].why:
        inside = "" if name == "." else f"{name}/"
        found = next((other for other, entry in tree.items() if entry.why and other.startswith(inside)), name)
    why = tree[found].why if found in tree else ""
    if not why and name not in tree and os.path.lexists(path):
        return f"{one_line(name)}: not checkpointed"
    return f"{one_line(found)}: {why}" if why else ""
