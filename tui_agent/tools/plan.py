"""The `plan` tool: a checklist that the user sees, and that outlives compaction."""

from tui_agent.core.action import Action, Output, RunContext
from tui_agent.core.events import PlanUpdate
from tui_agent.core.log.log import Log
from tui_agent.core.text import one_line
from tui_agent.core.tool import tool


@tool
async def plan(log: Log, steps: list[str], done: int = 0) -> Action:
    """Show the user a checklist for a task of 3+ steps. Call again with all the steps as you go; `done` counts the
    finished ones."""
    done = min(max(done, 0), len(steps))
    marks = ["x"] * done + [">"] + [" "] * len(steps)

    async def run(context: RunContext) -> Output:
        log.append(
            PlanUpdate("\n".join(f"[{mark}] {one_line(step)}" for mark, step in zip(marks, steps, strict=False)))
        )
        return Output("Checklist updated.", summary=f"{done}/{len(steps)}")

    return Action(run, steps[done] if done < len(steps) else "all done")
