"""Undo as front ends get it."""

from contextlib import suppress
from functools import partial

from tui_agent.agent.project import Project
from tui_agent.agent.slot import TaskSlot
from tui_agent.core.errors import AgentError
from tui_agent.core.events import UndoResult
from tui_agent.core.log.log import Log
from tui_agent.store import conversations
from tui_agent.undo.undo import Restore, Undo

__all__ = ["AgentUndo", "Restore", "latest_to_undo"]

SEARCHED = 50
"""How many of the newest conversations are searched for something to take back."""


class AgentUndo(Undo):
    """Previews at any time, but writes only while no turn runs."""

    def __init__(self, log: Log, project: Project, slot: TaskSlot) -> None:
        super().__init__(log, project.checkpointer)
        self._slot = slot

    async def apply(self, restore: Restore) -> UndoResult:
        return await self._slot.run(partial(super().apply, restore))


def latest_to_undo(project: Project, redo: bool) -> str:
    """The conversation whose changes, or whose undo, came last. A newer one may only have asked a question."""
    newest = 0.0, "latest"
    for path in conversations.paths(project.home)[:SEARCHED]:
        if path.stat().st_mtime < newest[0] - 1:
            break
        with suppress(AgentError):
            log = Log(conversations.read(path)[0])
            undo = Undo(log, project.checkpointer)
            parts = (undo.redo() if redo else undo.turn()).parts
            when = log.transcript.undos[-1].at if redo else max(log.transcript.steps[n].started for n, _ in parts)
            newest = max(newest, (when, path.stem))
    return newest[1]
