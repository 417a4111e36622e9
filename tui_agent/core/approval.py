"""Who has a say in a call besides the policy: the user, and their hooks."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from tui_agent.core.action import Action, Confinement, Permission, Rehearsal
from tui_agent.core.changes import Coverage
from tui_agent.core.events import Mode

RuleScope = Literal["conversation", "folder"]


class Approval(Struct, frozen=True, kw_only=True):
    """A call that waits for a yes or a no, with all that an approver needs to offer the other answers."""

    step: int
    tool: str
    arguments: dict[str, Any]
    action: Action
    reason: str
    asking: tuple[Permission, ...]
    coverage: Coverage
    """How far its changes to files could be undone."""
    confinement: Confinement
    """Where a command runs if the decision does not say."""
    suggested_confinement: Confinement
    """Where to offer to run it: in the sandbox if it fits, unless the user has chosen otherwise for its programs."""
    offered_rules: tuple[str, ...]
    """The narrowest allow rules that would let this call run unasked."""
    offered_mode: Mode | None
    """A mode that would let calls of this kind run unasked, if one is worth offering."""
    would_allow: Callable[[Sequence[str]], bool]
    """Whether these allow rules cover the call."""
    revise: Callable[[str], Awaitable["Approval"]] | None
    """The same approval for the user's own text in place of the file's new content, or of the command."""
    rehearse: Callable[[], Awaitable[Rehearsal]] | None
    """Runs the command over a throwaway copy of the workspace."""


class Decision(Struct, frozen=True):
    """The answer to an approval. `note` reaches the model; `action` is that of a revised approval."""

    allow: bool
    note: str = ""
    action: Action | None = None
    confinement: Confinement = "none"
    remember_confinement: bool = False
    """Suggest this `confinement` for the command's programs from now on, in this folder."""
    rules: tuple[str, ...] = ()
    """Allow rules to grant from now on, in `scope`."""
    scope: RuleScope = "conversation"
    mode: Mode | None = None
    """A mode to switch to."""


class Grants(Protocol):
    """Keeps what the user has decided for later calls."""

    def grant(self, text: str, scope: RuleScope) -> None:
        """Add an allow rule."""

    def outside_programs(self) -> list[str]:
        """The programs that the user runs in their own shell, not in the sandbox."""

    def set_outside(self, programs: Sequence[str], outside: bool) -> None: ...


class Approver(Protocol):
    """Whoever answers for the human."""

    async def approve(self, approval: Approval) -> Decision: ...

    async def ask(self, question: str, choices: Sequence[str]) -> str | None:
        """The user's answer, or None if they give none."""


Approve = Callable[[Approval], bool | Decision | Awaitable[bool | Decision]]


class CallbackApprover:
    """An approver made of one function, sync or async. It answers no questions."""

    def __init__(self, approve: Approve) -> None:
        self._approve = approve

    async def approve(self, approval: Approval) -> Decision:
        answer = self._approve(approval)
        answer = await answer if inspect.isawaitable(answer) else answer
        return answer if isinstance(answer, Decision) else Decision(answer is True)

    async def ask(self, question: str, choices: Sequence[str]) -> None:
        return None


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
