import asyncio
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import ENCODED, call, fill
from tui_agent.core.action import RunContext
from tui_agent.core.errors import ToolError
from tui_agent.store.files import digest, locked
from tui_agent.tools.edit_file import edit_file
from tui_agent.workspace.diffs import keep_hunks
from tui_agent.workspace.files import EDIT_LIMIT
from tui_agent.workspace.paths import Workspace


@pytest.fixture
def prepare(workspace):
    def prepare(old, new, path="f", **more):
        return edit_file.bind(workspace).prepare({"path": path, "old_string": old, "new_string": new, **more})

    return prepare


@pytest.fixture
def edit(root, prepare):
    async def edit(content, old, new, path="f", **more):
        fill(root, {path: content})
        return await (await prepare(old, new, path, **more)).run(RunContext())

    return edit


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("x=1\r\ny=2\nz=3\r\n", "z=3", "z=4\nw=5", "x=1\r\ny=2\nz=4\r\nw=5\r\n"),
        ("x=1\r\ny=2\nz=3\r\n", "x=1\ny=2\nz=3", "x=0\ny=2\nz=0", "x=0\r\ny=2\nz=0\r\n"),
        ("a\r\nb", "a\r\nb", "a\r\nb\r\nc", "a\r\nb\r\nc"),
        ("a\rb\r", "a\nb", "a\nx\nb", "a\rx\rb\r"),
        ("k=1\nv=2", "k=1", "k=2", "k=2\nv=2"),
        ("k=1\n\n", "k=1", "k=2", "k=2\n\n"),
        ("“a” it’s 1 – b", "it's 1", "it's 2", "“a” it’s 2 – b"),
        ("it’s it's", "it's", "so", "it’s so"),
        ("ascii", "ascii", "✓", "✓"),
        ("", "", "a", "a"),
    ],
)
async def test_an_edit_changes_only_its_span(root, edit, before, old, new, after):
    await edit(before, old, new)
    assert (root / "f").read_bytes() == after.encode()


pieces = st.lists(st.sampled_from(["a", "b", " ", "\t", "\n", "\r\n"]), max_size=12).map("".join)


@given(st.sampled_from(list(ENCODED)), pieces, pieces, pieces, pieces)
def test_bytes_outside_the_span_survive_in_any_encoding(root, edit, encoding, head, old, new, tail):
    head = f"{ENCODED[encoding]}\n{head}"
    word = ENCODED[encoding][-2:]
    asyncio.run(edit(f"{head}<{old}>{tail}".encode(encoding), f"<{old}>", f"({new}{word})"))
    text = (root / "f").read_bytes().decode(encoding)
    assert (root / "f").read_bytes().startswith(head.encode(encoding))
    assert text.endswith(")" + tail)
    assert text.replace("\r\n", "\n") == f"{head}({new}{word}){tail}".replace("\r\n", "\n")


@given(pieces, pieces, pieces, st.booleans())
def test_an_edit_is_a_plain_replacement_or_changes_nothing(root, edit, before, old, new, replace_all):
    view, old, new = (text.replace("\r\n", "\n") for text in (before, old[:3].strip("\r"), new))
    copies = sum(view.startswith(old, index) for index in range(len(view) + 1))
    if old != new and (old or not view) and (copies == 1 or (copies and replace_all)):
        asyncio.run(edit(before, old, new, replace_all=replace_all))
        assert (root / "f").read_text() == view.replace(old, new)
    else:
        with pytest.raises(ToolError):
            asyncio.run(edit(before, old, new, replace_all=replace_all))
        assert (root / "f").read_bytes() == before.encode()


@pytest.mark.parametrize(
    ("content", "old", "new", "message"),
    [
        ("all:\n\tcc a\n", "all:\n    cc a", "x", r"(?s)line 2 has 1 tab where you sent 4 spaces.*2\|\tcc a"),
        ("x = 1\ntotal = net * rate\n", "total = net * rates", "x", r"nearest text is:\n2\|total = net \* rate$"),
        ("a\nb\n", "1|a\n2|b", "x", "Leave out the line numbers"),
        ("a\nb\na\n", "a", "x", r"2 times \(lines 1, 3\)"),
        ("it’s it‘s", "it's", "x", "is not in"),
        (ENCODED["shift_jis"].encode("shift_jis"), "\\", "/", "is not in"),
        (ENCODED["cp1252"].encode("cp1252"), "Le", "说", "cannot hold '说'"),
        (b"\x1b[1ma\x1b[0m \xe9\n", "a", "b", "would not survive"),
        (b"a\0\1\2\0\0\0", "a", "b", "binary"),
        ("a", "a", "\ud800", "cannot hold"),
        ("a" * 1000, "a" * 1000, "b" * (EDIT_LIMIT + 1), "10,000,000"),
    ],
    ids=range(11),
)
async def test_a_refusal_says_why_and_changes_nothing(root, edit, content, old, new, message):
    with pytest.raises(ToolError, match=message):
        await edit(content, old, new)
    assert (root / "f").read_bytes() == (content if isinstance(content, bytes) else content.encode())


