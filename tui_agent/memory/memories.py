"""Long-term memory: short notes for one folder or for the user, found by their words and their meaning."""

import asyncio
import sqlite3
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from tui_agent.core.errors import AgentError
from tui_agent.core.text import estimate_tokens, one_line
from tui_agent.memory import ranking
from tui_agent.memory.ranking import any_of, terms
from tui_agent.store.folders import folder, workspace_key
from tui_agent.store.records import connect, integrity_problem

Scope = Literal["folder", "user"]
Embed = Callable[[list[str]], Awaitable[list[list[float]]]]

TEXT_TOKENS = 300
"""The longest memory. It fits the default budget, so that whatever is saved can be recalled."""
MOST_RECALLED = 8
QUERY_CHARACTERS = 2_000
EMBED_SECONDS = 10.0
EMBED_BATCH = 32

_SCHEMA = """
CREATE TABLE IF NOT EXISTS memories(id INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT, text TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(terms, tokenize = 'porter unicode61 remove_diacritics 2');
CREATE TABLE IF NOT EXISTS vectors(id INTEGER PRIMARY KEY, model TEXT, signs BLOB, vector BLOB);
CREATE INDEX IF NOT EXISTS signs ON vectors(model, signs)
"""
_VISIBLE = "owner IN ('user', :folder)"


class Memory(Struct, frozen=True):
    """One note."""

    id: int
    scope: Scope
    text: str


def checked(text: str) -> str:
    """`text` as it would be saved, or `AgentError` if it cannot be."""
    text = text.encode(errors="replace").decode().strip()
    if not text:
        raise AgentError("A memory needs some text.")
    if estimate_tokens(text) > TEXT_TOKENS:
        raise AgentError(f"A memory holds about {TEXT_TOKENS} tokens at most. Shorten it, or split it into several.")
    return text


