"""What the model sees: one thread's entries as messages."""

from collections import Counter
from collections.abc import Iterator

import msgspec

from tui_agent.core import prompts
from tui_agent.core.events import Compaction, Event, ModelNote, ModelRequest, SystemPrompt, UserPrompt
from tui_agent.core.log.transcript import Entry, ModelStep, Step, Thread, ToolStep, Transcript
from tui_agent.core.model import Attachment, CallResult, Exchange, Message, Reply, Request, UserMessage
from tui_agent.core.text import clip, estimate_tokens

FRAMING = 8
"""Tokens that a chat template adds around a message or a call."""


class SizedMessage(msgspec.Struct, frozen=True):
    """One message, with the entry that it came from and its estimated size."""

    entry: Entry
    message: Message
    tokens: int


class Context:
    """Grows with its thread, so that a step costs the same however long the conversation is."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self._epoch = -1
        self._parts: list[SizedMessage] = []
        self._cursor = self._tokens = 0
        self._planning = False
        self._sized: tuple[SystemPrompt | None, tuple[int, int]] = None, (0, 0)

    @property
    def briefing_tokens(self) -> tuple[int, int]:
        """The estimated size of the system prompt, and of the tools."""
        if (briefing := self.thread.briefing) is None:
            return 0, 0
        if briefing is not self._sized[0]:
            self._sized = briefing, (estimate_tokens(briefing.system), len(msgspec.json.encode(briefing.tools)) // 4)
        return self._sized[1]

    @property
    def parts(self) -> list[SizedMessage]:
        """The messages up to the first step that is still open."""
        self._sync()
        return self._parts

    @property
    def tokens(self) -> int:
        """The estimated size of the whole request."""
        self._sync()
        return sum(self.briefing_tokens) + self._tokens

    @property
    def planning(self) -> bool:
        """Whether the model was last told that plan mode is on."""
        self._sync()
        return self._planning

    def request(self) -> Request:
        briefing = self.thread.briefing or SystemPrompt("", ())
        return Request(briefing.system, [part.message for part in self.parts], briefing.tools)

    def results(self) -> Iterator[ToolStep]:
        """The calls whose results are in the context in some form, oldest first."""
        return (step for part in self.parts for step in calls_of(part.entry))

    def knows(self, path: str, digest: str) -> bool:
        """Whether the model can see the whole of this content of a file."""
        known: set[str] = set()
        spans: dict[str, list[tuple[int, int]]] = {}
        self._sync()
        # The reply being worked on is not in the context yet, but what it has just written is known to the model.
        fresh = [e for e in self.thread.entries[self._cursor :] if isinstance(e, ToolStep) and e.diff]
        for step in (*self.results(), *fresh):
            seen = step.result and step.result.sight
            if not seen or seen.path != path or step.view != "whole" or step.undone:
                continue
            spans.setdefault(seen.digest, []).append((seen.first, seen.last))
            seen_whole = not seen.base and _covers(spans[seen.digest], seen.total)
            if seen_whole or seen.base in known:
                known.add(seen.digest)
        return digest in known

    def _sync(self) -> None:
        """Catch up with the thread."""
        entries = self.thread.entries
        if self._epoch != self.thread.epoch:
            self._restart()
        while self._cursor < len(entries) and not _is_open(entry := entries[self._cursor]):
            self._add(entry, _message(entry))
            self._cursor += 1

    def _restart(self) -> None:
        thread = self.thread
        self._epoch, self._cursor = thread.epoch, thread.start
        self._parts, self._tokens, self._planning = [], 0, False
        if thread.compaction:
            self._add(thread.compaction, UserMessage(thread.compaction.text))
        for entry in thread.entries:
            if isinstance(entry, ModelStep | ToolStep) and entry.summarised and entry.mark == "pinned":
                self._add(entry, _pinned(entry))

    def _add(self, entry: Entry, message: Message | None) -> None:
        if message is None:
            return
        if isinstance(entry, ModelNote) and entry.kind == "mode":
            self._planning = entry.planning
        self._parts.append(SizedMessage(entry, message, _size(message)))
        self._tokens += self._parts[-1].tokens


class ContextUsage(msgspec.Struct, frozen=True):
    """What fills the model's window, in estimated tokens."""

    window: int
    sizes: dict[str, float]
    """By kind of content."""
    results: list[tuple[ToolStep, float]]
    """Each tool result, largest first."""

    @classmethod
    def of(cls, context: Context, scale: float, window: int) -> "ContextUsage":
        system, tools = context.briefing_tokens
        sizes = Counter({"instructions": system, "tools": tools})
        results = {step: result_tokens(step) for step in context.results()}
        for part in context.parts:
            kind = {UserPrompt: "your messages", Compaction: "summary"}.get(type(part.entry), "replies and notes")
            sizes[kind] += part.tokens
            for step in calls_of(part.entry):
                sizes[kind] -= results[step]
                sizes["stubs" if step.view in ("stub", "dropped") else "tool results"] += results[step]
        return cls(
            window=window,
            sizes={kind: tokens * scale for kind, tokens in sizes.items()},
            results=[(step, tokens * scale) for step, tokens in Counter(results).most_common()],
        )


