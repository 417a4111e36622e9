import re
from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.reports.sample import Story, bug_fix
from tui_agent.core import events as ev
from tui_agent.core.log.transcript import Transcript
from tui_agent.core.text import visible
from tui_agent.reports import plain
from tui_agent.reports.markdown import to_markdown
from tui_agent.reports.page import to_html

PIECES = [
    *("<script>", "</pre>", "<img src=x>", "<!--", "![a](x.png)", "![a]", "[a]: x.png", "[a](javascript:b)", "<a:b>"),
    *("`", "```", "~~~", "\n", "\n\n", "\r", "    ", "\t", "> ", "- ", "|", "\n|-|-|\n", "\\", '"', "text"),
    *("\x1b[2J", "\u202e", "&#x202e;", "\ud800", "说明"),
]
outside_text = st.lists(st.sampled_from(PIECES), min_size=1, max_size=10).map("".join)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


def everywhere(root, text):
    story = Story(root).ask(text).use(text, text, text, by=text, text=text, diff=text, summary=text)
    story.add(ev.UserNotice, text)
    story.add(ev.PlanUpdate, text)
    story.reply(text, model=text).end("error", text).ask("The end.")
    return story.transcript


@given(outside_text)
def test_outside_text_stays_text_in_the_page_and_the_terminal(root, text):
    transcript = everywhere(root, text)
    html = to_html(transcript)
    page = Page(html)
    assert not {"script", "img", "link", "iframe"} & set(page.tags)
    assert {name for name, _ in page.attributes} <= {
        "charset",
        "http-equiv",
        "content",
        "name",
        "class",
        "style",
        "id",
        "href",
    }
    assert all(re.fullmatch(r"#step-\d+", value) for name, value in page.attributes if name == "href")
    assert page.tags.count("section") == 2
    for shown in html, re.sub(r"\x1b\[[01]m", "", plain.conversation(transcript) + plain.step(transcript, 2)):
        assert visible(shown) == shown


@given(outside_text)
@example("a|b\n-|-\n`c|<img src=x>`")
@example(">" * 30 + " ![a](x.png)")
@example("```\nnever closed")
def test_outside_text_stays_text_in_markdown(root, text):
    markdown = to_markdown(everywhere(root, text))
    assert visible(markdown) == markdown
    for viewer in MarkdownIt(), MarkdownIt().enable("table"):
        viewer.validateLink = lambda url: True
        tokens = [token for block in viewer.parse(markdown) for token in (block, *(block.children or ()))]
        assert not {"html_block", "html_inline", "image", "link_open"} & {token.type for token in tokens}
        assert viewer.render(markdown).endswith("<blockquote>\n<p>The end.</p>\n</blockquote>\n")


@pytest.mark.parametrize("export", [to_html, lambda t: MarkdownIt().enable("table").render(to_markdown(t))])
def test_an_export_has_the_chat_timeline_diffs_and_receipts(root, export):
    html = export(bug_fix(root).transcript)
    text = Page(html).text
    for words in (
        *("Now push it.", "allowed by you", "allowed by rule shell(pytest *)", "denied by you", "2 matches", "4.5s"),
        *("-    return net * rate * rate", "pytest -q → exit 0", "3 passed", "Stopped after 1", "assert 1 <total"),
    ):
        assert words in text
    assert "<strong>twice</strong>" in html


def test_the_page_keeps_a_cell_that_follows_a_pipe_in_code(root):
    assert "<td>last</td>" in to_html(everywhere(root, "a|b\n-|-\n`str | None`|last"))


def test_the_page_nests_sub_agents_draws_bars_and_has_both_schemes(root):
    html = to_html(bug_fix(root).transcript)
    assert re.findall(r'id="step-(\d+)" class="depth-1"', html) == ["5", "6", "7"]
    assert 'style="left: 21.4%; width: 21.4%"' in html  # the delegate: 4.5 s, from 4.5 s into 21
    assert len(set(re.findall(r"--background: (#\w+)", html))) == 2
    assert not re.search(r"url\(|@import|https?:", html)


def test_rewound_unfinished_and_refused_steps_are_told_apart(root):
    story = Story(root).ask("First").use("shell", "make").end()
    story.add(ev.Rewind, 1)
    story.ask("Second").use("edit_file", "a", status="denied", by="you", diff="+x").begin("shell", "sleep 9")
    markdown = to_markdown(story.transcript)
    assert re.search(r"Diff, not applied.*sleep 9 \| unfinished.*## Rewound.*shell make", markdown, re.DOTALL)


def test_an_empty_conversation_exports():
    assert to_markdown(Transcript()).startswith("# Conversation")
    assert "<h1>Conversation</h1>" in to_html(Transcript())
