"""Sending a message, and what follows from the turn."""

import asyncio
import os
import re
from collections.abc import Awaitable

from tui_agent.core import prompts
from tui_agent.core.errors import AgentError
from tui_agent.core.events import Mode, Result, Rewind
from tui_agent.core.text import one_line
from tui_agent.models.connect import NoModel
from tui_agent.store import input_history
from tui_agent.tui.app import AgentApp
from tui_agent.tui.flows import setup
from tui_agent.tui.screens.dialog import GUARD, Dialog
from tui_agent.tui.widgets.document import Prose

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)
_LIST_ITEM = re.compile(r"^\s*(?:#+ )?\**(?:\d+[.)]|[-*]) ", re.MULTILINE)
_ACCEPTED: dict[str | None, Mode] = {"y": "ask", "a": "edits", "u": "auto"}
_ALIASES = {"exit": "quit", "clear": "new"}


async def submit(app: AgentApp, text: str) -> None:
    """Act on what was sent from the prompt. If it cannot be acted on, it goes back there."""
    if not app.tour:
        input_history.add(app.root, app.agent.config.redact(text))
    text = text.strip()
    match = _COMMAND.fullmatch(text)
    name = _ALIASES.get(match[1], match[1]) if match else ""
    if match and (command := app.commands.get(name)):
        if not command.anytime:
            require_idle(app)
        return await command.run(app, (match[2] or "").strip())
    turn = app.agent.log.transcript.turn
    try:
        if name and not os.path.exists(f"/{name}"):
            raise AgentError(f"There is no command /{name}. Type / to see them.")
        await _say(app, text)
    except AgentError:
        if not app.main.prompt.text and turn == app.agent.log.transcript.turn and text != f"/{name}":
            app.main.prompt.set(text)
        raise


async def _say(app: AgentApp, text: str) -> None:
    """A message steers the running turn. What cannot do that waits until the agent is free."""
    agent, command = app.agent, text[1:].strip() if text.startswith("!") else ""
    app.main.chat.follow()
    if agent.busy and (command or not agent.working):
        app.tell(f"Queued: {one_line(text, 60)}")
    while agent.busy and (command or not agent.working):
        await asyncio.sleep(0.05)
    if command:
        await agent.shell(command)
    elif agent.working:
        agent.steer(text)
    else:
        await send(app, text)


def require_idle(app: AgentApp) -> None:
    if app.agent.busy:
        raise AgentError(f"A turn is running. Wait for it, or stop it with {app.keymap.label('stop')}.")


async def send(app: AgentApp, message: str) -> None:
    """Start a turn."""
    try:
        await _follow(app, app.agent.run(message))
    except NoModel:
        await setup.choose_model(app, "")
        if "main" not in app.agent.models:
            raise AgentError("No model is set up. Choose one with /model.") from None
        await _follow(app, app.agent.run(message))
    if any(isinstance(event, Rewind) for event in app.agent.log.events[-2:]) and not app.main.prompt.text:
        app.main.prompt.set(message)  # it was too large to send


async def plan(app: AgentApp, task: str) -> None:
    app.agent.policy.mode = "plan"
    if task:
        await send(app, task)


async def review(app: AgentApp, focus: str) -> None:
    await _follow(app, app.agent.review(focus))


async def init(app: AgentApp, wishes: str) -> None:
    await send(app, f"{prompts.INIT} {wishes}".strip())


async def _follow(app: AgentApp, turn: Awaitable[Result]) -> None:
    app.main.chat.follow()
    result = await turn
    app.main.update()
    if app.agent.policy.mode == "plan" and len(_LIST_ITEM.findall(result.text)) > 1:
        await _review_plan(app, result.text)


async def _review_plan(app: AgentApp, proposal: str) -> None:
    await app.main.wait_for_attention("A plan is ready")
    keys = {"y": "accept", "a": "and allow edits", "u": "in auto mode", "e": "edit", "n": "keep planning"}
    text = proposal
    while not app.agent.busy:
        key = await app.dialog(Dialog("Carry out this plan?", [Prose(text)], keys, guard=GUARD))
        if key in _ACCEPTED:
            return await _follow(app, app.agent.carry_out(text, _ACCEPTED[key], edited=text != proposal))
        if key != "e":
            break
        try:
            text = (await app.edit(text, "plan.md")).strip() or text
        except AgentError as error:
            app.tell(str(error), "error")
    return None
