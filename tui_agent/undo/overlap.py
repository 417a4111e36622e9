"""Keeping apart the steps of agents that share a folder, since a checkpoint cannot tell who changed a file."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tui_agent.store.folders import folder, private, workspace_key

PATIENCE = 3.0
"""Seconds into another agent's step after which it is no longer waited for."""


class WorkspaceLock:
    """One step's hold on a workspace. It is advice: a step that cannot have it goes ahead, and says so."""

    def __init__(self, root: Path) -> None:
        path = folder("cache") / "locks" / workspace_key(root)
        self._lock = FileLock(path, mode=0o600, thread_local=False)
        # Both are empty files, which can be made on a full disk.
        self._started = path.with_suffix(".started")
        self._joined = path.with_suffix(".joined")
        self._overlapped = False

    async def acquire(self) -> None:
        """Wait for other agents' short steps, and join a long one."""
        with suppress(OSError):
            private(self._started.parent)
            waiting_since = time.time()
            while not self._try_lock():
                if self._holder_is_slow(waiting_since):
                    self._overlapped = True
                    self._joined.touch(0o600)
                    return
                await asyncio.sleep(0.01)
            self._joined.unlink(missing_ok=True)
            self._started.touch(0o600)

    def release(self) -> bool:
        """Let go, and say whether another agent's step ran meanwhile."""
        if self._lock.is_locked:
            with suppress(OSError):
                self._overlapped = self._joined.exists()
                self._started.unlink()
            self._lock.release()
        return self._overlapped

    def _try_lock(self) -> bool:
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            return False
        return True

    def _holder_is_slow(self, waiting_since: float) -> bool:
        try:
            return abs(time.time() - self._started.stat().st_mtime) > PATIENCE
        except FileNotFoundError:  # it has only just begun, or could not say when it did
            return time.time() - waiting_since > 10 * PATIENCE
