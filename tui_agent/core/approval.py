"""Questions for the human, and their answers."""

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from tui_agent.core.action import Action, Confinement, Need
from tui_agent.core.changes import Coverage


class Approval(Struct, frozen=True):
    """A call that waits for a yes or a no."""

    step: int
    tool: str
    arguments: dict[str, Any]
    action: Action
    reason: str
    asking: tuple[Need, ...] = ()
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
