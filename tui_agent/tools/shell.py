"""The shell tool."""

import asyncio
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.action import Action, Check, Confinement, FailedStage, Output, Rehearsal, Revision, RunContext
from tui_agent.core.errors import ToolError
from tui_agent.core.text import RESULT_LIMIT, count, one_line, some
from tui_agent.core.tool import tool
from tui_agent.shell.analysis.assess import Restorable, assess
from tui_agent.shell.capture import Capture
from tui_agent.shell.sandbox.sandbox import Confined, Invocation, Sandbox
from tui_agent.workspace.paths import Workspace

MAX_COMMAND = 100_000  # bytes; Linux takes at most 128 KiB in one argument
MAX_TIMEOUT = 3_600

_ROOM_FOR_HINTS = 2_000
_RETRY_OUTSIDE = " If so, retry with outside_sandbox."
_LEAVE, _KEEP, _REMOVE = "Leave it, and stop so that I can look", "Keep it, and go on", "Move it out of the workspace"
_CHECK_IT = "It is still there. If it is not yours, remove it before you run anything in that folder."
_NO_TERMINAL = re.compile(
    r"not a (tty|terminal)|no tty|/dev/tty|terminal (is required|prompts disabled)|inappropriate ioctl|EOFError"
    r"|empty commit message|opening terminal",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"read-only file system|permission denied|operation not permitted|resource busy|network is unreachable"
    r"|name resolution|resolve host|connection refused|(could not|couldn't|failed to|cannot) connect|dns error"
    r"|ENOTFOUND|EAI_AGAIN|EROFS|not a git repository|bad object|command not found|value too large|^bwrap: ",
    re.IGNORECASE,
)


class Shell(Struct, frozen=True):
    """What the shell tool works with. `restorable` says whether a checkpoint would capture all of a path."""

    workspace: Workspace
    sandbox: Sandbox
    environment: dict[str, str]
    restorable: Restorable


@tool.prepare(kind="execute")
async def shell(host: Shell, command: str, timeout: float = 120, outside_sandbox: bool = False) -> Action:
    """Run a bash command in the workspace; timeout is in seconds. Each call is a fresh shell with no stdin or terminal,
    and background processes end with it, so start a server and test it in one command. It may run in a sandbox with no
    network that writes only to the workspace and a $TMPDIR that lasts one call; set outside_sandbox if it needs more.
    Use the file tools to read, search and edit.
    """
    _check(command, timeout)
    assessment = await assess(command, host.sandbox, host.restorable, outside_sandbox)

    async def run(context: RunContext) -> Output:
        unexplained: list[Path] = []
        try:
            output = (await _execute(host, command, timeout, context, context.confinement, unexplained.extend)).output
            output = _with_checks(output, assessment.checks)
            return await _review(host.sandbox, unexplained, output, context) if unexplained else output
        except BaseException:
            if unexplained:
                context.warn(f"{_appeared(host.workspace, unexplained)} {_CHECK_IT}")
            raise

    async def revise(edited: str) -> Action:
        action: Action = await shell(host, edited, timeout, outside_sandbox)
        return replace(action, revision=Revision({"command": edited}, f"The user changed the command to: {edited}"))

    rehearsable = not outside_sandbox and await host.sandbox.can_rehearse()
    return Action(
        run,
        target=command,
        permissions=assessment.permissions,
        preview=command,
        command=command,
        fits_sandbox=assessment.fits_sandbox,
        programs=assessment.programs,
        warning=assessment.warning,
        footprint=assessment.footprint,
        revise=revise,
        rehearse=partial(_execute, host, command, timeout, where="rehearsal") if rehearsable else None,
    )


def _check(command: str, timeout: float) -> None:
    if not command.strip():
        raise ToolError("The command is empty.")
    if re.search(r"[\0\ud800-\udfff]", command):
        raise ToolError(r"The command holds a NUL or invalid Unicode. Write such bytes as escapes, as in printf '\0'.")
    if len(command.encode()) > MAX_COMMAND:
        raise ToolError(f"The command is over {MAX_COMMAND:,} bytes. Put it in a file with write_file and run that.")
    if not 0 < timeout <= MAX_TIMEOUT:
        raise ToolError(f"timeout is in seconds: more than 0 and at most {MAX_TIMEOUT}.")


def _with_checks(output: Output, checks: tuple[Check, ...]) -> Output:
    output = replace(output, checks=checks)
    if hidden := [check.name for check in checks if check.hidden]:
        hint = f"[The inner shell hides the exit code of `{hidden[0]}`, so its result is unknown. Run it directly.]"
        summary = output.summary if output.failed else "result unknown"
        return replace(output, text=f"{output.text}\n{hint}", failed=True, summary=summary)
    return output


