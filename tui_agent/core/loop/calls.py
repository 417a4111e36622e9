"""Running tool calls: prepare, pass the gate, run. Every call ends with exactly one result."""

import asyncio
import json
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from tui_agent.core import prompts
from tui_agent.core.action import Confinement, Output, RunContext
from tui_agent.core.changes import Changes
from tui_agent.core.errors import Stop, ToolError, describe
from tui_agent.core.events import (
    ApprovalRequest,
    Fragment,
    RequestFailed,
    Status,
    ToolCall,
    ToolResult,
    UserNotice,
)
from tui_agent.core.log.log import Log
from tui_agent.core.log.transcript import ModelStep, ToolStep
from tui_agent.core.loop.gate import Denied, Gate, Permit
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.model import Call
from tui_agent.core.shield import uncancellable
from tui_agent.core.text import RESULT_LIMIT, clip, one_line
from tui_agent.core.tool import Tool

MOST_AT_ONCE = 8


class CallRunner:
    """Runs calls to `tools`."""

    def __init__(self, runtime: Runtime, tools: Sequence[Tool]) -> None:
        self._runtime = runtime
        self._log = runtime.log
        self._tools = {tool.name: tool for tool in tools}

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
        self._log.append(ToolCall(number, call, kind="other"))
        (step,) = self._log.transcript.tool_steps([number])
        await self.run(step, approved)

    async def run(self, step: ToolStep, approved: bool = False) -> None:
        arguments: dict[str, Any] = {}
        try:
            tool, arguments = self._tool(step.call.name), _arguments(step.call)
            action = await tool.prepare(arguments)
            permit = await Gate(self._runtime, step, tool.traits, arguments).admit(action, approved)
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
            output = await permit.use.action.run(self._run_context(step, permit.confinement))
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

    def _run_context(self, step: ToolStep, confinement: Confinement) -> RunContext:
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
            tool = self._tools.get(step.call.name)
            kind = tool.traits.kind if tool else "other"
            self._log.append(ToolCall(step.number, step.call, target, kind=kind, parent=step.parent))
        self._finish(step, "failed", output)

    def _finish(self, step: ToolStep, status: Status, output: Output, changes: Changes | None = None) -> None:
        whole = self._runtime.redact(output.text)
        text = clip(whole, RESULT_LIMIT) if whole.strip() else prompts.NO_OUTPUT
        # A model that saw a file with a part cut out or blanked does not know it well enough to overwrite it.
        view = output.view if text == output.text or not whole.strip() else None
        changes = changes if changes and (changes.files or changes.gaps or changes.made) else None
        result = ToolResult(
            step=step.number,
            status=status,
            text=text,
            summary=output.summary,
            exit_code=output.exit_code,
            sight=view,
            changes=changes,
            failed_stages=output.failed_stages,
            checks=output.checks,
            attachments=tuple(map(self._runtime.attachments.add, output.media)),
            parent=step.parent,
        )
        self._log.append(result)

    def _reads(self, step: ToolStep) -> bool:
        return step.call.name in self._tools and self._tools[step.call.name].traits.read_only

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
