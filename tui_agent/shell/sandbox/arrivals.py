"""Protected paths that appear while a command runs. A mount could guard an absent path only by creating it.

The user may have made one just then, so none is taken away unless they say so.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tui_agent.shell.sandbox.layout import Layout, within
from tui_agent.shell.sandbox.survey import Findings
from tui_agent.store.folders import private
from tui_agent.workspace.git import git_folders, read_git_file

_PLAIN_NAMES = re.compile(
    r"(\w+_)?HEAD|COMMIT_EDITMSG|config|description|index|packed-refs|shallow|branches|hooks|info|logs|objects|refs"
)
_PLAIN_SETTING = re.compile(
    r"""\s*(?: \[(?:core|user|(?:remote|branch)\ "[\w./-]+")\]
      | (?: repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|name|email
          | url|fetch|remote|merge )\ =\ (?!.*::)[\w+/.][^\\\r]* )?""",
    re.VERBOSE,
)


def unexplained(layout: Layout, before: Findings) -> list[Path]:
    """The guarded paths that are new since `before`, and could be the command's work and run code or break a rule."""
    for path, old in before.guarded.items():
        if old.link and not os.path.lexists(path):  # a link cannot be mounted over, so the command could remove it
            with suppress(OSError):
                os.symlink(old.link, path)
    now = layout.survey().guarded
    # These were read-only throughout, so only the user can have renamed them.
    mounted = {old.inode for old in before.guarded.values() if old.inode and not old.link}
    untouched = [path for path, new in now.items() if new.inode in mounted]
    found = []
    for path, new in sorted(now.items()):
        was_there = path in before.guarded and before.guarded[path].link == new.link
        is_new = not was_there and new.inode not in mounted
        if is_new and within(path, layout.granted) and not _is_harmless_git(Path(path), untouched, layout):
            found.append(Path(path))
    return found


def set_aside(paths: list[Path], keep: Path) -> Path:
    """Move `paths` into a new folder under `keep`, and return that."""
    folder = keep / str(time.time_ns())
    for number, path in enumerate(path for path in paths if os.path.lexists(path)):
        with _unlocked(path.parent):
            # Renaming disarms it even if the disk is too full for the move.
            aside = path.rename(f"{path}.{folder.name}")
            shutil.move(aside, private(folder / str(number)) / path.name)
    return folder


def _is_harmless_git(path: Path, untouched: list[str], layout: Layout) -> bool:
    """Whether `path` is a `.git` that the command cannot have armed."""
    if path.name != ".git" or path.is_symlink():
        return False
    if path.is_dir():
        return _runs_nothing(path)
    # A worktree or a submodule, whose settings are in a repository that the command could not write.
    own = os.path.realpath(git_folders(path)[0])
    if within(own, layout.granted):
        return within(own, untouched) and os.path.isfile(f"{own}/HEAD")
    return read_git_file(Path(own, "gitdir")).strip() == str(path)


def _runs_nothing(repository: Path) -> bool:
    """Whether it is as `git init` or `git clone` leaves it, with no hook and no setting that could name a program."""
    try:
        entries = list(repository.iterdir())
        hooks = os.listdir(repository / "hooks") if os.path.lexists(repository / "hooks") else []
    except OSError:
        return False
    settings = read_git_file(repository / "config")
    return (
        all(_PLAIN_NAMES.fullmatch(entry.name) and not entry.is_symlink() for entry in entries)
        and all(name.endswith(".sample") for name in hooks)
        and bool(settings)
        and all(map(_PLAIN_SETTING.fullmatch, settings.split("\n")))
    )


@contextmanager
def _unlocked(folder: Path) -> Iterator[None]:
    mode = folder.stat().st_mode
    if locked := not os.access(folder, os.W_OK):
        folder.chmod(mode | 0o700)
    try:
        yield
    finally:
        if locked:
            folder.chmod(mode)
