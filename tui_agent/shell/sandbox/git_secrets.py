"""Whether git remembers a secret. Hiding `.env` is no use while `git show HEAD:.env` prints it."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from tui_agent.workspace.git import git_folders
from tui_agent.workspace.paths import Workspace

_LIST_PATHS = """set -o pipefail; while (($#)); do
    git -c core.fsmonitor=false --git-dir="$1" rev-list --objects --all --reflog --indexed-objects --missing=allow-any |
        cut -s -d' ' -f2- | LC_ALL=C sort -u | TOP="$2" awk '{ print ENVIRON["TOP"] "/" $0 }' || exit
    shift 2
done"""
_RETRY_SECONDS = 60
"""How long a history that could not be listed counts as private."""


def repository_folders(dot_git: str) -> list[str]:
    """The repository's own folder and the one with its objects, which differ in a worktree. Empty if it is none."""
    own, shared = git_folders(Path(dot_git))
    is_one = os.path.isfile(own / "HEAD") and os.path.isdir(shared / "objects")
    return [os.path.realpath(own), os.path.realpath(shared)] if is_one else []


class GitHistory:
    """Checks every path that the repositories ever held, again whenever they gain objects.

    `read` runs a bash script with arguments, and gives its output, or None if it failed or took too long.
    """

    def __init__(self, workspace: Workspace, read: Callable[..., Awaitable[bytes | None]]) -> None:
        self._workspace, self._read = workspace, read
        self._clean: object = []
        self._private_until = 0.0

    async def private_stores(self, guarded: Iterable[str]) -> list[str]:
        """The folders of git objects to keep from commands: all, if any may hold a secret, or else none."""
        repositories = {
            path: found for path in guarded if path.endswith("/.git") and (found := repository_folders(path))
        }
        stores = sorted({f"{common}/{name}" for _, common in repositories.values() for name in ("objects", "modules")})
        if time.monotonic() >= self._private_until and (state := [_state(store) for store in stores]) != self._clean:
            places = [place for path, (own, _) in repositories.items() for place in (own, os.path.dirname(path))]
            listed = await self._read(_LIST_PATHS, *places)
            if listed is None:
                self._private_until = time.monotonic() + _RETRY_SECONDS
            elif await asyncio.to_thread(self._any_hidden, listed):
                self._private_until = float("inf")
            else:
                self._clean = state
        return stores if time.monotonic() < self._private_until else []

    def _any_hidden(self, listed: bytes) -> bool:
        paths = set(os.fsdecode(listed).split("\n"))
        files = paths - {os.path.dirname(path) for path in paths}
        return any(self._workspace.is_hidden(path) for path in files if path and not path.endswith("/"))


def _state(store: str) -> object:
    """A value that changes when an object is added."""
    try:
        return store, sorted((entry.name, entry.stat().st_ctime_ns) for entry in os.scandir(store))
    except OSError:
        return store
