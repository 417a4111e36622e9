"""Seeing and shrinking what fills the model's window."""

from collections import Counter

from tui_agent.core.events import Compaction, UserPrompt
from tui_agent.core.log.context import calls_of, shown_result
from tui_agent.core.text import estimate_tokens, one_line, short_number
from tui_agent.reports.labels import verb
from tui_agent.tui.app import AgentApp
from tui_agent.tui.screens.dialog import Dialog
from tui_agent.tui.widgets.document import Heading, Pairs, Part, Plain

BAR = 30
LARGEST = 5


async def show_context(app: AgentApp, _: str) -> None:
    agent = app.agent
    await agent.start()
    agent.loop.brief()
    context, scale, window = agent.loop.context, agent.loop.compactor.scale, agent.models["main"].window
    sizes = Counter(dict(zip(("instructions", "tools"), context.briefing_tokens, strict=True)))
    results = []
    for part in context.parts:
        own = [(estimate_tokens(shown_result(step)), step) for step in calls_of(part.entry)]
        kind = {UserPrompt: "your messages", Compaction: "summary"}.get(type(part.entry), "replies and notes")
        sizes[kind] += part.tokens - sum(tokens for tokens, _ in own)
        for tokens, step in own:
            sizes["stubs" if step.view in ("stub", "dropped") else "tool results"] += tokens
        results += own
    used = sizes.total() * scale
    width = max(min(app.size.width - 44, BAR), 1)
    rows = [(name, _bar(tokens * scale, window, width)) for name, tokens in sizes.items()]
    parts: list[Part] = [Pairs([*rows, ("free", _bar(max(window - used, 0), window, width))])]
    if largest := sorted(results, key=lambda pair: -pair[0])[:LARGEST]:
        rows = [
            (f"step {s.number}", f"{short_number(n * scale):>6}  {verb(s.call.name)} {one_line(s.target, width + 8)}")
            for n, s in largest
        ]
        parts += [Heading("Largest results"), Pairs(rows)]
        parts.append(
            Plain(f"Estimates. On the timeline, {app.keymap.label('drop')} drops a step; /compact summarises.", "muted")
        )
    await app.dialog(
        Dialog(f"Context: about {short_number(used)} of {short_number(window)} tokens", parts, {"escape": "close"})
    )


async def compact(app: AgentApp, focus: str) -> None:
    app.main.chat.follow()
    if not await app.agent.compact(focus):
        app.tell("The conversation is too short to gain from a summary.")


def _bar(tokens: float, window: int, width: int) -> str:
    filled = min(max(round(width * tokens / window), tokens > 0), width)
    return f"{'━' * filled}{'·' * (width - filled)} {short_number(tokens):>7} {tokens / window:>4.0%}"
