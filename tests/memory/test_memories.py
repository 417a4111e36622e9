import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tui_agent.core.errors import AgentError
from tui_agent.memory.memories import MOST_RECALLED, Memories, Memory

NOTES = [
    "Run the tests with `uv run pytest -q`.",
    "Deploys go to the staging cluster first.",
    "数据库迁移之前必须先备份。",
    "日志写到 var/log 目录，猫的照片不要提交。",
    "The café's menu is in C++.",
]
TOPICS = [("deploy", "ship"), ("test", "check")]


@pytest.fixture
def memories(root):
    memories = Memories(root)
    for note in NOTES:
        memories.add(note, "folder")
    return memories


class Embedder:
    """Texts on one topic are alike, and `floor` makes all texts somewhat alike, as some models do."""

    def __init__(self, floor=0):
        self.floor, self.seen = floor, []

    async def __call__(self, texts):
        self.seen += texts
        topics = [[any(word in text.lower() for word in topic) for topic in TOPICS] for text in texts]
        return [[self.floor, *found, not any(found)] for found in topics]


async def recalled(memories, query, **options):
    return [note.text for note in await memories.recall(query, **options)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("How do I test this?", [0]),
        ("deploying", [1]),
        ("备份", [2]),
        ("请帮我做一下数据库的迁移", [2]),
        ("猫", [3]),
        ("ＰＹＴＥＳＴ怎么跑？", [0]),
        ('"cafe" AND (NOT* -x:^', [4]),
        ("What is the capital of France?", []),
        ("今天天气怎么样", []),
        ("?!", []),
    ],
)
async def test_recall_finds_only_what_is_relevant(memories, query, expected):
    assert await recalled(memories, query) == [NOTES[index] for index in expected]
    assert memories.problem == ""


@given(st.text(st.characters(), max_size=40))
def test_any_query_is_safe(memories, noise):
    assert NOTES[2] in asyncio.run(recalled(memories, f"{noise} 备份 {noise}"))


async def test_a_folder_sees_its_own_memories_and_the_users(memories, tmp_path):
    shared = memories.add("Deploy only on weekdays.", "user")
    other = Memories(tmp_path)
    assert other.all() == await other.recall("deploy") == [Memory(shared.id, "user", shared.text)]
    with pytest.raises(AgentError, match="no memory 1"):
        other.delete(1)


async def test_edits_and_deletions_show_in_recall_and_ids_are_never_reused(memories):
    memories.update(2, "Releases need a tag.")
    memories.delete(5)
    assert await recalled(memories, "staging café release") == ["Releases need a tag."]
    assert memories.add("Something else.").id == memories.add(" Something else.\n").id == 6


async def test_recall_keeps_to_its_budget_and_drops_weak_matches(memories):
    for number in range(30):
        memories.add(f"Service {number} listens on a port.")
    assert len(await memories.recall("service")) == MOST_RECALLED
    assert len(await memories.recall("service", budget=20)) == 2
    assert await recalled(memories, "service staging cluster") == [NOTES[1]]


@pytest.mark.parametrize(("text", "message"), [(" \n", "needs some text"), ("word " * 400, "Shorten")])
def test_bad_text_is_refused(memories, text, message):
    with pytest.raises(AgentError, match=message):
        memories.update(1, text)
    assert memories.get(1).text == NOTES[0]


@pytest.mark.parametrize("floor", [0, 3])
async def test_meaning_finds_what_words_miss(memories, root, floor):
    assert await recalled(Memories(root, Embedder(floor), "topics"), "ship it") == [NOTES[1]]


async def test_a_memory_is_embedded_once_for_each_text_and_model(memories, root):
    embed = Embedder()
    for name in ("a", "a", "b"):
        await Memories(root, embed, name).recall("ship it")
    assert embed.seen.count(NOTES[1]) == 2
    memories.update(2, "Test before merging.")
    assert await recalled(Memories(root, embed, "b"), "ship it") == []


@pytest.mark.parametrize(("fault", "reason"), [("raise", "no such model"), ("hang", "too long"), ("empty", "failed")])
async def test_words_still_work_when_embedding_fails(memories, root, monkeypatch, fault, reason):
    async def embed(texts):
        if fault == "raise":
            raise RuntimeError("no such model")
        return await asyncio.sleep(60 if fault == "hang" else 0, [])

    monkeypatch.setattr("tui_agent.memory.memories.EMBED_SECONDS", 0.05)
    failing = Memories(root, embed, "x")
    assert await recalled(failing, "staging") == [NOTES[1]]
    assert reason in failing.problem


async def test_with_no_memories_nothing_is_created(root, home):
    assert await Memories(root).recall("x") == Memories(root).all() == []
    assert not list(home.iterdir())


def test_eight_writers_lose_nothing_and_the_file_is_private(root, home):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: Memories(root).add(f"note {number}"), range(24)))
    assert len(Memories(root).all()) == 24
    assert (home / "data/memory.sqlite3").stat().st_mode & 0o077 == 0


async def test_a_newer_or_damaged_store_is_reported_and_kept(memories, home):
    path = home / "data/memory.sqlite3"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(AgentError, match="Upgrade"):
        memories.all()
    path.write_text("rubbish " * 100)
    assert await memories.recall("staging") == []
    assert str(path) in memories.problem
    assert path.read_text() == "rubbish " * 100