def calls_of(entry: Entry) -> tuple[ToolStep, ...]:
    """The calls that an entry's message holds."""
    if isinstance(entry, ModelStep):
        return () if entry.summarised else entry.tools
    return (entry,) if isinstance(entry, ToolStep) else ()


def shown_result(step: ToolStep) -> str:
    """A call's result as the model now sees it."""
    text = step.result.text if step.result else ""
    if step.view == "cut":
        return clip(text, step.keep or 0, "they do not fit your context: ask for a smaller part")
    return {"stub": prompts.STUB, "dropped": prompts.DROPPED}.get(step.view, text)


def shown_attachments(step: ToolStep) -> tuple[Attachment, ...]:
    """The attachments of a call's result, unless it is now a stub."""
    return step.result.attachments if step.result and step.view in ("whole", "cut") else ()


def result_tokens(step: ToolStep) -> int:
    """The estimated size of a call's result as the model now sees it."""
    return estimate_tokens(shown_result(step)) + sum(attachment.tokens for attachment in shown_attachments(step))


def as_text(step: ToolStep) -> str:
    """A call and its result in words, for where it cannot be a tool message."""
    return f"{step.call.name} {step.target or step.call.arguments}\n{shown_result(step)}"


def request_at(events: list[Event], number: int) -> Request:
    """The request that model step `number` sent, rebuilt from the log."""
    index, event = next((i, e) for i, e in enumerate(events) if isinstance(e, ModelRequest) and e.step == number)
    if event.summarising:
        return summary_request(event.summarising, event.window)
    return Context(Transcript(events[:index]).threads[event.parent]).request()


def summary_request(transcript: str, window: int) -> Request:
    """The request for a summary."""
    return Request(prompts.SUMMARISER.format(words=min(window // 30, 700)), [UserMessage(transcript)])


def _is_open(entry: Entry) -> bool:
    return isinstance(entry, Step) and (entry.open or any(step.open for step in calls_of(entry)))


def _message(entry: Entry) -> Message | None:
    match entry:
        case UserPrompt(shell=False):
            return UserMessage(entry.text, entry.attachments)
        case ModelNote():
            return UserMessage(f"<note>{entry.text}</note>")
        case ToolStep(by_user=True) if entry.mark != "dropped":
            return UserMessage(f"<note>The user ran {as_text(entry)}</note>", shown_attachments(entry))
        case ModelStep() if entry.mark != "dropped" and not entry.request.summarising:
            if entry.reply and (entry.reply.text or entry.tools):
                return Exchange(entry.reply, tuple(map(_call_result, entry.tools)))
            if entry.text:
                return Exchange(Reply(f"{entry.text} [interrupted]"))
    return None


def _call_result(step: ToolStep) -> CallResult:
    return CallResult(shown_result(step), shown_attachments(step), failed=step.status != "ok")


def _pinned(step: ModelStep | ToolStep) -> Message | None:
    """A pinned step that the summary would otherwise stand for."""
    if isinstance(step, ToolStep):
        return UserMessage(f"<pinned>\n{as_text(step)}\n</pinned>", shown_attachments(step))
    return UserMessage(f"<pinned>\nYou said: {step.text}\n</pinned>") if step.text else None


def _size(message: Message) -> int:
    if isinstance(message, UserMessage):
        texts = [message.text]
    else:
        texts = [message.reply.text + message.reply.reasoning]
        texts += [call.name + call.arguments for call in message.reply.calls]
        texts += [result.text for result in message.results]
    attached = sum(attachment.tokens for attachment in message.attachments)
    return attached + sum(estimate_tokens(text) + FRAMING for text in texts)


def _covers(spans: list[tuple[int, int]], total: int) -> bool:
    reached = 0
    for first, last in sorted(spans):
        if first <= reached + 1:
            reached = max(reached, last)
    return reached >= total
