"""The prompt: an editor with history, and completion of commands and files."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Protocol

from textual.message import Message

from tui_agent.tui.keymap import Keymap
from tui_agent.tui.widgets.editor import Editor
from tui_agent.tui.widgets.rows import Menu

MENU_ROWS = 8
MOST_MATCHES = 50
Choices = Sequence[tuple[str, str]]

_WORD = re.compile(r"\A/[\w:.-]*\Z|(?<!\S)@[^\s\"]*\Z")


class PromptSource(Protocol):
    """What the prompt completes and recalls."""

    def command_names(self) -> Choices: ...
    def input_history(self) -> list[str]: ...
    async def paths(self) -> list[str]: ...


class Prompt(Editor):
    """`menu` shows the completions, which come from `source`."""

    class Quit(Message):
        """Ctrl+D was pressed with no draft."""

    def __init__(self, keymap: Keymap, menu: Menu, source: PromptSource) -> None:
        super().__init__(keymap, placeholder="Ask for anything")
        self._menu, self._source = menu, source
        self._history: list[str] = []
        self._shelved: list[str] = []
        self._recalled: int | None = None
        self._choices: Choices = ()
        self._completing = ""
        self._files: asyncio.Task[list[str]] | None = None

    def takes(self, key: str, in_burst: bool) -> bool:
        if self._choices and self._completing == self._word() and self._menu_takes(key, in_burst):
            return True
        if key == "ctrl+d" and not self.text:
            return self.post_message(self.Quit())
        if key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            return self._recall(-1)
        if key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location):
            return self._recall(1)
        return super().takes(key, in_burst)

    def shelve(self) -> None:
        """Clear the draft. Up brings it back."""
        self._shelved = [self.value] if self.text else self._shelved
        self.set("")

    def send(self) -> None:
        self._shelved = []
        super().send()
        self.set("")

    def on_text_area_changed(self) -> None:
        if self._recalled is not None and self.value == self._history[self._recalled]:
            return self._offer("", ())
        self._recalled = None
        word = self._word()
        if word.startswith("@"):
            self.run_worker(self._offer_files(word), group="files", exclusive=True)
            return None
        self._files = None  # the next `@` lists the tree afresh
        found = (
            [(f"/{name}", about) for name, about in self._source.command_names() if word[1:] in name] if word else []
        )
        return self._offer(word, sorted(found, key=lambda choice: (choice[0] != word, not choice[0].startswith(word))))

    def _word(self) -> str:
        """The command or mention that ends at the cursor, or ""."""
        row, column = self.cursor_location
        match = _WORD.search(self.document[row][max(column - 300, 0) : column])
        return match[0] if match and not (row and match[0][0] == "/") else ""

    async def _offer_files(self, word: str) -> None:
        self._files = self._files or asyncio.create_task(self._source.paths())
        paths = await asyncio.to_thread(best_matches, await asyncio.shield(self._files), word[1:])
        if word == self._word():
            self._offer(word, [(path, "") for path in paths])

    def _offer(self, word: str, choices: Choices) -> None:
        self._completing, self._choices = word, choices
        if choices:
            self._menu.show(choices, min(MENU_ROWS, self.app.size.height // 3))
        self._menu.display = bool(choices)

    def _menu_takes(self, key: str, in_burst: bool) -> bool:
        word, (row, column) = self._completing, self.cursor_location
        name = self._choices[self._menu.cursor or 0][0]
        if key in ("up", "down"):
            self._menu.action_move(1 if key == "down" else -1)
        elif key == "escape":
            self._offer("", ())
        elif key == "tab" or (key == "enter" and not in_burst):
            text = name if word[0] == "/" else f'@"{name}"' if re.search(r"\s", name) else f"@{name}"
            ending = "" if name.endswith("/") else " "
            self.move_cursor(self.replace(text + ending, (row, column - len(word)), (row, column)).end_location)
            if key == "enter" and (word[0] == "/" or text == word):
                self.send()
        else:
            return False
        return True

    def _recall(self, by: int) -> bool:
        if self._recalled is None:
            if by > 0:
                return False
            self._history = [*self._source.input_history(), *self._shelved, self.value]
            self._recalled = len(self._history) - 1
        self._recalled = max(min(self._recalled + by, len(self._history) - 1), 0)
        self.set(self._history[self._recalled])
        return True


def best_matches(paths: Sequence[str], typed: str) -> list[str]:
    """Paths that start with `typed`, then names that do, then paths that hold it, whole or as scattered letters."""
    typed = typed.lower()
    holding = [path for path in paths if typed in path.lower()]

    def ranked() -> Iterator[str]:
        yield from (path for path in holding if path.lower().startswith(typed) and (typed or path[0] != "."))
        yield from (path for path in holding if path.lower().rstrip("/").rpartition("/")[2].startswith(typed or "/"))
        yield from holding
        scattered = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, typed)))
        yield from (path for path in paths if scattered.match(path.lower()))

    found: dict[str, None] = {}
    for path in ranked():
        found[path] = None
        if len(found) == MOST_MATCHES:
            break
    return list(found)
