"""Deciding whether one call may run: deny rules, hooks, the policy and the user, in that order."""

from functools import partial
from typing import Any

from msgspec import Struct

from tui_agent.core import prompts
from tui_agent.core.action import Action, Confinement, Permission, Rehearsal, Risk, RunContext, files_of
from tui_agent.core.approval import Approval, Decision, ToolUse
from tui_agent.core.changes import Checkpoint, Footprint
from tui_agent.core.errors import AgentError
from tui_agent.core.events import ApprovalRequest, ApprovalResult, ToolCall
from tui_agent.core.log.transcript import ToolStep
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.policy.policy import Ruling
from tui_agent.core.tool import Traits


class Denied(AgentError):
    """A call may not run. The message is its result."""


class Permit(Struct, frozen=True, kw_only=True):
    """What may run, where, and what the model should hear besides the result."""

    use: ToolUse
    confinement: Confinement
    remark: str
    checkpoint: Checkpoint | None


class Gate:
    """Lets one call through, or raises `Denied`. Either way the log says who decided."""

    def __init__(self, runtime: Runtime, step: ToolStep, traits: Traits, arguments: dict[str, Any]) -> None:
        self._runtime = runtime
        self._policy = runtime.policy
        self._step = step
        self._tool = step.call.name
        self._traits = traits
        self._arguments = arguments
        self._hook_context = ""
        self._told_of_store = False

    async def admit(self, action: Action, approved: bool = False) -> Permit:
        """`approved` is for a call that the user typed themselves."""
        runtime = self._runtime
        await self._screen(action)
        if approved:
            return self._allow(action, Ruling("run", "user"), await self._checkpoint(action, "none"))
        ruling = self._policy.judge(self._tool, action)
        if ruling.answer == "ask" and runtime.approver:
            async with runtime.asking:
                # An earlier answer may have added a rule while this call waited for its turn.
                ruling = self._policy.judge(self._tool, action)
                if ruling.answer == "ask":
                    return await self._ask(action, ruling)
        if ruling.answer == "refuse":
            raise self._deny(ruling, "Refused: plan mode changes nothing. Propose this in your plan.")
        if ruling.answer == "run":
            checkpoint = await self._checkpoint(action, ruling.confinement)
            if not (checkpoint and checkpoint.store_problem) or self._policy.yolo:
                return self._allow(action, ruling, checkpoint)
            checkpoint.abandon()
            ruling = self._uncaptured(checkpoint, ruling.confinement)
        async with runtime.asking:
            return await self._ask(action, ruling)

    async def _screen(self, action: Action) -> None:
        """Show the call in the log, and apply what not even the user's approval overrides."""
        step, runtime = self._step, self._runtime
        called = ToolCall(
            step=step.number,
            call=step.call,
            target=action.target,
            diff=runtime.redact(action.edit.diff) if action.edit else "",
            kind=self._traits.kind,
            keep_result=self._traits.keep_result,
            parent=step.parent,
        )
        runtime.log.append(called)
        if rule := self._policy.forbidding(self._tool, action):
            ruling = Ruling("refuse", "rule", rules=(rule,))
            raise self._deny(ruling, f"Denied by the user's rule {rule}. {prompts.NO_WORKAROUND}")
        hooked = await runtime.hooks.before_tool(self._use(action))
        self._hook_context = hooked.context
        if hooked.objection:
            raise self._deny(Ruling("refuse", "hook"), f"Blocked by the user's hook: {hooked.objection}")

    async def _ask(self, action: Action, ruling: Ruling) -> Permit:
        step, runtime = self._step, self._runtime
        if not runtime.approver:
            said = f"it {ruling.reason} and nobody is here to approve. The user can allow it with {ruling.remedy}"
            raise self._deny(
                Ruling("refuse", "nobody", remedy=ruling.remedy), f"Denied: {said}. {prompts.NO_WORKAROUND}"
            )
        runtime.log.append(ApprovalRequest(step.number, ruling.reason, parent=step.parent))
        approval = await self._approval(action, ruling)
        decision = await runtime.approver.approve(approval)
        note = f"The user says: {decision.note}" if decision.note else ""
        if not decision.allow:
            self._policy.refused.update(
                file.paths[0] for file in files_of(action.permissions) if file.access == "write"
            )
            message = f"The user denied this call. {prompts.NO_WORKAROUND} {note}"
            raise self._deny(Ruling("refuse", "user"), message.strip())
        if action.edit:
            self._policy.refused.discard(action.edit.path)
        if decision.action and decision.action is not action:
            action = decision.action
            await self._screen(action)
        self._remember(decision, action)
        confinement = ruling.confinement if decision.confinement == "none" else decision.confinement
        if decision.rules and confinement == "none":
            confinement = self._policy.confinement_by_rules(self._tool, action)
        checkpoint = await self._checkpoint(action, confinement)
        if checkpoint and checkpoint.store_problem and not approval.coverage.obstacle and not self._told_of_store:
            checkpoint.abandon()  # they approved a step that could be undone
            return await self._ask(action, self._uncaptured(checkpoint, confinement))
        return self._allow(action, Ruling("run", "user", confinement=confinement), checkpoint, note)

    async def _approval(self, action: Action, ruling: Ruling) -> Approval:
        async def revise(text: str) -> Approval:
            assert action.revise
            return await self._approval(await action.revise(text), ruling)

        suggested = ruling.confinement
        if suggested == "none" and action.fits_sandbox and not self._is_run_outside(action):
            suggested = "workspace"
        only_edits = all(permission.risk is Risk.EDIT for permission in ruling.asking)
        path = action.edit.path if action.edit else None
        return Approval(
            step=self._step.number,
            tool=self._tool,
            arguments=self._use(action).arguments,
            action=action,
            reason=ruling.reason,
            asking=ruling.asking,
            coverage=await self._runtime.checkpoints.coverage(path, action.footprint),
            confinement=ruling.confinement,
            suggested_confinement=suggested,
            offered_rules=self._policy.offers(self._tool, action, confined=suggested != "none"),
            offered_mode="edits" if self._policy.mode == "ask" and only_edits else None,
            would_allow=lambda rules: self._policy.would_allow(rules, self._tool, action),
            revise=revise if action.revise else None,
            rehearse=partial(self._rehearse, action) if action.rehearse else None,
        )

    async def _rehearse(self, action: Action) -> Rehearsal:
        """The user may have changed the command since it was screened."""
        assert action.rehearse
        if rule := self._policy.forbidding(self._tool, action):
            raise AgentError(f"Your rule {rule} denies this command.")
        if action.revision and (hooked := await self._runtime.hooks.before_tool(self._use(action))).objection:
            raise AgentError(f"Your hook blocks this command: {hooked.objection}")
        return await action.rehearse(RunContext(self._step.number, "workspace"))

    def _uncaptured(self, checkpoint: Checkpoint, confinement: Confinement) -> Ruling:
        """The question for a step whose checkpoint could not be saved."""
        self._told_of_store = True
        permission = Permission(Risk.OUTSIDE, reason=f"could not be undone ({checkpoint.store_problem})")
        return Ruling("ask", confinement=confinement, asking=(permission,), remedy="--yolo")

    def _is_run_outside(self, action: Action) -> bool:
        """Whether the user has chosen their own shell for every program in the command."""
        return bool(action.programs) and set(action.programs) <= set(self._runtime.grants.outside_programs())

    def _remember(self, decision: Decision, action: Action) -> None:
        if decision.remember_confinement:
            self._runtime.grants.set_outside(action.programs, outside=decision.confinement == "none")
        for rule in decision.rules:
            self._runtime.grants.grant(rule, decision.scope)
        if decision.mode:
            self._runtime.set_mode(decision.mode)

    async def _checkpoint(self, action: Action, confinement: Confinement) -> Checkpoint | None:
        runtime = self._runtime
        if action.edit:
            path = action.edit.path
            # A hook that runs after the edit, such as a formatter, may write anywhere.
            hooked = runtime.hooks.watches(self._tool) and path.is_relative_to(self._policy.rules.root)
            return await runtime.checkpoints.take(path, Footprint(writes=(path,)) if hooked else None)
        if action.footprint and confinement != "read-only":
            return await runtime.checkpoints.take(footprint=action.footprint)
        return None

    def _use(self, action: Action) -> ToolUse:
        revised = action.revision.arguments if action.revision else {}
        return ToolUse(f"step_{self._step.number}", self._tool, self._arguments | revised, action)

    def _allow(self, action: Action, ruling: Ruling, checkpoint: Checkpoint | None, note: str = "") -> Permit:
        if ruling.decider:
            self._record(ruling)
        remarks = (action.revision.note if action.revision else "", note, self._hook_context)
        remark = "\n".join(filter(None, remarks))
        return Permit(use=self._use(action), confinement=ruling.confinement, remark=remark, checkpoint=checkpoint)

    def _deny(self, ruling: Ruling, message: str) -> Denied:
        self._record(ruling)
        return Denied(f"{message}\n{self._hook_context}".strip())

    def _record(self, ruling: Ruling) -> None:
        result = ApprovalResult(
            step=self._step.number,
            allowed=ruling.answer == "run",
            by=_in_words(ruling),
            confinement=ruling.confinement,
            remedy=ruling.remedy,
            decider=ruling.decider,
            parent=self._step.parent,
        )
        self._runtime.log.append(result)


def _in_words(ruling: Ruling) -> str:
    if ruling.decider == "rule":
        rules = ", ".join(map(str, ruling.rules))
        return f"rule {rules}" if ruling.answer == "run" else f"deny rule {rules}"
    words = {"user": "you", "hook": "a hook", "yolo": "--yolo", "sandbox": "read-only sandbox", "nobody": "default"}
    return words.get(ruling.decider or "", f"{ruling.decider} mode")
