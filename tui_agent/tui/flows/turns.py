"""Sending a message, and what follows from the turn."""

import os
import re
from collections.abc import Awaitable, Callable
from functools import partial

from tui_agent.core import prompts
from tui_agent.core.errors import AgentError, NoModel
from tui_agent.core.events import Mode, Result
from tui_agent.core.text import one_line
from tui_agent.tui.flows import setup
from tui_agent.tui.flows.host import Host
from tui_agent.tui.screens.dialog import GUARD, Dialog
from tui_agent.tui.widgets.document import Prose

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)
_ACCEPTED: dict[str | None, Mode] = {"y": "ask", "a": "edits", "u": "auto"}
_ALIASES = {"exit": "quit", "clear": "new"}


async def submit(app: Host, text: str) -> None:
    """Act on what was sent from the prompt. If it cannot be acted on, it goes back there."""
    app.agent.project.add_to_history(text)
    text = text.strip()
    match = _COMMAND.fullmatch(text)
    name = _ALIASES.get(match[1], match[1]) if match else ""
    if match and (command := app.commands.get(name)):
        if not command.anytime:
            require_idle(app)
        return await command.run(app, (match[2] or "").strip())
    turn = app.agent.transcript.turn
    try:
        if name and not os.path.exists(f"/{name}"):
            raise AgentError(f"There is no command /{name}. Type / to see them.")
        await _say(app, text)
    except AgentError:
        if not app.main.prompt.text and turn == app.agent.transcript.turn and text != f"/{name}":
            app.main.prompt.set(text)
        raise


async def _say(app: Host, text: str) -> None:
    agent, command = app.agent, text[1:].strip() if text.startswith("!") else ""
    if agent.busy and (command or not agent.working):
        app.tell(f"Queued: {one_line(text, 60)}")
    if command:
        await _follow(app, lambda: agent.shell(command))
    else:
        await send(app, text)


def require_idle(app: Host) -> None:
    if app.agent.busy:
        raise AgentError(f"A turn is running. Wait for it, or stop it with {app.keymap.label('stop')}.")


async def send(app: Host, message: str) -> None:
    result = await _follow(app, lambda: app.agent.send(message))
    if result and result.unsent and not app.main.prompt.text:
        app.main.prompt.set(message)


async def run_custom(name: str, app: Host, arguments: str) -> None:
    await _follow(app, lambda: app.agent.run_command(name, arguments))


async def plan(app: Host, task: str) -> None:
    app.agent.set_mode("plan")
    if task:
        await send(app, task)


async def review(app: Host, focus: str) -> None:
    await _follow(app, lambda: app.agent.review(focus))


async def init(app: Host, wishes: str) -> None:
    await send(app, f"{prompts.INIT} {wishes}".strip())


async def _follow(app: Host, turn: Callable[[], Awaitable[Result | None]]) -> Result | None:
    """Run a turn, first setting up a model if there is none, and offer the plan that it ends with."""
    app.main.chat.follow()
    try:
        result = await turn()
    except NoModel:
        await setup.choose_model(app, "")
        if not app.agent.model:
            raise AgentError("No model is set up. Choose one with /model.") from None
        result = await turn()
    app.main.update()
    if result and result.proposes_plan:
        await _review_plan(app, result.text)
    return result


async def _review_plan(app: Host, proposal: str) -> None:
    await app.main.wait_for_attention("A plan is ready")
    keys = {"y": "accept", "a": "and allow edits", "u": "in auto mode", "e": "edit", "n": "keep planning"}
    text = proposal
    while not app.agent.busy:
        key = await app.dialog(Dialog("Carry out this plan?", [Prose(text)], keys, guard=GUARD))
        if key in _ACCEPTED:
            await _follow(app, partial(app.agent.carry_out, text, _ACCEPTED[key], edited=text != proposal))
        if key != "e":
            break
        try:
            text = (await app.edit(text, "plan.md")).strip() or text
        except AgentError as error:
            app.tell(str(error), "error")
