"""Who has a say in a call besides the policy: the user, and their hooks."""

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from tui_agent.core.action import Action, Confinement, Permission
from tui_agent.core.changes import Coverage


class Approval(Struct, frozen=True):
    """A call that waits for a yes or a no."""

    step: int
    tool: str
    arguments: dict[str, Any]
    action: Action
    reason: str
    asking: tuple[Permission, ...] = ()
    coverage: Coverage = Coverage()
    """How far its changes to files could be undone."""
    confinement: Confinement = "none"
    """Where a command will run if it is approved."""


class Decision(Struct, frozen=True):
    """The answer to an approval. `note` reaches the model; `action` is the user's own revision of the call."""

    allow: bool
    note: str = ""
    action: Action | None = None
    confinement: Confinement = "none"


class Approver(Protocol):
    """Whoever answers for the human."""

    async def approve(self, approval: Approval) -> Decision: ...

    async def ask(self, question: str, choices: Sequence[str]) -> str | None:
        """The user's answer, or None if they give none."""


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
