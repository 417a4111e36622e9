"""Help, mode, theme and leaving."""

import asyncio

from tui_agent.config.load import save_settings
from tui_agent.core.errors import AgentError
from tui_agent.core.policy.policy import MODES
from tui_agent.tui.flows.host import Host
from tui_agent.tui.keymap import KEYS
from tui_agent.tui.screens.dialog import Dialog, Picker
from tui_agent.tui.themes import theme_names
from tui_agent.tui.widgets.document import Heading, Pairs, Part
from tui_agent.tui.widgets.timeline import VIEWS

_MODES = {
    "plan": "reads and proposes; changes nothing",
    "ask": "asks before edits and commands",
    "edits": "edits the workspace unasked",
    "auto": "also runs commands in the sandbox unasked",
}
_PREFIXES = (("/", "A command"), ("@", "Attach a file or a folder"), ("!", "Run a command yourself"), ("up", "History"))


async def show_help(app: Host, _: str) -> None:
    def keys(*places: str) -> list[tuple[str, str]]:
        return [(app.keymap.label(name, True), key.description) for name, key in KEYS.items() if key.place in places]

    marks = [(mark, meaning.capitalize()) for mark, meaning in VIEWS.values() if mark.strip()]
    parts: list[Part] = [Heading("Keys"), Pairs([*keys("prompt"), *_PREFIXES, *keys("anywhere")])]
    parts += [Heading("On the timeline"), Pairs([*keys("timeline"), *marks])]
    parts += [Heading("Commands"), Pairs([(f"/{name}", command.description) for name, command in app.commands.items()])]
    await app.dialog(Dialog("Help", parts, {"↑↓": "scroll", "escape": "close"}))


async def choose_mode(app: Host, name: str) -> None:
    present = MODES.index(app.agent.mode)
    if name == "next":
        name = MODES[(present + 1) % len(MODES)]
    elif not name:
        items = [(mode, about, mode) for mode, about in _MODES.items()]
        name = await app.dialog(Picker("Mode", items, start=present)) or app.agent.mode
    app.agent.set_mode(name)
    if name == "auto" and (problem := await app.agent.project.sandbox.problem()):
        app.tell(f"Commands will still ask. {problem}", "warning")


async def choose_theme(app: Host, name: str) -> None:
    before = app.main.app.theme

    def preview(theme: str) -> None:
        try:
            app.use_theme(theme)
        except AgentError as error:
            app.tell(str(error), "warning")

    if not name:
        names = sorted(theme_names(), key=lambda theme: theme != before)
        picked = await app.dialog(Picker("Theme", [(theme, "", theme) for theme in names], preview=preview))
        if not picked:
            app.use_theme(before)
            return
        name = picked
    app.use_theme(name)
    await asyncio.to_thread(save_settings, theme=name)


async def leave(app: Host, _: str) -> None:
    app.leave()
