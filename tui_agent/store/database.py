"""Opening our SQLite files."""

import sqlite3
import time
from pathlib import Path

from tui_agent.core.errors import AgentError
from tui_agent.core.text import one_line
from tui_agent.store.folders import private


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
