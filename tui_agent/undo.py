"""Undo, redo and the net diff, worked out from a conversation's log and the checkpoint store."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from tui_agent.core.changes import Changes, FileChange, by_path
from tui_agent.core.errors import AgentError
from tui_agent.core.events import Noted, Returned, Undone
from tui_agent.core.log import Log
from tui_agent.core.steps import ToolStep
from tui_agent.core.text import one_line
from tui_agent.core.waiting import see_through
from tui_agent.store.blobs import StoreError
from tui_agent.workspace.checkpoints import Checkpointer
from tui_agent.workspace.git import head
from tui_agent.workspace.restore import Conflict, FileRestore, Plan, carry_out, load
from tui_agent.workspace.snapshot import some
from tui_agent.workspace.versions import Clash, describe, revert

StepPath = tuple[int, str]
"""A step and one path that it changed. The path "" stands for whatever it did that was not captured."""

_FILE_TOOLS = ("write_file", "edit_file")
_NAMED_TO_MODEL = 20


class Restore(Struct, frozen=True):
    """The preview of an undo or a redo. Apply even one with no `files`, so that the next undo goes further back."""

    title: str
    files: tuple[FileRestore, ...]
    conflicts: tuple[Conflict, ...]
    gaps: tuple[str, ...]
    parts: frozenset[StepPath]
    redo: bool
    undos: int
    """How many undos and redos the log held when this was planned."""

    @property
    def diff(self) -> str:
        return "".join(file.diff for file in self.files)


class Undo:
    """Takes back steps. Planning changes nothing, and raises `AgentError` if there is nothing to do."""

    def __init__(self, log: Log, checkpointer: Checkpointer) -> None:
        self._log = log
        self._workspace, self._blobs = checkpointer.workspace, checkpointer.blobs

    def turn(self) -> Restore:
        """The latest turn that has changes left, less the user's own `!` commands."""
        steps = [step for step in self._steps() if not step.by_user]
        if not (pending := self._pending(steps)):
            raise AgentError("Nothing to undo: no turn has changes left in the workspace's files.")
        turn = pending[-1].turn
        return self._undo(f"Undo turn {turn}", [step for step in steps if step.turn == turn])

    def step(self, number: int) -> Restore:
        """One step."""
        if number not in self._log.transcript.steps:
            raise AgentError(f"There is no step {number}.")
        steps = self._log.transcript.tool_steps([number])
        if not self._pending(steps):
            why = "is already undone" if any(map(_parts, steps)) else "changed no file in the workspace"
            raise AgentError(f"Step {number} {why}.")
        return self._undo(f"Undo step {number}", steps)

    def since(self, turn: int) -> Restore:
        """Every step from the start of `turn` on."""
        steps = [step for step in self._steps() if step.turn >= turn]
        if not self._pending(steps):
            raise AgentError(f"Nothing to undo: no file changes are left from turn {turn} on.")
        return self._undo(f"Undo from turn {turn} on", steps)

    def redo(self) -> Restore:
        """The return of the latest undo that has not been redone."""
        if not (undos := self._fold()[1]):
            raise AgentError("Nothing to redo.")
        changes, parts = undos[-1]
        return self._restore(f"Redo {_numbers(sorted({number for number, _ in parts}))}", changes, parts, redo=True)

    async def apply(self, restore: Restore) -> Undone:
        """Write what was previewed, and log it. A file that has changed since the preview becomes a conflict."""
        if restore.undos != len(self._log.transcript.undos):
            raise AgentError("This preview is out of date. Ask for it again.")
        # Not a task, which the end of the program would cancel while its thread went on writing.
        writing = asyncio.get_running_loop().run_in_executor(None, self._write, restore)
        return await see_through(writing, self._record)

    def diff(self, steps: Iterable[int] | None = None) -> str:
        """The net unified diff of `steps`, or of the whole conversation with its undos. Secret files are only named."""
        wanted = None if steps is None else set(steps)
        changes = [
            change
            for event in list(self._log.events)
            if isinstance(event, Returned | Undone) and event.changes
            if wanted is None or (isinstance(event, Returned) and event.step in wanted)
            for change in event.changes.files
        ]
        return "".join(self._net_diff(path, history) for path, history in sorted(by_path(changes).items()))

    def _net_diff(self, path: str, history: Sequence[FileChange]) -> str:
        try:
            after = load(self._blobs, history[-1].after)
            try:  # so that what the user did between two steps does not show as ours
                before = revert(after, history, lambda state: load(self._blobs, state))
            except Clash:
                before = load(self._blobs, history[0].before)
        except Clash as clash:
            return f"File {one_line(path)} differs, but {clash}\n"
        return describe(before, after, path, self._workspace.is_hidden(self._workspace.root / path))

    def _steps(self) -> list[ToolStep]:
        return self._log.transcript.tool_steps(sorted(self._log.transcript.steps))

    def _pending(self, steps: Iterable[ToolStep]) -> list[ToolStep]:
        undone = self._fold()[0]
        return [step for step in steps if _parts(step) - undone]

    def _fold(self) -> tuple[set[StepPath], list[tuple[Sequence[FileChange], set[StepPath]]]]:
        """The parts that are undone now, and the stack of undos that can be redone: what each wrote and took back."""
        undone: set[StepPath] = set()
        stack: list[tuple[Sequence[FileChange], set[StepPath]]] = []
        for event in list(self._log.transcript.undos):
            left = set(event.conflicts)
            steps = self._log.transcript.tool_steps(event.steps)
            parts = {part for step in steps for part in _parts(step) if part[1] not in left}
            if not event.redo:
                stack += [(event.changes.files, parts - undone)] if event.changes.files else []
                undone |= parts
            elif stack:
                changes, taken = stack.pop()
                undone -= taken & parts
                stack += [([change for change in changes if change.path in left], taken - parts)] if left else []
        return undone, stack

    def _undo(self, title: str, steps: list[ToolStep]) -> Restore:
        parts = {part for step in steps for part in _parts(step)} - self._fold()[0]
        changes = [change for step in steps for change in _changes(step).files if (step.number, change.path) in parts]
        return self._restore(title, changes, parts, self._gaps(steps))

    def _restore(
        self,
        title: str,
        changes: Sequence[FileChange],
        parts: set[StepPath],
        gaps: Sequence[str] = (),
        redo: bool = False,
    ) -> Restore:
        commands = {step.number for step in self._steps() if _is_command(step)}
        try:
            plan = Plan(self._workspace, self._blobs, by_path(changes), {p for n, p in parts if n in commands})
        except StoreError as error:
            raise AgentError(f"Cannot {title.lower()}: {error}.") from None
        gaps = [*gaps, *([f"Folders that hold other things stay: {some(plan.kept_folders)}."] * any(plan.kept_folders))]
        conflicts = tuple(Conflict(*item) for item in sorted(plan.conflicts.items()))
        undos = len(self._log.transcript.undos)
        return Restore(title, tuple(plan.files), conflicts, tuple(gaps), frozenset(parts), redo, undos)

    def _gaps(self, steps: list[ToolStep]) -> list[str]:
        """What undoing `steps` leaves as it is."""
        numbers: defaultdict[str, list[int]] = defaultdict(list)
        for step in steps:
            for gap in _gaps(step):
                numbers[gap].append(step.number)
        gaps = [f"{_numbers(found).capitalize()}: {gap}" for gap, found in numbers.items()]
        now = head(self._workspace.root)
        if any(_changes(step).files and _changes(step).head != now for step in steps):
            gaps.append("Git's HEAD has moved since. Only files are put back: commits, branches and the index stay.")
        return gaps

    def _write(self, restore: Restore) -> Undone:
        try:
            changes, failed = carry_out(self._workspace, self._blobs, restore.files)
        except StoreError as error:
            raise AgentError(f"Nothing was changed, because the files could not be saved first: {error}.") from None
        conflicts = dict(restore.conflicts) | failed
        done = {number for number, path in restore.parts if path and path not in conflicts}
        stuck = {number for number, path in restore.parts if path in conflicts} - done
        steps = sorted({number for number, _ in restore.parts} - stuck)
        whys = tuple(f"{one_line(path)} was left as it is: {why}." for path, why in sorted(conflicts.items()))
        made = Changes(tuple(changes), whys + restore.gaps, head(self._workspace.root))
        return Undone(tuple(steps), made, tuple(sorted(conflicts)), restore.redo)

    def _record(self, event: Undone) -> None:
        self._log.append(event)
        if event.changes.files:
            self._log.append(Noted("undo", _note(event)))


