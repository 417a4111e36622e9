"""Where the user types."""

from textual import events
from textual.message import Message
from textual.timer import Timer
from textual.widget import Widget
from textual.widgets import Input, TextArea

from tui_agent.core.text import count, visible
from tui_agent.tui.keymap import Keymap

BURST = 0.008
"""Keys closer together than this were not typed: they are a paste in a terminal that does not mark pastes."""
BURST_GAP = 0.04
"""Once such a paste has begun, a gap this long does not end it: a busy machine or a slow link makes them."""
NEXT_KEY_WAIT = 0.05
"""Seconds to wait for another key, before one that may be part of a paste takes effect."""
LARGE_PASTE = 1_000
_MOST_SHOWN, _LONGEST_LINE = 20_000, 8_000  # in characters and in bytes; with more, every key would lag


class Editor(TextArea):
    """Large pastes, and text with control characters, show as a label and are sent whole."""

    DEFAULT_CSS = "Editor { height: auto; max-height: 8; padding: 0; background: transparent; scrollbar-size: 0 0; }"

    class Sent(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, keymap: Keymap, text: str = "", placeholder: str = "") -> None:
        self._keymap = keymap
        self._pastes: dict[str, str] = {}
        self._burst_until = 0.0
        self._held = ""
        self._pending: Timer | None = None
        super().__init__(self._shown(text), compact=True, highlight_cursor_line=False, placeholder=placeholder)
        self.cursor_blink = self.match_cursor_bracket = False

    @property
    def value(self) -> str:
        """The text, with each paste in place of its label."""
        self._type_held()
        text = self.text
        for label, pasted in self._pastes.items():
            text = text.replace(label, pasted)
        return text

    def set(self, text: str) -> None:
        """Replace the text."""
        self.move_cursor(self.replace(self._shown(text), (0, 0), self.document.end).end_location)

    def on_mount(self) -> None:
        self.move_cursor(self.document.end)

    async def on_key(self, event: events.Key) -> None:
        in_burst = event.time < self._burst_until
        self._burst_until = event.time + (BURST_GAP if in_burst else BURST)
        text, after_return = _typed(event), self._pending is not None
        if self._pending:
            self._pending.stop()
            self._pending, in_burst = None, True
            self._hold("\n")
        if not (in_burst and (text or event.key in self._keymap.keys("send"))):
            self._type_held()
        if (after_return and event.key == "ctrl+j") or self.takes(event.key, in_burst):  # CRLF is one newline
            event.stop().prevent_default()
        elif text and (in_burst or not event.is_printable):
            self._hold(text)
            event.stop().prevent_default()
        else:
            await _edit_now(self, event)

    def takes(self, key: str, in_burst: bool) -> bool:
        """Act on a key that means something here."""
        row, column = self.cursor_location
        if key in self._keymap.keys("newline") or (key == "tab" and in_burst and row):
            self._type("\t" if key == "tab" else "\n")
        elif key not in self._keymap.keys("send"):
            return False
        elif in_burst:
            self._pending = self.set_timer(NEXT_KEY_WAIT, self._send_if_last)
        elif self.document[row][:column].endswith("\\"):
            self.move_cursor(self.replace("\n", (row, column - 1), (row, column)).end_location)
        else:
            self.send()
        return True

    def send(self) -> None:
        self._pending = None
        self.post_message(self.Sent(self.value))

    def _send_if_last(self) -> None:
        """Send, unless a key is still on its way here: this follows it through the app's queue and our own."""
        waiting = self._pending
        self.app.call_later(self.call_later, lambda: self.send() if waiting and self._pending is waiting else None)

    def on_paste(self, event: events.Paste) -> None:
        event.stop().prevent_default()
        self._type_held()
        text = event.text.replace("\r\n", "\n").replace("\r", "\n")
        self._type(self._label(text) if len(text) > LARGE_PASTE or text.count("\n") > 12 else self._shown(text))

    def _type(self, text: str) -> None:
        self.move_cursor(self.replace(text, *self.selection).end_location)

    def _hold(self, text: str) -> None:
        """Keys that have piled up become one edit, since each edit wraps its whole line again."""
        if not self._held:
            self.call_later(self._type_held)
        self._held += text

    def _type_held(self) -> None:
        if held := self._held:
            self._held = ""
            self._type(self._shown(held))

    def _shown(self, text: str) -> str:
        longest = max(map(len, text.encode(errors="replace").split(b"\n")))
        editable = len(text) <= _MOST_SHOWN and longest <= _LONGEST_LINE and visible(text) == text
        return text if editable else self._label(text)

    def _label(self, text: str) -> str:
        lines = text.count("\n") + (not text.endswith("\n"))
        size = count(lines, "line") if lines > 1 else count(len(text), "character")
        label = f"[paste {len(self._pastes) + 1}: {size}]"
        self._pastes[label] = text
        return label


class Field(Input):
    """One line."""

    async def on_key(self, event: events.Key) -> None:
        if (text := _typed(event)) and not event.is_printable:
            self.insert_text_at_cursor(visible(text))
        await _edit_now(self, event)


def _typed(event: events.Key) -> str:
    """The text of a key. Textual would drop the spaces and joiners that Japanese, French and Persian are typed with."""
    text = event.character or ""
    return text if event.is_printable or text >= "\xa0" else ""


async def _edit_now(widget: Widget, event: events.Key) -> None:
    """Textual runs a key such as Backspace only after it has bubbled up, by when later letters may have gone in."""
    bound = None if event.is_printable or event.key == "enter" else widget.screen.active_bindings.get(event.key)
    if bound and bound.node is widget and await widget.app.run_action(bound.binding.action, widget):
        event.stop().prevent_default()
