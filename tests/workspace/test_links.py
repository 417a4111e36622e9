"""No write that nobody approved reaches another name of a file, unless that is an ordinary one in the workspace."""

import os

import pytest

from tests.support.shell import Bench, write
from tui_agent import call

EDIT = call("edit_file", path="lib/six.py", old_string="old", new_string="new")


@pytest.mark.parametrize("other", ["../cache/six.py", ".git/hook", "frozen/six.py"])
async def test_an_edit_and_its_undo_change_only_the_name_given(make_agent, server, root, other):
    write(root, {other: "old\n", "lib/.keep": ""})
    os.link(root / other, root / "lib/six.py")
    server.says(EDIT, "Done.")
    agent = make_agent(mode="edits", deny=["edit_file(frozen)"])
    await agent.run("Go.")
    assert [(root / name).read_text() for name in ("lib/six.py", other)] == ["new\n", "old\n"]
    assert "copy of its own" in server.results()[0]
    os.link(root / "lib/six.py", root / "../backup")
    await agent.undo.apply(agent.undo.turn())
    assert [(root / name).read_text() for name in ("lib/six.py", "../backup")] == ["old\n", "new\n"]


async def test_names_within_the_workspace_stay_one_file(make_agent, server, root):
    write(root, {"lib/six.py": "old\n"})
    os.link(root / "lib/six.py", root / "twin.py")
    server.says(EDIT, "Done.")
    agent = make_agent(mode="edits")
    await agent.run("Go.")
    assert (root / "twin.py").read_text() == "new\n"
    await agent.undo.apply(agent.undo.turn())
    assert (root / "twin.py").read_text() == "old\n" and (root / "twin.py").samefile(root / "lib/six.py")


@pytest.mark.parametrize("files", [1, 2_000])
async def test_a_sandboxed_command_cannot_write_through_a_link(root, files):
    names = [f"package{number % 50}/{number}.py" for number in range(files)]
    write(root, {f"../cache/{name}": "old" for name in names} | {"inner": "old"})
    for name in names:
        (root / "venv/lib" / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(root / "../cache" / name, root / "venv/lib" / name)
    os.link(root / "inner", root / "twin")
    bench = await Bench(root).checked()
    output = await bench.run("echo new > inner; touch venv/new; mv venv moved; echo new > */lib/package0/0.py")
    assert output.failed and "hard-linked" in output.text
    assert (root / "../cache/package0/0.py").read_text() == "old"
    assert (root / "twin").read_text() == "new\n" and (root / "venv/new").exists()
