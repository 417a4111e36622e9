import asyncio
import threading

import pytest

from tests.support.views import drag, screen, showing
from tui_agent.core import events as ev
from tui_agent.core.changes import Changes
from tui_agent.core.log.transcript import Transcript
from tui_agent.core.model import Call, Reply
from tui_agent.tui.render import markdown
from tui_agent.tui.themes import load_theme
from tui_agent.tui.widgets import chat as chat_module
from tui_agent.tui.widgets.chat import Chat
from tui_agent.tui.widgets.document import Plain
from tui_agent.workspace.diffs import unified


def reply(step, text="", *tools, reasoning="", parent=0):
    numbers = tuple(range(step + 1, step + 1 + len(tools)))
    answer = Reply(text, reasoning, tuple(map(Call, tools)))
    return [ev.ModelRequest(step, "m", parent=parent), ev.ModelReply(step, answer, numbers, parent=parent)]


def call(step, target, status="ok", text="", diff="", **result):
    return [ev.ToolCall(step, Call(""), target, diff), ev.ToolResult(step, status, text, **result)]


def chat_of(*events):
    chat, transcript = Chat(), Transcript(events)
    chat.show(transcript)

    def happen(*events):
        for event in events:
            transcript.apply(event)
        chat.sync()
        return "\n".join(screen(chat)).strip("\n")

    return chat, happen


BUSY = [
    ev.SystemPrompt("secret", ()),
    ev.UserPrompt("Fix [/x] 中文\x1b[2J", 1),
    *reply(1, "Looking.", "edit_file", "shell", "shell", reasoning="Hmm.\nMore."),
    *call(2, "a.py", text="Edited.", diff=unified("a\nb\nc\n", "a\nb\nd\n", "a.py"), summary="+1 −1"),
    *call(3, "make", "failed", "1\n2\n3\n4\n5\n6", exit_code=2, summary="exit 2"),
    *call(4, "rm x", "denied", "Keep it."),
    *reply(5, "a|b\n-|-\n1|2\n\n- > ```\n  > x\n\n---"),
    ev.PlanUpdate("[ ] hidden"),
    ev.Result("limit", reason="Too many steps.", receipt=ev.Receipt((ev.FileTotal("a.py", "changed", 1, 1),))),
]


async def test_a_turn_reads_compactly_and_expands():
    chat, happen = chat_of(*BUSY)
    async with showing(chat, (60, 40)) as pilot:
        assert happen().split("\n")[:18] == [
            *("› Fix [/x] 中文␛[2J", "", "▸ thought  Hmm. More.", "", "Looking.", ""),
            *("✓ edit a.py  +1 −1", " 2   b", " 3 - c", " 3 + d", "✗ shell make  exit 2"),
            *("│ … 2 earlier lines  click to expand", "│ 3", "│ 4", "│ 5", "│ 6", "⊘ shell rm x  denied", "│ Keep it."),
        ]
        assert "! Too many steps. ▎ changed a.py +1 −1" in " ".join(happen().split())
        assert "hidden" not in happen() and "secret" not in happen()
        await pilot.click(chat, (5, 10))
        assert "│ 1\n│ 2" in happen() and "Edited." not in happen()
        chat.toggle_expanded()
        assert "│ Hmm.\n│ More." in happen() and "Edited." in happen()
        chat.toggle_expanded()
        assert "↶ edit a.py  undone\n✗" in happen(ev.UndoResult((2,), Changes()))
        assert happen(ev.Rewind(1)) == ""


