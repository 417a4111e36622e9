"""Undo never removes the last copy of something older than the step, and lets the user leave files out."""

import os

import pytest

from tests.support.steps import Steps, sh, tree
from tui_agent import AgentError
from tui_agent.undo import provenance, sources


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


@pytest.mark.parametrize(
    ("command", "later", "last_copy"),
    [
        ("cp -r build saved && echo 'rm build/*' | sh", "", "saved/report"),
        ("cp -r build saved && echo 'rm build/*; seq 99 > build/report' | sh", "", "saved/report"),
        ("cp -r ../downloads in", "rm ../downloads/*", "in/d"),
        ("cat ../downloads/d > notes", "seq 99 > ../downloads/d", "notes"),
        ("tar czf z build", "rm build/report; seq 99 > build/other", "z"),
        ("tar czf z data", "rm data/raw/a.csv; seq 99 > data/raw/b.csv", "z"),
        ("tar czf z --exclude z --exclude big.log . || true", "rm build/report", "z"),
        ("gzip -c ../downloads/d > z", "seq 99 > ../downloads/d", "z"),
        ("python3 -m zipfile -c z build", "rm build/report", "z"),
        ("grep -r d ../downloads >> notes", "rm ../downloads/d", "notes"),
        ("echo 'gzip < big.log >> notes; rm big.log' | sh", "", "notes"),
        ("echo 'cp data/raw/a.csv notes' | sh", "echo b > data/raw/a.csv", "notes"),
        ("tar xf ../downloads/t.tar && echo 'mv build/report .' | sh", "", "report"),
        ("tar xf ../downloads/t.tar && echo true | sh", "rm ../downloads/t.tar", "d"),
        ("""python3 -c 'import shutil; shutil.copytree("../downloads", "in")'""", "rm ../downloads/d", "in/d"),
    ],
)
async def test_a_copy_stays_once_its_source_has_lost_what_it_held(steps, root, command, later, last_copy):
    await steps.shell(command)
    sh(root, later)
    assert last_copy in steps.undo.turn().kept_paths


@pytest.mark.parametrize("command", ["cp ../many/* .", "cat ../many/* > 159", "tar cf 159 many"])
async def test_no_source_is_forgotten_among_many(steps, root, monkeypatch, command):
    monkeypatch.setattr(provenance, "_MOST_ITEMIZED", 50)
    sh(root, "mkdir many; for n in $(seq 100 159); do echo $n > many/$n; done; cp -r many ..")
    await steps.shell(command)
    assert steps.undo.turn().kept == ()
    sh(root, "rm many/159 ../many/159")
    assert list(steps.undo.turn().kept_paths) == ["159"]


@pytest.mark.parametrize("packer", ["tar czf", "python3 -m zipfile -c"])
async def test_a_folder_too_large_to_check_counts_as_lost(steps, monkeypatch, packer):
    monkeypatch.setattr(sources, "MOST_LISTED", 2)
    await steps.shell(f"{packer} z ../downloads")
    assert list(steps.undo.turn().kept_paths) == ["z"]


@pytest.mark.parametrize(
    ("commands", "later"),
    [
        (["build/tool notes", "rm -r build"], ""),
        (["sh build/tool notes; touch new", "rm -r build"], ""),
        (["echo 'echo 1 >> notes; : > big.log' | sh"], ""),
        (["sed -i s/n/m/ notes; cd build; ls ../../downloads"], "rm -r build ../downloads"),
        (["sed s/n/m/ notes > ../t", "mv ../t notes"], ""),
        (["sed s/n/m/ notes > ../t", "sleep 0.1; mv ../t notes; echo true | sh"], ""),
        (["sed s/n/m/ notes > build/t", "cp build/t notes", "rm build/t"], ""),
        (["echo s/n/m/ > ../fix", "sed -f ../fix notes > new; rm ../fix"], ""),
        (["echo 'tr -d \" \" < a.py > t; mv t a.py' | sh"], "echo y >> b.py"),
        (["tar xf ../downloads/t.tar && python3 -c pass"], ""),
        (["""python3 -c 'import shutil; shutil.copytree("../downloads", "in")'"""], ""),
        (["tar czf z ../downloads"], "echo new > ../downloads/new"),
        (["tar czf z data", "rm data/raw/a.csv"], ""),
        (["mkdir in; tar xf ../downloads/t.tar -C data"], "rm data/raw/a.csv"),
    ],
)
async def test_nothing_is_kept_without_need(steps, root, commands, later):
    sh(root, "echo 'echo 1 >> $1' > build/tool; chmod +x build/tool; echo 'x = 1' > a.py; echo x=1 > b.py")
    for command in commands:
        await steps.shell(command)
    sh(root, later)
    restore = steps.undo.turn()
    assert restore.files and restore.kept == restore.conflicts == ()


@pytest.mark.parametrize(
    "commands",
    [
        ["mv ../downloads/d ../t"],
        ["gzip < big.log > ../t", "rm big.log"],
        ["touch ../t", "cat ../downloads/d >> ../t; rm ../downloads/d"],
        ["touch ../t; echo 'mv ../downloads/d ../t' | sh"],
    ],
)
async def test_a_last_copy_stays_though_it_came_by_way_of_a_scratch_file(steps, commands):
    for command in [*commands, "mv ../t x"]:
        await steps.shell(command)
    assert list(steps.undo.turn().kept_paths) == ["x"]


@pytest.mark.parametrize("cargo", ["git init -q lib", "mv big.log lib/deep", "mv build lib/deep/node_modules"])
@pytest.mark.parametrize("rename", ["mv lib new", "echo 'mv lib data/new; mkdir lib' | sh", "mv lib t; mv t new"])
async def test_a_renamed_folder_is_never_split_from_what_is_not_captured(steps, root, cargo, rename):
    sh(root, f"mkdir -p lib/deep; echo a > lib/a; echo b > lib/deep/b; echo node_modules >> .gitignore; {cargo}")
    await steps.shell(rename)
    renamed = tree(root)
    await steps.shell("echo 1 >> notes; find . -name a -exec sed -i s/a/b/ {} +")
    event = await steps.undo_turn()
    assert tree(root) == renamed and event.conflicts == ()
    assert all("cannot be moved back" in file.reason for file in event.kept)
