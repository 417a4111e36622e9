"""How each entry of a conversation looks in the chat."""

import time
from collections.abc import Callable
from functools import lru_cache
from math import ceil

from tui_agent.core import events as ev
from tui_agent.core.log.transcript import Entry, ModelStep, ToolStep
from tui_agent.core.prompts import NO_WORKAROUND
from tui_agent.core.text import count, one_line, short_number, some
from tui_agent.reports.labels import GLYPHS, TONES, outcome, receipt_lines, verb
from tui_agent.tui.render.code import code_lines
from tui_agent.tui.render.diff import HunkTitle, diff_runs
from tui_agent.tui.render.lazy_lines import made, pieces
from tui_agent.tui.render.lines import Decoration, Line, Spans, text_lines

RenderMarkdown = Callable[[str], list[Line]]
"""Renders an entry's Markdown."""

_INDENT = (("  ", ""),)
_BAR = (("│ ", "faint"),)
_LEVELS = {"info": ("• ", "muted"), "warning": ("! ", "warning"), "error": ("✗ ", "error")}
_ENDINGS: dict[ev.Outcome, ev.Level] = {"interrupted": "info", "error": "error"}
_SHORT_DIFF, _SHORT_OUTPUT, _SHORT_MESSAGE = 12, 4, 12
_EXPANDED_DIFF = 2_000


def shows(entry: Entry) -> bool:
    """Whether the entry takes any room."""
    match entry:
        case ModelStep():
            return entry.open or (not entry.request.summarising and bool(entry.text.strip() or entry.reasoning.strip()))
        case ev.PlanUpdate():
            return entry.accepted
        case ev.ModelNote():
            return entry.kind == "nudge"
        case ev.Result():
            return entry.outcome != "done" or bool(receipt_lines(entry))
    return not isinstance(entry, ev.SystemPrompt)


def joined(above: Entry, below: Entry) -> bool:
    """Whether two entries go without a blank line between: rows for tools, thinking and waiting do."""
    ends_in_row = isinstance(above, ToolStep) or (isinstance(above, ModelStep) and not _answer(above))
    starts_with_row = isinstance(below, ToolStep) or (
        isinstance(below, ModelStep) and (bool(below.reasoning.strip()) or not _answer(below))
    )
    return ends_in_row and starts_with_row


def entry_lines(entry: Entry, expanded: bool, prose: RenderMarkdown, delegated: list[Entry]) -> list[Line]:
    """The lines of an entry that `shows`. `delegated` are the entries of the thread that it started."""
    match entry:
        case ModelStep():
            return _model(entry, expanded, prose)
        case ToolStep():
            return [_tool_row(entry), *_progress(entry, delegated, expanded), *_tool_details(entry, expanded)]
        case ev.UserPrompt():
            return _message(entry, expanded)
        case ev.UserNotice():
            return _notice(entry.text, entry.level)
        case ev.ModelNote():
            return _notice("The model was repeating itself, and was told so.", "warning")
        case ev.PlanUpdate():
            return [*text_lines("Plan accepted", "success bold", (("✓ ", "success"),)), Line(), *prose(entry.text)]
        case ev.Compaction():
            title = text_lines(f"Steps up to {entry.through} were summarised", "muted", _fold(expanded))
            return title + (text_lines(entry.summary.strip(), "muted", _BAR, _BAR) if expanded else [])
        case ev.UndoResult():
            return _undo(entry)
        case ev.Result():
            return _result(entry)
    return []


def _fold(expanded: bool) -> Spans:
    return (("▾ " if expanded else "▸ ", "faint"),)


def _more(text: str, gutter: Spans, how: str = "click to expand") -> Line:
    return Decoration(((f"… {text}", "muted"), (f"  {how}", "faint")), gutter, clipped=True)


def _notice(text: str, level: ev.Level) -> list[Line]:
    return text_lines(text, _LEVELS[level][1], (_LEVELS[level],))


