"""The `plan` tool: a checklist that the user sees, and that outlives compaction."""

from tui_agent.core.action import Action, Output, RunContext
from tui_agent.core.events import PlanItem, PlanStatus, PlanUpdate
from tui_agent.core.log.log import Log
from tui_agent.core.text import one_line
from tui_agent.core.tool import tool

_MARKS = {"completed": "x", "in_progress": ">", "pending": " "}


@tool.prepare()
async def plan(log: Log, steps: list[str], done: int = 0) -> Action:
    """Show the user a checklist for a task of 3+ steps. Call again with all the steps as you go; `done` counts the
    finished ones."""
    done = min(max(done, 0), len(steps))
    items = tuple(PlanItem(one_line(step), _status(number, done)) for number, step in enumerate(steps))

    async def run(context: RunContext) -> Output:
        log.append(PlanUpdate("\n".join(f"[{_MARKS[item.status]}] {item.text}" for item in items), items=items))
        return Output("Checklist updated.", summary=f"{done}/{len(steps)}")

    return Action(run, steps[done] if done < len(steps) else "all done")


def _status(number: int, done: int) -> PlanStatus:
    if number < done:
        return "completed"
    return "in_progress" if number == done else "pending"
