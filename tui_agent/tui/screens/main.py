"""The main screen: status line, chat, timeline and prompt."""

import asyncio
import time
from collections.abc import Coroutine
from contextvars import Context
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from tui_agent.core.events import Event, Fragment
from tui_agent.core.log.transcript import ModelStep, ToolStep
from tui_agent.core.text import one_line
from tui_agent.tui.keymap import Keymap, bindings
from tui_agent.tui.render.lines import Span
from tui_agent.tui.widgets.chat import Chat
from tui_agent.tui.widgets.checklist import Checklist
from tui_agent.tui.widgets.prompt import Prompt, PromptSource
from tui_agent.tui.widgets.rows import Bar, Menu
from tui_agent.tui.widgets.status import StatusLine
from tui_agent.tui.widgets.timeline import Timeline

if TYPE_CHECKING:
    from tui_agent.agent.agent import Agent

FRAME = 1 / 15
TICK = 0.25
"""Seconds between updates of running steps' durations."""
TWICE = 0.8
"""Seconds within which a second Esc or Ctrl+C counts as the same gesture."""
NARROW = 72


class Controller(PromptSource, Protocol):
    """The app, as the main screen sees it. `agent` is there once it has `loaded`."""

    agent: "Agent"
    keymap: Keymap
    root: Path
    context: Context
    editing: bool

    @property
    def loaded(self) -> bool: ...
    def submit(self, text: str) -> None: ...
    def command(self, line: str) -> None: ...
    def act_on(self, action: str, step: ModelStep | ToolStep) -> None: ...
    def perform(self, flow: Coroutine[Any, Any, None]) -> None: ...
    async def edit(self, text: str, name: str) -> str: ...
    def leave(self) -> None: ...


