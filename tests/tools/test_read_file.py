import asyncio
import os
import re
import unicodedata

import msgspec
import pytest

from tests.support.files import ENCODED, call, fill
from tui_agent.core.action import FileView, Risk, RunContext
from tui_agent.core.errors import ToolError
from tui_agent.core.text import RESULT_LIMIT
from tui_agent.store.files import digest
from tui_agent.tools.calculator import calculator
from tui_agent.tools.edit_file import edit_file
from tui_agent.tools.list_dir import list_dir
from tui_agent.tools.read_file import read_file
from tui_agent.tools.search import search
from tui_agent.tools.write_file import write_file
from tui_agent.workspace.paths import Workspace


@pytest.fixture
def read(workspace):
    return lambda path, **arguments: call(read_file.bind(workspace), path=path, **arguments)


def test_the_specs_are_lean(workspace):
    tools = [tool.bind(workspace) for tool in (read_file, list_dir, search, edit_file)]
    specs = [tool.spec for tool in (*tools, write_file.bind(workspace, None), calculator)]
    assert len(msgspec.json.encode(specs)) < 2100


async def test_lines_are_numbered_and_keep_their_tabs(root, read):
    fill(root, {"Makefile": "all:\r\n\tcc\fx\u2028y\n\n"})
    output = await read("Makefile")
    assert (output.text, output.summary) == ("1|all:\n2|\tcc\fx\u2028y\n3|", "3 lines")
    assert output.view == FileView(str(root / "Makefile"), digest((root / "Makefile").read_bytes()), 1, 3, 3)


@pytest.mark.parametrize("encoding", ENCODED)
async def test_any_encoding_reads_as_text_without_its_bom(root, read, encoding):
    fill(root, {"a": ENCODED[encoding].encode(encoding)})
    assert (await read("a")).text == "1|" + ENCODED[encoding].removeprefix("\ufeff")


@pytest.mark.parametrize("width", [0, 1, 97, 20_000])
async def test_paging_on_shows_every_line_once(root, read, width):
    lines = ["x" * width] * (4001 if width < 100 else 7)
    fill(root, {"a": "\n".join(lines) + "\n"})
    seen, offset = [], 1
    while offset:
        output = await read("a", offset=offset)
        assert len(output.text) <= RESULT_LIMIT
        seen += re.findall(r"(?m)^\d+\|(.*)", output.text)
        assert (output.view.first, output.view.last, output.view.total) == (offset, len(seen), len(lines))
        offset = int(more[1]) if (more := re.search(r"offset=(\d+)", output.text)) else 0
    assert seen == lines


async def test_a_line_longer_than_a_result_is_cut_and_does_not_count_as_seen(root, read):
    fill(root, {"bundle.js": "x" * 300_000})
    output = await read("bundle.js")
    assert len(output.text) <= RESULT_LIMIT
    assert "Line 1 is cut" in output.text
    assert output.view.last == 0


async def test_a_huge_file_is_streamed_and_a_long_skip_can_be_cancelled(root, read):
    with open(root / "log", "wb") as file:
        file.write(b"".join(b"entry %d\r\n" % n for n in range(1, 200_001)))
        file.truncate(2**31)
    output = await read("log", offset=150_000, limit=2)
    assert output.text == "150000|entry 150000\n150001|entry 150001\n[Lines 150000-150001. Read on with offset=150002]"
    assert output.view is None
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(read("log", offset=10**9), 0.02)


@pytest.mark.parametrize(
    ("path", "arguments", "message"),
    [
        ("events", {}, "pipe"),
        ("src", {}, "Use list_dir"),
        ("a.png", {}, "binary file of 11 bytes"),
        ("src/cart.py", {"offset": 2}, "which has 1 line"),
        ("src/cart.py", {"limit": 0}, "at least 1"),
        ("src/cart.py/x", {}, "Not a directory"),
        ("x" * 5000, {}, "too long"),
        ("a\0b", {}, "not a valid path"),
        ("cart.py", {}, r"Did you mean src/cart.py\?"),
        ("src/carts.py", {}, r"Did you mean src/cart.py\?"),
        (unicodedata.normalize("NFD", "résumé/9.41 AM.md"), {}, "Did you mean .*/9.41\u202fAM.md"),
    ],
    ids=range(11),
)
async def test_a_read_that_cannot_be_done_says_why(root, read, path, arguments, message):
    fill(root, {"src/cart.py": "x\n", "a.png": b"\x89PNG\r\n\x1a\n\0\0\0", "résumé/9.41\u202fAM.md": ""})
    os.mkfifo(root / "events")
    with pytest.raises(ToolError, match=message):
        await read(path, **arguments)


async def test_suggestions_leave_out_secret_and_denied_files(root):
    fill(root, {"private/notes.md": "", "deploy/prod.pem": ""})
    tool = read_file.bind(Workspace(root, ("read_file(private/**)",)))
    for path in ("notes.md", "prod.pem", "Private/notes.md"):
        with pytest.raises(ToolError, match="Use list_dir"):
            await call(tool, path=path)


async def test_preparing_does_not_tell_whether_an_outside_file_exists(workspace):
    action = await read_file.bind(workspace).prepare({"path": "../absent"})
    assert action.permissions[0].risk is Risk.PRIVATE_READ


async def test_a_file_swapped_for_a_link_after_judging_is_not_read(root, workspace):
    fill(root, {".env": "KEY=1"})
    action = await read_file.bind(workspace).prepare({"path": "a"})
    (root / "a").symlink_to(".env")
    with pytest.raises(ToolError, match="changed into a link"):
        await action.run(RunContext())
