import asyncio

from textual import events

from tests.support.views import showing
from tui_agent.tui.keymap import Keymap
from tui_agent.tui.widgets.editor import Editor


async def test_a_paste_that_stumbles_before_a_return_stays_one_draft():
    editor = Editor(Keymap())
    async with showing(editor), asyncio.timeout(10):
        for key, milliseconds in ("a", 0), ("b", 1), ("enter", 25), ("c", 26):
            event = events.Key(key, "\r" if key == "enter" else key)
            event.time = 1 + milliseconds / 1000
            editor.post_message(event)
        while "c" not in editor.text:
            await asyncio.sleep(0.01)
        assert editor.text == "ab\nc"
