import os

import pytest

from tests.support.files import call, fill
from tui_agent.core.action import FileView, RunContext
from tui_agent.core.errors import ToolError
from tui_agent.store.files import digest
from tui_agent.tools.write_file import write_file


@pytest.fixture
def write(workspace):
    return write_file.bind(workspace, lambda path, content: True)


async def test_folders_are_made_only_when_the_call_runs(root, write):
    action = await write.prepare({"path": "a/b/c.txt", "content": "é\n"})
    assert (action.edit.before, os.listdir(root)) == (None, [])
    output = await action.run(RunContext())
    assert (root / "a/b/c.txt").read_bytes() == "é\n".encode()
    assert output.view == FileView(str(root / "a/b/c.txt"), digest("é\n".encode()), 1, 1, 1)


async def test_overwriting_needs_the_current_content_to_be_known(root, workspace):
    fill(root, {"f": "a\nb\nc\n"})
    known = {(str(root / "f"), digest(b"older"))}
    tool = write_file.bind(workspace, lambda *key: key in known)
    with pytest.raises(ToolError, match="Read it first, or use edit_file"):
        await call(tool, path="f", content="x\n")
    known.add((str(root / "f"), digest(b"a\nb\nc\n")))
    assert (await tool.prepare({"path": "f", "content": "x\n"})).preview == "overwrite f: 1 line added, 3 removed"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
@pytest.mark.parametrize("bom", ["", "\ufeff"])
async def test_overwriting_keeps_the_encoding_one_bom_and_the_line_endings(root, write, encoding, bom):
    fill(root, {"f": "\ufeffa\r\nb\nc\r\n".encode(encoding)})
    await call(write, path="f", content=bom + "a\nb\nc\né\n")
    assert (root / "f").read_bytes() == "\ufeffa\r\nb\nc\r\né\r\n".encode(encoding)


async def test_a_file_that_appeared_after_the_preview_is_kept(root, write):
    action = await write.prepare({"path": "f", "content": "ours"})
    fill(root, {"f": "theirs"})
    with pytest.raises(ToolError, match="changed"):
        await action.run(RunContext())
    assert (root / "f").read_text() == "theirs"


async def test_a_folder_swapped_for_a_link_after_the_preview_is_not_followed(root, write):
    action = await write.prepare({"path": "sub/f", "content": "x"})
    (root / "sub").symlink_to(root.parent)
    with pytest.raises(ToolError, match="changed into a link"):
        await action.run(RunContext())
    assert not (root.parent / "f").exists()


@pytest.mark.parametrize(
    ("path", "message"),
    [("", "a folder"), ("new/", "name a file"), ("f/x", "Not a directory"), ("new/" + "x" * 300, "too long")],
    ids=range(4),
)
async def test_a_bad_path_says_why_and_leaves_nothing(root, write, path, message):
    fill(root, {"f": ""})
    with pytest.raises(ToolError, match=message):
        await call(write, path=path, content="x")
    assert os.listdir(root) == ["f"]


@pytest.mark.skipif(os.getuid() == 0, reason="root may write anything")
async def test_a_read_only_file_is_refused(root, write):
    fill(root, {"f": "old"})
    (root / "f").chmod(0o444)
    with pytest.raises(ToolError, match="read-only"):
        await call(write, path="f", content="x")
