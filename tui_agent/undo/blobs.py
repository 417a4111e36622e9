"""The saved file contents of one workspace, each kept once under its digest.

Only `prepare`, which comes before a checkpoint, ever removes anything.
"""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tui_agent.core.errors import AgentError
from tui_agent.store.files import digest as digest_of
from tui_agent.store.folders import folder, private, workspace_key
from tui_agent.store.records import connect, integrity_problem, is_damage
from tui_agent.undo.reserve import Reserve

HOUR = 3_600
DAY = 24 * HOUR
KEEP_DAYS = 30
STORE_BYTES = 2_000_000_000
ALL_STORES_BYTES = 5_000_000_000
SMALL_BYTES = 100_000
"""Contents up to this size free too little room to be worth evicting early."""
BUSY_SECONDS = 5

_CHECKED_BYTES = 64_000_000  # checking a larger store would hold up the first step
_PAGE = 4096
_SUFFIXES = ("-wal", "-shm", "")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS blobs(digest TEXT PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS seen(path TEXT PRIMARY KEY, stamp BLOB, digest TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS kept(digest TEXT PRIMARY KEY, at REAL) WITHOUT ROWID
"""
_PUT = """INSERT INTO blobs VALUES (?, ?)
    ON CONFLICT(digest) DO UPDATE SET data = excluded.data WHERE data != excluded.data"""
_GET = "SELECT data FROM blobs WHERE digest = ?"
_NOT_IN_TREE = "digest NOT IN (SELECT digest FROM seen)"

Sighting = tuple[str, bytes, str]
"""A path, a stamp that changes whenever its content does, and the digest of that content."""


class StoreError(AgentError):
    """The store cannot be used. The message is a phrase that says why."""


class BlobStore:
    """One workspace's store, opened on first use and safe to share among threads and processes."""

    def __init__(self, root: Path) -> None:
        self.path = folder("data") / "checkpoints" / f"{workspace_key(root)}.sqlite3"
        self.reserve = Reserve(self.path.parent)
        self.damaged = False
        """Whether the store has proved damaged. The next `prepare` sets it aside."""
        self.set_aside: list[Path] = []
        """Where damaged stores went, until the user has been told."""
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._tidied = False
        self._mutex = threading.RLock()

    def prepare(self) -> bool:
        """Get ready to save a checkpoint, making room if need be. Return False if earlier contents are gone."""
        with self._mutex, self._errors():
            replaced = self._db is not None and _inode(self.path) != self._inode
            intact = not (replaced or self.damaged)
            if not intact:
                self._close()
            if self.damaged and not replaced:
                self._move_aside()
            self.damaged = False
            with self._transaction() as db:
                if not self._tidied:
                    self._tidy(db)
                elif _size(db) > STORE_BYTES * 0.9:
                    _prune(db)
            self.reserve.hold()
        return intact

    def put(self, contents: Mapping[str, bytes], sightings: Iterable[Sighting] = ()) -> None:
        """Save contents by digest. One that was sighted outlives pruning while its path still holds it."""
        with self._transaction() as db:
            db.executemany(_PUT, contents.items())
            db.executemany("REPLACE INTO seen VALUES (?, ?, ?)", sightings)

    def get(self, digest: str) -> bytes | None:
        """The content with that digest, or None if it is gone or damaged."""
        try:
            with self._transaction() as db:
                data = _read(db, digest)
        except StoreError:
            if not self.damaged:
                raise
            data = None
        return self._salvage(digest) if data is None else data

    def keep(self, digests: Iterable[str]) -> None:
        """Note that a log refers to these contents as of now."""
        now = time.time()
        with self._transaction() as db:
            db.executemany("REPLACE INTO kept VALUES (?, ?)", ((digest, now) for digest in digests if digest))

    def sightings(self) -> list[Sighting]:
        """What each path held when any process last saved it."""
        with self._transaction() as db:
            return db.execute("SELECT * FROM seen").fetchall()

    def forget(self, paths: Iterable[str]) -> None:
        """Drop the sightings of paths that are gone."""
        with self._transaction() as db:
            db.executemany("DELETE FROM seen WHERE path = ?", zip(paths))

    def require_room(self, size: int) -> None:
        """Raise `StoreError` unless `size` more bytes can be saved. What an undo saves is not held to this."""
        with self._transaction() as db:
            if _size(db) + size > STORE_BYTES:
                raise StoreError("the checkpoint store is full")
            if 2 * size > self.reserve.spare():  # SQLite writes everything to its journal first
                raise StoreError(f"the disk that holds {self.path.parent} is full")

    def check(self) -> int:
        """The store's size, once all of it has been read and a write has begun. Raises `StoreError`."""
        self.require_room(0)
        with self._transaction() as db:
            self._require_sound(db)
            db.execute("BEGIN IMMEDIATE")
            return _size(db)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self.damaged |= is_damage(error)
            raise StoreError(f"the checkpoint store {self.path} failed: {error}") from None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._mutex, self._errors():
            self._db = self._db or self._open()
            with self._db:
                yield self._db

    def _open(self) -> sqlite3.Connection:
        private(self.path.parent)
        self.reserve.release_if_full()
        db = connect(self.path, _SCHEMA, version=1, timeout=BUSY_SECONDS)
        self._inode, self._release = _inode(self.path), weakref.finalize(self, db.close)
        return db

    def _close(self) -> None:
        if self._db:
            self._release()
        self._db = None

    def _require_sound(self, db: sqlite3.Connection) -> None:
        if problem := integrity_problem(db):
            self.damaged = True
            raise StoreError(f"the checkpoint store {self.path} is damaged: {problem}")

    def _tidy(self, db: sqlite3.Connection) -> None:
        """What is done once in a process. The stamp file's time is that of the last pruning."""
        if _size(db) < _CHECKED_BYTES:
            self._require_sound(db)
        _remove_idle_stores(self.path)
        stamp = self.path.with_suffix(".pruned")
        if not stamp.exists() or stamp.stat().st_mtime < time.time() - DAY or _size(db) > STORE_BYTES // 2:
            _prune(db)
            stamp.touch(0o600)
        self._tidied = True

    def _move_aside(self) -> None:
        aside = self.path.with_suffix(f".damaged-{time.time_ns()}.sqlite3")
        for suffix in _SUFFIXES:
            with suppress(FileNotFoundError):
                os.rename(f"{self.path}{suffix}", f"{aside}{suffix}")
        self.set_aside.append(aside)

    def _salvage(self, digest: str) -> bytes | None:
        """The content from a store that was set aside, most of which may still be readable."""
        for aside in self.path.parent.glob(f"{self.path.stem}.damaged-*.sqlite3"):
            with suppress(sqlite3.Error), closing(sqlite3.connect(aside)) as db:
                if (data := _read(db, digest)) is not None:
                    return data
        return None


def _read(db: sqlite3.Connection, digest: str) -> bytes | None:
    row = db.execute(_GET, (digest,)).fetchone()
    return row[0] if row and isinstance(row[0], bytes) and digest_of(row[0]) == digest else None


def _inode(path: Path) -> int:
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return 0


def _size(db: sqlite3.Connection) -> int:
    pages = db.execute("SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count").fetchone()
    return int(pages[0] * _PAGE)


def _prune(db: sqlite3.Connection) -> None:
    """Drop what has expired. Then make room: large and old contents go first, and small recent ones never."""
    now = time.time()
    with db:
        # A content is recent if a step saved it within an hour of the last one, however long ago that was.
        last = db.execute("SELECT max(at) FROM kept").fetchone()[0] or now
        recent = last - HOUR
        _evict(db, down_to=0, where=f"at < {now - KEEP_DAYS * DAY}")
        # A running step may need a content that nothing refers to yet, and so may one whose `keep` failed.
        db.execute(f"INSERT OR IGNORE INTO kept SELECT digest, ? FROM blobs WHERE {_NOT_IN_TREE}", (last,))
        _evict(db, down_to=STORE_BYTES * 0.5, where=f"at < {recent} AND length(data) > {SMALL_BYTES}")
        if _size(db) > STORE_BYTES * 0.9:
            _evict(db, down_to=STORE_BYTES * 0.75, where=f"at < {recent} OR length(data) > {SMALL_BYTES}")
    db.executescript("PRAGMA incremental_vacuum")


def _evict(db: sqlite3.Connection, down_to: float, where: str) -> None:
    """Remove contents that are no longer in the workspace, by size times age, until the store is small enough."""
    excess = _size(db) - down_to
    query = f"""SELECT digest, length(data) FROM kept JOIN blobs USING (digest) WHERE ({where}) AND {_NOT_IN_TREE}
        ORDER BY length(data) * (? - at) DESC"""
    for digest, size in db.execute(query, (time.time() + 60,)).fetchall():
        if excess <= 0:
            break
        db.execute("DELETE FROM blobs WHERE digest = ?", (digest,))
        db.execute("DELETE FROM kept WHERE digest = ?", (digest,))
        excess -= size


def _remove_idle_stores(own: Path) -> None:
    """Remove the stores that nobody has used for long, and past the total limit those not used today."""
    found, total = [], 0
    for store in own.parent.glob("*.sqlite3"):
        with suppress(FileNotFoundError):
            status = store.stat()
            found.append((time.time() - status.st_mtime, status.st_size, store))
    for idle, size, store in sorted(found):
        total += size
        if store != own and (idle > KEEP_DAYS * DAY or (total > ALL_STORES_BYTES and idle > DAY)):
            _remove_unless_open(store)


def _remove_unless_open(store: Path) -> None:
    """SQLite grants an exclusive lock only if no other connection has the store open."""
    try:
        with closing(sqlite3.connect(store, timeout=0)) as db:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        if not is_damage(error):
            return
    for suffix in _SUFFIXES:
        Path(f"{store}{suffix}").unlink(missing_ok=True)
