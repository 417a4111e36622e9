import asyncio
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.steps import Steps, sh, tree
from tui_agent.core.errors import AgentError
from tui_agent.core.events import ModelNote, SavedEvent, ToolResult, UndoResult

TEXT = "".join(f"line {number}\n" for number in range(12))


@pytest.fixture
def steps(root):
    (root / "a.txt").write_text(TEXT)
    return Steps(root)


def actions(restore):
    return {file.path: file.action for file in restore.files}


def replace(path, old, new):
    path.write_text(path.read_text().replace(old, new))


async def test_a_commands_changes_are_undone_without_git_and_the_users_files_stay(steps, root):
    sh(root, "mkdir old; echo x > old/b")
    before = tree(root)
    await steps.shell("sed -i.bak s/line/row/ a.txt; rm -r old; mkdir -p new/deep; echo y > new/deep/c")
    sh(root, "echo mine > todo.txt")
    after, restore = tree(root), steps.undo.turn()
    assert tree(root) == after
    assert actions(restore) == {"a.txt": "restore", "old": "recreate", "old/b": "recreate"} | dict.fromkeys(
        ("a.txt.bak", "new", "new/deep", "new/deep/c"), "delete"
    )
    assert all(file.by_command for file in restore.files)
    assert "-row 3\n" in restore.diff and "outside the workspace" in restore.gaps[0]
    await steps.undo.apply(restore)
    assert tree(root) == before | {"todo.txt": after["todo.txt"]}
    await steps.redo()
    assert tree(root) == after


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("gbk", "\r\n"), ("utf-16", "\r\n"), ("gbk", "\r")])
async def test_one_step_is_merged_out_keeping_later_steps_and_the_users_edits(steps, root, encoding, newline):
    def text(*changed):
        return newline.join(f"{'改' if n in changed else '行'} {n}" for n in range(12)).encode(encoding)

    (root / "a.txt").write_bytes(text())
    first = await steps.write("a.txt", text(1))
    await steps.write("a.txt", text(1, 6))
    (root / "a.txt").write_bytes(text(1, 6, 11))
    (root / "a.txt").chmod(0o750)
    restore = steps.undo.step(first)
    assert (restore.title, actions(restore), restore.gaps) == (f"Undo step {first}", {"a.txt": "merge"}, ())
    await steps.undo.apply(restore)
    assert tree(root) == {"a.txt": ("0o100750", text(6, 11))}
    await steps.undo_turn()
    assert (root / "a.txt").read_bytes() == text(11)


async def test_a_conflict_leaves_its_file_and_can_be_tried_again(steps, root):
    await steps.shell("echo new > b; mkdir d; echo 1 > d/c")
    sh(root, "echo mine >> d/c")
    event = await steps.undo_turn()
    assert event.conflicts == ("d", "d/c")
    assert (root / "d/c").read_text() == "1\nmine\n" and not (root / "b").exists()
    sh(root, "echo 1 > d/c; echo mine > b")
    assert (await steps.undo_turn()).conflicts == ()
    assert sorted(tree(root)) == ["a.txt", "b"]


async def test_half_a_rename_is_never_undone(steps, root):
    await steps.shell("mv a.txt b")
    await steps.shell("echo more >> b")
    await steps.shell("mkdir d; mv b d/c")
    sh(root, "echo mine > a.txt")
    before = tree(root)
    assert (await steps.undo_turn()).conflicts == ("a.txt", "b", "d", "d/c")
    assert tree(root) == before


async def test_a_step_whose_every_file_conflicts_is_not_marked_undone(steps, root):
    number = await steps.write("a.txt", TEXT.replace("line 3", "ours"))
    replace(root / "a.txt", "ours", "mine")
    event = await steps.undo_turn()
    assert (event.steps, event.conflicts) == ((), ("a.txt",))
    assert not steps.log.transcript.steps[number].undone
    assert "same lines" in event.changes.gaps[0]


