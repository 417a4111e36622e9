"""Starting, finding, naming and saving conversations."""

import asyncio
import time

from tui_agent.core.errors import AgentError
from tui_agent.core.events import Result, Title
from tui_agent.core.log.transcript import ModelStep
from tui_agent.store.conversations import InUse, listings
from tui_agent.tui.app import AgentApp
from tui_agent.tui.screens.dialog import Dialog, Form, Picker
from tui_agent.tui.widgets.document import Plain


async def new(app: AgentApp, _: str) -> None:
    await app.agent.open()
    app.main.show_conversation()


async def fork(app: AgentApp, _: str) -> None:
    original = app.agent.conversation.id
    await app.agent.open(fork=True)
    app.main.show_conversation()
    app.tell(f"This is now a copy. The original is {original}.")


async def resume(app: AgentApp, name: str) -> None:
    if not name:
        found = await asyncio.to_thread(
            lambda: [one for one in listings(app.root) if one.id != app.agent.conversation.id]
        )
        if not found:
            raise AgentError("This folder has no other saved conversation.")
        items = [
            (one.title, f"{time.strftime('%b %d %H:%M', time.localtime(one.modified))}  {one.id}", one.id)
            for one in found
        ]
        if not (picked := await app.dialog(Picker("Resume a conversation", items))):
            return
        name = picked
    try:
        await app.agent.open(name)
    except InUse as error:
        if not await offer_fork(app, error):
            return
        await app.agent.open(name, fork=True)
    app.main.show_conversation()


async def offer_fork(app: AgentApp, error: InUse) -> bool:
    """Whether the user wants a copy of a conversation that another process holds."""
    keys = {"f": "go on in a copy", "escape": "cancel"}
    return await app.dialog(Dialog("That conversation is in use", [Plain(str(error))], keys, "warning")) == "f"


async def rename(app: AgentApp, title: str) -> None:
    log = app.agent.log
    if given := title or await app.dialog(Form("Name this conversation", text=log.transcript.title)):
        log.append(Title(given))
        app.tell(f"Named {given}.")


async def export(app: AgentApp, name: str) -> None:
    from tui_agent.reports.markdown import to_markdown
    from tui_agent.reports.page import to_html

    agent = app.agent
    path = agent.workspace.resolve(name or f"conversation-{agent.conversation.id}.md")
    render = to_html if path.suffix.lower() in (".html", ".htm") else to_markdown

    def save() -> None:
        text = agent.config.redact(render(agent.log.transcript))
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(text)

    await asyncio.to_thread(save)
    app.tell(f"Saved {agent.workspace.label(path)}.")


async def copy(app: AgentApp, _: str) -> None:
    entries = reversed(app.agent.log.transcript.main.entries)
    answers = (e.text for e in entries if isinstance(e, ModelStep | Result) and e.text and not _is_summary(e))
    if not (text := next(answers, "")):
        raise AgentError("There is no answer to copy yet.")
    app.copy_to_clipboard(text)


def _is_summary(entry: ModelStep | Result) -> bool:
    return isinstance(entry, ModelStep) and bool(entry.request.summarising)
