"""A little disk space held back, so that a command which fills the disk can still be logged and undone."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

RESERVE_BYTES = 4_000_000


class Reserve:
    """A file in `folder` that is there only to be deleted. Failing to make or delete it stops nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "reserve"

    def spare(self) -> int:
        """How many bytes can be written there while still leaving room for the log."""
        usage = shutil.disk_usage(self._folder)
        return usage.free - _size(usage.total) // 2

    def hold(self) -> None:
        with suppress(OSError):
            usage = shutil.disk_usage(self._folder)
            if usage.free > 4 * _size(usage.total):
                with open(os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    file.write(os.urandom(_size(usage.total)))  # zeros take no room on a compressing file system

    def release_if_full(self) -> None:
        with suppress(OSError):
            if self.spare() < 0:
                self._path.unlink()


def _size(disk: int) -> int:
    return min(RESERVE_BYTES, disk // 8)
