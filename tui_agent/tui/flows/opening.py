"""From the first paint to a ready agent: trust, the conversation, the model."""

import asyncio
from functools import partial
from pathlib import Path
from typing import Any

from tui_agent.agent.agent import Agent
from tui_agent.config import trust
from tui_agent.config.load import load
from tui_agent.core.errors import InUse, NoModel
from tui_agent.tui.flows import conversations, setup, turns
from tui_agent.tui.flows.approver import AppApprover
from tui_agent.tui.flows.commands import COMMANDS
from tui_agent.tui.flows.host import Command, Host
from tui_agent.tui.screens.dialog import GUARD, Dialog
from tui_agent.tui.widgets.document import Heading, Pairs, Part, Plain

_TOUR: list[Part] = [
    Heading("A tour of tui-agent"),
    Plain("The model here is a script. The tools, approvals and undo are real, and work in a temporary folder."),
    Plain("\nPress Enter to send the task below.", "accent"),
]
_WELCOME: list[Part] = [
    Heading("tui-agent"),
    Plain("Ask for a fix, a feature or an answer."),
    Pairs(
        [
            ("Watch", "every step on the timeline"),
            ("Check", "each risky call before it runs"),
            ("Take back", "any step with /undo"),
        ]
    ),
]


async def open_agent(app: Host, options: dict[str, Any], touring: bool) -> Agent:
    """Build the agent, asking first whether the folder's own settings may load."""
    app.main.chat.welcome = _TOUR if touring else _WELCOME
    await _ask_for_trust(app, Path(options.get("workspace", ".")), options.get("trust", False))
    approver = AppApprover(app)
    build = partial(Agent, approve=approver, confirm=approver.confirm)
    try:
        agent = await asyncio.to_thread(build, **options)
    except InUse as error:
        if not await conversations.offer_fork(app, error):
            raise
        agent = await asyncio.to_thread(build, **options | {"fork": True})
    agent.listeners.append(app.main.hear)
    app.keymap.change(agent.project.settings.keys)
    app.commands = dict(COMMANDS)
    for name, own in agent.project.commands.items():
        app.commands.setdefault(name, Command(own.description, partial(turns.run_custom, name)))
    return agent


async def get_ready(app: Host, draft: str, offer_setup: bool) -> None:
    """Show the conversation, then do in the background whatever would otherwise delay the first message."""
    agent = app.agent
    app.main.show_conversation()
    if not app.main.prompt.text:
        app.main.prompt.set(draft or _retry_draft(agent))
    try:
        await agent.start()
    except NoModel as missing:
        if agent.project.settings.model:
            app.tell(str(missing), "warning")
        if offer_setup:
            await setup.choose_model(app, "")
    app.main.update()
    await agent.project.sandbox.problem()
    app.main.update()
    await agent.warm()


async def _ask_for_trust(app: Host, root: Path, trusted: bool) -> None:
    """A folder that changes while the question is open is asked about again."""
    title, keys = "Trust this folder?", {"y": "trust it", "n": "go on without them"}
    while (found := await asyncio.to_thread(load, root, {}, trusted)).untrusted:
        parts = [Plain(f"{found.root} has settings of its own. Trusted, this folder:")]
        parts += [Plain(f"• {line}", "warning") for line in found.untrusted]
        if await app.dialog(Dialog(title, parts, keys, "warning", GUARD)) != "y":
            return
        trust.trust(found.root, found.fingerprint)
        title = "This folder has just changed. Trust it as it is now?"


def _retry_draft(agent: Agent) -> str:
    """A headless run could ask nobody; here the user can approve what it was denied."""
    last_turn = [step for step in agent.transcript.calls() if step.turn == agent.transcript.turn]
    if any(step.approval and step.approval.decider == "nobody" for step in last_turn):
        return "I am here to approve now. Make the denied calls again, and go on."
    return ""