@pytest.mark.parametrize("path", [".env", "../outside", "link", "../absent"])
async def test_a_miss_in_a_private_file_is_told_only_once_allowed(root, prepare, path):
    fill(root, {".env": "KEY=1", "../outside": "KEY=1"})
    (root / "link").symlink_to(".env")
    miss, hit = await prepare("KEY=2", "x", path), await prepare("KEY=1", "x", path)
    assert (miss.permissions, miss.target) == (hit.permissions, hit.target)
    with pytest.raises(ToolError, match=r"KEY=1|does not exist"):
        await miss.run(RunContext())


async def test_a_denied_file_is_not_even_read(root):
    fill(root, {"f": "hidden words"})
    tool = edit_file.bind(Workspace(root, ("read_file(f)",)))
    with pytest.raises(ToolError, match=r"^A deny rule forbids"):
        await call(tool, path="f", old_string="hidden word!", new_string="x")


@pytest.mark.parametrize(
    ("path", "content", "warned"),
    [
        ("a.py", "x = [1]\n", True),
        ("a.py", "y = 0\n" * 20_000 + "x = [1]\n", True),
        ("a.json", "[1]", True),
        ("a.toml", "x = [1]", True),
        ("a.json", "// comments\n[1]", False),
        ("a.py", "x = '\\d [1]'", False),
        ("a.txt", "[1]", False),
    ],
    ids=range(7),
)
async def test_the_result_says_when_an_edit_breaks_the_syntax(edit, path, content, warned):
    assert ("syntax error" in (await edit(content, "[1]", "[1", path)).text) is warned


async def test_the_preview_is_whole_and_is_what_gets_written(root, prepare):
    before = "x" * 2600 + " old\r\nend"
    fill(root, {"real": before})
    (root / "f").symlink_to("real")
    action = await prepare("old\nend", "new\nend\n")
    assert action.target == "real"
    assert f"+{'x' * 2600} new\r\n" in action.edit.diff
    assert "-end\n\\ No newline at end of file\n" in action.edit.diff
    assert (root / "real").read_bytes() == before.encode()
    output = await action.run(RunContext())
    assert (root / "f").read_bytes() == action.edit.after.encode()
    assert output.summary == "+2 −2"
    assert (output.view.base, output.view.digest) == (digest(before.encode()), digest(action.edit.after.encode()))


async def test_a_touch_does_not_block_a_write_but_a_change_does(root, prepare):
    fill(root, {"f": "a b"})
    first, second = await prepare("a", "1"), await prepare("b", "2")
    os.utime(root / "f", (1, 1))
    await first.run(RunContext())
    with pytest.raises(ToolError, match="changed"):
        await second.run(RunContext())
    await (await prepare("b", "2")).run(RunContext())
    assert (root / "f").read_text() == "1 2"


async def test_a_write_waits_for_the_lock_and_can_be_cancelled_meanwhile(root, prepare):
    fill(root, {"f": "a"})
    action = await prepare("a", "b")
    with locked(root / "f"):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(action.run(RunContext()), 0.03)
        waiting = asyncio.create_task(action.run(RunContext()))
        await asyncio.sleep(0)
        assert (root / "f").read_text() == "a"
    await waiting
    assert (root / "f").read_text() == "b"


async def test_the_users_revision_is_written_in_the_files_encoding_and_told_to_the_model(root, prepare):
    fill(root, {"f": ("old\n" + "-\n" * 10 + "old\n").encode("utf-16")})
    action = await prepare("old", "new", replace_all=True)
    revised = await action.revise(keep_hunks(action.edit.before, action.edit.after, {0}))
    output = await revised.run(RunContext())
    assert (root / "f").read_bytes() == ("new\n" + "-\n" * 10 + "old\n").encode("utf-16")
    assert "The user revised" in output.text
    assert output.text.endswith("-new\n+old")
    assert output.summary == "+1 −1"
