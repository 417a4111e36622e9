"""Judging an action, and asking the human where the policy says so."""

from typing import Any

from msgspec import Struct

from tui_agent.core import prompts
from tui_agent.core.action import Action, Confinement, Need, Risk
from tui_agent.core.approval import Approval
from tui_agent.core.changes import Checkpoint, Footprint
from tui_agent.core.errors import AgentError
from tui_agent.core.events import Asked, Called, Judged
from tui_agent.core.hooks import ToolUse
from tui_agent.core.policy import Ruling
from tui_agent.core.runtime import Runtime
from tui_agent.core.steps import ToolStep


class Denied(AgentError):
    """A call may not run. The message is its result."""


class Leave(Struct, frozen=True):
    """What may run, how, and what the model should hear besides the result."""

    use: ToolUse
    confinement: Confinement = "none"
    remark: str = ""
    checkpoint: Checkpoint | None = None


class Gate:
    """Lets one call through, or raises `Denied`. Either way the log says who decided."""

    def __init__(self, runtime: Runtime, step: ToolStep, arguments: dict[str, Any]) -> None:
        self._runtime = runtime
        self._step = step
        self._tool = step.call.name
        self._arguments = arguments
        self._hook_context = ""

    async def admit(self, action: Action, approved: bool = False) -> Leave:
        """`approved` is for a call that the user typed themselves."""
        runtime = self._runtime
        await self._screen(action)
        if approved:
            return self._allow(action, "you", await self._checkpoint(action, "none"))
        ruling = runtime.policy.judge(self._tool, action)
        if ruling.answer == "ask" and runtime.approver:
            async with runtime.asking:
                # An earlier answer may have added a rule while this call waited for its turn.
                ruling = runtime.policy.judge(self._tool, action)
                if ruling.answer == "ask":
                    return await self._ask(action, ruling)
        if ruling.answer == "refuse":
            raise self._deny(ruling.by, "Refused: plan mode changes nothing. Propose this in your plan.", ruling.remedy)
        if ruling.answer == "run":
            checkpoint = await self._checkpoint(action, ruling.confinement)
            if not (checkpoint and checkpoint.store_problem) or runtime.policy.yolo:
                return self._allow(action, ruling.by, checkpoint, ruling.confinement)
            checkpoint.abandon()
            need = Need(Risk.OUTSIDE, reason=f"could not be undone ({checkpoint.store_problem})")
            ruling = Ruling("ask", confinement=ruling.confinement, asking=(need,), remedy="--yolo")
        async with runtime.asking:
            return await self._ask(action, ruling)

    async def _checkpoint(self, action: Action, confinement: Confinement) -> Checkpoint | None:
        runtime = self._runtime
        if action.edit:
            path = action.edit.path
            # A hook that runs after the edit, such as a formatter, may write anywhere.
            hooked = runtime.hooks.watches(self._tool) and path.is_relative_to(runtime.policy.rules.root)
            return await runtime.checkpoints.take(path, Footprint(writes=(path,)) if hooked else None)
        if action.footprint and confinement != "read-only":
            return await runtime.checkpoints.take(footprint=action.footprint)
        return None

    async def _screen(self, action: Action) -> None:
        """Show the call in the log, and apply what not even the user's approval overrides."""
        step, runtime = self._step, self._runtime
        diff = runtime.redact(action.edit.diff) if action.edit else ""
        runtime.log.append(Called(step.number, step.call, action.target, diff, parent=step.parent))
        if rule := runtime.policy.forbidding(self._tool, action):
            raise self._deny(f"deny rule {rule}", f"Denied by the user's rule {rule}. {prompts.NO_WORKAROUND}")
        hooked = await runtime.hooks.before_tool(self._use(action))
        self._hook_context = hooked.context
        if hooked.objection:
            raise self._deny("a hook", f"Blocked by the user's hook: {hooked.objection}")

    def _use(self, action: Action) -> ToolUse:
        return ToolUse(f"step_{self._step.number}", self._tool, self._arguments, action)

    async def _ask(self, action: Action, ruling: Ruling) -> Leave:
        step, runtime = self._step, self._runtime
        if not runtime.approver:
            said = f"it {ruling.reason} and nobody is here to approve. The user can allow it with {ruling.remedy}"
            raise self._deny("default", f"Denied: {said}. {prompts.NO_WORKAROUND}", ruling.remedy)
        runtime.log.append(Asked(step.number, ruling.reason, parent=step.parent))
        path = action.edit.path if action.edit else None
        approval = Approval(
            step=step.number,
            tool=self._tool,
            arguments=self._arguments,
            action=action,
            reason=ruling.reason,
            asking=ruling.asking,
            coverage=await runtime.checkpoints.coverage(path, action.footprint),
            confinement=ruling.confinement,
        )
        decision = await runtime.approver.approve(approval)
        note = f"The user says: {decision.note}" if decision.note else ""
        if not decision.allow:
            runtime.policy.refused.update(need.paths[0] for need in action.needs if need.access == "write")
            raise self._deny("you", f"The user denied this call. {prompts.NO_WORKAROUND} {note}".strip())
        runtime.policy.refused -= {path}
        if decision.action and decision.action is not action:
            action = decision.action
            if not action.edit:
                self._arguments = self._arguments | {"command": action.preview}
                note = f"The user changed the command to: {action.preview}\n{note}".strip()
            await self._screen(action)
        confinement = ruling.confinement if decision.confinement == "none" else decision.confinement
        return self._allow(action, "you", await self._checkpoint(action, confinement), confinement, note)

    def _allow(
        self, action: Action, by: str, checkpoint: Checkpoint | None, confinement: Confinement = "none", note: str = ""
    ) -> Leave:
        if by:
            self._runtime.log.append(Judged(self._step.number, True, by, confinement, parent=self._step.parent))
        return Leave(self._use(action), confinement, f"{note}\n{self._hook_context}".strip(), checkpoint)

    def _deny(self, by: str, message: str, remedy: str = "") -> Denied:
        self._runtime.log.append(Judged(self._step.number, False, by, remedy=remedy, parent=self._step.parent))
        return Denied(f"{message}\n{self._hook_context}".strip())