async def test_running_steps_say_what_they_are_doing():
    chat, happen = chat_of()
    chat.welcome = [Plain("Hello")]
    async with showing(chat, (60, 20)):
        assert happen() == "Hello"
        assert happen(ev.ModelRequest(1, "m"), ev.Fragment(1, "status", "loading")).startswith("◐ loading")
        assert "retry 2 in " in happen(ev.Retry(1, 2, 600, "busy"))
        assert "1.5k characters" in happen(ev.Fragment(1, "call", "x" * 1500))
        happen(reply(1, "", "shell", "delegate")[1], ev.ToolCall(2, Call(""), "make"), ev.ToolCall(3, Call(""), "find"))
        assert "│ b\n│ c\n│ d\n│ 99%\n" in happen(ev.Fragment(2, "output", "a\nb\nc\nd\n1%\r99%"))
        assert happen(*reply(4, "", "read_file", parent=3), *call(5, "x.py")).endswith("│ ✓ read x.py")
        text = happen(ev.ModelRequest(6, "m", summarising="all"), ev.Fragment(6, "text", "private"))
        assert "summarising" in text and "private" not in text
        assert "… 94 more lines" in happen(ev.UserPrompt("x\n" * 100, 1, steers=True))


async def test_it_follows_only_at_the_bottom_and_resumes_there():
    chat, happen = chat_of(ev.ModelRequest(1, "m"), ev.Fragment(1, "text", "".join(f"- {n}\n" for n in range(50))))
    async with showing(chat):
        assert happen(ev.Fragment(1, "text", "- one\n")).endswith("one")
        chat.page(-1)
        assert happen() == happen(ev.Fragment(1, "text", "- two\n"))
        chat.page(1)
        chat.page(1)
        assert happen(ev.Fragment(1, "text", "- three\n")).endswith("three")


async def test_only_what_changed_is_repainted(monkeypatch):
    chat, happen = chat_of(ev.UserPrompt("hi", 1), ev.ModelRequest(1, "m"), ev.Fragment(1, "text", "a"))
    async with showing(chat):
        repainted = []
        monkeypatch.setattr(chat, "refresh", repainted.append)
        happen()
        happen(ev.Fragment(1, "text", "b"))
        monkeypatch.undo()
        assert [(region.y, region.height) for region in repainted] == [(2, 1)]


async def test_a_long_conversation_draws_only_what_is_in_view(monkeypatch):
    drawn, draw = [], chat_module.entry_lines
    monkeypatch.setattr(chat_module, "entry_lines", lambda entry, *rest: drawn.append(entry) or draw(entry, *rest))
    chat, happen = chat_of(*(event for n in range(1, 2001) for event in reply(n, f"Reply {n}")))
    async with showing(chat) as pilot:
        assert happen().endswith("Reply 2000")
        chat.reveal(700)
        await pilot.resize_terminal(40, 14)
        pilot.app.register_theme(load_theme("light"))
        pilot.app.theme = "light"
        await pilot.pause()
        row = chat.render_lines(chat.outer_size.region)[1]
        assert row.text.startswith("▌Reply 700")
        assert {segment.style.bgcolor.name for segment in row} == {load_theme("light").background.lower()}
    assert len(drawn) < 30


async def test_selection_copies_the_source():
    source = "# Title\nSome **bold** words that wrap around the view.\n\n- `a`\n\n```py\n\tx = 1\n```"
    chat, _ = chat_of(*reply(1, source))
    async with showing(chat, (30, 14)) as pilot:
        assert await drag(pilot, chat, (0, 0), (20, 13)) == source
        assert await drag(pilot, chat, (7, 3), (6, 2)) == "bold words that wrap around"


@pytest.fixture
def parser(monkeypatch):
    """Holds up the parsing thread until it is set. The screen does not wait."""
    monkeypatch.setattr(markdown, "_PATIENCE", 0)
    free = threading.Event()
    markdown._THREAD.submit(free.wait)
    yield free
    free.set()


def items(word, number):
    return "\n".join(f"- {word} {n}" for n in range(number))


async def test_scrolling_waits_for_a_reply_that_is_being_parsed(parser):
    chat, _ = chat_of(*reply(1, "Top."), *reply(2, items("long", 1500)), *reply(3, items("short", 14)))
    async with showing(chat), asyncio.timeout(30):
        chat.page(-1)
        assert screen(chat)[0] == "• short 2"
        parser.set()
        while chat.following:
            await asyncio.sleep(0.02)
        assert screen(chat)[0] == "• long 1493"


