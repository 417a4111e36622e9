"""Keeping apart the steps of agents that share a folder, since a checkpoint cannot tell who changed a file."""

import asyncio
import fcntl
import os
import time
import weakref
from contextlib import suppress
from pathlib import Path

from tui_agent.store.folders import folder, private, workspace_key

PATIENCE = 3.0
"""Seconds into another agent's step after which it is no longer waited for."""

# The lock file's size says how things stand, because setting a size works on a full disk.
_FREE, _HELD, _SHARED = range(3)


class WorkspaceLock:
    """One step's hold on a workspace. It is advice: a step that cannot have it goes ahead."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._descriptor: int | None = None
        self._shared = False

    async def acquire(self) -> None:
        """Wait for other agents' short steps, and join a long one."""
        with suppress(OSError):
            path = private(folder("cache") / "locks") / workspace_key(self._root)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            self._close = weakref.finalize(self, os.close, descriptor)
            while not _lock(descriptor):
                status = os.fstat(descriptor)
                if status.st_size == _SHARED or (status.st_size and abs(time.time() - status.st_mtime) > PATIENCE):
                    self._shared = True
                    os.ftruncate(descriptor, _SHARED)
                    return
                await asyncio.sleep(0.01)
            self._descriptor = descriptor
            os.ftruncate(descriptor, _HELD)
            os.utime(descriptor)

    def release(self) -> bool:
        """Let go, and say whether another agent's step ran meanwhile."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):
                self._shared = os.fstat(descriptor).st_size == _SHARED
                os.ftruncate(descriptor, _FREE)
            self._close()
        return self._shared


def _lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
