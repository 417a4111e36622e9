import asyncio
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.views import drag, rows, screen, showing, styled
from tui_agent.tui.render import lazy_lines
from tui_agent.tui.render.lazy_lines import made
from tui_agent.tui.render.lines import cells, plain
from tui_agent.tui.widgets.document import Code, Diff, Document, Heading, Plain, Prose, part_runs
from tui_agent.workspace.diffs import line_counts, unified


def part_lines(parts):
    return made(part_runs(parts))


def diff(before, after, name="a.py"):
    return part_lines([Diff(unified(before, after, name))])


def test_a_diff_has_numbers_syntax_and_changed_words():
    lines = diff("def f():\n    return old + 1\n", "def f():\n    return new + 1\n")
    assert rows(lines) == ["a.py", " 1   def f():", " 2 -     return old + 1", " 2 +     return new + 1"]
    assert (styled(lines, "removed_word"), styled(lines, "added_word")) == (["old"], ["new"])
    assert "def " in styled(lines, "keyword")


@pytest.mark.parametrize(
    ("after", "shown"),
    [
        ("a b \n", "a b·"),
        ("a  b\n", "a··b"),
        ("a\tb\n", "a→   b"),
        ("a b\r\n", "a b␍"),
        ("a\xa0b\n", "a<00A0>b"),
        ("a b\u200b\n", "a b<200B>"),
        ("a b\x1b[2K\u202e\n", "a b␛[2K<202E>"),
        ("a b", "No newline at end of file"),
    ],
)
def test_invisible_changes_are_visible(after, shown):
    assert rows(diff("a b\n", after))[-1].endswith(shown)


def test_content_that_looks_like_a_header_and_files_with_no_hunk_show():
    text = unified("-- a/x\n", "++ b/x\n", "a.sql") + unified(None, "", "empty") + unified("x\n", None, "b")
    assert rows(part_lines([Diff(text, frozenset({1}), 0)])) == [
        *("▌a.sql  hunk 1 of 2", "▌ 1 - -- a/x", "▌ 1 + ++ b/x", "--- /dev/null", "+++ b/empty"),
        *(" b (deleted)  hunk 2 of 2  dropped", "  1 - x"),
    ]


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- x\n", "++ y\n", "@@ -1 +1 @@\n", "\\\n", "z"])).map("".join)


@given(st.lists(st.tuples(st.none() | TEXTS, TEXTS), max_size=4), st.integers(1, 40))
def test_each_line_of_a_diff_has_its_own_file_and_number_however_the_text_is_cut(files, piece):
    text = "".join(unified(before, after, str(name)) for name, (before, after) in enumerate(files))
    with patch.object(lazy_lines, "PIECE", piece):
        lines = lazy_lines.Lines(part_runs([Diff(text)]))
        assert not lines.read(60) and rows(lines[:]) == rows(made(part_runs([Diff(text)])))
    assert rows(lines[:]) == rows(part_lines([Diff(text)])) and len(lines.anchors) == text.count("\n@@")
    changed = [0, 0]
    for index, line in enumerate(lines):
        if index in lines.anchors:
            sides = files[int(re.match(r"\d", rows([line])[0])[0])]
        elif line.source is not None:
            number, sign = (span[0].strip() for span in line.gutter)
            assert sides[sign != "-"].split("\n")[int(number) - 1] == line.source
            changed[sign == "-"] += bool(sign)
    counts = [line_counts(before or "", after) for before, after in files]
    assert changed == [sum(added for added, _ in counts), sum(removed for _, removed in counts)]


async def test_a_document_too_long_to_read_at_once_is_all_there_in_the_end():
    text = "".join(unified("a\n", "b\n", str(number)) for number in range(20_000))
    view = Document(Diff(text), Prose("- item\n" * 10_000), Code("x\n" * 40_000 + "the end"))
    async with showing(view), asyncio.timeout(30):
        assert screen(view)[0].startswith("0  hunk 1 of 20000")
        while "the end" not in screen(view)[-1]:
            await asyncio.sleep(0.05)
            view.go_to(None)
        assert len(view.lines(0)) == 3 * 20_000 + 1 + 10_000 + 1 + 40_001


