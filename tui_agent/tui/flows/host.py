"""What a flow may use of the app. A flow is an async function that calls the agent and awaits dialogs."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from textual.notifications import SeverityLevel

from tui_agent.agent.agent import Agent
from tui_agent.tui.keymap import Keymap
from tui_agent.tui.screens.approval import ApprovalHost
from tui_agent.tui.screens.main import MainScreen


class Host(ApprovalHost, Protocol):
    """The app, as flows see it."""

    agent: Agent
    main: MainScreen
    keymap: Keymap
    commands: dict[str, "Command"]

    def tell(self, message: str, severity: SeverityLevel = "information") -> None: ...
    def clear_notifications(self) -> None: ...
    def copy_to_clipboard(self, text: str) -> None: ...
    def use_theme(self, name: str) -> None: ...
    def leave(self, for_demo: bool = False) -> None: ...


class Command(NamedTuple):
    """`run` gets what was typed after the name. A command that is not `anytime` must wait for the turn to end."""

    description: str
    run: Callable[[Host, str], Awaitable[None]]
    anytime: bool = False
