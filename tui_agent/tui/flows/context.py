"""Seeing and shrinking what fills the model's window."""

from tui_agent.core.text import one_line, short_number
from tui_agent.reports.labels import verb
from tui_agent.tui.flows.host import Host
from tui_agent.tui.screens.dialog import Dialog
from tui_agent.tui.widgets.document import Heading, Pairs, Part, Plain

BAR = 30
LARGEST = 5


async def show_context(app: Host, _: str) -> None:
    usage = await app.agent.context_usage()
    used, window = sum(usage.sizes.values()), usage.window
    width = max(min(app.main.size.width - 44, BAR), 1)
    sizes = usage.sizes | {"free": max(window - used, 0)}
    parts: list[Part] = [Pairs([(name, _bar(tokens, window, width)) for name, tokens in sizes.items()])]
    if usage.results:
        rows = [
            (
                f"step {step.number}",
                f"{short_number(tokens):>6}  {verb(step.call.name)} {one_line(step.target, width + 8)}",
            )
            for step, tokens in usage.results[:LARGEST]
        ]
        advice = f"Estimates. On the timeline, {app.keymap.label('drop')} drops a step; /compact summarises."
        parts += [Heading("Largest results"), Pairs(rows), Plain(advice, "muted")]
    title = f"Context: about {short_number(used)} of {short_number(window)} tokens"
    await app.dialog(Dialog(title, parts, {"escape": "close"}))


async def compact(app: Host, focus: str) -> None:
    app.main.chat.follow()
    if not await app.agent.compact(focus):
        app.tell("The conversation is too short to gain from a summary.")


def _bar(tokens: float, window: int, width: int) -> str:
    filled = min(max(round(width * tokens / window), 1 if tokens else 0), width)
    return f"{'━' * filled}{'·' * (width - filled)} {short_number(tokens):>7} {tokens / window:>4.0%}"