class Memories:
    """The user's memories and those of the folder `root`. A store that cannot be used raises `AgentError`."""

    def __init__(self, root: Path, embed: Embed | None = None, embedding_name: str = "") -> None:
        self.problem = ""
        """Why the last `recall` fell short, if it did."""
        self._path = folder("data") / "memory.sqlite3"
        self._folder = workspace_key(root.resolve())
        self._embed = embed
        self._embedding_name = embedding_name

    def all(self) -> list[Memory]:
        """Every memory, oldest first."""
        return self._select("ORDER BY id")

    def check(self) -> int:
        """How many memories there are, once the whole store has been read."""
        if self._path.exists():
            with self._open() as db:
                if problem := integrity_problem(db):
                    raise sqlite3.DatabaseError(problem)
        return len(self.all())

    def get(self, id: int) -> Memory:
        """The memory numbered `id`."""
        if found := self._select("AND id = :id", id=str(id)):
            return found[0]
        raise AgentError(f"There is no memory {id}.")

    def add(self, text: str, scope: Scope = "folder") -> Memory:
        """Save a memory, unless it is there already."""
        text = checked(text)
        owner = "user" if scope == "user" else self._folder
        with self._open() as db:
            db.execute("BEGIN IMMEDIATE")
            row = db.execute("SELECT id FROM memories WHERE owner = ? AND text = ?", (owner, text)).fetchone()
            id = row[0] if row else db.execute("INSERT INTO memories VALUES (NULL, ?, ?)", (owner, text)).lastrowid
            _index(db, id or 0, text)
        return Memory(id or 0, scope, text)

    def update(self, id: int, text: str) -> None:
        """Replace a memory's text."""
        id, text = self.get(id).id, checked(text)
        with self._open() as db:
            db.execute("UPDATE memories SET text = ? WHERE id = ?", (text, id))
            db.execute("DELETE FROM vectors WHERE id = ?", (id,))
            _index(db, id, text)

    def delete(self, id: int) -> None:
        """Forget a memory."""
        id = self.get(id).id
        with self._open() as db:
            for table in ("memories", "words", "vectors"):
                db.execute(f"DELETE FROM {table} WHERE rowid = ?", (id,))

    async def recall(self, query: str, budget: int = 400) -> list[Memory]:
        """The memories that bear on `query`, best first, within `budget` tokens. Failure shows only in `problem`."""
        self.problem = ""
        query = query[:QUERY_CHARACTERS].encode(errors="replace").decode().strip()
        try:
            if not query or not self._path.exists():
                return []
            rankings = await asyncio.to_thread(self._by_words, query), await self._by_meaning(query)
            return _within(budget, await asyncio.to_thread(self._fuse, rankings))
        except (AgentError, OSError) as error:
            self.problem = str(error)
            return []

    def _by_words(self, query: str) -> list[int]:
        sql = f"""SELECT id, rank FROM words CROSS JOIN memories ON id = words.rowid
            WHERE words MATCH :match AND {_VISIBLE} ORDER BY rank, id DESC LIMIT {MOST_RECALLED}"""
        match = any_of(query)
        rows = self._rows(sql, match=match) if match else []
        # Among many matches, the far weaker ones share only an everyday word. Ranks are negative.
        return [id for id, rank in rows if len(rows) < MOST_RECALLED or rank <= rows[0][1] / 2]

    async def _by_meaning(self, query: str) -> list[int]:
        if not self._embed or not await asyncio.to_thread(self._select, "LIMIT 1"):
            return []
        try:
            async with asyncio.timeout(EMBED_SECONDS):
                vector, *unrelated = await self._embed([query, *ranking.UNRELATED])
                model = f"{self._embedding_name}/{len(vector)}"
                await self._embed_new(self._embed, model)
            return await asyncio.to_thread(self._nearest, model, vector, unrelated)
        except Exception as error:  # whatever the server or its client does, the words still work
            reason = "it took too long" if isinstance(error, TimeoutError) else one_line(str(error) or repr(error))
            self.problem = f"Memory was searched by words alone, because embedding failed: {reason}"
            return []

    async def _embed_new(self, embed: Embed, model: str) -> None:
        """Embed what has no vector yet. A long backlog is spread over several recalls."""
        deadline = time.monotonic() + EMBED_SECONDS / 5
        missing = "AND id NOT IN (SELECT id FROM vectors WHERE model = :model) ORDER BY id DESC LIMIT :batch"
        while time.monotonic() < deadline:
            if not (batch := await asyncio.to_thread(self._select, missing, model=model, batch=EMBED_BATCH)):
                return
            await asyncio.to_thread(self._keep_vectors, model, batch, await embed([memory.text for memory in batch]))

    def _keep_vectors(self, model: str, batch: list[Memory], vectors: list[list[float]]) -> None:
        rows = [(model, *ranking.pack(vector), m.id, m.text) for m, vector in zip(batch, vectors, strict=True)]
        with self._open() as db:  # a memory edited in the meantime must not get its old text's vector
            db.executemany("REPLACE INTO vectors SELECT id, ?, ?, ? FROM memories WHERE id = ? AND text = ?", rows)

    def _nearest(self, model: str, vector: list[float], unrelated: list[list[float]]) -> list[int]:
        sql = f"SELECT id, signs FROM vectors CROSS JOIN memories USING (id) WHERE model = :model AND {_VISIBLE}"
        ids = ",".join(map(str, ranking.shortlist(vector, self._rows(sql, model=model))))
        return ranking.related(vector, unrelated, self._rows(f"SELECT id, vector FROM vectors WHERE id IN ({ids})"))

    def _fuse(self, rankings: tuple[list[int], ...]) -> list[Memory]:
        """Merge rankings by reciprocal rank, which needs no common scale for their scores."""
        scores: defaultdict[int, float] = defaultdict(float)
        for ids in rankings:
            for place, id in enumerate(ids):
                scores[id] += 1 / (place + 10)
        found = self._select(f"AND id IN ({','.join(map(str, scores))})")
        return sorted(found, key=lambda memory: -scores[memory.id])[:MOST_RECALLED]

    def _select(self, clauses: str, **values: str | int) -> list[Memory]:
        rows = self._rows(f"SELECT id, owner, text FROM memories WHERE {_VISIBLE} {clauses}", **values)
        return [Memory(id, "user" if owner == "user" else "folder", text) for id, owner, text in rows]

    def _rows(self, sql: str, **values: str | int) -> list[Any]:
        if not self._path.exists():
            return []
        with self._open() as db:
            return db.execute(sql, values | {"folder": self._folder}).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(connect(self._path, _SCHEMA, version=1)) as db, db:
                yield db
        except (sqlite3.Error, OSError) as error:
            raise AgentError(f"Cannot use the memories in {self._path}: {error}. Fix or move that file.") from None


def _index(db: sqlite3.Connection, id: int, text: str) -> None:
    db.execute("REPLACE INTO words(rowid, terms) VALUES (?, ?)", (id, " ".join(terms(text, characters=True))))


def _within(budget: int, memories: list[Memory]) -> list[Memory]:
    kept = []
    for memory in memories:
        if (cost := estimate_tokens(memory.text)) <= budget:
            kept.append(memory)
            budget -= cost
    return kept