async def test_a_later_jump_cancels_a_scroll_that_waits(parser):
    chat, _ = chat_of(*reply(1, items("long", 1500)), *reply(2, items("short", 14)))
    async with showing(chat), asyncio.timeout(30):
        chat.page(-1)
        chat.follow()
        parser.set()
        while len(chat.lines(1)) != 1500:
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.1)
        assert chat.following


async def test_a_short_reply_that_waits_for_its_lexer_leaves_the_rest_in_view(parser):
    chat, _ = chat_of(*reply(1, "Before."), *reply(2, "```ruby\nx = 1\n```"))
    async with showing(chat):
        assert screen(chat)[0] == "Before."


async def test_copying_waits_too(parser):
    texts = *(f"Reply {n}" for n in range(450)), items("long", 1500), items("after", 20)  # more than the chat keeps
    chat, _ = chat_of(*(event for step, text in enumerate(texts, 1) for event in reply(step, text)))
    async with showing(chat) as pilot, asyncio.timeout(30):
        chat.action_jump(0)
        await pilot.mouse_down(chat, (0, 0))
        chat.follow()
        await pilot.mouse_up(chat, (40, 11))
        parser.set()
        while not pilot.app.clipboard:
            await asyncio.sleep(0.02)
        assert pilot.app.clipboard == "\n\n".join(texts)


async def test_a_saved_reply_too_long_to_parse_at_once_is_all_there_in_the_end(parser):
    parser.set()
    chat, _ = chat_of(*reply(1, "- an item\n" * 30_000 + "\nThe end."))
    async with showing(chat), asyncio.timeout(30):
        while screen(chat)[-1].strip() != "The end.":
            await asyncio.sleep(0.05)
        assert len(chat.lines(1)) == 30_002


async def test_one_block_that_streams_on_and_on_ends_whole(parser):
    parser.set()
    chat, happen = chat_of(ev.ModelRequest(1, "m"), ev.Fragment(1, "text", "- all\n"))
    async with showing(chat), asyncio.timeout(30):
        for number in range(30):
            happen(ev.Fragment(1, "text", f"  - part {number}\n" * 100))
            await asyncio.sleep(0.005)
        happen(ev.Fragment(1, "text", "  - last"))
        while not screen(chat)[-1].strip().endswith("last"):
            await asyncio.sleep(0.05)
        assert len(chat.lines(1)) == 3_002


async def test_a_long_diff_expands_so_far_and_says_where_the_rest_is():
    chat, happen = chat_of(*reply(1, "", "write_file"), *call(2, "a", diff=unified(None, "x\n" * 2_500, "a")))
    async with showing(chat):
        chat.toggle_expanded()
        assert "1997 + x" in happen() and "503 more lines  open the step in the timeline" in happen()


async def test_a_folded_diff_never_ends_in_a_raw_header():
    before = "".join(f"{number}\n" for number in range(40))
    for added in range(15):
        after = before.replace("\n5\n", "\n" + "new\n" * added).replace("30", "thirty")
        chat, happen = chat_of(*reply(1, "", "edit_file"), *call(2, "a", diff=unified(before, after, "a")))
        async with showing(chat):
            assert "- 5" in happen() and "@@" not in happen()


async def test_no_size_crashes_it():
    chat, happen = chat_of(*BUSY)
    async with showing(chat) as pilot:
        chat.styles.border = ("round", "red")
        chat.toggle_expanded()
        for size in [(40, 10), (9, 60), (5, 3), (4, 60), (2, 2), (1, 1), (80, 24)]:
            await pilot.resize_terminal(*size)
            chat.page(-1)
            happen()
            assert {strip.cell_length for strip in chat.render_lines(chat.outer_size.region)} == {chat.outer_size.width}
