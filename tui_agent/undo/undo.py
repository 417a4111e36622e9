"""Undo, redo and the net diff, worked out from a conversation's log and the checkpoint store."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.changes import Changes, FileChange, by_path
from tui_agent.core.errors import AgentError
from tui_agent.core.events import KeptFile, ModelNote, ToolResult, UndoResult
from tui_agent.core.log.log import Log
from tui_agent.core.log.transcript import ToolStep, Transcript
from tui_agent.core.shield import uncancellable
from tui_agent.core.text import one_line, some
from tui_agent.undo.blobs import StoreError
from tui_agent.undo.checkpoints import Checkpointer
from tui_agent.undo.last_copies import StepPath
from tui_agent.undo.merge import ConflictError
from tui_agent.undo.net import net_versions
from tui_agent.undo.restore import Conflict, FileRestore, Plan, Selection, carry_out
from tui_agent.workspace.git import head
from tui_agent.workspace.versions import describe

_NAMED_TO_MODEL = 20


class Restore(Struct, frozen=True, kw_only=True):
    """The preview of an undo or a redo. Apply even one with no `files`, so that the next undo goes further back."""

    title: str
    steps: dict[int, Changes]
    """The changes to take back, by step."""
    parts: frozenset[StepPath]
    redo: bool = False
    selection: Selection = Selection()
    files: tuple[FileRestore, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    kept: tuple[KeptFile, ...] = ()
    gaps: tuple[str, ...] = ()
    undos: int = 0
    """How many undos and redos the log held when this was planned."""

    @property
    def kept_paths(self) -> dict[str, str]:
        """The paths that are left out on purpose, each with the reason."""
        return {file.path: file.reason for file in sorted(self.kept, key=lambda file: file.path)}

    @property
    def unexplained(self) -> list[str]:
        """The files whose change may be the user's own, or another agent's."""
        return [file.path for file in self.files if file.unexplained]

    @property
    def overlapped(self) -> bool:
        return any(changes.overlapped for changes in self.steps.values())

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
        steps = [step for step in self._log.transcript.calls() if not step.by_user]
        if not (pending := self._pending(steps)):
            raise AgentError("Nothing to undo: no turn has changes left in the workspace's files.")
        turn = pending[-1].turn
        return self._undo(f"Undo turn {turn}", [step for step in steps if step.turn == turn])

    def step(self, number: int) -> Restore:
        """One step, with the files that an earlier undo left out."""
        step = self._log.transcript.step(number)
        steps = [step] if isinstance(step, ToolStep) else []
        if not any(_parts(step) - self._history().undone for step in steps):
            why = "is already undone" if any(map(_parts, steps)) else "changed no file in the workspace"
            raise AgentError(f"Step {number} {why}.")
        return self._undo(f"Undo step {number}", steps, afresh=True)

    def since(self, turn: int) -> Restore:
        """Every step from the start of `turn` on."""
        steps = [step for step in self._log.transcript.calls() if step.turn >= turn]
        if not self._pending(steps):
            raise AgentError(f"Nothing to undo: no file changes are left from turn {turn} on.")
        return self._undo(f"Undo from turn {turn} on", steps)

    def redo(self) -> Restore:
        """The return of the latest undo that has not been redone."""
        if not (undos := self._history().redoable):
            raise AgentError("Nothing to redo.")
        changes, parts = undos[-1]
        title = f"Redo {_numbers(sorted({number for number, _ in parts}))}"
        return self._planned(
            Restore(title=title, steps={0: Changes(tuple(changes))}, parts=frozenset(parts), redo=True)
        )

    def choose(self, restore: Restore, keep: Iterable[str] = (), include: Iterable[str] = ()) -> Restore:
        """The same preview with more paths left out, or put in. A folder stands for all that is below it."""
        paths = {change.path for changes in restore.steps.values() for change in changes.files}
        kept, included = _at_or_below(keep, paths), _at_or_below(include, paths)
        old = restore.selection
        selection = replace(old, keep=(old.keep - included) | kept, include=(old.include | included) - kept)
        return self._planned(replace(restore, selection=selection))

    async def apply(self, restore: Restore) -> UndoResult:
        """Write what was previewed, and log it. A file that has changed since the preview becomes a conflict."""
        if restore.undos != len(self._log.transcript.undos):
            raise AgentError("This preview is out of date. Ask for it again.")
        # Not a task, which the end of the program would cancel while its thread went on writing.
        writing = asyncio.get_running_loop().run_in_executor(None, self._write, restore)
        return await uncancellable(writing, self._record)

    def diff(self, steps: Iterable[int] | None = None) -> str:
        """The net unified diff of `steps`, or of the whole conversation with its undos. Secret files are only named."""
        wanted = None if steps is None else set(steps)
        changes = [
            change
            for event in list(self._log.events)
            if isinstance(event, ToolResult | UndoResult) and event.changes
            if wanted is None or (isinstance(event, ToolResult) and event.step in wanted)
            for change in event.changes.files
        ]
        return "".join(self._net_diff(path, history) for path, history in sorted(by_path(changes).items()))

    def _net_diff(self, path: str, history: Sequence[FileChange]) -> str:
        try:
            before, after = net_versions(self._blobs, history)
        except ConflictError as clash:
            return f"File {one_line(path)} differs, but {clash}\n"
        return describe(before, after, path, self._workspace.is_hidden(self._workspace.root / path))

    def _pending(self, steps: Iterable[ToolStep]) -> list[ToolStep]:
        history = self._history()
        return [step for step in steps if _parts(step) - history.undone - history.passed_over]

    def _history(self) -> "_UndoHistory":
        history = _UndoHistory()
        for event in list(self._log.transcript.undos):
            history.add(event, self._log.transcript)
        return history

    def _undo(self, title: str, steps: list[ToolStep], afresh: bool = False) -> Restore:
        history = self._history()
        parts = {part for step in steps for part in _parts(step)} - history.undone
        left = {}
        for step in steps:
            files = tuple(change for change in step.changes.files if (step.number, change.path) in parts)
            left[step.number] = replace(step.changes, files=files)
        selection = Selection(earlier={} if afresh else history.kept)
        return self._planned(Restore(title=title, steps=left, parts=frozenset(parts), selection=selection))

    def _planned(self, restore: Restore) -> Restore:
        """`restore`, with what it would do to the files as they are now."""
        commands = {step.number for step in self._log.transcript.calls() if _is_command(step)}
        by_command = {path for number, path in restore.parts if number in commands}
        try:
            plan = Plan(self._workspace, self._blobs, restore.steps, by_command, restore.selection)
        except StoreError as error:
            raise AgentError(f"Cannot {restore.title.lower()}: {error}.") from None
        gaps = self._gaps(self._log.transcript.tool_steps(restore.steps))
        if plan.kept_folders:
            gaps.append(f"Folders that hold other things stay: {some(plan.kept_folders)}.")
        return replace(
            restore,
            files=tuple(plan.files),
            conflicts=tuple(Conflict(*item) for item in sorted(plan.conflicts.items())),
            kept=tuple(KeptFile(number, path, why) for (number, path), why in sorted(plan.kept.items())),
            gaps=tuple(gaps),
            undos=len(self._log.transcript.undos),
        )

    def _gaps(self, steps: list[ToolStep]) -> list[str]:
        """What undoing `steps` leaves as it is."""
        numbers: defaultdict[str, list[int]] = defaultdict(list)
        for step in steps:
            for gap in _gaps(step):
                numbers[gap].append(step.number)
        gaps = [f"{_numbers(found).capitalize()}: {gap}" for gap, found in numbers.items()]
        now = head(self._workspace.root)
        if any(step.changes.files and step.changes.head != now for step in steps):
            gaps.append("Git's HEAD has moved since. Only files are put back: commits, branches and the index stay.")
        return gaps

    def _write(self, restore: Restore) -> UndoResult:
        try:
            changes, failed = carry_out(self._workspace, self._blobs, restore.files)
        except StoreError as error:
            raise AgentError(f"Nothing was changed, because the files could not be saved first: {error}.") from None
        conflicts = dict(restore.conflicts) | failed
        kept = {(file.step, file.path) for file in restore.kept}
        left = {part for part in restore.parts if part[1] in conflicts or part in kept}
        written = {change.path for change in changes}
        stuck = {number for number, _ in left} - {number for number, path in restore.parts - left if path in written}
        steps = sorted({number for number, _ in restore.parts} - stuck)
        whys = tuple(f"{one_line(path)} was left as it is: {why}." for path, why in sorted(conflicts.items()))
        made = Changes(tuple(changes), whys + restore.gaps, head(self._workspace.root))
        return UndoResult(tuple(steps), made, tuple(sorted(conflicts)), restore.redo, restore.kept)

    def _record(self, event: UndoResult) -> None:
        self._log.append(event)
        if event.changes.files:
            self._log.append(ModelNote("undo", _note(event)))


class _UndoHistory:
    """What a conversation's undos and redos add up to."""

    def __init__(self) -> None:
        self.undone: set[StepPath] = set()
        self.passed_over: set[StepPath] = set()
        """What is left of the steps from which an undo kept files. Undoing a turn does not come back to it."""
        self.kept: dict[StepPath, str] = {}
        self.redoable: list[tuple[Sequence[FileChange], set[StepPath]]] = []
        """The undos that can be redone, latest last: what each wrote, and what it took back."""

    def add(self, event: UndoResult, transcript: Transcript) -> None:
        conflicts = set(event.conflicts)

        def parts_of(numbers: Iterable[int]) -> set[StepPath]:
            steps = transcript.tool_steps(numbers)
            return {part for step in steps for part in _parts(step) if part[1] not in conflicts}

        parts = parts_of(event.steps)
        if not event.redo:
            kept = {(file.step, file.path): file.reason for file in event.kept}
            self.kept |= kept
            if event.changes.files:
                self.redoable.append((event.changes.files, parts - kept.keys() - self.undone))
            self.undone |= parts - kept.keys()
            self.passed_over |= parts_of({file.step for file in event.kept})
        elif self.redoable:
            changes, taken = self.redoable.pop()
            kept_paths = {file.path for file in event.kept}
            self.undone -= {part for part in taken & parts if part[1] not in kept_paths}
            self.passed_over = {part for part in self.passed_over if part[0] not in event.steps}
            self.kept = {part: reason for part, reason in self.kept.items() if part in self.passed_over}
            if conflicts:
                self.redoable.append(([change for change in changes if change.path in conflicts], taken - parts))


