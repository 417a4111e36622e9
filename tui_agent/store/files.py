"""Replacing a file in one step, and keeping our other processes from it meanwhile."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from tui_agent.core.errors import AgentError
from tui_agent.store.folders import folder, private


class Busy(AgentError):
    """Another process holds a file's lock."""


def digest(data: bytes) -> str:
    """A name for some content."""
    return hashlib.sha256(data).hexdigest()


@contextmanager
def locked(path: Path | str, timeout: float = 10) -> Iterator[None]:
    """Keep our other processes from writing a file between our check and our write. Raises `Busy` after `timeout`."""
    # Paths share 4,096 lock files, so that these do not pile up. Hence hold only one lock at a time.
    name = digest(os.fsencode(os.path.realpath(path)))[:3]
    try:
        held = filelock.FileLock(private(folder("cache") / "locks") / name, mode=0o600).acquire(timeout, 0.005)
    except filelock.Timeout:
        raise Busy(f"Another tui-agent is writing {path}. Try again.") from None
    except OSError as error:
        raise AgentError(f"Cannot take a lock in {folder('cache')}: {error.strerror}. Make it writable.") from None
    with held:
        yield


def replace_file(path: Path, data: bytes, mode: int | None, old: os.stat_result | None = None) -> None:
    """Put a new file at `path`, all or nothing. It gets the owner and attributes of the `old` one, if given."""
    temporary = path.with_name(f".tui-agent-{os.urandom(6).hex()}.tmp")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666 if mode is None else 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            if old:
                os.fchown(descriptor, old.st_uid, old.st_gid)
                _copy_attributes(path, temporary)
                os.fsync(descriptor)
            if mode is not None:
                os.fchmod(descriptor, mode)
        os.replace(temporary, path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def _copy_attributes(source: Path, target: Path) -> None:
    if sys.platform == "darwin":
        import ctypes

        acl_and_xattrs = 1 | 4  # from copyfile.h; Python has no call for them on macOS
        ctypes.CDLL(None).copyfile(bytes(source), bytes(target), None, acl_and_xattrs)
    else:
        shutil.copystat(source, target)
        os.utime(target)
