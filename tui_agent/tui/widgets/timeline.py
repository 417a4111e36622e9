"""The timeline: a live row for every step."""

import math
from collections.abc import Iterator

from textual.message import Message

from tui_agent.core.events import Compaction, ModelNote, UndoResult, UserPrompt
from tui_agent.core.log.transcript import Entry, ModelStep, Step, ToolStep, Transcript
from tui_agent.core.text import count, duration, money, one_line
from tui_agent.reports.labels import GLYPHS, TONES, model_label, outcome, verb
from tui_agent.tui.keymap import bindings
from tui_agent.tui.render.lines import Span, Spans, cells, plain
from tui_agent.tui.widgets.rows import Rows, fit, spread

VIEWS = {
    "whole": (" ", "the model sees it whole"),
    "cut": ("◔", "the model sees a part"),
    "stub": ("◌", "the model sees a stub"),
    "summary": ("≡", "only in the summary"),
    "dropped": ("×", "dropped from the context"),
    "pinned": ("◆", "pinned in the context"),
}
_DECIDERS = {"user": "you", "sandbox": "safe"}


class Timeline(Rows, can_focus=True):
    """It follows the newest step, except while it has the focus."""

    BINDINGS = bindings("timeline")

    class Moved(Message):
        """The cursor is now on `step`, or on none."""

        def __init__(self, step: ModelStep | ToolStep | None) -> None:
            super().__init__()
            self.step = step

    class Chosen(Message):
        """The key of the action `action` was pressed on `step`."""

        def __init__(self, action: str, step: ModelStep | ToolStep) -> None:
            super().__init__()
            self.action, self.step = action, step

    def __init__(self) -> None:
        super().__init__()
        self.border_title = "Timeline"
        self.show(Transcript())

    def show(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._rows: list[Entry] = []
        self._seen = (0, 0)
        self._top = self.cursor = None
        self.sync()

    def sync(self) -> None:
        """Catch up with the transcript."""
        seen = sum(len(thread.entries) for thread in self._transcript.threads.values()), self._transcript.main.epoch
        if seen != self._seen:
            self._seen, self._rows = seen, list(self._entries(0))
            if self.cursor is None:
                self._top = None
            else:
                self.point_at(self.cursor)
        self.repaint()

    @property
    def step(self) -> ModelStep | ToolStep | None:
        entry = self._rows[self.cursor] if self.cursor is not None and self._rows else None
        return entry if isinstance(entry, ModelStep | ToolStep) else None

    def length(self) -> int:
        return len(self._rows)

    def spans(self, y: int, width: int) -> Spans:
        if not self._rows and y == 0:
            return fit([(" Every step will show here.", "faint")], width)
        return super().spans(y, width)

    def row(self, index: int, width: int) -> Spans:
        match entry := self._rows[index]:
            case ModelStep() | ToolStep():
                return _step_row(entry, width, len(str(self._transcript.last_step)))
            case UserPrompt(steers=False):
                result = self._transcript.turns[entry.turn].result
                total = [(f" {duration(result.seconds)} ", "muted")] if result else []
                return spread([(" ▾ ", "primary"), (one_line(entry.text), "bold")], total, width)
            case _:
                return fit([("   ", ""), (_aside(entry), "muted")], width)

    def point_at(self, index: int) -> None:
        moved = index != self.cursor
        super().point_at(index)
        self.border_subtitle = VIEWS[self.step.standing][1] if self.step else None
        if moved:
            self.post_message(self.Moved(self.step))

    def on_focus(self) -> None:
        if self.cursor is None:
            self.point_at(max((n for n, entry in enumerate(self._rows) if isinstance(entry, Step)), default=0))

    def leave(self) -> None:
        """Drop the cursor, and follow the newest step again."""
        self._top = self.cursor = self.border_subtitle = None
        self.repaint()

    def on_rows_clicked(self) -> None:
        self.action_choose("open")

    def action_choose(self, action: str) -> None:
        if self.step:
            self.post_message(self.Chosen(action, self.step))

    def _entries(self, parent: int) -> Iterator[Entry]:
        for entry in self._transcript.threads[parent].entries:
            if isinstance(entry, Step):
                yield entry
                if entry.number in self._transcript.threads:
                    yield from self._entries(entry.number)
            elif (isinstance(entry, UserPrompt) and not parent) or _aside(entry):
                yield entry


def _aside(entry: Entry) -> str:
    """The words for an entry that is no step but changed what the model knows, or ""."""
    match entry:
        case UserPrompt(steers=True):
            return f"› {one_line(entry.text)}"
        case ModelNote(kind="memory"):
            return "◇ recalled: " + one_line("; ".join(entry.memories))
        case ModelNote(kind="nudge" | "slip" | "hook"):
            return f"! {one_line(entry.text)}"
        case Compaction():
            return f"≡ summarised through step {entry.through}"
        case UndoResult():
            return f"↺ {'redid' if entry.redo else 'undid'} {count(len(entry.steps), 'step')}"
    return ""


def _step_row(step: ModelStep | ToolStep, width: int, digits: int) -> Spans:
    tone = TONES[step.status]
    ink = "text" if step.view == "whole" else "muted"
    left: list[Span] = [
        (f"{VIEWS[step.standing][0]}{step.number:>{max(digits, 2)}} ", "muted"),
        ("└ " if step.parent else "", "faint"),
        (f"{GLYPHS[step.status]} ", tone),
    ]
    right: list[Span] = []
    roomy = width >= 40
    if isinstance(step, ModelStep):
        cost = step.reply and step.reply.usage.cost
        words = outcome(step) or ("retrying" if step.retry else "")
        words = words if roomy else words.replace(" → ", "→")
        left += [("recap " if step.request.summarising else "model ", "primary"), (words and f"{words} ", ink)]
        extras = [(f"{money(cost)} " if cost else "", "muted"), (model_label(step.request.model), "faint")]
    else:
        is_long_path = step.kind in ("read", "edit") and " " not in step.target and len(step.target) > width - 30
        target = step.target.rpartition("/")[2] if is_long_path else step.target
        left += [(f"{verb(step.call.name):<5} ", "accent"), (one_line(target), f"{ink} strike" if step.undone else ink)]
        extras = [(f" {outcome(step)}", "muted")]
        if step.approval:
            decider = step.approval.decider or ""
            right.append((f" {_DECIDERS.get(decider, decider)}", "success" if step.approval.allowed else "warning"))
    if roomy:
        right.append((f" {_bar(step.seconds)}", "primary" if isinstance(step, ModelStep) else "accent"))
    right.append((f" {duration(step.seconds) if step.seconds else '':>5} ", "muted"))
    spare = width - cells(plain(left + right))
    if spare >= min(cells(plain(extras)), 8):
        left += extras
    return spread(left, right, width)


def _bar(seconds: float, width: int = 4) -> str:
    """Each cell is ten times the one before, from 0.1 s, so that rows compare at a glance and never rescale."""
    halves = min(max(round(2 * math.log10(1 + seconds * 90)), 1), 2 * width) if seconds else 0
    return ("━" * (halves // 2) + "╸" * (halves % 2)).ljust(width)