def _at_or_below(tops: Iterable[str], paths: set[str]) -> set[str]:
    below = defaultdict(list)
    for path in paths:
        for top in (path, *map(str, PurePosixPath(path).parents)):
            below[top].append(path)
    found: set[str] = set()
    for top in tops:
        if top not in below:
            raise AgentError(f"{one_line(top)} is not among the files that this would change.")
        found.update(below[top])
    return found


def _is_command(step: ToolStep) -> bool:
    return step.kind != "edit"


def _is_unknown(step: ToolStep) -> bool:
    """Whether it was allowed to do something risky and never reported back, as after a crash."""
    return step.status in ("unknown", "running") and (step.approval is not None or step.by_user)


def _parts(step: ToolStep) -> set[StepPath]:
    """The path "" stands for whatever the step did that was not captured."""
    parts = {(step.number, change.path) for change in step.changes.files}
    if step.changes.gaps or _is_unknown(step):
        parts.add((step.number, ""))
    return parts


def _gaps(step: ToolStep) -> list[str]:
    if _is_unknown(step):
        return ["The outcome is unknown, so any changes stay."]
    changes, approval = step.changes, step.approval
    unconfined = step.by_user if approval is None else approval.allowed and approval.confinement == "none"
    if unconfined and (step.kind == "execute" or (changes.files and _is_command(step))):
        return [*changes.gaps, "Anything done outside the workspace stays, such as installs and pushes."]
    return list(changes.gaps)


def _numbers(numbers: list[int]) -> str:
    noun = "step" if len(numbers) == 1 else "steps"
    return f"{noun} {some(numbers, 5)}"


def _note(event: UndoResult) -> str:
    """What the model must know, lest it go on believing that its changes are there."""
    groups = defaultdict(list)
    for change in event.changes.files:
        if not change.before:
            groups["Recreated"].append(change.path)
        elif change.after:
            groups["Changed"].append(change.path)
        else:
            groups["Removed"].append(change.path)
    groups["Left as they were"] = sorted({*event.conflicts, *(file.path for file in event.kept)})
    lists = "".join(f" {name}: {some(paths, _NAMED_TO_MODEL)}." for name, paths in groups.items() if paths)
    what = "restored the changes that they had undone" if event.redo else "undid earlier file changes"
    return f"The user {what}.{lists} Read these again before editing them."