class MainScreen(Screen[None], inherit_bindings=False):
    """Shows the agent's transcript, and turns keys into flows."""

    BINDINGS = bindings("anywhere")
    AUTO_FOCUS = "Prompt"

    def __init__(self, host: Controller) -> None:
        super().__init__()
        self._host = host
        self.status, self.chat, self.checklist, self.timeline = StatusLine(host.root), Chat(), Checklist(), Timeline()
        self._menu = Menu("completions")
        self._banner, self._hints, self._sign = Bar("banner"), Bar("hints"), Bar("sign")
        self.prompt = Prompt(host.keymap, self._menu, host)
        self.chat.border_title = "Chat"
        self._frame: asyncio.TimerHandle | None = None
        self._framed = self._ticked = 0.0
        self._pressed: dict[str, float] = {}
        self.listening = asyncio.Event()
        self._invited = False
        self._loading = ""

    def compose(self) -> ComposeResult:
        yield self.status
        yield Horizontal(self.chat, Vertical(self.checklist, self.timeline, id="side"), id="panes")
        yield self._menu
        yield self._banner
        yield Horizontal(self._sign, self.prompt, id="composer")
        yield self._hints

    def on_mount(self) -> None:
        self.set_focus(self.prompt)
        self.listening.set()
        self._sign.show([("›", "primary bold")])
        self._show_hints()

    def show_conversation(self) -> None:
        """The agent has a new or resumed conversation."""
        transcript = self._host.agent.transcript
        self.chat.show(transcript)
        self.timeline.show(transcript)
        self.update()

    def hear(self, event: Event) -> None:
        """Any number of events make one frame."""
        if not isinstance(event, Fragment):
            self._ticked = 0
        elif not event.step:
            self._ticked, self._loading = 0, event.text
        self._schedule(self._framed + FRAME - time.monotonic())

    def update(self) -> None:
        """Show the present state now."""
        self._ticked = 0
        self._schedule(0)

    def _schedule(self, delay: float) -> None:
        loop = asyncio.get_running_loop()
        if self._frame and self._frame.when() <= loop.time() + max(delay, 0) + 0.001:
            return
        if self._frame:
            self._frame.cancel()
        self._frame = loop.call_later(max(delay, 0), self._draw, context=self._host.context)

    def _draw(self) -> None:
        self._frame, self._framed = None, time.monotonic()
        if not self._host.loaded or not self.is_attached:
            return
        agent = self._host.agent
        self.chat.sync()
        if self._framed - self._ticked >= TICK:
            self._ticked = self._framed
            self.timeline.sync()
            self.checklist.show(agent.transcript.main.checklist.items)
            self.status.show(agent)
            self._show_hints()
        if agent.busy and self.is_active:
            self._schedule(TICK)

    def _show_hints(self) -> None:
        label, busy = self._host.keymap.label, self._host.loaded and self._host.agent.busy
        if busy and not self.is_active:
            pairs = [(label("clear"), "stop the turn")]
        elif self.timeline.has_focus:
            pairs = [(label(action), action) for action in ("open", "undo", "pin", "drop", "request")]
            pairs.append((label("timeline"), "back"))
        elif busy:
            pairs = [
                (label("stop"), "stop"),
                (label("send"), "steer" if self._host.agent.working else "queue"),
                (label("timeline"), "timeline"),
            ]
            pairs += [(label("mode"), "mode"), (label("expand"), "expand")]
        else:
            pairs = [("/", "commands"), ("@", "files"), (label("timeline"), "timeline"), (label("mode"), "mode")]
            pairs += [("!", "shell"), (self._host.keymap.keys("newline")[-1], "new line")]
        while pairs and sum(len(key) + len(words) + 4 for key, words in pairs) > self.size.width - 10:
            pairs.pop()
        hints: list[Span] = [span for key, words in pairs for span in ((key, "muted bold"), (f" {words}   ", "faint"))]
        if self._loading:
            hints = [(one_line(self._loading), "accent")]
        self._hints.show(hints, [(label("help"), "muted bold"), (" help", "faint")])

    async def wait_for_attention(self, why: str) -> None:
        """Return once a modal would interrupt nothing: no draft and no other modal, or the user asks to see it."""
        self._invited = False
        try:
            while not self.is_active or self._host.editing or (self.prompt.text and not self._invited):
                self._banner.display = True
                self._banner.show(
                    [(f"? {one_line(why)}", "warning bold")],
                    [(f" {self._host.keymap.label('timeline')} to answer", "warning")],
                )
                await asyncio.sleep(0.05)
        finally:
            self._banner.display = False

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width < NARROW, "narrow")
        self._show_hints()

    def on_screen_suspend(self) -> None:
        self._show_hints()

    def on_screen_resume(self) -> None:
        self.update()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if event.widget is self.chat:
            self.prompt.focus()
        elif event.widget is self.prompt and self.timeline.cursor is not None:
            self.timeline.leave()
            self.chat.reveal(None)
            self.chat.follow()
        if self.has_class("browsing"):
            self.set_class(self.timeline.has_focus, "browsing")
        self._show_hints()

    def on_editor_sent(self, event: Prompt.Sent) -> None:
        if event.text.strip():
            self._host.submit(event.text)

    def on_prompt_quit(self) -> None:
        self._host.leave()

    def on_timeline_moved(self, event: Timeline.Moved) -> None:
        if event.step and self.timeline.has_focus:
            self.chat.reveal(event.step.parent or event.step.number)

    def on_timeline_chosen(self, event: Timeline.Chosen) -> None:
        self._host.act_on(event.action, event.step)

    def action_timeline(self) -> None:
        if self._banner.display:
            self._invited = True
        elif self.timeline.has_focus:
            self.prompt.focus()
        else:
            self.set_class(self.has_class("narrow") or self.has_class("alone"), "browsing")
            self.timeline.focus()

    def action_toggle_timeline(self) -> None:
        self.prompt.focus()
        self.toggle_class("alone")

    def action_suspend(self) -> None:
        self.app.action_suspend_process()

    def action_stop(self) -> None:
        self.app.clear_notifications()
        if self._host.loaded and self._host.agent.busy:
            self._host.agent.interrupt()
        elif self.timeline.has_focus:
            self.prompt.focus()
        elif self._again("stop"):
            self._host.command("/rewind")

    def action_clear(self) -> None:
        if self._again("clear"):
            return self._host.leave()
        self.prompt.call_later(self._clear)  # behind the keys that are still on their way to it
        key = self._host.keymap.label("clear")
        self._hints.show([(f"Press {key} again to quit", "warning")])
        self.set_timer(TWICE, self._show_hints)
        return None

    def _clear(self) -> None:
        if self.prompt.value:
            self.prompt.shelve()
        elif self._host.loaded:
            self._host.agent.interrupt()

    def action_mode(self) -> None:
        self._host.command("/mode next")

    def action_help(self) -> None:
        self._host.command("/help")

    def action_editor(self) -> None:
        async def compose() -> None:
            self.prompt.set((await self._host.edit(self.prompt.value, "message.md")).rstrip("\n"))

        self._host.perform(compose())

    def action_expand(self) -> None:
        self.chat.toggle_expanded()

    def action_page_up(self) -> None:
        self._page(-1)

    def action_page_down(self) -> None:
        self._page(1)

    def action_follow(self) -> None:
        self.chat.follow()

    def _page(self, direction: int) -> None:
        if self.timeline.has_focus:
            self.timeline.action_move(direction * self.timeline.size.height)
        else:
            self.chat.page(direction)

    def _again(self, action: str) -> bool:
        now = time.monotonic()
        again = now - self._pressed.get(action, 0) < TWICE
        self._pressed[action] = 0 if again else now
        return again
