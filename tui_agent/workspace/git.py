"""What git's own files say, read directly because running git costs more than an edit does."""

import os
import re
from pathlib import Path

from tui_agent.workspace.files import FileError, read_bytes

_LIMIT = 20_000_000


def git_folders(dot_git: Path) -> tuple[Path, Path]:
    """A repository's own folder and its shared one. In a worktree or a submodule, `.git` is a file naming them."""
    own = dot_git.parent / (read_git_file(dot_git).removeprefix("gitdir:").strip() or dot_git.name)
    return own, own / read_git_file(own / "commondir").strip()


def repository_top(folder: Path) -> Path | None:
    """The nearest folder, from `folder` up, that holds a `.git`."""
    return next((path for path in (folder, *folder.parents) if os.path.lexists(path / ".git")), None)


def head(folder: Path) -> str:
    """The commit checked out in the repository that holds `folder`, or "" if none is known."""
    top = repository_top(folder)
    if top is None:
        return ""
    own, shared = git_folders(top / ".git")
    commit = read_git_file(own / "HEAD").strip()
    if commit.startswith("ref: "):
        ref = commit.removeprefix("ref: ")
        commit = read_git_file(shared / ref).strip() or _packed(shared, ref)
    return commit if re.fullmatch("[0-9a-f]{40,64}", commit) else ""


def settings_text(folder: Path) -> str:
    """The `config` file of the repository that holds `folder`, or ""."""
    top = repository_top(folder)
    return read_git_file(git_folders(top / ".git")[1] / "config") if top else ""


def read_git_file(path: Path, limit: int = _LIMIT) -> str:
    """One of git's files, which it takes as bytes, like file names. One that cannot be read is empty."""
    try:
        return read_bytes(path, limit).decode("utf-8-sig", "surrogateescape")
    except (OSError, ValueError, FileError):
        return ""


def _packed(git: Path, ref: str) -> str:
    before, found, _ = (read_git_file(git / "packed-refs") + "\n").partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""
