"""The model's checklist, above the timeline."""

from tui_agent.core.events import PlanItem
from tui_agent.tui.render.lines import Spans
from tui_agent.tui.widgets.rows import Painted, fit

MOST_ROWS = 6
_MARKS = {
    "completed": ("✓", "success", "muted"),
    "in_progress": ("▸", "accent", "bold"),
    "pending": ("·", "faint", "text"),
}


class Checklist(Painted):
    """It shows the items around the current one, and takes no room until there is a plan."""

    _all: tuple[PlanItem, ...] = ()
    _items: tuple[PlanItem, ...] = ()

    def show(self, items: tuple[PlanItem, ...]) -> None:
        if items == self._all:
            return
        self._all = items
        done = sum(item.status == "completed" for item in items)
        first = max(min(done - 1, len(items) - MOST_ROWS), 0)
        self._items = items[first : first + MOST_ROWS]
        self.border_title = f"Plan {done}/{len(items)}"
        self.styles.height = len(self._items) + 2
        self.display = bool(items)
        self.refresh()

    def spans(self, y: int, width: int) -> Spans:
        if y >= len(self._items):
            return ()
        glyph, tone, ink = _MARKS[self._items[y].status]
        return fit([(f" {glyph} ", tone), (self._items[y].text, ink)], width)
