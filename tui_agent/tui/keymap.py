"""Every key that can be remapped. Bindings, hints, help and the manual are all made from this table."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from textual.binding import Binding, BindingType

from tui_agent.core.errors import AgentError

KeyScope = Literal["prompt", "anywhere", "timeline"]


class KeyAction(NamedTuple):
    """An action's default keys, with commas between."""

    place: KeyScope
    keys: str
    description: str


KEYS = {
    "send": KeyAction("prompt", "enter", "Send; while the agent works, steer it"),
    "newline": KeyAction("prompt", "shift+enter,ctrl+j", "Add a line; so does a backslash before Enter"),
    "editor": KeyAction("anywhere", "ctrl+g", "Write the message in $EDITOR"),
    "stop": KeyAction("anywhere", "escape", "Stop; twice, rewind"),
    "timeline": KeyAction("anywhere", "tab", "Go to the timeline and back, or open a waiting approval"),
    "mode": KeyAction("anywhere", "shift+tab", "Cycle the mode"),
    "alone": KeyAction("anywhere", "ctrl+t", "Hide or show the timeline"),
    "expand": KeyAction("anywhere", "ctrl+o", "Expand or fold output and reasoning"),
    "page_up": KeyAction("anywhere", "pageup", "Scroll the chat up"),
    "page_down": KeyAction("anywhere", "pagedown", "Scroll the chat down"),
    "follow": KeyAction("anywhere", "ctrl+end", "Follow the chat again"),
    "clear": KeyAction("anywhere", "ctrl+c", "Clear the draft (Up returns it), or stop; twice, quit"),
    "suspend": KeyAction("anywhere", "ctrl+z", "Suspend to the shell"),
    "help": KeyAction("anywhere", "f1", "Show help"),
    "open": KeyAction("timeline", "enter", "Open the step"),
    "undo": KeyAction("timeline", "u", "Undo the step"),
    "pin": KeyAction("timeline", "p", "Pin the step in the model's context, or unpin it"),
    "drop": KeyAction("timeline", "d", "Drop the step from the model's context, or return it"),
    "request": KeyAction("timeline", "r", "Show the exact request that was sent"),
}


_FIRST = ("clear", "suspend", "page_up", "page_down")  # the text editor has its own use for these keys


class Keymap:
    """The keys in force: the defaults under the user's `[keys]`."""

    def __init__(self) -> None:
        self.changes: dict[str, str] = {}

    def change(self, changes: Mapping[str, str]) -> None:
        for action, keys in changes.items():
            if action not in KEYS:
                raise AgentError(f"config.toml: `keys.{action}` is no action. Choose from: {', '.join(KEYS)}.")
            if not all(key.strip() for key in keys.split(",")):
                raise AgentError(f'config.toml: `keys.{action}` needs a key, such as "ctrl+t" or "f2,ctrl+t".')
        self.changes = {action: keys.lower().replace(" ", "") for action, keys in changes.items()}

    def keys(self, action: str) -> list[str]:
        return self.changes.get(action, KEYS[action].keys).split(",")

    def label(self, action: str, every: bool = False) -> str:
        """How to name an action's first key, or `every` one, on screen."""
        return ", ".join(self.keys(action)[: None if every else 1]).replace("escape", "esc")


def bindings(place: KeyScope) -> list[BindingType]:
    """Bindings for the actions of one place."""
    chosen = {action: key.keys for action, key in KEYS.items() if key.place == place}
    return [
        Binding(keys, _call(action, place), id=action, priority=action in _FIRST) for action, keys in chosen.items()
    ]


def _call(action: str, place: KeyScope) -> str:
    if place == "timeline":
        return f"choose({action!r})"
    return "toggle_timeline" if action == "alone" else action  # the id is what users' `[keys]` name