def _changes(step: ToolStep) -> Changes:
    return (step.result and step.result.changes) or Changes()


def _is_command(step: ToolStep) -> bool:
    return not step.diff and step.call.name not in _FILE_TOOLS


def _is_unknown(step: ToolStep) -> bool:
    """Whether it was allowed to do something risky and never reported back, as after a crash."""
    return step.status in ("unknown", "running") and (step.judged is not None or step.by_user)


def _parts(step: ToolStep) -> set[StepPath]:
    changes = _changes(step)
    paths = [change.path for change in changes.files] + [""] * bool(changes.gaps or _is_unknown(step))
    return {(step.number, path) for path in paths}


def _gaps(step: ToolStep) -> list[str]:
    if _is_unknown(step):
        return ["The outcome is unknown, so any changes stay."]
    changes, judged = _changes(step), step.judged
    unconfined = step.by_user if judged is None else judged.allowed and judged.confinement == "none"
    if unconfined and (step.call.name == "shell" or (changes.files and _is_command(step))):
        return [*changes.gaps, "Anything done outside the workspace stays, such as installs and pushes."]
    return list(changes.gaps)


def _numbers(numbers: list[int]) -> str:
    return f"step{'s' * (len(numbers) != 1)} {some(numbers, 5)}"


def _note(event: Undone) -> str:
    """What the model must know, lest it go on believing that its changes are there."""
    groups = defaultdict(list)
    for change in event.changes.files:
        name = "Recreated" if not change.before else "Changed" if change.after else "Removed"
        groups[name].append(change.path)
    groups["Left as they were"] = list(event.conflicts)
    lists = "".join(f" {name}: {some(paths, _NAMED_TO_MODEL)}." for name, paths in groups.items() if paths)
    what = "restored the changes that they had undone" if event.redo else "undid earlier file changes"
    return f"The user {what}.{lists} Read these again before editing them."