async def test_undo_goes_back_turn_by_turn_and_redo_comes_forward(steps, root):
    trees = [tree(root)]
    for number in range(3):
        await steps.write("a.txt", f"version {number}\n")
        trees.append(tree(root))
        steps.new_turn()
    for expected in trees[-2::-1]:
        await steps.undo_turn()
        assert tree(root) == expected
    with pytest.raises(AgentError, match="Nothing to undo"):
        steps.undo.turn()
    for expected in trees[1:]:
        await steps.redo()
        assert tree(root) == expected
    with pytest.raises(AgentError, match="Nothing to redo"):
        steps.undo.redo()
    await steps.undo.apply(steps.undo.since(2))
    assert tree(root) == trees[1]


async def test_a_redo_with_a_conflict_can_be_tried_again(steps, root):
    await steps.shell("echo 1 > b; echo 2 > c")
    after = tree(root)
    await steps.undo_turn()
    sh(root, "echo mine > c")
    assert (await steps.redo()).conflicts == ("c",)
    sh(root, "rm c")
    await steps.redo()
    assert tree(root) == after
    assert actions(steps.undo.turn()) == {"b": "delete", "c": "delete"}


async def test_there_is_a_reason_when_a_step_cannot_be_undone(steps):
    idle, busy = await steps.shell("true"), await steps.write("b", "x")
    restore = steps.undo.step(busy)
    await steps.undo.apply(restore)
    for number, message in [(99, "no step 99"), (idle, "changed no file"), (busy, "already undone")]:
        with pytest.raises(AgentError, match=message):
            steps.undo.step(number)
    with pytest.raises(AgentError, match="out of date"):
        await steps.undo.apply(restore)


async def test_the_users_own_command_is_no_part_of_the_turn(steps):
    await steps.write("ours", "x")
    number = await steps.shell("touch mine", by_user=True)
    assert list(actions(steps.undo.turn())) == ["ours"]
    assert list(actions(steps.undo.step(number))) == ["mine"]


async def test_undo_works_after_a_restart_and_the_model_is_told(steps, root):
    await steps.write("a.txt", "gone\n")
    events = msgspec.json.decode(msgspec.json.encode(steps.log.events), type=list[SavedEvent])
    resumed = Steps(root, events)
    await resumed.undo_turn()
    assert (root / "a.txt").read_text() == TEXT
    undone, note = resumed.log.events[-2:]
    assert isinstance(undone, UndoResult) and isinstance(note, ModelNote) and "Changed: a.txt." in note.text


async def test_a_missing_backup_never_means_delete(steps, root, home):
    sh(root, "echo moved > b")
    await steps.shell("echo new > a.txt; mv b c")
    shutil.rmtree(home / "data/checkpoints")
    resumed = Steps(root, steps.log.events)
    assert resumed.undo.turn().conflicts == (("a.txt", "its saved copy is gone"),)
    await resumed.undo_turn()
    assert {name: data for name, (_, data) in tree(root).items()} == {"a.txt": b"new\n", "b": b"moved\n"}


async def test_what_was_not_captured_is_stated_and_left(steps, root):
    await steps.write("earlier", "x")
    steps.new_turn()
    sh(root, "echo build > .gitignore; mkdir build; echo x > build/x")
    os.truncate(root / "a.txt", 11_000_000)
    await steps.shell("mv build out; echo small > a.txt")
    after, restore = tree(root), steps.undo.turn()
    assert restore.files == restore.conflicts == ()
    assert all(word in " ".join(restore.gaps) for word in ("build/", "larger than 10 MB): a.txt"))
    await steps.undo.apply(restore)
    assert tree(root) == after
    assert actions(steps.undo.turn()) == {"earlier": "delete"}


async def test_a_file_that_grew_too_large_comes_back_once_it_is_moved_away(steps, root):
    await steps.shell("dd if=/dev/zero of=a.txt bs=1 count=1 seek=11000000")
    assert (await steps.undo_turn()).conflicts == ("a.txt",)
    sh(root, "mv a.txt big")
    await steps.undo_turn()
    assert (root / "a.txt").read_text() == TEXT


async def test_a_step_with_an_unknown_outcome_is_stated(steps):
    number = steps.begin("shell")
    steps.log.append(ToolResult(number, "unknown", ""))
    assert steps.undo.turn().gaps == (f"Step {number}: The outcome is unknown, so any changes stay.",)


