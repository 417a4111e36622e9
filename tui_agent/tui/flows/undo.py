"""Undo, redo and rewind. Each shows what it would do before it does it."""

import asyncio
from collections.abc import Callable, Sequence

from tui_agent.agent.undo import Restore
from tui_agent.core.errors import AgentError
from tui_agent.core.events import UserPrompt
from tui_agent.core.text import count, one_line, shown
from tui_agent.reports.labels import OVERLAPPED, UNEXPLAINED
from tui_agent.tui.flows.host import Host
from tui_agent.tui.flows.turns import require_idle
from tui_agent.tui.screens.dialog import Dialog, Picker
from tui_agent.tui.widgets.document import Diff, Heading, Pairs, Part, Plain


async def show_diff(app: Host, _: str) -> None:
    if not (diff := await asyncio.to_thread(app.agent.undo.diff)):
        raise AgentError("No files have changed in this conversation.")
    if await app.dialog(Dialog("Changes so far", [Diff(diff)], {"c": "copy", "escape": "close"})):
        app.copy_to_clipboard(diff)


async def undo(app: Host, step: str) -> None:
    if step and not step.isdecimal():
        raise AgentError("Give a step's number, or nothing for the last turn: /undo 4")
    await _confirm(app, lambda: app.agent.undo.step(int(step)) if step else app.agent.undo.turn())


async def redo(app: Host, _: str) -> None:
    await _confirm(app, app.agent.undo.redo)


async def rewind(app: Host, _: str) -> None:
    agent = app.agent
    prompts = [entry for entry in agent.transcript.main.entries if isinstance(entry, UserPrompt) and not entry.steers]
    if not prompts:
        raise AgentError("There is nothing to rewind yet.")
    items = [(one_line(prompt.text), f"turn {prompt.turn}", prompt) for prompt in reversed(prompts)]
    if not (prompt := await app.dialog(Picker("Rewind to just before…", items))):
        return
    later = count(len(prompts) - prompts.index(prompt), "turn")
    title = f"Rewind to before turn {prompt.turn}?"
    intro: list[Part] = [Heading("Chat"), Plain(f"The model forgets {later}, and your message returns to the prompt.")]
    intro.append(Heading("Files"))
    try:
        planned = await asyncio.to_thread(agent.undo.since, prompt.turn)
    except AgentError as nothing:
        keys = {"c": "rewind the chat", "escape": "cancel"}
        restore, key = None, await app.dialog(Dialog(title, [*intro, Plain(str(nothing), "muted")], keys))
    else:
        keys = {"b": "both", "c": "chat only", "f": "files only", "escape": "cancel"}
        restore, key = await _review(app, planned, title, lambda _: keys, before=intro)
    if key in ("b", "c"):
        app.main.prompt.shelve()
        app.main.prompt.set(prompt.text)
        await agent.rewind(prompt.turn, files=restore if key == "b" else None)
    elif restore and key == "f":
        await agent.undo.apply(restore)


async def _confirm(app: Host, planned: Callable[[], Restore]) -> None:
    require_idle(app)
    restore = await asyncio.to_thread(planned)
    conflicting: list[Part] = []
    if conflicts := dict(restore.conflicts):
        stuck = {step for step, path in restore.parts if path in conflicts}
        made = await asyncio.to_thread(app.agent.undo.diff, stuck)
        advice = Plain("Undo the later change first, leave the file out, or take this change out by hand.", "muted")
        conflicting = [Heading("What the conflicting steps did"), advice, Diff(made)]

    def keys(preview: Restore) -> dict[str, str]:
        if preview.conflicts and not preview.files:
            return {"escape": "close"}
        return {"y": "do it" if preview.files else "pass over it", "n": "cancel"}

    restore, key = await _review(app, restore, f"{restore.title}?", keys, after=conflicting)
    if key == "y":
        await app.agent.undo.apply(restore)
        app.main.chat.follow()


async def _review(
    app: Host,
    restore: Restore,
    title: str,
    keys: Callable[[Restore], dict[str, str]],
    before: Sequence[Part] = (),
    after: Sequence[Part] = (),
) -> tuple[Restore, str | None]:
    """Show a preview, in which the user may leave files out, until they press one of `keys`."""
    while True:
        offered = keys(restore)
        if restore.files or restore.kept or restore.conflicts:
            offered = offered | {"l": "choose files…"}
        if restore.unexplained:
            offered = offered | {"m": f"leave out the {len(restore.unexplained):,} marked ?"}
        parts = [*before, *_preview(restore), *(after if restore.conflicts else ())]
        key = await app.dialog(Dialog(title, parts, offered, "warning" if restore.conflicts else ""))
        if key == "m":
            restore = await asyncio.to_thread(app.agent.undo.choose, restore, keep=restore.unexplained)
        elif key == "l":
            restore = await _choose_files(app, restore)
        else:
            return restore, key


async def _choose_files(app: Host, restore: Restore) -> Restore:
    position = 0
    while True:
        states: dict[str, str] = {file.path: file.action for file in restore.files}
        states |= {path: f"{states[path]}; it may be your own change" for path in restore.unexplained}
        states |= dict.fromkeys(dict(restore.conflicts), "conflict")
        states |= dict.fromkeys(restore.kept_paths, "left out")
        paths, kept = sorted(states), restore.kept_paths
        items = [(f"{'[ ]' if path in kept else '[x]'} {shown(path)}", states[path], path) for path in paths]
        if not (path := await app.dialog(Picker("Files to take back", items, verb="toggle", start=position))):
            return restore
        position = paths.index(path)
        if path in kept:
            restore = await asyncio.to_thread(app.agent.undo.choose, restore, include=[path])
        else:
            restore = await asyncio.to_thread(app.agent.undo.choose, restore, keep=[path])


def _preview(restore: Restore) -> list[Part]:
    parts: list[Part] = [Plain(f"{path} will be left as it is: {why}.", "error") for path, why in restore.conflicts]
    rows = [(f"{file.action} ?" if file.unexplained else file.action, file.path) for file in restore.files]
    rows += [("keep", f"{path}: {reason}") for path, reason in restore.kept_paths.items()]
    if rows:
        parts.append(Pairs(rows))
    if restore.unexplained:
        parts.append(Plain(f"? is {UNEXPLAINED}.", "warning"))
    if restore.overlapped:
        parts.append(Plain(OVERLAPPED, "warning"))
    parts += [Plain(f"Not covered: {gap}", "warning") for gap in restore.gaps]
    return [*parts, Diff(diff)] if (diff := restore.diff) else parts
