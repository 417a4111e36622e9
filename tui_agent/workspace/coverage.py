"""What an undo of a command would and would not cover, told before it runs."""

import os
from pathlib import Path

from tui_agent.core.changes import Coverage, Footprint
from tui_agent.core.text import one_line
from tui_agent.workspace.generated import is_cache
from tui_agent.workspace.paths import Workspace
from tui_agent.workspace.snapshot import GENERATED, GIT, SPECIAL, Snapshot, parent


def coverage(workspace: Workspace, tree: Snapshot, footprint: Footprint) -> Coverage:
    for path in footprint.writes:
        if problem := uncaptured(workspace, tree, path):
            return Coverage(obstacle=problem)
    if footprint.complete:
        return Coverage()
    named = {workspace.label(path) for path in footprint.names}
    left_out = [(path, entry) for path, entry in tree.items() if entry.why and entry.why not in (GIT, SPECIAL)]
    left_out.sort(key=lambda pair: (pair[0] not in named, pair[1].why == GENERATED))
    return Coverage(exceptions=tuple(f"{path}/" if entry.is_folder else path for path, entry in left_out))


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
