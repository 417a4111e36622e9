"""What every report says about a conversation, whatever its format. Control characters are already made visible."""

import json
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from tui_agent.core import events as ev
from tui_agent.core.log.transcript import Entry, ModelStep, ToolStep, Transcript
from tui_agent.core.text import count, duration, one_line, visible
from tui_agent.reports.labels import GLYPHS, outcome, receipt_lines, spending, verb
from tui_agent.reports.terminal import moment


class OutlineRow(Struct, frozen=True):
    """A step as a line of the timeline. A sub-agent's steps have a `depth` of 1."""

    step: ModelStep | ToolStep
    depth: int = 0

    @property
    def glyph(self) -> str:
        return GLYPHS[self.step.status]

    @property
    def name(self) -> str:
        if isinstance(self.step, ToolStep):
            return verb(self.step.call.name)
        return "summary" if self.step.request.summarising else "model"

    @property
    def target(self) -> str:
        return one_line(self.step.target, 100) if isinstance(self.step, ToolStep) else ""

    @property
    def outcome(self) -> str:
        words = "unfinished" if self.step.open else outcome(self.step)
        return "" if words == "denied" and self.approval else words

    @property
    def approval(self) -> str:
        approval = self.step.approval if isinstance(self.step, ToolStep) else None
        return f"{'allowed' if approval.allowed else 'denied'} by {one_line(approval.by)}" if approval else ""

    @property
    def took(self) -> str:
        return "" if self.step.open else duration(self.step.seconds)


class OutlinePart(Struct, frozen=True):
    """A titled piece of text: a model's `prose` in Markdown, a `diff`, or `plain` text."""

    title: str
    text: str
    kind: Literal["prose", "diff", "plain"] = "plain"


class Remarks(Struct, frozen=True):
    """Our own words, such as a receipt, as (label, text, level) lines."""

    lines: list[tuple[str, str, ev.Level]]


OutlineItem = OutlineRow | OutlinePart | Remarks


def title(transcript: Transcript) -> str:
    return one_line(transcript.title, 120) or "Conversation"


def facts(transcript: Transcript) -> list[str]:
    """Which conversation this is, where and when it was held, with what models, and what it used."""
    opened, steps = transcript.opened, transcript.steps.values()
    models = dict.fromkeys(step.request.model for step in steps if isinstance(step, ModelStep))
    used = count(len(steps), "step"), spending(transcript.usage)
    return [one_line(fact) for fact in (opened.id, opened.workspace, moment(opened.at), *models, *used) if fact]


def turns(transcript: Transcript) -> dict[str, list[OutlineItem]]:
    """Each turn's items, under its heading. Steps that were rewound come last, as their file changes may remain."""
    found: dict[str, list[OutlineItem]] = {}
    heading = "Turn 1"
    for entry in transcript.main.entries:
        if isinstance(entry, ev.UserPrompt) and not entry.steers:
            heading = f"Turn {entry.turn}"
        if items := list(_items(transcript, entry)):
            found.setdefault(heading, []).extend(items)
    shown = {row.step.number for items in found.values() for row in rows(items)}
    rewound: list[OutlineItem] = [
        OutlineRow(s, bool(s.parent)) for s in transcript.steps.values() if s.number not in shown
    ]
    return found | {"Rewound": rewound} if rewound else found


def rows(items: Iterable[OutlineItem]) -> list[OutlineRow]:
    """The timeline of some items."""
    return [item for item in items if isinstance(item, OutlineRow)]


def details(step: ModelStep | ToolStep) -> list[OutlinePart]:
    """All that is known of a step."""
    if isinstance(step, ModelStep):
        used = f"\n{spending(step.reply.usage)}" if step.reply else ""
        calls = "\n".join(f"{tool.number} {tool.call.name}" for tool in step.tools)
        texts = {"Model": step.request.model + used, "Reasoning": step.reasoning, "Reply": step.text}
        texts |= {"Calls": calls, "Error": step.error}
    else:
        changes = step.result and step.result.changes
        files = [*(f"{f.path}  +{f.added} −{f.removed}" for f in changes.files), *changes.gaps] if changes else []
        texts = {"Arguments": _arguments(step.call.arguments), "Diff": step.diff}
        texts |= {"Result": step.result.text if step.result else "", "Changes": "\n".join(files)}
    return [
        OutlinePart(name, _shown(text), "diff" if name == "Diff" else "plain") for name, text in texts.items() if text
    ]


def _items(transcript: Transcript, entry: Entry) -> Iterator[OutlineItem]:
    match entry:
        case ev.UserPrompt():
            yield OutlinePart("You", _shown(entry.text))
        case ModelStep():
            yield OutlineRow(entry)
            if entry.text.strip() and not entry.request.summarising:
                yield OutlinePart("Agent", _shown(entry.text), "prose")
        case ToolStep():
            yield OutlineRow(entry)
            if entry.diff:
                yield OutlinePart("Diff" if entry.status == "ok" else "Diff, not applied", _shown(entry.diff), "diff")
            if thread := transcript.threads.get(entry.number):
                yield from (OutlineRow(step, 1) for step in thread.entries if isinstance(step, ModelStep | ToolStep))
        case ev.PlanUpdate():
            yield OutlinePart("Accepted plan" if entry.accepted else "Plan", _shown(entry.text))
        case _ if lines := _remarks(entry):
            yield Remarks([(label, one_line(text, 2000), level) for label, text, level in lines])


def _remarks(entry: Entry) -> list[tuple[str, str, ev.Level]]:
    match entry:
        case ev.UserNotice():
            return [("notice", entry.text, entry.level)]
        case ev.Compaction():
            return [("summarised", f"everything up to step {entry.through}", "info")]
        case ev.UndoResult():
            left = f"; left alone: {', '.join(entry.conflicts)}" if entry.conflicts else ""
            return [("redone" if entry.redo else "undone", f"step {', '.join(map(str, entry.steps))}{left}", "info")]
        case ev.Result(reason=""):
            return receipt_lines(entry)
        case ev.Result():
            return [*receipt_lines(entry), (entry.outcome, entry.reason, "error")]
    return []


def _arguments(written: str) -> str:
    """One argument a line, with text as text rather than as JSON escapes."""
    try:
        pairs = json.loads(written).items()
        texts = {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in pairs}
    except (ValueError, AttributeError, RecursionError):
        return written
    return "\n".join(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}" for key, text in texts.items())


def _shown(text: str) -> str:
    return visible(text.replace("\r\n", "\n")).strip("\n")