async def _execute(
    host: Shell,
    command: str,
    timeout: float,
    context: RunContext,
    where: Confinement | Literal["rehearsal"],
    on_unexplained: Callable[[list[Path]], None] = lambda paths: None,
) -> Rehearsal:
    from tui_agent.shell.stages import StageWatcher

    capture = Capture(context.stream)
    with await asyncio.to_thread(StageWatcher, command) as watcher:
        argv = [host.workspace.bash, "-c", "--", command]
        process = Invocation(argv, host.environment, timeout, capture.add, watcher.descriptors, watcher.environment)
        try:
            ended = await _start(host, process, where, on_unexplained)
        finally:
            capture.close()
        text = (await asyncio.to_thread(capture.text, RESULT_LIMIT - _ROOM_FOR_HINTS)).rstrip("\n")
        stages = await asyncio.to_thread(watcher.failures, text, capture.lines)
    code = ended.exit.code
    hints = [_stage_hint(stage) for stage in stages]
    hints += [*_hints(text, ended, timeout), *(_sandbox_hints(text, ended, stages) if where != "none" else ())]
    if where == "rehearsal":  # the user reads this one, and has the exit code and a key of their own beside it
        hints = [hint.removesuffix(_RETRY_OUTSIDE) for hint in hints if not hint.startswith("exit code")]
        text = text or "(no output)"
    output = Output(
        text="\n".join(filter(None, [text, *(f"[{hint}]" for hint in hints)])) or "[exit code 0, no output]",
        failed=code != 0 or bool(stages),
        summary=_summary(text, code, stages),
        exit_code=code,
        failed_stages=stages,
    )
    return Rehearsal(output, ended.diff)


async def _start(
    host: Shell,
    command: Invocation,
    where: Confinement | Literal["rehearsal"],
    on_unexplained: Callable[[list[Path]], None],
) -> Confined:
    try:
        if where == "rehearsal":
            return await host.sandbox.rehearse(command)
        if where != "none":
            return await host.sandbox.run(command, where == "workspace", on_unexplained)
        return await host.sandbox.run_outside(command)
    except OSError as error:
        raise ToolError(f"The command could not be run: {error}") from None
    except ToolError as error:
        raise ToolError(f"{error} Set outside_sandbox to ask the user.") from None


def _summary(text: str, code: int | None, stages: Sequence[FailedStage]) -> str:
    if code is None:
        return "timed out"
    if code:
        return f"exit {code}"
    if stages:
        return "cut off, result unknown" if all(stage.cut_off for stage in stages) else "a part failed"
    return count(len(text.splitlines()), "line")


async def _review(sandbox: Sandbox, paths: list[Path], output: Output, context: RunContext) -> Output:
    """Have the user decide about protected paths whose author is unknown. With no answer, the turn ends."""
    appeared = _appeared(sandbox.workspace, paths)
    answer = await context.ask(f"{appeared} What should happen to it?", (_LEAVE, _KEEP, _REMOVE))
    if answer == _KEEP:
        return replace(output, text=f"{output.text}\n[{appeared} The user keeps it.]")
    if answer == _REMOVE:
        context.warn(f"Moved to {await sandbox.set_aside(paths)}: {_labels(sandbox.workspace, paths)}.")
        advice = "The user had it removed. Creating it needs outside_sandbox."
        return replace(output, text=f"{output.text}\n[{appeared} {advice}]")
    stop = f"Stopped. {appeared} {_CHECK_IT}"
    return replace(output, text=f"{output.text}\n[{appeared} The turn was stopped for the user to look.]", stop=stop)


def _appeared(workspace: Workspace, paths: list[Path]) -> str:
    return (
        f"{_labels(workspace, paths)} appeared while a sandboxed command ran. Writing there needs approval, "
        "since it can run code later or a rule denies it, and who wrote it is unknown."
    )


def _labels(workspace: Workspace, paths: list[Path]) -> str:
    return some([workspace.label(path) for path in paths], 10)


def _stage_hint(stage: FailedStage) -> str:
    if stage.cut_off:
        return f"`{stage.command}` was cut off by its reader, so its result is unknown. Use tail, which reads it all."
    return f"`{stage.command}` failed with exit code {stage.exit_code}"


def _hints(text: str, ended: Confined, timeout: float) -> Iterator[str]:
    if ended.exit.timed_out:
        yield f"Timed out after {timeout:g} s and was stopped. If it only needs longer, raise timeout."
    elif ended.exit.code:
        yield f"exit code {ended.exit.code}"
    if ended.exit.code != 0 and _NO_TERMINAL.search(text[-2_000:]):
        yield "It seems to need a terminal or input, and has neither. Use non-interactive options."
    if ended.exit.leftovers:
        yield "Background processes were stopped when the command ended."


def _sandbox_hints(text: str, ended: Confined, stages: Sequence[FailedStage]) -> Iterator[str]:
    if masked := [label for label in ended.hidden if re.search(rf"(?<![\w.]){re.escape(label)}(?![\w.])", text)]:
        yield f"The sandbox masks {one_line(', '.join(masked))}, which may look unreadable or modified."
    unexplained = (line for line in text[-4_000:].splitlines() if not any(label in line for label in masked))
    if (ended.exit.code != 0 or stages) and any(map(_DENIED.search, unexplained)):
        yield (
            "The sandbox may be the cause: it has no network, hides secrets and the home folder, and cannot write .git "
            "or files that are hard-linked from elsewhere." + _RETRY_OUTSIDE
        )
