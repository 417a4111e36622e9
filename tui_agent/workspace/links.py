"""Hard links: finding the files that also have a name outside the workspace, as those that uv and pnpm install do."""

import os
from pathlib import Path

from tui_agent.workspace.paths import Workspace


def is_shared(workspace: Workspace, path: Path) -> bool:
    """Whether writing into the file at `path` would also change a name that is no ordinary one of the workspace."""
    try:
        status = path.stat()
    except OSError:
        return False
    if status.st_nlink == 1 or not workspace.contains(path):
        return False
    names = [name for name in _names_of(status, workspace.root) if name == str(path) or workspace.is_ordinary(name)]
    return len(names) < status.st_nlink


def _names_of(status: os.stat_result, top: Path) -> list[str]:
    names: list[str] = []
    folders = [str(top)]
    while folders and len(names) < status.st_nlink:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.inode() == status.st_ino and os.path.samestat(os.lstat(entry), status):
                        names.append(entry.path)
        except OSError:
            continue
    return names
