"""`tui-agent undo`: preview, ask, take back."""

import asyncio
import os
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from tui_agent.agent.conversation import Conversation
from tui_agent.cli.progress import say
from tui_agent.core.errors import AgentError
from tui_agent.core.log.log import Log
from tui_agent.core.text import count, visible
from tui_agent.reports.labels import OVERLAPPED, UNEXPLAINED
from tui_agent.store import conversations
from tui_agent.undo.checkpoints import Checkpointer
from tui_agent.undo.undo import Restore, Undo
from tui_agent.workspace.paths import Workspace

SEARCHED = 50
"""How many of the newest conversations are searched for something to take back."""


class FileChoice(Struct, frozen=True, kw_only=True):
    """The files to leave out of an undo, and the last copies to put in."""

    keep: Sequence[str] = ()
    keep_marked: bool = False
    include: Sequence[str] = ()


def take_back(root: Path, name: str | None, step: int | None, redo: bool, yes: bool, choice: FileChoice) -> int:
    """Return the exit code: 1 if there was a conflict, or nothing was changed."""
    checkpointer = Checkpointer(Workspace(root))

    def plan(undo: Undo) -> Restore:
        return undo.redo() if redo else undo.turn() if step is None else undo.step(step)

    if name is None:
        name = "latest" if step is not None else _newest_with(root, checkpointer, redo)
    with closing(Conversation.resume(name, root)) as conversation:
        undo = Undo(conversation.log, checkpointer)
        restore = plan(undo)
        if choice != FileChoice():
            keep, include = ([_label(root, path) for path in paths] for paths in (choice.keep, choice.include))
            restore = undo.choose(restore, keep + (restore.unexplained if choice.keep_marked else []), include)
        say(f"{restore.title} of {conversation.id}: {conversation.log.transcript.title}")
        _preview(restore, diff=not yes)
        if not yes and not _agreed():
            return 1
        undone = asyncio.run(undo.apply(restore))
    for gap in undone.changes.gaps:
        if gap not in restore.gaps:
            say(gap, "error")
    files = sum(any(state and state.kind != "folder" for state in (c.before, c.after)) for c in undone.changes.files)
    print(f"{'Redid' if redo else 'Undid'} changes to {count(files, 'file')}.")
    return 1 if undone.conflicts or not undone.changes.files else 0


def _newest_with(root: Path, checkpointer: Checkpointer, redo: bool) -> str:
    """The conversation whose changes, or whose undo, came last. A newer one may only have asked a question."""
    newest = 0.0, "latest"
    for path in conversations.paths(root)[:SEARCHED]:
        if path.stat().st_mtime < newest[0] - 1:
            break
        with suppress(AgentError):
            log = Log(conversations.read(path)[0])
            undo = Undo(log, checkpointer)
            parts = (undo.redo() if redo else undo.turn()).parts
            when = log.transcript.undos[-1].at if redo else max(log.transcript.steps[n].started for n, _ in parts)
            newest = max(newest, (when, path.stem))
    return newest[1]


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


def _label(root: Path, path: str) -> str:
    """A path as the preview shows it, from the workspace."""
    return Workspace(root).label(Path(os.path.normpath(root / path)))


def _agreed() -> bool:
    if not sys.stdin.isatty():
        raise AgentError("Nothing was changed: there is no terminal to ask on. Add --yes to go ahead.")
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
