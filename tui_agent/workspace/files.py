"""Reading and writing users' files without changing anything that was not meant to change."""

import errno
import hashlib
import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from tui_agent.core.errors import ToolError
from tui_agent.core.text import visible
from tui_agent.store.folders import folder, private

BOM = "\ufeff"

EDIT_LIMIT = 10_000_000
"""The most bytes of a file that are held whole: to edit it, or to tell its encoding."""

# Plain source code can look like the 7-bit escape encodings. The last reads a backslash as ¥; cp932 stands in for it.
_EXCLUDED = frozenset(
    {"hz", "utf-7", "iso2022_jp_2", "iso2022_jp_2004", "iso2022_jp_ext", "iso2022_kr", "shift_jis_2004"}
)
_NOT_REPLACEABLE = (errno.EPERM, errno.EACCES, errno.EBUSY, errno.EINVAL, errno.EROFS)


class FileError(ToolError):
    """A file that cannot be used as it is. The message names the cause."""


class Busy(FileError):
    """Another process holds a file's lock."""


class TextFile(Struct, frozen=True):
    """A file's text, with its own line endings, and what it takes to store text in the same way."""

    text: str
    encoding: str = "utf-8"
    bom: str = ""

    @classmethod
    def of(cls, data: bytes) -> "TextFile":
        """Decode `data`. Bytes that make no sense become U+FFFD, and then `encode` does not give `data` back."""
        encoding = encoding_of(data)
        text = data.decode(encoding, "replace")
        return cls(text.removeprefix(BOM), encoding, BOM if text.startswith(BOM) else "")

    def encode(self, text: str) -> bytes:
        """The bytes of this file if it held `text`. Raises `UnicodeEncodeError`."""
        return (self.bom + text).encode(self.encoding)

    @property
    def binary(self) -> bool:
        """Whether this is no text at all, by git's test."""
        return "\0" in self.text[:8000]

    @property
    def view(self) -> str:
        """The text as the model sees it, with LF endings. A lone CR ends a line only in a file that has no LF."""
        return self.text.replace("\r\n" if "\n" in self.text else "\r", "\n")

    @property
    def line_count(self) -> int:
        view = self.view
        return view.count("\n") + (view[-1:] not in ("", "\n"))


def encoding_of(data: bytes) -> str:
    """The codec for `data`, in the form that keeps a BOM as a character and so keeps the byte order."""
    # `chardet.detect` is this, and then a guess at the language, whose models take 50 ms and 25 MB even for ASCII.
    from chardet import EncodingEra
    from chardet.pipeline.orchestrator import _run_pipeline_core

    found = _run_pipeline_core(data, EncodingEra.ALL, len(data) + 1, exclude_encodings=_EXCLUDED)[0]
    name, order = found.encoding or "utf-8", "le" if data.startswith(b"\xff") else "be"
    forms = {"ascii": "utf-8", "utf-8-sig": "utf-8", "utf-16": f"utf-16-{order}", "utf-32": f"utf-32-{order}"}
    return forms.get(name, name)


def decode(data: bytes) -> str:
    """The text of any text file, less its BOM."""
    return TextFile.of(data).text


def digest(data: bytes) -> str:
    """A name for some content."""
    return hashlib.sha256(data).hexdigest()


def shown(name: str) -> str:
    """A file's name on one safe line, with its spaces as they are."""
    return visible(name).replace("\n", "␊")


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
        _replace(real, data, mode, None)
        return
    _require_regular(path, old)
    if old.st_nlink == 1 or unlink:
        try:
            _replace(real, data, stat.S_IMODE(old.st_mode) if mode is None else mode, old)
            return
        except OSError as error:
            # We may be able to write the file but not to replace it: another owner's, or a mount point.
            if old.st_nlink > 1 or error.errno not in _NOT_REPLACEABLE:
                raise
    _overwrite(real, data)
    if mode is not None and mode != stat.S_IMODE(old.st_mode):
        real.chmod(mode)


@contextmanager
def locked(path: Path | str, timeout: float = 10) -> Iterator[None]:
    """Keep our other processes from writing a file between our check and our write. Raises `Busy` after `timeout`."""
    import filelock

    # Paths share 4,096 lock files, so that these do not pile up. Hence hold only one lock at a time.
    name = digest(os.fsencode(os.path.realpath(path)))[:3]
    try:
        held = filelock.FileLock(private(folder("cache") / "locks") / name, mode=0o600).acquire(timeout, 0.005)
    except filelock.Timeout:
        raise Busy(f"Another tui-agent is writing {path}. Try again.") from None
    except OSError as error:
        raise FileError(f"Cannot take a lock in {folder('cache')}: {error.strerror}. Make it writable.") from None
    with held:
        yield


def _require_regular(path: Path | str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
        raise FileError(f"{path} is {kind}, not a regular file.")


def _replace(path: Path, data: bytes, mode: int | None, old: os.stat_result | None) -> None:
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
