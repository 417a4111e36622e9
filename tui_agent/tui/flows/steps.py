"""What the keys of the timeline do to a step."""

import asyncio
import json

from tui_agent.core.errors import AgentError
from tui_agent.core.log.transcript import ModelStep, ToolStep
from tui_agent.core.text import duration
from tui_agent.reports.labels import outcome, spending, verb
from tui_agent.tui.flows import undo
from tui_agent.tui.flows.host import Host
from tui_agent.tui.screens.dialog import Dialog
from tui_agent.tui.widgets.document import Code, Diff, Heading, Pairs, Part, Plain, Prose
from tui_agent.tui.widgets.timeline import VIEWS

_ACTIONS = ["pin", "drop", "request"]


async def act_on(app: Host, action: str, step: ModelStep | ToolStep) -> None:
    """Do one of the timeline's actions."""
    match action:
        case "open":
            await _open(app, step)
        case "undo":
            await undo.undo(app, str(step.number))
        case "request":
            await _show_request(app, step)
        case "pin":
            app.agent.mark(step.number, "" if step.mark == "pinned" else "pinned")
        case "drop":
            app.agent.mark(step.number, "" if step.mark == "dropped" else "dropped")


async def _open(app: Host, step: ModelStep | ToolStep) -> None:
    facts = [("status", ", ".join(filter(None, (step.status, outcome(step), duration(step.seconds)))))]
    if isinstance(step, ModelStep):
        title, text, actions = f"model {step.request.model}", step.text, _ACTIONS
        facts += [("usage", spending(step.reply.usage))] if step.reply else []
        parts = _reply_parts(step)
    else:
        title, text = f"{verb(step.call.name)} {step.target}", step.result.text if step.result else step.output
        actions = ["undo", *_ACTIONS] if step.changes.files or step.changes.gaps else _ACTIONS
        if approval := step.approval:
            place = ", in the sandbox" if approval.confinement == "workspace" else ""
            facts.append(("allowed by" if approval.allowed else "denied by", approval.by + place))
        parts = await _call_parts(app, step, text)
    facts.append(("context", VIEWS[step.standing][1]))
    keys = {app.keymap.label(action): action for action in actions} | {"c": "copy", "escape": "close"}
    key = await app.dialog(Dialog(f"Step {step.number}: {title}", [Pairs(facts), *parts], keys))
    if key == "c":
        app.copy_to_clipboard(text)
    elif key:
        await act_on(app, keys[key], step)


def _reply_parts(step: ModelStep) -> list[Part]:
    parts: list[Part] = [Heading("Reasoning"), Plain(step.reasoning, "muted")] if step.reasoning else []
    parts += [Heading("Reply"), Prose(step.text)] if step.text else []
    parts += [Heading("Error"), Plain(step.error, "error")] if step.error else []
    calls = [(f"step {tool.number}", f"{verb(tool.call.name)} {tool.target}") for tool in step.tools]
    return parts + ([Heading("Calls"), Pairs(calls)] if calls else [])


async def _call_parts(app: Host, step: ToolStep, text: str) -> list[Part]:
    parts: list[Part] = [Heading("Arguments"), Code(_indented(step.call.arguments), "json")]
    changes = step.result and step.result.changes
    if diff := step.diff or (changes and await asyncio.to_thread(app.agent.undo.diff, [step.number])):
        parts += [Heading("Changes" if changes else "Proposed, and not written"), Diff(diff)]
    parts += [Plain(f"Not captured: {gap}", "warning") for gap in step.changes.gaps]
    return [*parts, Heading("Result"), Plain(text)]


async def _show_request(app: Host, step: ModelStep | ToolStep) -> None:
    """For a call, that is the request whose reply made it."""
    if not (source := app.agent.transcript.request_of(step)):
        raise AgentError("You made that call, so no request led to it.")
    body, model = await app.agent.request_body(source)
    parts: list[Part] = [Code(await asyncio.to_thread(_indented, body), "json")]
    if model.name != source.request.model:
        parts.insert(0, Plain(f"It went to {source.request.model}; this is its form for the present model.", "warning"))
    title = f"The request of step {source.number}: {len(body):,} characters"
    if await app.dialog(Dialog(title, parts, {"c": "copy", "escape": "close"})):
        app.copy_to_clipboard(body)


def _indented(text: str) -> str:
    try:
        return json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text
