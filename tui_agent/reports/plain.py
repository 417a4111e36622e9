"""A conversation, a step or a request, for the terminal."""

from textwrap import indent

import msgspec

from tui_agent.core.errors import AgentError
from tui_agent.core.events import Event
from tui_agent.core.log.context import request_at
from tui_agent.core.log.transcript import ModelStep, ToolStep, Transcript
from tui_agent.core.text import count
from tui_agent.reports import outline
from tui_agent.reports.outline import OutlineItem, OutlinePart, OutlineRow
from tui_agent.reports.terminal import as_json, bold

MOST_DIFF_LINES = 30


def conversation(transcript: Transcript) -> str:
    """The chat, with a numbered line for each step."""
    lines = [bold(outline.title(transcript)), " · ".join(outline.facts(transcript))]
    for heading, items in outline.turns(transcript).items():
        lines += ["", bold(heading), *map(_item, items)]
    return "\n".join(lines)


def step(transcript: Transcript, number: int) -> str:
    """One step in full."""
    found = _find(transcript, number)
    parts = (f"{bold(part.title)}\n{indent(part.text, '  ')}" for part in outline.details(found))
    return "\n\n".join([_item(OutlineRow(found)).strip(), *parts])


def request(events: list[Event], number: int) -> str:
    """The system prompt, messages and tools that a model step sent, as JSON."""
    if not isinstance(_find(Transcript(events), number), ModelStep):
        raise AgentError(f"Step {number} is a tool call, so it sent no request. --step {number} shows it.")
    return as_json(msgspec.to_builtins(request_at(events, number)))


def _find(transcript: Transcript, number: int) -> ModelStep | ToolStep:
    if number not in transcript.steps:
        raise AgentError(f"There is no step {number}. This conversation has {count(transcript.last_step, 'step')}.")
    return transcript.steps[number]


def _item(item: OutlineItem) -> str:
    if isinstance(item, OutlineRow):
        words = filter(None, (item.name, item.target, item.outcome, item.took, item.approval))
        return f"{item.step.number:>4} {'│ ' * item.depth}{item.glyph} {'  '.join(words)}"
    if not isinstance(item, OutlinePart):
        return "\n".join(f"{label:>11}  {text}" for label, text, _ in item.lines)
    lines = item.text.split("\n")
    if item.kind == "diff" and len(lines) > MOST_DIFF_LINES:
        lines[MOST_DIFF_LINES:] = [f"… {count(len(lines) - MOST_DIFF_LINES, 'more line')}; --step shows them"]
    return indent("\n".join(lines), "   › " if item.title == "You" else " " * 7)