@pytest.mark.parametrize("previewed", [False, True])
@pytest.mark.parametrize("swap", ["mv d ../elsewhere; ln -s ../elsewhere d", "mv d/f ../f; ln -s ../../f d/f"])
async def test_nothing_is_written_through_a_new_link(steps, root, swap, previewed):
    sh(root, "mkdir d; echo old > d/f")
    await steps.write("d/f", "new\n")
    restore = steps.undo.turn()
    sh(root, swap)
    event = await steps.undo.apply(restore if previewed else steps.undo.turn())
    assert event.conflicts == ("d/f",)
    assert (root / "d/f").read_text() == "new\n"


async def test_a_file_saved_after_the_preview_is_left(steps, root):
    await steps.write("a.txt", "ours\n")
    restore = steps.undo.turn()
    (root / "a.txt").write_text("mine\n")
    assert (await steps.undo.apply(restore)).conflicts == ("a.txt",)
    assert (root / "a.txt").read_text() == "mine\n"


async def test_only_empty_folders_are_removed_and_missing_ones_are_made(steps, root):
    sh(root, "mkdir -p x/y; echo 1 > x/y/f")
    await steps.write("d/e/f", "x")
    await steps.shell("rm x/y/f")
    sh(root, "touch d/mine; rm -r x")
    event = await steps.undo_turn()
    assert sorted(tree(root)) == ["a.txt", "d", "d/mine", "x", "x/y", "x/y/f"]
    assert not event.conflicts and "Folders that hold other things stay: d." in event.changes.gaps


@pytest.mark.parametrize(
    "command",
    [
        "rm -r d; ln -s e d",
        "rm -r d; echo file > d; rm a.txt; mkdir a.txt; touch a.txt/f",
        "ln -f a.txt d/f",
        "touch d/new; chmod 555 d; chmod 444 a.txt",
        "chmod 755 e; rm -r e",
        "ln -sf nowhere link; mv a.txt A.txt",
    ],
)
async def test_kinds_links_and_modes_come_back(steps, root, command):
    sh(root, "mkdir d e; echo d > d/f; echo e > e/f; chmod 555 e; ln -s a.txt link")
    before = tree(root)
    await steps.shell(command)
    after = tree(root)
    assert not (await steps.undo_turn()).conflicts and tree(root) == before
    assert not (await steps.redo()).conflicts and tree(root) == after


async def test_an_edit_outside_the_workspace_or_to_an_ignored_file_is_undone(steps, root):
    sh(root, "echo '*.log' > .gitignore; echo old > x.log")
    await steps.write("x.log", "new\n")
    await steps.write(root.parent / "outside/f", "new\n")
    await steps.undo_turn()
    assert (root / "x.log").read_text() == "old\n" and not (root.parent / "outside").exists()


async def test_git_is_never_written_and_a_moved_head_is_stated(steps, root):
    sh(root, "git init -q; git add a.txt; git commit -qm one; echo staged > b; git add b")
    await steps.shell("echo x > c; git pack-refs --all")
    assert "HEAD" not in " ".join(steps.undo.turn().gaps)
    await steps.shell("git commit -qm two")
    await steps.write(".git/description", "ours")
    git = tree(root / ".git")
    event = await steps.undo_turn()
    assert "HEAD has moved" in event.changes.gaps[-1] and ".git/description" in " ".join(event.changes.gaps)
    assert tree(root / ".git") == git and not (root / "c").exists()


async def test_a_cancelled_undo_is_still_logged(steps, root):
    await steps.shell("for n in $(seq 50); do echo $n > f$n; done")
    task = asyncio.create_task(steps.undo.apply(steps.undo.turn()))
    while (root / "f9").exists():
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    assert steps.log.transcript.undos and list(tree(root)) == ["a.txt"]


async def test_an_undo_is_logged_when_it_returns_however_soon_its_thread_ends(steps):
    class Instant(ThreadPoolExecutor):
        def submit(self, *work):
            wait([future := super().submit(*work)])
            return future

    asyncio.get_running_loop().set_default_executor(Instant())
    await steps.write("b", "x")
    undone = await steps.undo_turn()
    assert steps.log.transcript.undos == [undone]


