"""Markdown that streams: only the end that can still change is parsed again."""

import re
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice

from tui_agent.tui.render.blocks import Blocks
from tui_agent.tui.render.code import preload
from tui_agent.tui.render.lines import AWAITED, Line
from tui_agent.tui.render.table import TableRow

_QUICK = 2_000  # parsing more characters, or compiling a lexer, could hold the screen
_PATIENCE = 0.015  # seconds for which the screen waits for the thread that does such work
_SLICE = 8_000  # the tokens of much more text, alive together, would make garbage collection slow
_SCREENFUL, _FAR_BEHIND = 200, 20_000
_LANGUAGE = re.compile(r"(?:```|~~~) ?([\w.+#-]{1,30})\s")
_MOST_TRIES = 3
_THREAD = ThreadPoolExecutor(1)


class Markdown:
    """One text that grows. However it arrives, the lines are the same.

    The unfinished end is parsed after a `context`: the few earlier lines that open the blocks which it is inside.
    """

    def __init__(self) -> None:
        self._text = ""
        self._lines: list[Line] = []
        self._aside: tuple[str, Future[list[Line]]] | None = None
        self._languages: set[str] = set()
        self._start_over()

    def latest(self, text: str) -> tuple[list[Line], bool]:
        """The newest lines, and whether they are those of `text`. If not, a thread is at work: ask again soon."""
        self._collect(0.001)
        if text != self._text and not self._aside:
            tail = text.removeprefix(self._settled_text)
            languages = set(_LANGUAGE.findall(tail)) - self._languages
            if languages or len(tail) + sum(map(len, self._context)) > _QUICK:
                self._languages |= languages
                _THREAD.submit(preload, *languages)
                self._aside = text, _THREAD.submit(self.update, text)
                self._collect(_PATIENCE)
            else:
                self._text, self._lines = text, self.update(text)
        if not self._aside:
            return self._lines, True
        if not self._text:
            return [AWAITED] * min(text.count("\n") + len(text) // 100 + 1, _SCREENFUL), False
        far_behind = len(text) - len(self._text) > _FAR_BEHIND
        return [*self._lines, AWAITED] if far_behind else list(self._lines), False

    def update(self, text: str) -> list[Line]:
        """The lines of `text`, which is usually the previous text and more."""
        if not text.startswith(self._settled_text):
            self._start_over()
        end = len(self._settled_text)
        while True:
            # What is not finished is parsed again, so slices grow with it.
            end += max(_SLICE, end - len(self._settled_text) + sum(map(len, self._context)))
            unfinished = self._advance(text[len(self._settled_text) : end].split("\n"))
            if end >= len(text):
                return self._finished + unfinished

    def _collect(self, seconds: float) -> None:
        if self._aside and wait([self._aside[1]], seconds).done:
            self._text, self._lines, self._aside = self._aside[0], self._aside[1].result(), None

    def _start_over(self) -> None:
        self._settled_text = ""
        self._finished: list[Line] = []
        self._context: list[str] = []
        self._context_shown = 0

    def _advance(self, tail: list[str]) -> list[Line]:
        """Parse what follows the finished text, keep what can no longer change, and return the lines of the rest."""
        first, shown, table = len(self._context), self._context_shown, None
        if self._finished and isinstance(last := self._finished[-1], TableRow):
            table, last.table.wanted = last.table, last.wanted
        source = [*self._context, *(line.removesuffix("\r") for line in tail)]
        blocks = Blocks(source, first, table)
        # Whether a line starts a block can depend on the next, as with a table's header, so both must be complete.
        lines = (line for line in reversed(blocks.restarts) if first < line < len(source) - 2)
        for line in islice(lines, _MOST_TRIES):
            restart, context = blocks.restarts[line], blocks.context(line)
            # A line can read otherwise without those that the context leaves out, so the parser is asked.
            trial = Blocks([*context, *source[line : line + 2]], len(context))
            if trial.state(len(context)) == blocks.state(line):
                self._settled_text += "\n".join(tail[: line - first]) + "\n"
                self._finished += blocks.lines[shown : restart.shown]
                self._context, self._context_shown = context, trial.restarts[len(context)].shown
                return blocks.lines[restart.shown :]
        return blocks.lines[shown:]
