"""Starting, finding, naming and saving conversations."""

import asyncio
import time

from tui_agent.core.errors import AgentError, InUse
from tui_agent.core.events import Result
from tui_agent.core.log.transcript import ModelStep
from tui_agent.reports.markdown import to_markdown
from tui_agent.tui.flows.host import Host
from tui_agent.tui.screens.dialog import Dialog, Form, Picker
from tui_agent.tui.widgets.document import Plain


async def new(app: Host, _: str) -> None:
    await app.agent.open()
    app.main.show_conversation()


async def fork(app: Host, _: str) -> None:
    original = app.agent.id
    await app.agent.open(fork=True)
    app.main.show_conversation()
    app.tell(f"This is now a copy. The original is {original}.")


async def resume(app: Host, name: str) -> None:
    if not name:
        found = [one for one in await asyncio.to_thread(app.agent.project.conversations) if one.id != app.agent.id]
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


async def offer_fork(app: Host, error: InUse) -> bool:
    """Whether the user wants a copy of a conversation that another process holds."""
    keys = {"f": "go on in a copy", "escape": "cancel"}
    return await app.dialog(Dialog("That conversation is in use", [Plain(str(error))], keys, "warning")) == "f"


async def rename(app: Host, title: str) -> None:
    if given := title or await app.dialog(Form("Name this conversation", text=app.agent.transcript.title)):
        app.agent.rename(given)
        app.tell(f"Named {given}.")


async def export(app: Host, name: str) -> None:
    from tui_agent.reports.page import to_html

    agent = app.agent
    path = agent.project.workspace.resolve(name or f"conversation-{agent.id}.md")
    render = to_html if path.suffix.lower() in (".html", ".htm") else to_markdown

    def save() -> None:
        text = agent.project.config.redact(render(agent.transcript))
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(text)

    await asyncio.to_thread(save)
    app.tell(f"Saved {agent.project.workspace.label(path)}.")


async def copy(app: Host, _: str) -> None:
    entries = reversed(app.agent.transcript.main.entries)
    answers = (e.text for e in entries if isinstance(e, ModelStep | Result) and e.text and not _is_summary(e))
    if not (text := next(answers, "")):
        raise AgentError("There is no answer to copy yet.")
    app.copy_to_clipboard(text)


def _is_summary(entry: ModelStep | Result) -> bool:
    return isinstance(entry, ModelStep) and bool(entry.request.summarising)
