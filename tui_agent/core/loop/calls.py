"""Running tool calls: prepare, judge, ask, checkpoint, run. Every call ends with exactly one result."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core import prompts
from tui_agent.core.action import Action, Confinement, Output, Permission, Risk, RunContext
from tui_agent.core.approval import Approval, ToolUse
from tui_agent.core.changes import Changes, Checkpoint, Footprint
from tui_agent.core.errors import AgentError, Stop, ToolError, describe
from tui_agent.core.events import (
    ApprovalRequest,
    ApprovalResult,
    Fragment,
    RequestFailed,
    Status,
    ToolCall,
    ToolResult,
    UserNotice,
)
from tui_agent.core.log.log import Log
from tui_agent.core.log.transcript import ModelStep, ToolStep
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.model import Call
from tui_agent.core.policy.policy import Ruling
from tui_agent.core.shield import uncancellable
from tui_agent.core.text import RESULT_LIMIT, clip, one_line
from tui_agent.core.tool import Tool


class Denied(AgentError):
    """A call may not run. The message is its result."""


class Permit(Struct, frozen=True):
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

    async def admit(self, action: Action, approved: bool = False) -> Permit:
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
            permission = Permission(Risk.OUTSIDE, reason=f"could not be undone ({checkpoint.store_problem})")
            ruling = Ruling("ask", confinement=ruling.confinement, asking=(permission,), remedy="--yolo")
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
        runtime.log.append(ToolCall(step.number, step.call, action.target, diff, parent=step.parent))
        if rule := runtime.policy.forbidding(self._tool, action):
            raise self._deny(f"deny rule {rule}", f"Denied by the user's rule {rule}. {prompts.NO_WORKAROUND}")
        hooked = await runtime.hooks.before_tool(self._use(action))
        self._hook_context = hooked.context
        if hooked.objection:
            raise self._deny("a hook", f"Blocked by the user's hook: {hooked.objection}")

    def _use(self, action: Action) -> ToolUse:
        return ToolUse(f"step_{self._step.number}", self._tool, self._arguments, action)

    async def _ask(self, action: Action, ruling: Ruling) -> Permit:
        step, runtime = self._step, self._runtime
        if not runtime.approver:
            said = f"it {ruling.reason} and nobody is here to approve. The user can allow it with {ruling.remedy}"
            raise self._deny("default", f"Denied: {said}. {prompts.NO_WORKAROUND}", ruling.remedy)
        runtime.log.append(ApprovalRequest(step.number, ruling.reason, parent=step.parent))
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
            runtime.policy.refused.update(
                permission.paths[0] for permission in action.permissions if permission.access == "write"
            )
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
    ) -> Permit:
        if by:
            self._runtime.log.append(ApprovalResult(self._step.number, True, by, confinement, parent=self._step.parent))
        return Permit(self._use(action), confinement, f"{note}\n{self._hook_context}".strip(), checkpoint)

    def _deny(self, by: str, message: str, remedy: str = "") -> Denied:
        self._runtime.log.append(ApprovalResult(self._step.number, False, by, remedy=remedy, parent=self._step.parent))
        return Denied(f"{message}\n{self._hook_context}".strip())


MOST_AT_ONCE = 8


class CallRunner:
    """Runs calls to `tools`."""

    def __init__(self, runtime: Runtime, tools: Mapping[str, Tool]) -> None:
        self._runtime = runtime
        self._log = runtime.log
        self._tools = tools

    async def run_reply(self, reply: ModelStep) -> None:
        """Run a reply's calls in order, except that neighbouring reads run together."""
        steps = reply.tools
        if reply.reply and reply.reply.cut_off:
            self._fail(steps[-1], Output(prompts.CUT_OFF_CALL, summary="cut off"), {})
            steps = steps[:-1]
        for together, group in groupby(steps, self._reads):
            batch = list(group)
            if together and len(batch) > 1:
                await self._run_together(batch)
            else:
                for step in batch:
                    await self.run(step)

    async def run_own(self, call: Call, approved: bool = False) -> None:
        """Run a call that the user made."""
        number = self._log.next_step
        self._log.append(ToolCall(number, call))
        (step,) = self._log.transcript.tool_steps([number])
        await self.run(step, approved)

    async def run(self, step: ToolStep, approved: bool = False) -> None:
        arguments: dict[str, Any] = {}
        try:
            tool, arguments = self._tool(step.call.name), _arguments(step.call)
            permit = await Gate(self._runtime, step, arguments).admit(await tool.prepare(arguments), approved)
        except Denied as denial:
            self._finish(step, "denied", Output(str(denial)))
        except (Exception, SystemExit) as error:
            self._fail(step, Output(describe(error)), arguments)
        else:
            await self._perform(step, permit)

    async def _run_together(self, steps: Sequence[ToolStep]) -> None:
        slots = asyncio.Semaphore(MOST_AT_ONCE)

        async def run(step: ToolStep) -> None:
            async with slots:
                await self.run(step)

        async with asyncio.TaskGroup() as group:
            for step in steps:
                group.create_task(run(step))

    async def _perform(self, step: ToolStep, permit: Permit) -> None:
        status: Status = "cancelled"
        output, feedback = None, ""
        try:
            output = await permit.use.action.run(self._job(step, permit.confinement))
            status = "failed" if output.failed else "ok"
            if not output.failed:
                feedback = await self._runtime.hooks.after_tool(permit.use, output.text)
        except (Exception, SystemExit) as error:
            status, output = "failed", Output(describe(error))
        finally:
            output = output or Output(f"{step.output}\n{prompts.STOPPED}".strip())
            output = replace(output, text="\n".join(filter(None, (permit.remark, output.text, feedback))))
            if permit.checkpoint:  # even Esc waits for this: without the changes, the step could not be undone
                await uncancellable(permit.checkpoint.changes(), partial(self._finish, step, status, output))
            else:
                self._finish(step, status, output)
        if output.stop:
            raise Stop("denied", output.stop)

    def _job(self, step: ToolStep, confinement: Confinement) -> RunContext:
        runtime = self._runtime

        def stream(text: str) -> None:
            self._log.append(Fragment(step.number, "output", runtime.redact(text), parent=step.parent))

        async def ask(question: str, choices: Sequence[str]) -> str | None:
            if not runtime.approver:
                return None
            self._log.append(ApprovalRequest(step.number, question, parent=step.parent))
            return await runtime.approver.ask(question, choices)

        def warn(text: str) -> None:
            self._log.append(UserNotice(text, "warning"))

        return RunContext(step=step.number, confinement=confinement, stream=stream, ask=ask, warn=warn)

    def _fail(self, step: ToolStep, output: Output, arguments: dict[str, Any]) -> None:
        """End a call that never ran. With no action to name its target, its first argument does."""
        if not step.target:
            target = one_line(str(next(iter(arguments.values()), "")))
            self._log.append(ToolCall(step.number, step.call, target, parent=step.parent))
        self._finish(step, "failed", output)

    def _finish(self, step: ToolStep, status: Status, output: Output, changes: Changes | None = None) -> None:
        whole = self._runtime.redact(output.text)
        text = clip(whole, RESULT_LIMIT) if whole.strip() else prompts.NO_OUTPUT
        # A model that saw a file with a part cut out or blanked does not know it well enough to overwrite it.
        sight = output.sight if text == output.text or not whole.strip() else None
        changes = changes if changes and (changes.files or changes.gaps) else None
        result = ToolResult(
            step=step.number,
            status=status,
            text=text,
            summary=output.summary,
            exit_code=output.exit_code,
            sight=sight,
            changes=changes,
            failed_stages=output.failed_stages,
            checks=output.checks,
            parent=step.parent,
        )
        self._log.append(result)

    def _reads(self, step: ToolStep) -> bool:
        return step.call.name in self._tools and self._tools[step.call.name].read_only

    def _tool(self, name: str) -> Tool:
        if name not in self._tools:
            raise ToolError(f"There is no tool named {name!r}. Use one of: {', '.join(self._tools)}.")
        return self._tools[name]


def close_open_steps(log: Log, crashed: bool = False) -> None:
    """Give every unfinished step its ending. After a crash, a call that had begun may or may not have taken effect."""
    for step in [step for step in log.transcript.steps.values() if step.open]:
        if isinstance(step, ModelStep):
            log.append(RequestFailed(step.number, "cancelled", "the program ended", parent=step.parent))
        elif crashed and (step.status == "running" or step.approval):
            log.append(ToolResult(step.number, "unknown", prompts.UNKNOWN, "outcome unknown", parent=step.parent))
        else:
            log.append(ToolResult(step.number, "cancelled", prompts.NOT_RUN, "not run", parent=step.parent))


def _arguments(call: Call) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError) as error:
        advice = "Send the call again as one JSON object; if it was cut off, send less at a time."
        raise ToolError(f"Not run: the arguments are not valid JSON ({error}). {advice}") from None
    if not isinstance(arguments, dict | None):
        raise ToolError('Not run: the arguments must be one JSON object, such as {"name": "value"}.')
    return arguments or {}
