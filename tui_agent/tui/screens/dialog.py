"""The modal frames that every flow is made of: a document with keys, a line to fill in, a list to pick from."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.timer import Timer
from textual.widgets import Input, Static

from tui_agent.core.text import one_line
from tui_agent.tui.keymap import Keymap
from tui_agent.tui.themes import palette
from tui_agent.tui.widgets.document import Document, Part
from tui_agent.tui.widgets.editor import NEXT_KEY_WAIT, Editor, Field
from tui_agent.tui.widgets.rows import Menu

GUARD = 0.4
"""Seconds for which a dialog opened by the agent ignores keys."""

T = TypeVar("T")


class Frame(ModalScreen[T | None], Generic[T]):
    """A titled box with its keys pinned under the body. Esc dismisses it with None."""

    def __init__(self, title: str, keys: Mapping[str, str], tone: str = "") -> None:
        super().__init__(classes=tone)
        self.box = Vertical(id="box")
        self.box.border_title = Content(one_line(title))
        self.keys = dict(keys)
        self._footer = Static(id="keys")

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with self.box:
            yield from self.body()
            yield self._footer

    def on_mount(self) -> None:
        self.on_resize()

    def on_resize(self) -> None:
        self.set_class(self.app.size.width >= 170, "wide")
        self.show_keys()

    def on_screen_suspend(self) -> None:
        self.box.visible = False  # another frame is on top, and two look like clutter

    def on_screen_resume(self) -> None:
        self.box.visible = True

    def show_keys(self) -> None:
        """Lay the keys out in as few lines as fit, and give the rest of the height to the body."""
        styles, width = palette(self.app), min(self.app.size.width - 8, 146 if self.has_class("wide") else 104)
        lines = [Text()]
        for key, label in self.keys.items():
            item = Text.assemble((key.replace("escape", "esc"), styles["accent bold"]), (f" {label}", styles.muted))
            if lines[-1] and lines[-1].cell_len + 3 + item.cell_len > width:
                lines.append(Text())
            lines[-1] += Text("   " if lines[-1] else "") + item
        self._footer.update(Text("\n").join(lines))
        self.leave_room(self.app.size.height - len(lines) - 5)

    def leave_room(self, rows: int) -> None:
        for document in self.query(Document):
            document.styles.max_height = max(rows, 1)

    def finish(self, result: T | None) -> None:
        if self.is_active:
            self.dismiss(result)

    def on_key(self, event: events.Key) -> None:
        if event.key == "escape":
            event.stop()
            self.finish(None)


class Choice(Frame[T]):
    """A document and keys that choose something. No key that was typed or pasted for something else can choose."""

    def __init__(
        self, title: str, parts: Sequence[Part], keys: Mapping[str, str], tone: str = "", guard: float = 0
    ) -> None:
        super().__init__(title, keys, tone)
        self.document = Document(*parts)
        self.guard = guard
        self._deaf_until = float("inf")
        self._pending: Timer | None = None

    def body(self) -> ComposeResult:
        yield self.document

    def on_screen_resume(self) -> None:
        self._deaf_until = time.monotonic() + self.guard

    def on_key(self, event: events.Key) -> None:
        if not event.is_printable and event.key not in ("escape", "enter"):
            return
        event.stop().prevent_default()
        key = event.character if event.is_printable and event.key != "space" else event.key
        if self._pending or (self.guard and event.is_printable and key not in self.keys):
            # Letters that are no answer, or that come in a rush, are a sentence meant for the prompt.
            self._hold_off()
        elif event.time >= self._deaf_until and key and (key in self.keys or key == "escape"):
            self._pending = self.set_timer(NEXT_KEY_WAIT if self.guard else 0.001, lambda: self._accept(key))

    def pressed(self, key: str) -> None:
        raise NotImplementedError

    def _accept(self, key: str) -> None:
        self._pending = None
        self.pressed(key)

    def _hold_off(self) -> None:
        if self._pending:
            self._pending.stop()
        self._pending, self._deaf_until = None, time.monotonic() + self.guard


class Dialog(Choice[str]):
    """Dismisses with the key that was pressed."""

    def pressed(self, key: str) -> None:
        self.finish(None if key == "escape" else key)


class Form(Frame[str]):
    """Asks for text. `check` says what is wrong with it, or returns ""."""

    def __init__(
        self,
        title: str,
        parts: Sequence[Part] = (),
        text: str = "",
        check: Callable[[str], str] = lambda text: "",
        secret: bool = False,
    ) -> None:
        super().__init__(title, {"enter": "done", "escape": "back"})
        self._parts, self._check = parts, check
        self._field = Field(password=True, compact=True) if secret else Editor(Keymap(), text)
        self._problem = Static(id="problem", markup=False)

    def body(self) -> ComposeResult:
        if self._parts:
            yield Document(*self._parts)
        yield self._field
        yield self._problem

    def on_mount(self) -> None:
        self._field.focus()

    def leave_room(self, rows: int) -> None:
        super().leave_room(rows - 6)

    def on_editor_sent(self, event: Editor.Sent) -> None:
        event.stop()
        self._submit(event.text)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._submit(event.value)

    def _submit(self, text: str) -> None:
        if problem := self._check(text.strip()):
            self._problem.update(one_line(problem, 400))
            self._problem.display = True
        else:
            self.finish(text.strip())


class Picker(Frame[T]):
    """A list that narrows as the user types. Enter, labelled `verb`, dismisses it with the value under the cursor.

    With `other`, what was typed can be picked too. `preview` is told each value that the cursor reaches.
    One with a `guard` is a question, where what was typed comes first: "no" must not pick "Do it now".
    """

    def __init__(
        self,
        title: str,
        items: Sequence[tuple[str, str, T]],
        parts: Sequence[Part] = (),
        verb: str = "choose",
        other: Callable[[str], T] | None = None,
        preview: Callable[[T], Any] = lambda value: None,
        guard: float = 0,
        start: int = 0,
    ) -> None:
        super().__init__(title, {"enter": verb, "escape": "close"})
        self._items = self._shown = items
        self._parts, self._other, self._preview, self.guard = parts, other, preview, guard
        self._opened = time.monotonic()
        self._menu, self._rows = Menu(), 10
        self._menu.cursor = start
        self._typed = ""
        self._search = Field(placeholder="Type your own, or pick one" if other else "Type to search", compact=True)
        self._search.cursor_blink = False

    def body(self) -> ComposeResult:
        if self._parts:
            yield Document(*self._parts)
        yield self._search
        yield self._menu

    def on_mount(self) -> None:
        self._search.focus()

    def leave_room(self, rows: int) -> None:
        self._rows = max(min((rows - 2) // (2 if self._parts else 1), 18), 1)
        super().leave_room(rows - 3 - min(self._rows, len(self._items) + 1))
        cursor = self._menu.cursor or 0
        self._narrow()
        self._menu.cursor = cursor

    def on_input_changed(self) -> None:
        if self._typed != self._search.value.strip():
            self._narrow()
            self._moved()

    def on_key(self, event: events.Key) -> None:
        if by := {"up": -1, "down": 1, "pageup": -self._rows, "pagedown": self._rows}.get(event.key):
            self._menu.action_move(by)
            self._moved()
        elif event.key == "enter":
            self._choose()
        else:
            return
        event.stop()

    def on_rows_clicked(self) -> None:
        self._choose()

    def _choose(self) -> None:
        if self._typed != self._search.value.strip():
            self._narrow()
        if self._shown and time.monotonic() >= self._opened + self.guard:
            self.finish(self._shown[self._menu.cursor or 0][2])

    def _moved(self) -> None:
        if self._shown:
            self._preview(self._shown[self._menu.cursor or 0][2])

    def _narrow(self) -> None:
        typed = self._typed = self._search.value.strip()
        words = typed.lower().split()
        shown = [item for item in self._items if all(word in f"{item[0]} {item[1]}".lower() for word in words)]
        if self._other and typed:
            shown.insert(0 if self.guard else len(shown), (typed, "as typed", self._other(typed)))
        self._shown = shown
        self._menu.show([(name, detail) for name, detail, _ in shown], self._rows)
