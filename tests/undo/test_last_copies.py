"""Undo never removes the last copy of something older than the step, and lets the user leave files out."""

import os

import pytest

from tests.support.steps import Steps, sh, tree
from tui_agent import AgentError


@pytest.fixture
def steps(root):
    sh(root, "printf '/data/\\n/build/\\n*.log\\n' > .gitignore; mkdir -p data/raw build ../downloads")
    sh(root, "echo a > data/raw/a.csv; echo r > build/report; echo d > ../downloads/d; echo n > notes; touch big.log")
    os.truncate(root / "big.log", 11_000_000)
    sh(root, "find . ../downloads -type f -exec touch -d 2020-01-01 {} +; tar cf ../downloads/t.tar -C ../downloads d")
    return Steps(root)


@pytest.mark.parametrize(
    "command",
    [
        "mv data/raw/a.csv sample.csv",
        "gzip notes",
        "echo 'mv data/raw/a.csv .' | sh; echo 1 >> notes",
        "tar xf ../downloads/t.tar",
        "cp -p ../downloads/d build/report .",
        "gzip -k big.log",
    ],
)
async def test_what_has_another_copy_is_undone_whole(steps, root, command):
    before = tree(root)
    await steps.shell(command)
    event = await steps.undo_turn()
    assert tree(root) == before and event.kept == ()


@pytest.mark.parametrize(
    ("commands", "last_copy"),
    [
        (["gzip big.log"], "big.log.gz"),
        (["gzip -c big.log > z; : > big.log"], "z"),
        (["gzip -c big.log >> notes; rm big.log"], "notes"),
        (["tar czf z big.log", "rm big.log"], "z"),
        (["echo 'gzip < big.log > z; rm big.log' | sh"], "z"),
        (["mv build/report ."], "report"),
        (["mv ../downloads/d ."], "d"),
        (["mv ../downloads in"], "in/d"),
        (["echo 'mv ../downloads/d .' | sh"], "d"),
        (["cat ../downloads/d > d; rm ../downloads/d"], "d"),
        (["mv ../downloads/d .", "mv d e", "rm e"], "d"),
        (["mv notes old", "mv ../downloads/d notes"], "old"),
        (["mv notes old", "mv big.log notes"], "old"),
    ],
)
async def test_a_last_copy_stays_and_is_named(steps, root, commands, last_copy):
    await steps.write("earlier", "x")
    steps.new_turn()
    await steps.write("ours", "ours")
    for command in commands:
        await steps.shell(command)
    restore = steps.undo.turn()
    assert last_copy in restore.kept_paths and restore.conflicts == ()
    await steps.undo.apply(restore)
    assert (root / last_copy).exists() and not (root / "ours").exists()
    assert [file.path for file in steps.undo.turn().files] == ["earlier"]


async def test_a_copy_stays_once_its_original_is_gone(steps, root):
    number = await steps.shell("cp notes backup")
    assert steps.undo.step(number).kept == ()
    await steps.shell("rm notes")
    assert steps.undo.step(number).kept_paths == {"backup": "it is the last copy of what was in notes"}
    await steps.undo_turn()
    assert (root / "notes").exists() and not (root / "backup").exists()


async def test_another_form_stays_while_the_original_cannot_go_back(steps, root):
    await steps.shell("gzip notes")
    sh(root, "echo mine > notes")
    assert (await steps.undo_turn()).conflicts == ("notes", "notes.gz")


async def test_the_user_can_have_a_last_copy_taken_back(steps, root):
    number = await steps.shell("gzip big.log")
    await steps.undo_turn()
    assert not steps.log.transcript.steps[number].undone
    await steps.undo.apply(steps.undo.choose(steps.undo.step(number), include=["big.log.gz"]))
    assert not (root / "big.log.gz").exists()


async def test_files_that_the_command_does_not_name_are_marked_and_can_be_left_out(steps, root):
    number, checkpoint = steps.begin("shell"), await steps.checkpointer.take(footprint=steps.footprint("touch d/new"))
    sh(root, "mkdir d; touch d/new; echo mine >> notes")
    await steps.end(number, checkpoint)
    restore = steps.undo.turn()
    assert restore.unexplained == ["notes"] and "notes" not in " ".join(restore.gaps)
    with pytest.raises(AgentError, match="not among"):
        steps.undo.choose(restore, keep=["note"])
    await steps.undo.apply(steps.undo.choose(restore, keep=restore.unexplained))
    assert (root / "notes").read_text() == "n\nmine\n" and not (root / "d").exists()
    with pytest.raises(AgentError, match="Nothing to undo"):
        steps.undo.turn()
    await steps.redo()
    assert [file.path for file in steps.undo.turn().files] == ["d", "d/new", "notes"]


async def test_leaving_out_a_renamed_files_old_name_keeps_its_new_one(steps, root):
    await steps.shell("mv notes renamed")
    assert list(steps.undo.choose(steps.undo.turn(), keep=["notes"]).kept_paths) == ["notes", "renamed"]
