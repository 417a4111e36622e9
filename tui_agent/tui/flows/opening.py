"""From the first paint to a ready agent: trust, the conversation, the model."""

import asyncio
from collections.abc import Callable
from functools import partial

from tui_agent.agent.agent import Agent
from tui_agent.config import trust
from tui_agent.config.load import load
from tui_agent.core.errors import AgentError
from tui_agent.core.events import Result
from tui_agent.extensions.prompt_templates import load_commands
from tui_agent.models.connect import NoModel
from tui_agent.startup import settle
from tui_agent.store.conversations import InUse
from tui_agent.tui.app import AgentApp
from tui_agent.tui.approver import AppApprover
from tui_agent.tui.commands import COMMANDS, Command
from tui_agent.tui.flows import conversations, setup, turns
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


async def open_agent(app: AgentApp) -> Agent:
    """Build the agent, asking first whether the folder's own settings may load."""
    app.main.chat.welcome = _TOUR if app.tour else _WELCOME
    await _ask_for_trust(app)
    approver = AppApprover(app)
    build = partial(Agent, approve=approver, confirm=approver.confirm)
    try:
        agent = await asyncio.to_thread(build, **app.options)
    except InUse as error:
        if not await conversations.offer_fork(app, error):
            raise
        agent = await asyncio.to_thread(build, **app.options | {"fork": True})
    if agent.log.transcript.steps:
        await asyncio.to_thread(__import__, "tui_agent.tui.render.markdown")
    app.keymap.change(agent.settings.keys)
    app.set_keymap(app.keymap.changes)
    try:
        if app.theme != agent.settings.theme:
            app.use_theme(agent.settings.theme)
    except AgentError as error:
        app.tell(str(error), "warning")
    agent.listeners.append(app.main.hear)
    app.commands = COMMANDS | {name: own for name, own in _own_commands(app, agent).items() if name not in COMMANDS}
    return agent


async def settle_in(app: AgentApp) -> None:
    """Show the conversation, then do in the background whatever would otherwise delay the first message."""
    agent = app.agent
    app.main.show_conversation()
    if not app.main.prompt.text:
        app.main.prompt.set(app.tour or _retry_draft(agent))
    try:
        try:
            await agent.start()
        except NoModel as missing:
            settle()
            if agent.settings.model:
                app.tell(str(missing), "warning")
            if not app.task_given:  # sending it leads there too
                await setup.choose_model(app, "")
        app.main.update()
        await agent.toolbox.sandbox.problem()
        app.main.update()
        await agent.warm()
    finally:
        settle()


async def _ask_for_trust(app: AgentApp) -> None:
    """A folder that changes while the question is open is asked about again."""
    title, keys = "Trust this folder?", {"y": "trust it", "n": "go on without them"}
    while (found := await asyncio.to_thread(load, app.root, {}, app.options.get("trust", False))).untrusted:
        parts = [Plain(f"{app.root} has settings of its own. Trusted, this folder:")]
        parts += [Plain(f"• {line}", "warning") for line in found.untrusted]
        if await app.dialog(Dialog(title, parts, keys, "warning", GUARD)) != "y":
            return
        trust.trust(found.root, found.fingerprint)
        title = "This folder has just changed. Trust it as it is now?"


def _retry_draft(agent: Agent) -> str:
    """A headless run could ask nobody; here the user can approve what it was denied."""
    last = next((entry for entry in reversed(agent.log.transcript.main.entries) if isinstance(entry, Result)), None)
    denied = last and any(denial.by == "default" for denial in last.receipt.denied)
    return "I am here to approve now. Make the denied calls again, and go on." if denied else ""


def _own_commands(app: AgentApp, agent: Agent) -> dict[str, Command]:
    """The user's skills and custom commands."""

    commands = {}
    for skill in agent.toolbox.skills:
        commands[skill.name] = Command(skill.description, partial(_send, f"Use the {skill.name} skill. {{}}".format))
    for own in load_commands(agent.workspace, partial(app.tell, severity="warning")):
        commands[own.name] = Command(own.description, partial(_send, own.expand))
    return commands


async def _send(expand: Callable[[str], str], app: AgentApp, argument: str) -> None:
    await turns.send(app, expand(argument).strip())
