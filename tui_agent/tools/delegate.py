"""The `delegate` tool: a read-only sub-agent with a fresh context."""

from collections.abc import Sequence

from tui_agent.core import prompts
from tui_agent.core.action import Action, Output, RunContext
from tui_agent.core.events import UserPrompt
from tui_agent.core.log.transcript import Step
from tui_agent.core.loop.loop import Loop
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.text import count, one_line
from tui_agent.core.tool import Tool, tool


@tool.prepare(read_only=True)
async def delegate(runtime: Runtime, system: str, tools: Sequence[Tool], task: str) -> Action:
    """Have a read-only sub-agent explore and report, to keep wide searches out of your context. It sees only `task`,
    so say all it needs. Several calls run side by side."""

    async def run(context: RunContext) -> Output:
        log = runtime.log
        log.append(UserPrompt(task, parent=context.step))
        report = await Loop(runtime, f"{system}\n\n{prompts.DELEGATE}", lambda: tools, context.step).work()
        steps = sum(isinstance(entry, Step) for entry in log.transcript.threads[context.step].entries)
        return Output(report, summary=count(steps, "step"))

    return Action(run, one_line(task.strip().partition("\n")[0]))