def test_a_minified_file_shows_its_change_and_counts_the_rest():
    before = "x;" * 500_000 + "\n" + "a," * 500_000 + "old" + ",b" * 500_000 + "\n"
    lines = diff(before, before.replace("old", "new"), "a.js")
    assert (styled(lines, "removed_word"), styled(lines, "added_word")) == (["old"], ["new"])
    assert len(rows(lines, 80)) < 30 and "".join(styled(lines, "accent")) == " ⟨999,700 unchanged characters⟩ " * 5
    assert "\n".join(line.copy() for line in lines[1:3]) + "\n" == before
    assert not styled(diff("", "x ⟨9,000 unchanged characters⟩ y\n"), "accent")


@pytest.mark.parametrize("unit", ["ab c", "中文a", "a\t\u202e\x1b"])
def test_a_very_long_new_line_is_all_there_and_every_row_fits(unit):
    text = unit * 30_000
    cut = diff(None, text + "\n", "a")[1].rows(60)
    assert "".join(plain(row.spans) for row in cut) == text.replace("\u202e", "<202E>")
    assert max(cells(plain(row.gutter + row.spans)) for row in cut) <= 60


def test_marks_span_lines_and_wrapped_code_says_so():
    lines = part_lines([Code("echo\x1b one\nrm -rf two three four", "bash", [(6, 12)])])
    assert "".join(styled(lines, "marked")) == "onerm"
    assert rows(lines, 16) == ["  echo␛ one", "  rm -rf two", "↪ three four"]


def test_a_long_string_is_highlighted_to_its_end():
    lines = part_lines([Code('x = """\n' + "if\n\n" * 30 + '"""\nif x: y', "py")])
    assert styled(lines, "keyword") == ["if "]


async def test_a_change_far_along_a_line_can_be_reached():
    view = Document(Diff(unified("x " * 1300 + "old\n", "x " * 1300 + "new\n", "a")))
    async with showing(view) as pilot:
        view.focus()
        await pilot.press("end")
        assert screen(view)[-1].endswith("new")
        await pilot.press("home", "pagedown", "up")
        assert view.top == (0, 1, 8)
        await pilot.click(view, (59, 11))
        assert screen(view)[-1].endswith("new")


async def test_the_last_hunk_of_a_huge_diff_can_be_revealed():
    text = unified(None, "".join(f"x = {n}\n" for n in range(20_000)), "a.py") + unified("a\n", "b\n", "b.py")
    view = Document(Diff(text))
    async with showing(view):
        view.show(Diff(text, frozenset({1}), 1))
        view.reveal_hunk(1)
        assert "b.py  hunk 2 of 2  dropped" in screen(view)[-3]


async def test_it_is_as_tall_as_its_content_up_to_a_limit_and_keeps_its_border():
    view = Document(Heading("[/x]"), Plain("word " * 15), Prose("*hi*"))
    view.styles.max_height, view.styles.border = 9, ("round", "red")
    async with showing(view) as pilot:
        assert view.outer_size.height == 7
        view.border_title = "Title"
        view.show(Plain("line\n" * 50))
        await pilot.pause()
        texts = [strip.text for strip in view.render_lines(view.outer_size.region)]
        assert len(texts) == 9 and "Title" in texts[0] and texts[1] == "│ line".ljust(58) + "┃│"


async def test_copying_code_leaves_out_gutters_and_wrapping():
    view = Document(Code("\tone two three four five six\nseven"))
    async with showing(view, (20, 12)) as pilot:
        assert await drag(pilot, view, (0, 0), (15, view.size.height - 1)) == "\tone two three four five six\nseven"
