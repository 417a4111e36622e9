"""The /permissions, /memory and /mcp commands."""

import asyncio

from tui_agent.core.errors import AgentError
from tui_agent.core.text import count, one_line, short_number, size_text
from tui_agent.tui.flows.host import Host
from tui_agent.tui.screens.dialog import Dialog, Form, Picker
from tui_agent.tui.widgets.document import Pairs, Plain


async def permissions(app: Host, _: str) -> None:
    agent = app.agent
    await _offer_sandbox(app)
    if problem := await agent.project.sandbox.problem():
        state = Plain(f"No sandbox, so every command asks. {problem}", "warning")
    elif await agent.project.sandbox.can_rehearse():
        state = Plain("The sandbox works, and commands can be rehearsed.", "muted")
    else:
        state = Plain("The sandbox works. Commands cannot be rehearsed here.", "muted")
    fixed = [(rule, "allow, from options or config", "") for rule in agent.project.settings.allow]
    fixed += [(rule, "deny, from options or config", "") for rule in agent.project.settings.deny]
    while agent.granted() or fixed:
        granted = [(rule, f"allow, in this {scope}", rule) for rule, scope in agent.granted().items()]
        if (picked := await app.dialog(Picker("Permissions", granted + fixed, [state], "revoke"))) is None:
            return
        if picked:
            agent.revoke(picked)
            app.tell(f"Revoked {picked}.")
        else:
            app.tell("That rule comes from an option or from config.toml: change it there.")
    advice = Plain("No rules yet. Add one with “always…” in an approval.")
    await app.dialog(Dialog("Permissions", [state, advice], {"escape": "close"}))


async def _offer_sandbox(app: Host) -> None:
    sandbox = app.agent.project.sandbox
    if not (download := await sandbox.upgrade()):
        return
    lack = "is too old for rehearsals" if sandbox.works else "is missing, so every command asks"
    question = Plain(f"This machine's bubblewrap {lack}. Download {download.title} into tui-agent's cache?")
    if await app.dialog(Dialog("Get a sandbox?", [question], {"y": "download", "n": "not now"})) == "y":
        app.tell(f"Downloading {size_text(await download.measure())}…")
        await sandbox.install(download, lambda progress: None)
        app.clear_notifications()
        app.main.update()


async def memory(app: Host, text: str) -> None:
    memories = app.agent.project.memories
    if text:
        await asyncio.to_thread(memories.add, text)
        return app.tell("Remembered for this folder.")
    while found := await asyncio.to_thread(memories.all):
        items = [(one_line(one.text), one.scope, one) for one in reversed(found)]
        if not (chosen := await app.dialog(Picker("Memory", items))):
            return None
        key = await app.dialog(Dialog("A memory", [Plain(chosen.text)], {"e": "edit", "d": "delete", "escape": "back"}))
        if key == "d":
            memories.delete(chosen.id)
        elif key and (changed := await app.dialog(Form("Edit the memory", text=chosen.text))):
            memories.update(chosen.id, changed)
    return app.tell("Nothing is remembered. Add something with /memory TEXT, or ask the agent to.")


async def mcp(app: Host, _: str) -> None:
    if not (states := app.agent.project.mcp.states()):
        raise AgentError("There are no MCP servers. Add them to .mcp.json here, or to mcp.json in the config folder.")
    rows = []
    for server in states:
        cost = (
            f"{count(server.tools, 'tool')}, {short_number(server.tokens)} tokens in every request"
            if server.tools
            else ""
        )
        rows.append((server.name, ", ".join(filter(None, (server.state, server.detail, cost)))))
    await app.dialog(Dialog("MCP servers", [Pairs(rows)], {"escape": "close"}))
