"""A checkpoint store that is damaged, locked or on a full disk."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from tests.support import program
from tests.support.shell import unavailable
from tui_agent import call
from tui_agent.core.events import UserNotice
from tui_agent.undo import blobs
from tui_agent.undo.blobs import BlobStore


def edit(old, new):
    return call("edit_file", path="notes", old_string=old, new_string=new)


@pytest.mark.parametrize("offset", [0, 3 * 4096])
async def test_a_damaged_store_is_set_aside_and_the_next_step_can_be_undone(make_agent, server, root, offset):
    (root / "notes").write_text("one")
    server.says(edit("one", "two"), "Done.", call("shell", command="echo three > notes"), "Done.")
    task = ["--base-url", server.url, "-m", "mock"]
    await asyncio.to_thread(program.run, "run", *task, "--mode", "auto", "Go.", cwd=root)
    with closing(sqlite3.connect(BlobStore(root).path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with BlobStore(root).path.open("r+b") as store:
        store.seek(offset)
        store.write(b"rubbish" * 500)
    assert "sets it aside" in " ".join(program.run("doctor", cwd=root).stdout.split())
    agent = make_agent(mode="auto")
    assert (await agent.run("Go.")).outcome == "done"
    assert any(isinstance(event, UserNotice) and "was damaged" in event.text for event in agent.events)
    await agent.undo.apply(agent.undo.turn())
    assert (root / "notes").read_text() == "two" and len(
        list(BlobStore(root).path.parent.glob("*.damaged-*.sqlite3"))
    ) == 1
    assert "of checkpoints" in program.run("doctor", cwd=root).stdout


@pytest.mark.parametrize("step", [edit("one", "two"), call("shell", command="sh -e script")], ids=["edit", "shell"])
async def test_a_step_that_cannot_be_captured_asks_first(make_agent, server, root, monkeypatch, step):
    monkeypatch.setattr(blobs, "BUSY_SECONDS", 0.05)
    (root / "notes").write_text("one")
    (root / "script").write_text("echo two > notes")
    BlobStore(root).prepare()
    server.says(step, "Done.", step, "Done.")
    asked = []
    with closing(sqlite3.connect(BlobStore(root).path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert (await make_agent(mode="auto").run("Go.")).outcome == "denied"
        assert "locked" in server.results()[0] and (root / "notes").read_text() == "one"
        agent = make_agent(mode="auto", approve=lambda approval: asked.append(approval) or True)
        assert (await agent.run("Go.")).receipt.gaps
    assert "locked" in asked[0].coverage.obstacle and (root / "notes").read_text().strip() == "two"
    assert agent.transcript.steps[2].approval.confinement == ("workspace" if step.name == "shell" else "none")


@pytest.mark.parametrize("filler", ["cat /dev/zero > filler", "for n in $(seq 99); do seq $n 99999 > filler$n; done"])
def test_a_command_that_fills_the_disk_can_be_undone(trial, launcher, server, tmp_path, monkeypatch, filler):
    if not launcher.can_mount:
        unavailable("A disk of our own needs user namespaces.")
    (disk := tmp_path / "disk").mkdir()
    launcher.mount("-t", "tmpfs", "-o", "size=24m", "tmpfs", disk)
    monkeypatch.setenv("TUI_AGENT_HOME", str(disk / "own"))
    trial.root = disk / "work"
    launcher.view(trial.root).mkdir()
    notes = launcher.view(trial.root) / "notes"
    notes.write_text("mine")
    server.says(call("shell", command=f"echo lost > notes; {filler}"), "Done.")
    assert trial.run("--yolo", "Go.") == 0, trial.output
    trial.start("undo", "--yes")
    trial.finish()
    assert notes.read_text() == "mine", trial.output


async def test_a_store_that_fails_during_the_approval_is_asked_about_again(make_agent, server, root, monkeypatch):
    monkeypatch.setattr(blobs, "BUSY_SECONDS", 0.05)
    (root / "notes").write_text("one")
    (root / "script").write_text("echo two > notes")
    BlobStore(root).prepare()
    server.says(call("shell", command="sh script"), "Done.")
    obstacles = []
    with closing(sqlite3.connect(BlobStore(root).path)) as other:

        def approve_once(approval):
            obstacles.append(approval.coverage.obstacle)
            if not other.in_transaction:
                (root / "notes").write_text("saved meanwhile")
                other.execute("BEGIN EXCLUSIVE")
            return len(obstacles) == 1

        await make_agent(approve=approve_once).run("Go.")
    assert not obstacles[0] and "locked" in obstacles[1] and (root / "notes").read_text() == "saved meanwhile"
