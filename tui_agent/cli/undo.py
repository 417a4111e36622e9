"""`tui-agent undo`: preview, ask, take back."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from tui_agent.agent.agent import Agent
from tui_agent.agent.project import Project
from tui_agent.agent.undo import Restore, latest_to_undo
from tui_agent.cli.progress import say
from tui_agent.core.errors import AgentError
from tui_agent.core.text import count, visible
from tui_agent.reports.labels import OVERLAPPED, UNEXPLAINED


class FileChoice(Struct, frozen=True, kw_only=True):
    """The files to leave out of an undo, and the last copies to put in."""

    keep: Sequence[str] = ()
    keep_marked: bool = False
    include: Sequence[str] = ()


def take_back(root: Path, name: str | None, step: int | None, redo: bool, yes: bool, choice: FileChoice) -> int:
    """Return the exit code: 1 if there was a conflict, or nothing was changed."""
    project = Project(root, {}, run_tool_files=False)
    if name is None:
        name = "latest" if step is not None else latest_to_undo(project, redo)
    agent = Agent(workspace=project, resume=name)
    try:
        restore = _planned(agent, step, redo, choice)
        say(f"{restore.title} of {agent.id}: {agent.transcript.title}")
        _preview(restore, diff=not yes)
        if not yes and not _agreed():
            return 1
        undone = asyncio.run(agent.undo.apply(restore))
    finally:
        asyncio.run(agent.close())
    for gap in undone.changes.gaps:
        if gap not in restore.gaps:
            say(gap, "error")
    files = sum(any(state and state.kind != "folder" for state in (c.before, c.after)) for c in undone.changes.files)
    print(f"{'Redid' if redo else 'Undid'} changes to {count(files, 'file')}.")
    return 1 if undone.conflicts or not undone.changes.files else 0


def _planned(agent: Agent, step: int | None, redo: bool, choice: FileChoice) -> Restore:
    if redo:
        restore = agent.undo.redo()
    elif step is None:
        restore = agent.undo.turn()
    else:
        restore = agent.undo.step(step)
    if choice == FileChoice():
        return restore
    keep, include = _labels(agent, choice.keep), _labels(agent, choice.include)
    if choice.keep_marked:
        keep += restore.unexplained
    return agent.undo.choose(restore, keep, include)


def _preview(restore: Restore, diff: bool) -> None:
    if diff:
        print(visible(restore.diff), end="", flush=True)
    for file in restore.files:
        if file.unexplained:
            say(f"{file.action:>9}  {file.path}  ({UNEXPLAINED})", "warning")
        else:
            say(f"{file.action:>9}  {file.path}")
    for path, reason in restore.kept_paths.items():
        say(f"     keep  {path}: {reason}", "warning")
    for conflict in restore.conflicts:
        say(f" conflict  {conflict.path}: {conflict.why}", "error")
    for gap in restore.gaps:
        say(f"Not covered: {gap}", "warning")
    if restore.overlapped:
        say(OVERLAPPED, "warning")
    if restore.unexplained and diff:
        say("To leave files out, add --keep PATH, or --keep-marked for all that the command does not name.", "muted")
    if steps := sorted({file.step for file in restore.kept if file.path not in restore.selection.keep}):
        say(f"To take back a kept file all the same: tui-agent undo --step {steps[-1]} --include PATH", "muted")


def _labels(agent: Agent, paths: Sequence[str]) -> list[str]:
    """Paths as the preview shows them, from the workspace."""
    workspace = agent.project.workspace
    return [workspace.label(Path(os.path.normpath(workspace.root / path))) for path in paths]


def _agreed() -> bool:
    if not sys.stdin.isatty():
        raise AgentError("Nothing was changed: there is no terminal to ask on. Add --yes to go ahead.")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
