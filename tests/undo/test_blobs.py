import os
import time

import pytest

from tui_agent.store.files import digest
from tui_agent.undo import blobs
from tui_agent.undo.blobs import BlobStore


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by some days."""

    def wait(days):
        later = time.time() + days * blobs.DAY
        monkeypatch.setattr(time, "time", lambda: later)

    return wait


def keep(store, data):
    store.prepare()
    store.put({digest(data): data})
    store.keep([digest(data)])
    return digest(data)


def test_the_store_is_private_and_keeps_each_content_once(root, home):
    data = os.urandom(100_000)
    names = {keep(BlobStore(root), data) for _ in range(5)}
    paths = list((home / "data").rglob("*"))
    assert [BlobStore(root).get(name) for name in names] == [data]
    assert sum(path.stat().st_size for path in paths if path.name != "reserve") < 200_000
    assert not any(path.stat().st_mode & 0o077 for path in paths)


def test_damaged_content_is_never_returned(root):
    store = BlobStore(root)
    store.put({digest(b"right"): b"wrong"})
    assert store.get(digest(b"right")) is None


def test_old_contents_are_pruned_but_not_those_still_in_the_tree(root, wait):
    old = keep(BlobStore(root), b"old")
    BlobStore(root).put({digest(b"there"): b"there"}, [("path", b"stamp", digest(b"there"))])
    wait(20)
    young = keep(BlobStore(root), b"young")
    wait(11)
    assert BlobStore(root).get(old) == b"old"
    BlobStore(root).prepare()
    assert [BlobStore(root).get(name) for name in (old, young, digest(b"there"))] == [None, b"young", b"there"]


def test_a_store_over_half_full_loses_large_old_contents_and_only_for_a_checkpoint(root, wait, monkeypatch):
    monkeypatch.setattr(blobs, "STORE_BYTES", 1_600_000)
    store = BlobStore(root)
    names = {"old note": keep(store, b"note"), "old": keep(store, os.urandom(500_000))}
    wait(2)
    names |= {"recent note": keep(store, b"later"), "recent": keep(store, os.urandom(850_000))}
    wait(3)
    assert all(BlobStore(root).get(digest) for digest in names.values())
    BlobStore(root).prepare()
    assert [name for name, digest in names.items() if not store.get(digest)] == ["old"]


def test_a_long_session_makes_room_and_never_loses_a_recent_note(root, monkeypatch):
    monkeypatch.setattr(blobs, "STORE_BYTES", 4_000_000)
    store, notes = BlobStore(root), []
    for number in range(40):
        notes.append(keep(store, b"note %d" % number))
        store.require_room(300_000)
        latest = keep(store, os.urandom(300_000))
    assert all(map(store.get, [*notes, latest]))


def test_pruning_spares_a_content_that_no_step_has_claimed_yet(root, wait):
    store = BlobStore(root)
    store.put({digest(b"before"): b"before"})
    wait(2)
    BlobStore(root).prepare()
    assert store.get(digest(b"before")) == b"before"


@pytest.mark.parametrize("cause", ["age", "size"])
def test_idle_stores_are_removed_but_nothing_that_is_in_use(root, wait, monkeypatch, cause):
    live, idle = BlobStore(root / "live"), BlobStore(root / "idle").path
    name = keep(live, b"x")
    keep(BlobStore(root / "idle"), b"x")
    if cause == "age":
        wait(31)
    else:
        monkeypatch.setattr(blobs, "ALL_STORES_BYTES", 1)
        keep(BlobStore(root / "new"), b"y")
        assert idle.exists()
        wait(2)
    keep(BlobStore(root / "new"), b"y")
    assert BlobStore(root / "live").get(name) == b"x"
    assert not idle.exists()
