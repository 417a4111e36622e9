"""A turn: from the user's message to its result, however it ends."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from tui_agent.core.attachments import Media
from tui_agent.core.errors import Stop, Unsendable, describe
from tui_agent.core.events import ModelRequest, Outcome, Result, Rewind, UserPrompt
from tui_agent.core.log.log import Log
from tui_agent.core.log.receipt import receipt
from tui_agent.core.loop.calls import close_open_steps
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.shield import uncancellable

_UNHEARD = "Stopped. The model has not seen your last message yet; it will with your next one."
_LIST_ITEM = re.compile(r"^\s*(?:#+ )?\**(?:\d+[.)]|[-*]) ", re.MULTILINE)


async def run_turn(
    runtime: Runtime, message: str, work: Callable[[], Awaitable[str]], shell: bool = False, media: Sequence[Media] = ()
) -> Result:
    """Log `message`, do the `work` that gives the answer, and log the result. Cancelling it gives a result too."""
    log, started = runtime.log, time.time()
    runtime.begin_turn()
    first = log.next_step
    attachments = tuple(map(runtime.attachments.add, media))
    log.append(
        UserPrompt(
            message, turn=log.transcript.turn + 1, shell=shell, mode=runtime.policy.mode, attachments=attachments
        )
    )
    outcome: Outcome = "done"
    answer, reason, unsent = "", "", False
    try:
        answer = await work()
    except asyncio.CancelledError:
        outcome, reason = "interrupted", _UNHEARD if _unheard(log) else "Stopped."
    except Stop as stop:
        outcome, reason = stop.outcome, str(stop)
    except Exception as error:
        if unsent := isinstance(error, Unsendable):
            log.append(Rewind(log.transcript.turn))
        outcome, reason = "error", runtime.redact(describe(error))
    close_open_steps(log)
    steps = log.transcript.tool_steps(range(first, log.next_step))
    counting = asyncio.ensure_future(runtime.checkpoints.net([file for step in steps for file in step.changes.files]))
    with suppress(asyncio.CancelledError):  # the turn is over, so there is nothing left to stop
        await uncancellable(counting)
    done = receipt(steps, counting.result())
    result = Result(
        outcome="denied" if outcome == "done" and done.denied else outcome,
        text=answer,
        reason=reason,
        usage=runtime.budget.usage,
        receipt=done,
        steps=log.next_step - first,
        seconds=time.time() - started,
        conversation=log.transcript.opened.id,
        proposes_plan=runtime.policy.mode == "plan" and len(_LIST_ITEM.findall(answer)) > 1,
        unsent=unsent,
    )
    log.append(result)
    return result


def _unheard(log: Log) -> bool:
    """Whether the user steered after the last request went out."""
    last = next(
        event for event in reversed(log.events) if isinstance(event, UserPrompt | ModelRequest) and not event.parent
    )
    return isinstance(last, UserPrompt) and last.steers
