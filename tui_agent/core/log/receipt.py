"""The receipt: what a turn really did, folded from its steps."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from tui_agent.core.action import Check
from tui_agent.core.changes import FileChange
from tui_agent.core.events import ApprovalResult, CommandRun, FileTotal, Receipt, StepApproval, ToolResult
from tui_agent.core.log.transcript import ToolStep


def receipt(steps: Sequence[ToolStep], files: Sequence[FileChange]) -> Receipt:
    """The receipt for these steps, which are in order. `files` has their net change to each path."""
    changed = [(step.number, step.result.changes) for step in steps if step.result and step.result.changes]
    approval = [(step, step.approval) for step in steps if step.approval and _is_notable(step, step.approval)]
    approvals = [
        (j.allowed, StepApproval(step.number, step.call.name, step.target, j.by, j.remedy)) for step, j in approval
    ]
    # A log or a database that a test writes does not make an earlier test's result stale.
    edits = [number for number, changes in changed if not all(file.ignored for file in changes.files)]
    commands = [
        (step.target, step.result)
        for step in steps
        if step.kind == "execute" and step.result and step.approval and step.approval.allowed
    ]
    return Receipt(
        files=tuple(_total(file) for file in sorted(files, key=lambda file: file.ignored) if _differs(file)),
        allowed=tuple(approval for allowed, approval in approvals if allowed),
        denied=tuple(approval for allowed, approval in approvals if not allowed),
        last_command=_run(*commands[-1], edits) if commands else None,
        gaps=tuple(dict.fromkeys(gap for _, changes in changed for gap in changes.gaps)),
        checks=_checks(commands, edits),
    )


def _checks(commands: Sequence[tuple[str, ToolResult]], edits: list[int]) -> tuple[CommandRun, ...]:
    """The latest run of each check, and each failed one that no later run covers."""
    runs = []
    later: list[Check] = []
    for command, result in reversed(commands):
        run = _run(command, result, edits)
        for check in result.checks:
            reruns = [other for other in later if other.name == check.name]
            if not any(run.passed or _covers(rerun, check) for rerun in reruns):
                runs.append(run)
                break
        later += result.checks
    return tuple(reversed(runs))


def _covers(rerun: Check, check: Check) -> bool:
    """Whether `rerun` checks at least what `check` did."""
    return (
        (rerun.folder, rerun.options) == (check.folder, check.options)
        and set(rerun.filters) <= set(check.filters)
        and all(any(map(PurePosixPath(path).is_relative_to, rerun.paths)) for path in check.paths)
    )


def _is_notable(step: ToolStep, approval: ApprovalResult) -> bool:
    """A read-only command is no risk, and the user knows who allowed their own."""
    return not approval.allowed or not (approval.confinement == "read-only" or step.by_user)


def _run(command: str, result: ToolResult, edits: list[int]) -> CommandRun:
    """`edits` are the steps that changed files."""
    edited_later = any(step > result.step for step in edits)
    edited_itself = result.step in edits and any(check.outdated for check in result.checks)
    return CommandRun(
        command,
        result.exit_code,
        stale=edited_later or edited_itself,
        failed_stages=result.failed_stages,
        hidden=any(check.hidden for check in result.checks),
    )


def _differs(file: FileChange) -> bool:
    """Whether a path that is or was a file ends up different, as far as can be told."""
    states = [state for state in (file.before, file.after) if state and state.kind != "folder"]
    return bool(states) and (file.before != file.after or not states[0].digest)


def _total(file: FileChange) -> FileTotal:
    if file.before and file.after:
        return FileTotal(file.path, "changed", file.added, file.removed)
    return FileTotal(file.path, "created" if file.after else "deleted", file.added, file.removed)