async def test_the_net_diff_leaves_out_undone_steps_the_users_edits_and_secrets(steps, root):
    first = await steps.write("a.txt", TEXT.replace("line 1\n", "one\n"))
    replace(root / "a.txt", "line 5", "mine")
    await steps.write("a.txt", (root / "a.txt").read_text().replace("line 9", "nine"))
    await steps.shell("echo KEY=hush > .env; printf '\\0' > bin; chmod 755 a.txt")
    await steps.undo.apply(steps.undo.step(await steps.write("b", "x")))
    diff = steps.undo.diff()
    changed = [line for line in diff.splitlines() if line[0] in "+-"]
    assert changed == ["--- a/a.txt", "+++ b/a.txt", "-line 1", "+one", "-line 9", "+nine"]
    assert all(words in diff for words in ("Secret file .env", "Binary file bin", "-> 755"))
    assert "hush" not in diff + steps.undo.turn().diff
    assert "+one" in steps.undo.diff([first]) and "nine" not in steps.undo.diff([first])


PATHS = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/b", "说 明"])
COMMANDS = st.sampled_from(
    [
        "rm -rf '{0}'",
        "mv '{0}' '{1}'",
        "mkdir -p '{0}'",
        "chmod 750 '{0}'",
        "chmod 711 '{0}'",
        "ln -s '{0}' '{1}'",
        "echo '{1}' >> '{0}'",
        "rm -rf '{0}'; printf '\\0{1}' > '{0}'",
    ]
)
MOVES = st.lists(st.tuples(st.sampled_from(["write", "shell", "shell", "turn"]), COMMANDS, PATHS, PATHS), max_size=10)


async def play(steps, moves, between=lambda: None):
    for kind, command, path, other in moves:
        real = Path(os.path.realpath(steps.root / path))
        if kind == "shell":
            await steps.shell(command.format(path, other), check=False)
        elif kind == "turn":
            steps.new_turn()
        elif (real.is_file() or not os.path.lexists(real)) and all(
            folder.is_dir() or not os.path.lexists(folder) for folder in real.parents
        ):
            await steps.write(real, (real.read_bytes() if real.exists() else b"") + f"{other}\n".encode())
        between()


def fresh(root):
    folder = Path(tempfile.mkdtemp(dir=root))
    sh(folder, "mkdir -p d/e; seq 9 > a; seq 20 > d/a; printf 'x\\r\\n' > d/e/b")
    return Steps(folder)


async def undo_all(steps):
    undos = 0
    while True:
        try:
            event = await steps.undo_turn()
        except AgentError:
            return undos
        assert not event.conflicts
        undos += bool(event.changes.files)


@settings(max_examples=40)
@given(MOVES)
def test_undo_restores_any_sequence_byte_for_byte_and_redo_returns_it(root, moves):
    async def check(steps):
        before = tree(steps.root)
        await play(steps, moves)
        after, undos = tree(steps.root), await undo_all(steps)
        assert tree(steps.root) == before
        for _ in range(undos):
            await steps.redo()
        assert tree(steps.root) == after

    asyncio.run(check(fresh(root)))


@settings(max_examples=30)
@given(MOVES, st.randoms(use_true_random=False))
def test_the_users_edits_are_never_lost(root, moves, random):
    steps = fresh(root)

    def lines():
        contents = [data for _, data in tree(steps.root).values() if isinstance(data, bytes)]
        return {line for data in contents for line in data.split(b"\n") if line.startswith(b"mine")}

    def edit():
        names = [name for name, (_, data) in sorted(tree(steps.root).items()) if isinstance(data, bytes)]
        path = steps.root / random.choice([*names, "notes"])
        old = path.read_bytes().splitlines(True) if path.exists() else []
        old.insert(random.randrange(len(old) or 1), f"mine {len(written)}\n".encode())
        path.write_bytes(b"".join(old))
        written.append(lines())

    async def check():
        await play(steps, [*moves, ("shell", "touch last", "", "")], edit)
        event = await steps.undo.apply(steps.undo.since(1))
        assert lines() >= written[-1]
        if event.changes.files:
            await steps.redo()
        assert lines() >= written[-1]

    written = []
    asyncio.run(check())
