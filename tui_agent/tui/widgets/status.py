"""The status line: where, with which model, under which protection, and at what cost."""

from pathlib import Path
from typing import TYPE_CHECKING

from tui_agent.core.text import money, short_number
from tui_agent.reports.labels import model_label
from tui_agent.tui.render.lines import Span, Spans, cells
from tui_agent.tui.widgets.rows import Painted, spread

if TYPE_CHECKING:
    from tui_agent.agent.agent import Agent

_MODE_TONES = {"plan": "primary", "ask": "success", "edits": "warning", "auto": "error", "yolo": "error"}

StatusItem = tuple[int, bool, Span]
"""How much it matters, whether it goes on the right, and the text."""


class StatusLine(Painted):
    """On a narrow screen, what matters least is left out first."""

    DEFAULT_CSS = "StatusLine { height: 1; padding: 0 1; }"

    def __init__(self, root: Path) -> None:
        super().__init__()
        home = Path.home()
        place = str("~" / root.relative_to(home) if root.is_relative_to(home) else root)
        place = place if len(place) < 30 else f"…/{root.name}"
        self._start: list[StatusItem] = [(0, False, ("tui-agent", "primary bold")), (3, False, (place, "muted"))]
        self._items = self._start

    def show(self, agent: "Agent") -> None:
        usage, model = agent.transcript.usage, agent.model
        mode = "yolo" if agent.yolo and agent.mode != "plan" else agent.mode
        items = [*self._start, (7, False, (model_label(model.name) if model else "no model", "text"))]
        items.append((9, False, (mode, f"{_MODE_TONES[mode]} bold")))
        sandboxed = agent.project.sandbox.works
        if sandboxed:
            items.append((4, False, ("sandbox", "muted")))
        elif sandboxed is not None:
            items += [(8, False, ("no sandbox", "warning")), (1, False, ("(see /permissions)", "faint"))]
        if agent.save_problem:
            items.append((10, True, (f"NOT SAVED: {agent.save_problem}", "error bold")))
        if model and usage.tokens:
            share = agent.context_tokens / model.window
            items.append((6, True, (f"context {share:.0%}", "warning" if share > 0.7 else "muted")))
            items.append((2, True, (f"{short_number(usage.tokens)} tokens", "muted")))
            if usage.cached:
                items.append((1, True, (f"{short_number(usage.cached)} cached", "muted")))
            items.append((5, True, (money(usage.cost), "muted")))
        self._items = items
        self.repaint()

    def spans(self, y: int, width: int) -> Spans:
        items = list(self._items)
        while len(items) > 1 and sum(cells(span[0]) + 2 for _, _, span in items) > width:
            items.remove(min(items))
        left = [(f"{text}  ", style) for _, right, (text, style) in items if not right]
        return spread(left, [(f"  {text}", style) for _, right, (text, style) in items if right], width)
