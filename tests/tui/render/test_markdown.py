import re
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.views import rows, styled
from tui_agent.tui.render import blocks
from tui_agent.tui.render.blocks import Blocks
from tui_agent.tui.render.code import chunk_starts
from tui_agent.tui.render.lines import cells, plain, wrap
from tui_agent.tui.render.markdown import Markdown

PIECES = [
    *(
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "word ",
        "中文，",
        "**",
        "`",
        "# ",
        "- ",
        "* ",
        "1. ",
        "12) ",
        "  ",
        "    ",
        "\t",
        "> ",
    ),
    *("```", "```py\n", "\n```\n", "~~~\n", "---", "|", "a|b\n-|-\n", "|long cell|x|\n" * 3, "[a](b)", "- item\n" * 3),
    *("x = 1\n" * 9, '"""', "\x1b[1m", "[a]: b"),
]


MARKERS = ["", " ", "  ", "    ", "\t", "> ", ">", ">\t", "- ", "- ", "* ", "-", "-   ", "1. ", "2. ", "10) "]
LEAVES = [
    *([line] for line in ("", "", "a", "b **c", "d** e", "```", "~~~", "# h", "---", "a|b", "-|-", "\r", "x\\", "y  ")),
    ["a|b", "-|-", "1|2", "longer|x", "3|4"],
    ["```py", *['x = """', "", "y"] * 9],
    ["one *two", "three* four", "five"] * 2,
]


def whole(text):
    return Blocks([line.removesuffix("\r") for line in text.split("\n")]).lines


def looks(lines):
    return [(line.rows(30), line.copy()) for line in lines]


def check_streaming(text, step):
    markdown = Markdown()
    for end in range(0, len(text), step):
        markdown.update(text[:end])
    assert looks(markdown.update(text)) == looks(whole(text)), text


@settings(max_examples=250)
@given(st.lists(st.sampled_from(PIECES), min_size=8, max_size=40).map("".join), st.integers(1, 12))
def test_a_streamed_reply_renders_as_the_whole_one(text, step):
    check_streaming(text, step)


def test_so_do_blocks_inside_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_PIECE_LINES", 3)
    random = Random(1)
    for _ in range(300):
        lines, indents = [], []
        for _ in range(random.randint(3, 15)):
            kept = indents[: random.choice([0, 1, 2, 9, 9, 9])]
            markers = kept + random.choices(MARKERS, k=random.choice([0, 0, 0, 1, 2]))
            indents = [re.sub(r"[^>\t]", " ", marker) for marker in markers]
            first, *rest = random.choice(LEAVES)
            lines += ["".join(markers) + first, *("".join(indents) + line for line in rest)]
        check_streaming("\n".join(lines), random.randint(3, 30))


@pytest.mark.parametrize(
    ("start", "more"),
    [
        ("", "Text.\n\n"),
        ("", "- item\n"),
        ("", "- a|b\n"),
        ("```py\n", "x = 1\n"),
        ("a|b\n-|-\n", "1|2\n"),
        ("- a\n", "  - item\n"),
        ("1. a\n\n", "   7. item\n"),
        ("1. a\n   ```py\n", "   x = 1\n"),
        ("", "> Text.\n>\n"),
        ("> - a|b\n>   -|-\n", ">   1|2\n"),
        ("", "    x = 1\n"),
        ("", "one **line** of a log\n"),
        ("> a\n", "still in the quote\n"),
    ],
)
def test_only_the_end_of_a_long_block_is_rendered_again(start, more):
    markdown = Markdown()
    before = markdown.update(start + more * 1000)
    after = markdown.update(text := start + more * 1001)
    assert sum(line.copy().count("\n") + 1 for line in set(after) - set(before) if line.copy()) < 110
    assert looks(after) == looks(whole(text))


def test_a_long_paragraph_keeps_its_styles_and_only_a_very_long_line_is_left_as_it_is():
    line, data = "**a** " + "b" * 300, "**c** " * 2000
    lines = whole("\n".join([line] * 100 + [data] + [line] * 100))
    assert "\n".join(plain(line.spans) for line in lines).split("\n") == [
        *[line.replace("*", "")] * 100,
        data.strip(),
        *[line.replace("*", "")] * 100,
    ]


def test_a_row_with_a_huge_cell_keeps_all_of_it():
    assert "".join(rows(whole("a|b\n-|-\nx|" + "y" * 60_000), 80)).count("y") == 60_000


@pytest.mark.parametrize(
    ("row", "shown"),
    [
        ("`str | None`|last", ["str | None", "last"]),
        ("| 1 | 2 | 3 | 4 |", ["1", "2 | 3 | 4"]),
        ("| a \\| b | `c|d` |", ["a | b", "c|d"]),
        ("`a|b|c`", ["a|b|c", ""]),
        ("|1|2||", ["1", "2"]),
        ("|1|2|3\\", ["1", "2 | 3\\"]),
        ("|``a|b``|2|", ["a|b", "2"]),
        ("|1|2|", ["1", "2"]),
    ],
)
@pytest.mark.parametrize("inside", ["", "> "])
def test_a_pipe_too_many_loses_no_cell(row, shown, inside):
    last = rows(whole("\n".join(inside + line for line in ("a|b", "-|-", row))))[-1]
    assert [cell.strip(" ▎") for cell in last.split("│")] == shown


def test_emphasis_inside_emphasis_makes_no_new_style():
    assert {style for _, style in whole("*a " * 300 + "a* " * 300)[0].spans} == {" italic"}


def test_long_lines_of_code_are_lexed_a_few_at_a_time():
    assert list(chunk_starts(["1, " * 330] * 10)) == [0, 3, 6, 9]


def test_text_that_is_replaced_starts_over():
    markdown = Markdown()
    markdown.update("one\n\ntwo\n\nthree\n\nfour")
    assert rows(markdown.update("other")) == ["other"]


def test_blocks():
    text = "# Title\n1. one two three four five\n   - in\n\n> said\n\n|a|b|\n|-|-:|\n|`x`|100|\n\n```py\nif x: y\n```"
    lines = whole(text)
    assert rows(lines, 20) == [
        *("Title", "", "1. one two three", "   four five", "   ◦ in", "", "▎ said", ""),
        *("a │   b", "──┼────", "x │ 100", "", " py", "  if x: y", ""),
    ]
    assert styled(lines, "keyword") == ["if "]


def test_links_show_where_they_lead_and_markup_stays_text():
    assert rows(whole("[docs](https://example.com) <b>[/x] &#27;\x1b[2J")) == [
        "docs (https://example.com) <b>[/x] �␛[2J"
    ]


@pytest.mark.parametrize("marker", ["> ", "- "])
def test_deep_nesting_hides_nothing(marker):
    assert "deep" in "".join(rows(whole(marker * 500 + "deep"), 2000))


def test_a_table_too_wide_for_the_view_keeps_every_cell():
    lines = whole("a|b|c\n-|-|-\nalpha beta gamma|delta|epsilon")
    for width in (12, 30):
        assert all(cells(row) <= width for row in rows(lines, width))
        assert all(word in "".join(rows(lines, width)) for word in ("gamma", "delta", "epsilon"))


@given(st.lists(st.text("ab 中，\t\n\x1b\u0301", max_size=30), max_size=5), st.integers(4, 20))
def test_wrapping_loses_nothing_and_fits(texts, width):
    pieces = [plain(spans) for _, spans in wrap(tuple((text, "") for text in texts), width)]
    assert "".join(pieces) == "".join(texts).replace("\n", "")
    assert all(cells(piece) <= width for piece in pieces)