def _message(message: ev.UserPrompt, expanded: bool) -> list[Line]:
    text = start = message.text.replace("\r\n", "\n").strip("\n")
    if not expanded and (text.count("\n") >= _SHORT_MESSAGE or len(text) > 1_500):
        start = "\n".join(text[:600].split("\n")[: _SHORT_MESSAGE // 2])
    lines = text_lines(start, "bold", (("↳ " if message.steers else "› ", "primary bold"),), fill="surface")
    if rest := text[len(start) :]:
        hidden = rest.count("\n")
        lines.append(_more(count(hidden, "more line") if hidden else count(len(rest), "more character"), _INDENT))
    if message.steers:
        lines.append(Decoration((("sent while working", "faint"),), _INDENT))
    return lines


def _answer(step: ModelStep) -> str:
    return "" if step.request.summarising or step.text.isspace() else step.text


def _model(step: ModelStep, expanded: bool, prose: RenderMarkdown) -> list[Line]:
    answer, reasoning = _answer(step), "" if step.request.summarising else step.reasoning.strip()
    lines = _reasoning(reasoning, step.open and not answer and not step.drafted, expanded) if reasoning else []
    if answer:
        lines += [Line(), *prose(answer)] if lines else prose(answer)
    if step.open and (step.drafted or step.waiting or not lines):
        lines += [Line(), _waiting(step)] if answer else [_waiting(step)]
    return lines


def _reasoning(text: str, live: bool, expanded: bool) -> list[Line]:
    title = ("thinking  " if live else "thought  ", "muted")
    gutter = ((GLYPHS["running"] + " ", "accent"),) if live else _fold(expanded)
    if expanded:
        return [Decoration((title,), gutter), *(line for _, piece in pieces(text) for line in _thought(piece))]
    # The last whole sentence changes slowly enough to be read.
    glimpse = text[-400:].replace("。", ". ").replace("\n", ". ").rsplit(". ", 2)[-2:][0] if live else text
    return [Line((title, (one_line(glimpse), "faint italic")), gutter, clipped=True)]


@lru_cache(128)
def _thought(piece: str) -> list[Line]:
    return text_lines(piece, "muted italic", _BAR, _BAR)


def _waiting(step: ModelStep) -> Line:
    text, tone = one_line(step.waiting) or ("summarising" if step.request.summarising else "working"), "muted"
    if step.drafted:
        text = f"writing a call, {short_number(step.drafted)} characters"
    elif retry := step.retry:
        left = ceil(retry.at + retry.delay - time.time())
        when = f" in {left}s" if left > 0 else ""
        text, tone = f"retry {retry.attempt}{when}: {one_line(retry.reason)}", "warning"
    return Decoration(((text, tone), *_elapsed(step)), ((GLYPHS["running"] + " ", "accent"),))


def _elapsed(step: ModelStep | ToolStep) -> Spans:
    return ((f"  {step.seconds // 1:.0f}s", "faint"),) if step.status == "running" and step.seconds >= 1 else ()


def _tool_row(step: ToolStep, indent: Spans = ()) -> Line:
    glyph, tone = ("↶", "muted") if step.undone else (GLYPHS[step.status], TONES[step.status])
    style = "muted strike" if step.undone else "muted" if indent or step.status == "queued" else ""
    spans = [(verb(step.call.name), style or "bold")]
    if step.target:
        spans.append((f" {one_line(step.target, 120)}", style))
    if summary := outcome(step):
        usual = "muted" if step.status in ("ok", "running") else tone
        spans.append((" ", ""))
        for word in summary.split(" "):
            counted = word[1:].replace(",", "").isdigit() and {"+": "added", "−": "removed"}.get(word[0])
            spans.append((f" {word}", counted or usual))
    return Line((*spans, *_elapsed(step)), (*indent, (f"{glyph} ", tone)), clipped=bool(indent))


def _progress(step: ToolStep, delegated: list[Entry], expanded: bool) -> list[Line]:
    calls = [entry for entry in delegated if isinstance(entry, ToolStep)] if step.open or expanded else []
    earlier = 0 if expanded else max(len(calls) - 3, 0)
    rows = [_tool_row(call, _BAR) for call in calls[earlier:]]
    return [_more(count(earlier, "earlier call"), _BAR), *rows] if earlier else rows


def _tool_details(step: ToolStep, expanded: bool) -> list[Line]:
    text = (step.result.text if step.result else step.output).replace("\r\n", "\n").strip("\n")
    lines = code_lines(step.target) if expanded and one_line(step.target, 120) != step.target else []
    if step.diff and (expanded or (step.status == "ok" and not step.undone)):
        lines += _diff(step.diff, expanded)
    if not text:
        return lines
    if expanded or (step.by_user and step.kind == "execute" and not step.open):
        return lines + text_lines(text, "muted", _BAR, _BAR)
    if step.status in ("ok", "cancelled", "asking"):
        return lines
    text = text.replace(f" {NO_WORKAROUND}", "")
    output = text.split("\n")
    if step.result and step.result.exit_code is None:  # a reason, whose start matters most
        reason = "\n".join(output[:_SHORT_OUTPUT])[:400]
        lines += text_lines(reason, "muted", _BAR, _BAR)
        return lines if reason == text else [*lines, _more("more", _BAR)]
    if not step.open and len(output) > _SHORT_OUTPUT:
        lines.append(_more(count(len(output) - _SHORT_OUTPUT, "earlier line"), _BAR))
    # A progress bar redraws its line after a carriage return.
    latest = (line.rstrip("\r").rpartition("\r")[2] for line in output[-_SHORT_OUTPUT:])
    return lines + [Line(((line, "muted"),), _BAR, clipped=True) for line in latest]


def _diff(unified: str, expanded: bool) -> list[Line]:
    most = _EXPANDED_DIFF if expanded else _SHORT_DIFF + 5
    start = unified.split("\n", most)[:most]
    head = "\n".join(start[:-1] if start[-1].startswith("@@") else start)
    lines, hidden = made(diff_runs(head)), unified.count("\n", len(head) + 1)
    if expanded:
        rest = _more(count(hidden, "more line"), _INDENT, "open the step in the timeline")
        return [*lines, rest] if hidden else lines
    if unified.count("\n+++ ") == 1:  # the row above names the file
        lines = [Decoration((("   ⋮", "faint"),)) if isinstance(line, HunkTitle) else line for line in lines[1:]]
    # One line of context on each side of a change is enough at a glance.
    lines = [
        line
        for n, line in enumerate(lines)
        if any(near.fill for near in lines[max(n - 1, 0) : n + 2]) or line.source is None
    ]
    for line in lines:
        line.clipped = True
    return [*lines, _more(count(hidden, "more line"), _INDENT)] if hidden else lines


def _undo(undo: ev.UndoResult) -> list[Line]:
    steps = f"step {undo.steps[0]}" if len(undo.steps) == 1 else count(len(undo.steps), "step")
    paths = [file.path for file in undo.changes.files]
    files = ", ".join(paths) if 0 < len(paths) <= 5 else count(len(paths), "file")
    title = ((f"{'Redid' if undo.redo else 'Undid'} {steps}", "bold"), (f"  {files}", "muted"))
    lines = [Line(title, (("↷ " if undo.redo else "↶ ", "accent"),))]
    if left := sorted({*undo.conflicts, *(file.path for file in undo.kept)}):
        lines += _notice(f"Left alone: {some(left, 10)}", "warning")
    return lines


def _result(result: ev.Result) -> list[Line]:
    lines = []
    if result.reason or not (result.outcome == "done" or result.receipt.denied):
        lines = _notice(result.reason or result.outcome.capitalize(), _ENDINGS.get(result.outcome, "warning"))
    for label, text, level in receipt_lines(result):
        tone = _LEVELS[level][1]
        gutter = (("▎ ", "primary"), (f"{label:<10}", "faint" if level == "info" else tone))
        lines.append(Line(((text, tone),), gutter, (gutter[0], (" " * 10, "")), source=f"{label:<10}{text}"))
    return lines
