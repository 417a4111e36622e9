"""The memory tool."""

import asyncio
from collections.abc import Callable
from typing import Literal

from tui_agent.core.action import Action, Output, Permission, Risk, RunContext
from tui_agent.core.errors import AgentError, ToolError
from tui_agent.core.text import count, one_line
from tui_agent.core.tool import tool
from tui_agent.memory.memories import Memories, Scope, checked

SEARCH_TOKENS = 1_000


@tool.prepare()
def memory(
    memories: Memories,
    action: Literal["save", "search", "forget"],
    text: str = "",
    scope: Scope = "folder",
    id: int = 0,
) -> Action:
    """Notes kept across conversations. Save one lasting fact or preference as text, search by text, forget by id."""
    try:
        if action == "search":
            return _search(memories, text)
        return _save(memories, checked(text), scope) if action == "save" else _forget(memories, id)
    except AgentError as error:
        raise ToolError(f"{error} Search first to find its id." if action == "forget" else str(error)) from None


def _search(memories: Memories, query: str) -> Action:
    if not query.strip():
        raise ToolError("Give the words to search for in `text`.")

    async def run(context: RunContext) -> Output:
        found = await memories.recall(query, SEARCH_TOKENS)
        lines = [f"id {note.id} ({note.scope}): {note.text}" for note in found] or ["No memory matches."]
        return Output("\n".join([*lines, memories.problem]).strip(), summary=count(len(found), "note"))

    return Action(run, f"search {one_line(query)}")


def _save(memories: Memories, text: str, scope: Scope) -> Action:
    reason = f"saves a memory for {'every' if scope == 'user' else 'this'} folder"
    return _write("save", text, reason, lambda: f"Saved as id {memories.add(text, scope).id}.")


def _forget(memories: Memories, id: int) -> Action:
    def forget() -> str:
        memories.delete(id)
        return "Forgotten."

    return _write("forget", memories.get(id).text, "deletes a memory", forget)


def _write(verb: str, text: str, reason: str, work: Callable[[], str]) -> Action:
    async def run(context: RunContext) -> Output:
        try:
            return Output(await asyncio.to_thread(work))
        except AgentError as error:
            raise ToolError(str(error)) from None

    return Action(
        run,
        target=f"{verb} {one_line(text)}",
        permissions=(Permission(Risk.OUTSIDE, subject=verb, reason=reason, pattern=verb),),
        preview=text,
        undo_hint="/memory can change it later",
    )
