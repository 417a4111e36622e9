"""The app: it owns the agent's life, and lends flows its dialogs."""

import asyncio
import contextvars
import io
import os
import signal
import sys
import tomllib
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from textual.app import App
from textual.binding import Binding, BindingType
from textual.notifications import SeverityLevel
from textual.screen import Screen

from tui_agent.core.errors import AgentError, describe
from tui_agent.core.text import visible
from tui_agent.store.folders import folder
from tui_agent.tui.keymap import Keymap
from tui_agent.tui.screens.main import MainScreen
from tui_agent.tui.themes import load_theme, theme_names

if TYPE_CHECKING:
    from tui_agent.agent.agent import Agent
    from tui_agent.core.log.transcript import ModelStep, ToolStep
    from tui_agent.tui.flows.host import Command

T = TypeVar("T")


class AgentApp(App[None], inherit_bindings=False):
    """It paints first; `agent` is there once `loaded`. `options` are the keyword arguments of `Agent`."""

    CSS_PATH = "styles.tcss"
    TITLE = "tui-agent"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False  # the chat and the documents select their own source text
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "clear", id="clear", priority=True)]

    agent: "Agent"

    def __init__(
        self, options: dict[str, Any], tour: str = "", task: str = "", on_imported: Callable[[], None] = lambda: None
    ) -> None:
        self._options, self._tour, self._first_message = options, tour, task
        self._on_imported = on_imported
        self.root = Path(options.get("workspace", ".")).resolve()
        self.keymap = Keymap()
        self._first_look = _first_look()
        # Without this, Textual answers NO_COLOR with shades of grey, and makes the `ansi` theme black on black.
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.animation_level = "none"
        self.commands: dict[str, Command] = {}
        self.failure = ""
        self.wants_demo = self.editing = False
        self._loading = asyncio.Event()
        self._signal = 0
        for name in _themes_to_try(str(self._first_look.get("theme", "dark"))):
            with suppress(AgentError):
                self.use_theme(name)
                break
        self.stylesheet.set_variables(self.get_css_variables())

    @property
    def loaded(self) -> bool:
        return self._loading.is_set()

    def run_to_end(self) -> int:
        """Run, and return the exit code."""
        loop = asyncio.new_event_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # before the terminal is made raw
            loop.add_signal_handler(number, self._on_signal, number)
        terminal = io.BufferedWriter(_Terminal(2, "w", closefd=False))
        sys.__stderr__ = io.TextIOWrapper(terminal, "utf-8", "replace")  # type: ignore[misc]
        self.run(mouse=self._first_look.get("mouse") is not False, loop=loop)
        return 128 + self._signal if self._signal else self.return_code or 0

    def get_default_screen(self) -> Screen[None]:
        self.main = MainScreen(self)
        return self.main

    async def on_mount(self) -> None:
        self.context = contextvars.copy_context()
        self.app_resume_signal.subscribe(self, lambda _: self.refresh(layout=True))  # the shell has had the screen
        await self.main.listening.wait()  # keys typed during start-up wait in our queue until the prompt can take them

    def on_ready(self) -> None:
        self.run_worker(self._load())

    async def _load(self) -> None:
        """Everything but the main screen loads after the first paint, in a thread, so that typing can begin."""
        await asyncio.to_thread(_preload)
        self._on_imported()
        from tui_agent.tui.flows.opening import get_ready, open_agent

        try:
            self.agent = await open_agent(self, self._options, touring=bool(self._tour))
        except (AgentError, OSError) as error:
            self.failure = describe(error)
            return self.exit()
        self.set_keymap(self.keymap.changes)
        try:
            if self.theme != self.agent.project.settings.theme:
                self.use_theme(self.agent.project.settings.theme)
        except AgentError as error:
            self.tell(str(error), "warning")
        self._loading.set()
        if self._first_message:
            self.submit(self._first_message)  # with no model, this leads to the set-up too
        return await self.guarded(get_ready(self, draft=self._tour, offer_setup=not self._first_message))

    async def on_unmount(self) -> None:
        if self.loaded:
            await self.agent.close()

    def leave(self, for_demo: bool = False) -> None:
        """The one way out, for keys and signals alike: it stops children, closes the log and restores the terminal."""
        self.wants_demo = for_demo
        if self.loaded:
            self.agent.interrupt()
        self.exit()

    def _on_signal(self, number: int) -> None:
        if not (self.editing and number == signal.SIGINT):  # that Ctrl+C would be for the editor
            self._signal = self._signal or number
            self.leave()

    def action_clear(self) -> None:
        """Close what the user opened. What the agent opened goes when the turn is stopped."""
        opened_by_agent = any(getattr(screen, "guard", 0) for screen in self.screen_stack)
        if self.screen is self.main or (opened_by_agent and (not self.loaded or self.agent.busy)):
            self.main.action_clear()
        else:
            self.screen.dismiss(None)

    def submit(self, text: str) -> None:
        """The user sent `text` from the prompt."""
        self.clear_notifications()

        async def flow() -> None:
            from tui_agent.tui.flows.turns import submit

            await submit(self, text)

        self.perform(flow())

    def command(self, line: str) -> None:
        """Run a slash command for a key."""

        async def flow() -> None:
            name, _, argument = line[1:].partition(" ")
            await self.commands[name].run(self, argument)

        self.perform(flow())

    def act_on(self, action: str, step: "ModelStep | ToolStep") -> None:
        """The user pressed the key of `action` on the timeline."""
        from tui_agent.tui.flows.steps import act_on

        self.perform(act_on(self, action, step))

    def input_history(self) -> list[str]:
        return self.agent.project.input_history() if self.loaded else []

    async def paths(self) -> list[str]:
        await self._loading.wait()
        return await asyncio.to_thread(self.agent.project.paths)

    def command_names(self) -> list[tuple[str, str]]:
        return [(name, command.description) for name, command in self.commands.items()]

    def perform(self, flow: Coroutine[Any, Any, None]) -> None:
        """Run a flow in the background, once the agent is there."""

        async def run() -> None:
            try:
                await self._loading.wait()
                await self.guarded(flow)
            finally:
                flow.close()

        self.run_worker(run())

    async def guarded(self, flow: Awaitable[object]) -> None:
        """Await a flow. A failure is shown, and ends nothing but the flow."""
        try:
            await flow
        except Exception as error:
            self.tell(describe(error), "warning" if type(error) is AgentError else "error")
        self.main.update()

    async def dialog(self, screen: Screen[T | None]) -> T | None:
        """Show a modal and return its result. If the caller is cancelled, the modal goes too."""
        result: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()
        self.push_screen(screen, lambda value: None if result.done() else result.set_result(value))
        try:
            return await result
        finally:
            while self.is_running and screen in self.screen_stack:
                self.pop_screen()

    def tell(self, message: str, severity: SeverityLevel = "information") -> None:
        """Show a passing message."""
        self.notify(visible(message), severity=severity, markup=False, timeout=3 + min(len(message) / 20, 12))

    def use_theme(self, name: str) -> None:
        self.register_theme(load_theme(name))
        self.theme = name

    async def edit(self, text: str, name: str) -> str:
        """`text` after the user has had it in their editor. The agent works on meanwhile."""
        from tui_agent.tui import desktop

        self.editing = True
        try:
            return await desktop.edit(self, text, name, self.agent.project.config.environment())
        finally:
            self.editing = False

    def copy_to_clipboard(self, text: str) -> None:
        from tui_agent.tui import desktop

        async def flow() -> None:
            known = await asyncio.to_thread(desktop.copy, text, self.agent.project.config.environment())
            self.tell("Copied." if known else "Sent to the terminal's clipboard, if it has one (OSC 52).")

        super().copy_to_clipboard(text)
        self.perform(flow())


class _Terminal(io.FileIO):
    """Drops output once the window has closed. Otherwise Textual's writer dies, and its full queue blocks the app."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _preload() -> None:
    import tui_agent.tui.flows.opening
    import tui_agent.tui.render.markdown  # noqa: F401


def _themes_to_try(wanted: str) -> Iterator[str]:
    yield from (wanted, "dark")
    yield from theme_names()  # listed only if the user's own files have broken both


def _first_look() -> dict[str, Any]:
    """The user's config, unchecked, for the first paint. Reading every source properly takes longer, and follows."""
    with suppress(OSError, ValueError, RecursionError):
        return tomllib.loads((folder("config") / "config.toml").read_text("utf-8-sig"))
    return {}
