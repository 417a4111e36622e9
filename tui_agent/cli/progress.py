"""A run's progress as plain lines on stderr."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from tui_agent.core import events as ev
from tui_agent.core.log.transcript import ModelStep, ToolStep
from tui_agent.core.text import duration, one_line, visible
from tui_agent.reports.labels import GLYPHS, TONES, outcome, receipt_lines, spending, verb

if TYPE_CHECKING:
    from tui_agent.agent.agent import Agent

_SGR = {"success": 32, "error": 31, "warning": 33, "muted": 2}


def say(text: str, tone: str = "") -> None:
    """Write one safe line to stderr. A stderr that has gone away stops nothing."""
    text = visible(text)
    with suppress(OSError):
        if sys.stderr.isatty():
            colour = 0 if os.environ.get("NO_COLOR") else _SGR.get(tone, 0)
            text = f"\r\x1b[K\x1b[{colour}m{text}\x1b[0m" if colour else f"\r\x1b[K{text}"
        print(text, file=sys.stderr, flush=True)


class Progress:
    """A listener that reports each step as it ends. On a terminal, the last line shows what is running."""

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._unsaved = self._status = ""

    def __call__(self, event: ev.Event) -> None:
        step = self._agent.transcript.steps.get(getattr(event, "step", 0))
        match event:
            case ev.ModelReply() | ev.ToolResult() if step:
                self._ended(step)
            case ev.ModelRequest():
                self._now(f"model {event.model}")
            case ev.ToolCall():
                self._now(f"{verb(event.call.name)} {event.target}")
            case ev.Fragment(channel="status") if event.text:
                self._now(event.text, lasting=True)
            case ev.Retry():
                say(f"{event.reason} Retry {event.attempt} in {duration(event.delay)}.", "warning")
            case ev.UserNotice():
                say(event.text, event.level)
            case ev.Compaction():
                say("The older part of the conversation was summarised.", "muted")
            case ev.Result():
                _result(event)
        if self._agent.save_problem and not self._unsaved:
            say(f"The conversation is not being saved: {self._agent.save_problem}. The run goes on.", "error")
        self._unsaved = self._agent.save_problem

    def _ended(self, step: ModelStep | ToolStep) -> None:
        lead = f"{step.number:>{5 if step.parent else 3}} {GLYPHS[step.status]}"
        if isinstance(step, ModelStep):
            cost = step.reply and step.reply.usage.cost
            priced = f"  {spending(step.reply.usage)}" if step.reply and (cost or step.reply.usage.cached) else ""
            say(f"{lead} model {outcome(step)}{priced}  {duration(step.seconds)}", "muted")
            if step.tools and step.text.strip():
                say(f"      {one_line(step.text)}")
            return
        words = filter(None, (one_line(step.target, 100), outcome(step), duration(step.seconds)))
        say(f"{lead} {verb(step.call.name)} {'  '.join(words)}", TONES[step.status])
        if step.result and step.status in ("failed", "denied") and step.result.exit_code is None:
            say(f"      {one_line(step.result.text, 300)}", "muted")

    def _now(self, text: str, lasting: bool = False) -> None:
        if sys.stderr.isatty():
            with suppress(OSError):
                width = max(os.get_terminal_size(2).columns // (1 if text.isascii() else 2) - 8, 10)
                print(f"\r\x1b[K    {GLYPHS['running']} {one_line(text, width)}", end="", file=sys.stderr, flush=True)
        elif lasting and text[:12] != self._status:  # a log gets one line for a download, not every percent of it
            self._status = text[:12]
            say(one_line(text))


def _result(result: ev.Result) -> None:
    rows = receipt_lines(result)
    for label, text, level in rows:
        say(f"{label:>9}  {text}", level)
    if not rows and result.usage.tokens:
        say(f"{duration(result.seconds)}, {spending(result.usage)}", "muted")
    for remedy in dict.fromkeys(denial.remedy for denial in result.receipt.denied if denial.remedy):
        say(f"To allow it, add: {remedy}", "warning")
    if result.reason:
        say(result.reason, "error")
