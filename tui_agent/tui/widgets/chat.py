"""The conversation, drawn straight from the transcript."""

from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING

from msgspec import Struct
from textual.cache import LRUCache

from tui_agent.core.events import UserNotice
from tui_agent.core.log.transcript import Entry, Step, Transcript
from tui_agent.tui.render.code import preload
from tui_agent.tui.render.lazy_lines import made
from tui_agent.tui.render.lines import Line, Span
from tui_agent.tui.widgets.chat_entries import entry_lines, joined, shows
from tui_agent.tui.widgets.document import Part, part_runs
from tui_agent.tui.widgets.pager import RETRY, Pager, Place

if TYPE_CHECKING:
    from tui_agent.tui.render.markdown import Markdown

_GAP = Line()


class _Drawn(Struct):
    """An entry's lines, and the state that they were drawn from."""

    state: object = None
    lines: Sequence[Line] = ()
    markdown: "Markdown | None" = None
    waiting: bool = False


class Chat(Pager):
    """Section 0 is the welcome, and section N is the Nth entry of the main thread."""

    DEFAULT_CSS = "Chat { height: 1fr; }"
    FOLLOWS = True

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._welcome: Sequence[Part] = ()
        self._welcome_lines: list[Line] = []
        self._drawn: LRUCache[int, _Drawn] = LRUCache(400)
        self._expanded = False
        self._toggled: set[int] = set()
        self.show(Transcript())

    @property
    def welcome(self) -> Sequence[Part]:
        """What shows until the conversation begins."""
        return self._welcome

    @welcome.setter
    def welcome(self, parts: Sequence[Part]) -> None:
        self._welcome, self._welcome_lines = parts, [*made(part_runs(parts)), Line()] if parts else []
        self.repaint()

    def show(self, transcript: Transcript) -> None:
        """Show a new or resumed conversation, from its end."""
        self._transcript, self._epoch = transcript, transcript.main.epoch
        self._marked: Entry | None = None
        self._toggled.clear()
        self._forget()
        self.follow()

    def sync(self) -> None:
        """Catch up with the transcript."""
        main = self._transcript.main
        if self._transcript.turn:
            _warm_up()
        if self._epoch != main.epoch:
            self._epoch = main.epoch
            self._forget()
        self.repaint()

    def repaint(self) -> None:
        super().repaint()
        if self.border_subtitle != (hint := None if self.following else "more below"):
            self.border_subtitle = hint

    def follow(self) -> None:
        """Go to the end and stay there."""
        self.go_to(None)

    def reveal(self, step_number: int | None) -> None:
        """Mark a step, and scroll to it if it is out of view. A delegated step shows as its `delegate` call."""
        steps = self._transcript.steps
        step = steps.get(step_number or 0)
        while step and step.parent:
            step = steps.get(step.parent)
        self._marked = step
        section = next((n for n, entry in enumerate(self._transcript.main.entries, 1) if entry is step), None)
        if section is None:
            self.repaint()
        else:
            self.scroll_into_view(Place(section))

    def toggle_expanded(self) -> None:
        """Expand or fold all tool output and reasoning."""
        self._expanded = not self._expanded
        self._toggled.clear()
        self.forget_selection()
        self.repaint()

    def clicked(self, place: Place) -> None:
        top, before = self.top, len(self.lines(place.section))
        self._toggled ^= {place.section}
        if len(self.lines(place.section)) == before:
            self.repaint()
        else:  # the entry stays where it is, or comes into view if it began above
            self.go_to(min(top, Place(place.section)))

    def margin(self, place: Place) -> Span:
        marked = place.section and self._transcript.main.entries[place.section - 1] is self._marked
        if marked and self.lines(place.section)[place.line] is not _GAP:
            return ("▌", "accent")
        return super().margin(place)

    def sections(self) -> int:
        return len(self._transcript.main.entries) + 1

    def lines(self, section: int) -> Sequence[Line]:
        entries = self._transcript.main.entries
        if not section:
            return () if any(shows(e) and not isinstance(e, UserNotice) for e in entries) else self._welcome_lines
        if not shows(entry := entries[section - 1]):
            return ()
        above = next((entries[n] for n in range(section - 2, -1, -1) if shows(entries[n])), None)
        gap = above is not None and not joined(above, entry)
        expanded = self._expanded != (section in self._toggled)
        delegated: list[Entry] = []
        state: tuple[object, ...] = (id(entry), gap, expanded)
        if isinstance(entry, Step):
            thread = self._transcript.threads.get(entry.number)
            delegated = thread.entries if thread else []
            state += (entry.revision,)
            if entry.open:
                state += (int(entry.seconds), sum(step.revision + 1 for step in delegated if isinstance(step, Step)))
        drawn = self._drawn[section] = self._drawn.get(section) or _Drawn()
        if drawn.state != state:
            lines = entry_lines(entry, expanded, partial(self._prose, drawn), delegated)
            drawn.state, drawn.lines = state, [_GAP, *lines] if gap else lines
        return drawn.lines

    def _prose(self, drawn: _Drawn, text: str) -> list[Line]:
        from tui_agent.tui.render.markdown import Markdown

        drawn.markdown = drawn.markdown or Markdown()
        lines, whole = drawn.markdown.latest(text)
        if not whole and not drawn.waiting:
            drawn.waiting = True
            self.set_timer(RETRY, partial(self._redraw, drawn))
        return lines

    def _redraw(self, drawn: _Drawn) -> None:
        drawn.state, drawn.waiting = None, False
        self.repaint()

    def _forget(self) -> None:
        self._drawn.clear()
        self.forget_selection()


@cache
def _warm_up() -> None:
    """Load the parsers while the first reply is awaited, so that its first frame does not stall."""

    def load() -> None:
        import_module("tui_agent.tui.render.markdown")
        preload("python", "bash")

    Thread(target=load, daemon=True).start()
