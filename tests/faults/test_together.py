"""Eight runs of the real program at once, in one folder."""

import subprocess
from collections import Counter
from threading import Barrier

from tests.faults.trial import assert_no_crash
from tests.support.program import COMMAND
from tui_agent import call
from tui_agent.core.changes import Footprint
from tui_agent.memory.memories import Memories
from tui_agent.store import conversations
from tui_agent.undo import overlap
from tui_agent.undo.checkpoints import Checkpointer

RUNS = range(8)


def shared(word):
    return "".join(f"{word} {run}\n\nkept\n\n" for run in RUNS)


def work_at_once(server, root, steps):
    """Take each run through `steps(run)`, side by side. The model repeats an edit that lost a race."""
    together, done = Barrier(len(RUNS)), Counter()

    def reply(body):
        run = int(body["messages"][1]["content"].split()[1])
        if "changed after this call" not in body["messages"][-1]["content"]:
            done[run] += 1
            together.wait(60)
            return [*steps(run), "Done."][done[run] - 1]
        return [call("calculator", expression=str(len(body["messages"]))), steps(run)[done[run] - 1]]

    server.default = reply
    command = [*COMMAND, "run", "--base-url", server.url, "-m", "mock", "--mode", "auto", "--allow", "memory"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    for process in [subprocess.Popen([*command, f"Run {run}"], cwd=root, **pipes) for run in RUNS]:
        output = process.communicate(timeout=90)[0]
        assert_no_crash(output)
        assert process.returncode == 0, output
    return {int(listing.title.split()[1]): listing.id for listing in conversations.listings(root)}


def undo(trial, conversation):
    trial.start("undo", "--yes", "-r", conversation)
    return trial.finish()


def test_nothing_is_lost_and_each_run_can_be_undone_alone(trial, server, root, dice):
    def steps(run):
        return [
            call("memory", action="save", text=f"Fact {run}."),
            call("edit_file", path="shared", old_string=f"old {run}", new_string=f"new {run}"),
            call("write_file", path=f"own-{run}", content="mine\n"),
            call("shell", command=f"echo made > made-{run}"),
        ]

    (root / "shared").write_text(shared("old"))
    saved = work_at_once(server, root, steps)
    assert (root / "shared").read_text() == (expected := shared("new"))
    assert sorted(memory.text for memory in Memories(root).all()) == [f"Fact {run}." for run in RUNS]
    left = dice.sample(RUNS, len(RUNS))
    while left:
        assert undo(trial, saved[run := left.pop()]) == 0, trial.output
        assert (root / "shared").read_text() == (expected := expected.replace(f"new {run}", f"old {run}"))
        assert {path.name for path in root.glob("*-*")} == {f"{kind}-{run}" for run in left for kind in ("own", "made")}


async def test_a_long_command_holds_nobody_up_and_says_that_it_had_company(workspace, root, monkeypatch):
    monkeypatch.setattr(overlap, "PATIENCE", 0.02)
    first, second = Checkpointer(workspace), Checkpointer(workspace)
    long, short = await first.take(footprint=Footprint()), await second.take(root / "theirs")
    (root / "theirs").touch()
    assert not (await short.changes()).overlapped
    assert (await long.changes()).overlapped
    alone = await first.take(footprint=Footprint())
    (root / "mine").touch()
    assert not (await alone.changes()).overlapped
