"""Our own small stores, as JSON files and SQLite databases: versioned, private and safe with several processes."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line
from tui_agent.store.files import locked, replace_file
from tui_agent.store.folders import private


class Record(msgspec.Struct, kw_only=True):
    """The content of one file. Every field has a default, which stands for a file that is not there yet."""

    version: Literal[1] = 1


R = TypeVar("R", bound=Record)


def read(path: Path, kind: type[R]) -> R:
    """The record at `path`."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return kind()
    except (OSError, ValueError) as error:
        raise AgentError(f"Cannot read {path}: {error}. Repair or delete that file.") from None


@contextmanager
def editing(path: Path, kind: type[R]) -> Iterator[R]:
    """Give the record at `path` to change, and then save it."""
    with locked(path):
        record = read(path, kind)
        yield record
        try:
            private(path.parent)
            old = path.stat() if path.exists() else None
            replace_file(path, msgspec.json.format(msgspec.json.encode(record)), 0o600, old)
        except OSError as error:
            raise AgentError(f"Cannot save {path}: {error.strerror or error}") from None


def connect(path: Path, schema: str, version: int, timeout: float = 10) -> sqlite3.Connection:
    """Open a private database that other processes may be using too, and give it `schema` if it is new."""
    private(path.parent)
    path.touch(0o600)
    db = sqlite3.connect(path, timeout=timeout, check_same_thread=False)
    try:
        found = db.execute("PRAGMA user_version").fetchone()[0]
        if not found:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            _share(db)
            db.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {version}; COMMIT")
        elif found != version:
            raise AgentError(
                f"{path} has format {found}, and this tui-agent reads format {version}. Upgrade tui-agent."
            )
        db.execute("PRAGMA synchronous = NORMAL")
    except BaseException:
        db.close()
        raise
    return db


def integrity_problem(db: sqlite3.Connection) -> str:
    """The first thing that is wrong with the database's structure, or ""."""
    finding = db.execute("PRAGMA quick_check(1)").fetchone()[0]
    return "" if finding == "ok" else one_line(finding)


def is_damage(error: Exception) -> bool:
    """Whether an error means that the file's content is broken, rather than that it is busy or out of reach."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _share(db: sqlite3.Connection) -> None:
    """Let readers and a writer work at once. This one statement does not wait for other processes by itself."""
    for _ in range(100):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except db.OperationalError:
            time.sleep(0.01)
