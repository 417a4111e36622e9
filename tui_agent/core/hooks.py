"""The points at which the user's own programs can step in."""

from typing import Any

from msgspec import Struct

from tui_agent.core.action import Action


class ToolUse(Struct, frozen=True):
    """A tool call as hooks see it. `id` is the same before and after the call, and unique in its conversation."""

    id: str
    tool: str
    arguments: dict[str, Any]
    action: Action


class HookResult(Struct, frozen=True):
    """Why a call must not run, if so, and what the model is to read with its result."""

    objection: str = ""
    context: str = ""


class Hooks:
    """Hooks that do nothing. What they return is words for the model, or "" to let things go on."""

    async def before_tool(self, use: ToolUse) -> HookResult:
        """Whether the call may run."""
        return HookResult()

    async def after_tool(self, use: ToolUse, result: str) -> str:
        """What to add to the call's result."""
        return ""

    async def before_stop(self, answer: str, again: bool) -> str:
        """Why the turn must go on. `again` says that a hook has already kept this turn going."""
        return ""

    def watches(self, name: str) -> bool:
        """Whether `after_tool` runs anything for this tool, and so may change files."""
        return False
