"""Every key that can be remapped. Bindings, hints, help and the manual are all made from this table."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from textual.binding import Binding, BindingType

from tui_agent.core.errors import AgentError

Place = Literal["prompt", "anywhere", "timeline"]


class Key(NamedTuple):
    """An action's default keys, with commas between."""

    place: Place
    keys: str
    description: str


KEYS = {
    "send": Key("prompt", "enter", "Send; while the agent works, steer it"),
    "newline": Key("prompt", "shift+enter,ctrl+j", "Add a line; so does a backslash before Enter"),
    "editor": Key("anywhere", "ctrl+g", "Write the message in $EDITOR"),
    "stop": Key("anywhere", "escape", "Stop; twice, rewind"),
    "timeline": Key("anywhere", "tab", "Go to the timeline and back, or open a waiting approval"),
    "mode": Key("anywhere", "shift+tab", "Cycle the mode"),
    "alone": Key("anywhere", "ctrl+t", "Hide or show the timeline"),
    "expand": Key("anywhere", "ctrl+o", "Expand or fold output and reasoning"),
    "page_up": Key("anywhere", "pageup", "Scroll the chat up"),
    "page_down": Key("anywhere", "pagedown", "Scroll the chat down"),
    "follow": Key("anywhere", "ctrl+end", "Follow the chat again"),
    "clear": Key("anywhere", "ctrl+c", "Clear the draft (Up returns it), or stop; twice, quit"),
    "suspend": Key("anywhere", "ctrl+z", "Suspend to the shell"),
    "help": Key("anywhere", "f1", "Show help"),
    "open": Key("timeline", "enter", "Open the step"),
    "undo": Key("timeline", "u", "Undo the step"),
    "pin": Key("timeline", "p", "Pin the step in the model's context, or unpin it"),
    "drop": Key("timeline", "d", "Drop the step from the model's context, or return it"),
    "request": Key("timeline", "r", "Show the exact request that was sent"),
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


def bindings(place: Place) -> list[BindingType]:
    """Bindings for the actions of one place. Each calls `action_ID`, or on the timeline `action_choose(ID)`."""
    call = "choose({!r})" if place == "timeline" else "{}"
    chosen = {action: key.keys for action, key in KEYS.items() if key.place == place}
    return [Binding(keys, call.format(action), id=action, priority=action in _FIRST) for action, keys in chosen.items()]
