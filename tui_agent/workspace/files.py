"""Reading and writing users' files without changing anything that was not meant to change."""

import errno
import os
import stat
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from tui_agent.core.errors import ToolError
from tui_agent.store.files import replace_file
from tui_agent.workspace.text import decode

EDIT_LIMIT = 10_000_000
"""The most bytes of a file that are held whole: to edit it, or to tell its encoding."""

_NOT_REPLACEABLE = (errno.EPERM, errno.EACCES, errno.EBUSY, errno.EINVAL, errno.EROFS)


class FileError(ToolError):
    """A file that cannot be used as it is. The message names the cause."""


def open_regular(path: Path | str) -> BinaryIO:
    """Open a regular file to read. A pipe or a device is refused without being opened, since that can wake it."""
    _require_regular(path, os.stat(path))
    # Non-blocking, in case a pipe has taken its place since.
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))


def read_bytes(path: Path | str, limit: int) -> bytes:
    """All of a regular file of at most `limit` bytes. Raises `OSError` or `FileError`."""
    data, whole = read_sample(path, limit)
    if not whole:
        raise FileError(f"{path} is larger than the limit of {limit:,} bytes.")
    return data


def read_sample(path: Path | str, limit: int = EDIT_LIMIT) -> tuple[bytes, bool]:
    """The bytes that tell a file's encoding, and whether they are all of it. Of a large file, they are its start."""
    with open_regular(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > limit:
            return file.read(100_000), False
        data = file.read(size + 1)
        if len(data) > size:  # it is growing, or it is of a kind that reports no size
            data += file.read(limit - size)
    return data, len(data) <= limit


def read_text(path: Path | str, limit: int) -> str:
    """The text of a regular file of at most `limit` bytes, with LF line endings."""
    return decode(read_bytes(path, limit)).replace("\r\n", "\n").replace("\r", "\n")


def write_bytes(path: Path | str, data: bytes, mode: int | None = None, unlink: bool = False) -> None:
    """Give a file new content, all or nothing. Its links, owner and attributes stay, and its mode unless given.

    With `unlink`, only this name gets the new content, and the file's other hard links keep the old.
    """
    real = Path(os.path.realpath(path))
    try:
        old = real.stat()
    except FileNotFoundError:
        replace_file(real, data, mode, None)
        return
    _require_regular(path, old)
    if old.st_nlink == 1 or unlink:
        try:
            replace_file(real, data, stat.S_IMODE(old.st_mode) if mode is None else mode, old)
            return
        except OSError as error:
            # We may be able to write the file but not to replace it: another owner's, or a mount point.
            if old.st_nlink > 1 or error.errno not in _NOT_REPLACEABLE:
                raise
    _overwrite(real, data)
    if mode is not None and mode != stat.S_IMODE(old.st_mode):
        real.chmod(mode)


def _require_regular(path: Path | str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
        raise FileError(f"{path} is {kind}, not a regular file.")


def _overwrite(path: Path, data: bytes) -> None:
    """Write into the same inode, and put the old bytes back if that fails."""
    with open(path, "r+b", buffering=0) as file:
        old = file.read()
        try:
            _fill(file, data)
        except BaseException:
            with suppress(OSError):
                _fill(file, old)
            raise


def _fill(file: BinaryIO, data: bytes) -> None:
    file.seek(0)
    while file.tell() < len(data):
        file.write(data[file.tell() :])
    file.truncate()
    os.fsync(file.fileno())


def is_recent(changed: float, now: float) -> bool:
    """Whether a second change could still leave a file with the same timestamp."""
    tick = 0.05 if changed % 1 else 2.0  # some file systems count whole seconds, or pairs of them
    return changed > now - tick


async def read_capped(chunks: AsyncIterable[bytes], limit: int) -> bytes:
    """A stream's bytes, or the first `limit + 1` bytes if it is longer."""
    body = bytearray()
    async for chunk in chunks:
        body += chunk
        if len(body) > limit:
            break
    return bytes(body[: limit + 1])
