"""The parts that a conversation's main agent and its sub-agents share."""

import asyncio
from collections.abc import Callable
from typing import Literal

from msgspec import Struct, field

from tui_agent.core.approval import Approver, Grants, Hooks
from tui_agent.core.attachments import AttachmentStore
from tui_agent.core.changes import Checkpoints
from tui_agent.core.errors import AgentError
from tui_agent.core.events import ModeChange
from tui_agent.core.log.log import Log
from tui_agent.core.loop.limits import Budget
from tui_agent.core.model import Model
from tui_agent.core.policy.policy import MODES, Policy

Role = Literal["main", "small", "fallback"]


class Runtime(Struct, kw_only=True):
    """`models` always has a main one by the time a turn runs. With no `approver`, what would ask is denied."""

    log: Log
    policy: Policy
    checkpoints: Checkpoints
    grants: Grants
    attachments: AttachmentStore
    models: dict[Role, Model]
    budget: Budget = field(default_factory=Budget)
    hooks: Hooks = field(default_factory=Hooks)
    approver: Approver | None = None
    redact: Callable[[str], str] = str
    stub_results: bool = True
    max_retries: int = 5
    given_up: set[str] = set()
    """The models that the fallback stands in for until this turn ends."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a question is before the user, so that they get one at a time."""

    def begin_turn(self) -> None:
        """Forget what holds for only one turn."""
        self.budget.begin_turn()
        self.policy.refused.clear()
        self.given_up.clear()
        self.asking = asyncio.Lock()

    def set_mode(self, mode: str) -> None:
        """Put `mode` in force, and in the log."""
        if mode not in MODES:
            raise AgentError(f"There is no mode called {mode}. Choose from: {', '.join(MODES)}.")
        if mode != self.policy.mode:
            self.policy.mode = mode
            self.log.append(ModeChange(mode))

    def model(self, role: Role) -> Model:
        """The model that now does the work of `role`."""
        model = self.models.get(role) or self.models["main"]
        return self.models["fallback"] if model.name in self.given_up else model
