import asyncio
import os
import subprocess
import sys
import threading
import time

import pytest

from tests.support.steps import Steps, sh, tree
from tui_agent.core.changes import Coverage
from tui_agent.undo import blobs, scanner
from tui_agent.undo.checkpoints import Checkpointer
from tui_agent.workspace.git import head


@pytest.fixture
def steps(root):
    sh(root, "mkdir src build; seq 5 > src/a; echo x > build/x; echo y > y.log")
    sh(
        root,
        "printf 'build\\n*.log\\n*.o\\n' > .gitignore",
    )
    return Steps(root)


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that scans read."""
    names, content = [], scanner.content
    monkeypatch.setattr(
        scanner, "content", lambda path, mode: names.append(os.path.basename(path)) or content(path, mode)
    )
    return names


async def obstacle(steps, command):
    return (await steps.checkpointer.coverage(footprint=steps.footprint(command))).obstacle


async def changed(steps, command):
    await steps.shell(command)
    return [change.path for change in steps.changes.files], " ".join(steps.changes.gaps)


async def test_changes_carry_line_counts(steps):
    await steps.shell("seq 3 9 > src/a; printf 'a\\0\\n' > bin; touch .gitignore")
    assert [(file.path, file.added, file.removed) for file in steps.changes.files] == [("bin", 0, 0), ("src/a", 4, 2)]


async def test_a_same_size_edit_within_one_tick_of_the_clock_is_seen(steps, monkeypatch):
    second = float(int(time.time()) + 1)
    monkeypatch.setattr(scanner, "stamp_of", lambda status: (status.st_mode, status.st_size, second, second, 1))
    assert await changed(steps, "seq 2 6 > src/a; touch src/b") == (["src/a", "src/b"], "")


async def test_an_edit_that_keeps_size_and_modification_time_is_seen(steps):
    await asyncio.sleep(0.06)
    assert await changed(steps, "cp -p src/a t; seq 2 6 > src/a; touch -r t src/a; rm t") == (["src/a"], "")


async def test_a_file_that_stops_being_ignored_is_not_new(steps):
    assert await changed(steps, "rm .gitignore") == ([".gitignore"], "")
    assert await changed(steps, "rm build/x y.log") == (["build/x", "y.log"], "")


async def test_a_file_that_starts_being_ignored_is_not_deleted(steps):
    assert await changed(steps, "echo src >> .gitignore; echo 6 >> src/a") == ([".gitignore", "src/a"], "")
    assert await changed(steps, "rm src/a") == (["src/a"], "")


@pytest.mark.parametrize(
    ("command", "gap"),
    [
        ("rm -r build", "Not captured (dependencies or build output): build/."),
        (
            "echo touch 1.o 2.o 3.o 4.o 5.o | sh",
            "Not captured (dependencies or build output): 1.o, 2.o, 3.o and 2 more.",
        ),
        ("mkfifo pipe", "Not captured (not a regular file): pipe."),
        ("git init -q src", "Not captured (part of a git repository's own data): src/.git/."),
        ("mkdir -p src/__pycache__ .pytest_cache/v; touch src/__pycache__/a.pyc .coverage", ""),
    ],
)
async def test_what_is_not_captured_is_named_briefly_but_caches_are_not(steps, command, gap):
    assert await changed(steps, command) == ([], gap)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS refuses such names")
async def test_a_name_that_the_log_cannot_hold_is_a_gap(steps):
    assert await changed(steps, "touch $(printf 'caf\\351')") == (
        [],
        "Not captured (a name that is not UTF-8): caf<DCE9>.",
    )


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read everything")
async def test_what_becomes_unreadable_is_not_taken_for_deleted(steps):
    assert await changed(steps, "chmod 0 src") == ([], "Not captured (unreadable): src/.")
    assert await changed(steps, "chmod 755 src") == ([], "Not captured (unreadable): src/.")
    assert await changed(steps, "chmod 0 src/a") == (["src/a"], "Not captured (unreadable): src/a.")


async def test_many_changed_folders_are_all_seen(steps, root):
    for number in range(120):
        (root / f"d{number}").mkdir()
    paths, _ = await changed(steps, "for d in d*; do : > $d/f; done; mkdir -p d0/x/y; : > d0/x/y/z")
    assert len(paths) == 123


async def test_a_second_start_reads_only_what_changed(steps, root, workspace, reads):
    await asyncio.sleep(0.06)
    await steps.checkpointer.warm()
    reads.clear()
    sh(root, "echo 6 >> src/a")
    await Checkpointer(workspace).warm()
    assert reads == ["a"]


async def test_a_home_folder_is_never_scanned_but_edits_there_are_undone(tmp_path, reads):
    (tmp_path / "home/f").write_text("old")
    for root in (tmp_path / "home", tmp_path):
        steps = Steps(root.resolve())
        assert "home folder" in await obstacle(steps, "make")
        assert "home folder" in (await changed(steps, "true"))[1]
    assert reads == []
    await steps.write("home/f", "new")
    await steps.undo_turn()
    assert (tmp_path / "home/f").read_text() == "old"


@pytest.mark.parametrize(("limit", "value"), [("TREE_BYTES", 500), ("MOST_PATHS", 60)])
async def test_a_data_set_is_left_out_and_the_code_beside_it_is_not(steps, root, monkeypatch, reads, limit, value):
    monkeypatch.setattr(scanner, limit, value)
    sh(root, "mkdir data; for n in $(seq 50); do seq 200 > data/$n; done")
    assert "past the limits" in await obstacle(steps, "rm data/7")
    assert set(reads) == {"a", ".gitignore", "y.log"}
    paths, gaps = await changed(steps, "rm src/a data/7")
    assert "src/a" in paths and "past the limits of a checkpoint): data/" in gaps
    await steps.undo_turn()
    assert (root / "src/a").exists()


@pytest.mark.parametrize("limit", ["LIST_SECONDS", "SAVE_SECONDS"])
async def test_a_scan_out_of_time_says_so_and_a_later_one_catches_up(steps, root, monkeypatch, limit):
    with monkeypatch.context() as patch:
        patch.setattr(scanner, limit, -1)
        assert "past the limits" in await obstacle(steps, "rm src/a")
    sh(root, "touch new")
    assert await steps.checkpointer.restorable([root / "src"]) == [True]


async def test_our_own_store_is_not_captured(root, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_HOME", str(root / "ours"))
    assert await changed(Steps(root), "touch a ours/data/b") == (["a"], "")


async def test_what_is_restorable(steps, root):
    sh(root, "mkdir src/__pycache__ mixed; touch mixed/z.o big; ln -s build link")
    os.truncate(root / "big", 11_000_000)
    verdicts = dict.fromkeys(("src", "src/a", "src/__pycache__", "absent", "link", "y.log"), True)
    verdicts |= dict.fromkeys((".", "build", "build/x", "link/x", "mixed", "big", "../home"), False)
    found = await steps.checkpointer.restorable([root / name for name in verdicts])
    assert dict(zip(verdicts, found, strict=True)) == verdicts


async def test_coverage_promises_only_what_undo_can_do(steps, root):
    sh(root, "git init -q; touch big")
    os.truncate(root / "big", 11_000_000)
    expected = {
        "rm y.log; sed -i s/a/b/ src/a > out": Coverage(),
        "mv big small": Coverage(obstacle="big: larger than 10 MB"),
        "echo x >> build/x": Coverage(obstacle="build: dependencies or build output"),
        "git commit -am x": Coverage(obstacle=".git: part of a git repository's own data"),
        "touch ../x": Coverage(obstacle=f"{root.parent}/x: outside the workspace"),
        "make": Coverage(exceptions=("big", "build/")),
    }
    coverage = steps.checkpointer.coverage
    assert {command: await coverage(footprint=steps.footprint(command)) for command in expected} == expected
    files = [(await coverage(root / name)).obstacle for name in ("build/x", "n/ew", "big")]
    assert files == ["", "", "big: larger than 10 MB"]


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat half half >> src/a", "src/a: may grow larger than 10 MB"),
        ("cat src/a half >> half", "half: may grow larger than 10 MB"),
        ("truncate -s 20M src/a", "src/a: may grow larger than 10 MB"),
        ("head -c 20000000 /dev/zero | tee new", "new: may grow larger than 10 MB"),
        ("cp big new", "a copy of big: larger than 10 MB"),
        ("cp -r lib new", "a copy of lib/.git: part of a git repository's own data"),
        ("echo x >> linked", "linked: hard-linked to a file elsewhere"),
        ("cp src/a linked", "linked: hard-linked to a file elsewhere"),
        ("rm -r .hypothesis", ".hypothesis: a tool's cache"),
        ("cp src/a .coverage", ".coverage: a tool's cache"),
        ("cat half >> src/a; rm linked; head big > new; seq 9 > n", ""),
    ],
)
async def test_coverage_allows_for_what_a_command_will_write(steps, root, command, expected):
    sh(root, "mkdir .hypothesis; git init -q lib; touch half big ../outside; ln ../outside linked")
    os.truncate(root / "half", 6_000_000)
    os.truncate(root / "big", 11_000_000)
    assert await obstacle(steps, command) == expected


@pytest.mark.parametrize(
    "command", ["mkdir build && cp src/a build/a", "mkdir -p build/a/b", "cp -r src build", "touch a.o"]
)
async def test_new_build_output_that_a_command_plainly_writes_is_undone(steps, root, command):
    sh(root, "rm -r build")
    before = tree(root)
    assert await obstacle(steps, command) == ""
    await steps.shell(command)
    assert "build output" in await obstacle(steps, "rm -r build a.o")
    await steps.undo_turn()
    assert tree(root) == before


async def test_small_ignored_files_are_captured_within_a_budget(steps, root, monkeypatch):
    monkeypatch.setattr(scanner, "IGNORED_PATHS", 40)
    monkeypatch.setattr(scanner, "IGNORED_BYTES", 1_000)
    sh(root, "printf 'data\\nenv\\n' >> .gitignore; mkdir -p data/raw data/many data/node_modules env")
    sh(root, "echo 1 > data/raw/a; seq 999 > data/long; echo 1 | tee env/pyvenv.cfg data/node_modules/x")
    sh(root, "for n in $(seq 50); do echo $n > data/many/$n; done")
    _, gaps = await changed(steps, "rm -r data env y.log")
    assert "data/long, data/many/." in gaps and "data/node_modules/, env/." in gaps
    await steps.undo_turn()
    assert [(root / name).read_text() for name in ("data/raw/a", "y.log")] == ["1\n", "y\n"]


async def test_a_full_store_is_a_gap_and_never_an_error(steps, root, monkeypatch):
    monkeypatch.setattr(blobs, "STORE_BYTES", 100_000)
    (root / "big").write_bytes(os.urandom(200_000))
    assert "store is full" in (await steps.checkpointer.coverage(root / "big")).obstacle
    await steps.write("big", "small")
    assert "store is full" in steps.changes.gaps[0] and steps.undo.turn().files == ()


async def test_cancelling_the_first_scan_stops_its_thread(steps, root, monkeypatch, reads):
    started, resume, content = threading.Event(), threading.Event(), scanner.content
    monkeypatch.setattr(scanner, "content", lambda *args: (started.set(), resume.wait(), content(*args))[2])
    warming = asyncio.create_task(steps.checkpointer.warm())
    await asyncio.to_thread(started.wait)
    warming.cancel()
    await asyncio.wait([warming])
    resume.set()
    assert await changed(steps, "true") == ([], "")
    assert reads[:2] == ["a", "a"]


def test_eight_processes_share_one_store(root):
    sh(root, "for n in $(seq 100); do echo $n > shared$n; done")
    code = """if True:
        import asyncio, pathlib, sys
        from tests.support.steps import Steps
        async def main(steps, name):
            await steps.checkpointer.warm()
            await steps.write(name, "new")
            event = await steps.undo_turn()
            assert not event.conflicts and not event.changes.gaps
        asyncio.run(main(Steps(pathlib.Path(sys.argv[1])), sys.argv[2]))"""
    runs = [subprocess.Popen([sys.executable, "-c", code, root, f"shared{n}"]) for n in range(1, 9)]
    assert [run.wait() for run in runs] == [0] * 8
    assert [(root / f"shared{n}").read_text() for n in range(1, 9)] == [f"{n}\n" for n in range(1, 9)]


def test_head_is_read_from_loose_and_packed_refs_and_worktrees(root):
    sh(root, "git init -q main")
    assert head(root) == head(root / "main") == ""
    sh(root / "main", "git commit -q --allow-empty -m one; git worktree add -q ../side; mkdir sub")
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=root / "main", text=True).strip()
    for command in ("true", "git pack-refs --all", "git checkout -q --detach"):
        sh(root / "main", command)
        assert head(root / "main/sub") == head(root / "side") == commit
