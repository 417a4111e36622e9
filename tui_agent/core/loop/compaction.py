"""Keeping a thread's context within the window: stubs first, then a summary of the older part."""

from tui_agent.core.errors import AgentError, ModelError, Unsendable
from tui_agent.core.events import Compaction, Trim, UserNotice, UserPrompt
from tui_agent.core.log.context import (
    Context,
    SizedMessage,
    as_text,
    calls_of,
    result_tokens,
    shown_attachments,
    shown_result,
    summary_request,
)
from tui_agent.core.log.transcript import Entry, ModelStep, Thread, ToolStep
from tui_agent.core.loop.requests import RequestSender
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.model import UserMessage
from tui_agent.core.text import clip, estimate_tokens, one_line

FULL = 0.8
"""The share of the window at which the older part is summarised. The rest is room for the reply."""
MOST_FAILURES = 2
KEEP_RESULTS = 10
KEEP_TOKENS = 12_000
BATCH_TOKENS = 14_000
"""Near the point where carrying stale results at the cached price costs as much as sending the kept ones anew."""

_TOO_SMALL = 40


class Compactor:
    """Fits one thread's context to a window. It works in estimated tokens, scaled by what the server last counted."""

    def __init__(self, runtime: Runtime, context: Context, parent: int) -> None:
        self._runtime = runtime
        self._context = context
        self._parent = parent
        self._requester = RequestSender(runtime, parent, "small")
        self._ceiling: float = float("inf")
        self._failures = 0
        self.scale = 1.0

    def begin_turn(self) -> None:
        self._ceiling, self._failures = float("inf"), 0

    def calibrate(self, estimate: int, counted: int) -> None:
        """Learn how far off the estimate is. A very low count more likely means that the server cut the prompt."""
        self.scale = min(max(counted / estimate, 0.9), 3.0)

    async def fit(self, window: int) -> None:
        """Make room for the next request, or say what is too large."""
        context, room = self._context, self._room(window)
        for cut in oversized(context, room, self._parent):
            self._runtime.log.append(cut)
        if self._runtime.stub_results:
            self._stub(stale(context, room, eager=context.tokens > room * FULL))
        if context.tokens > room * FULL and self._failures < MOST_FAILURES:
            try:
                await self.summarise(room, keep=room // 5)
            except ModelError as error:
                self._failures += 1
                self._runtime.log.append(UserNotice(f"The conversation was not summarised. {error}", "warning"))
        if context.tokens > room:
            self._stub(stale(context, 0, eager=True))
        if context.tokens * self.scale > window:
            raise self._too_large(window)

    async def shrink(self, window: int) -> bool:
        """The server says that the context is too large, whatever we estimate. Return whether it is now smaller."""
        before = self._context.tokens
        self._ceiling = before * 0.8
        await self.fit(window)
        return self._context.tokens < before

    async def summarise(self, room: int, keep: int = 0, focus: str = "") -> bool:
        """Replace all but the newest `keep` tokens with a summary. Return False if there is too little to gain."""
        older = self._older(keep)
        if not older or not isinstance(last := older[-1].entry, ModelStep):
            return False
        thread, replaced = self._context.thread, sum(part.tokens for part in older)
        if replaced - estimate_tokens(_head(thread, last, "", room)) < (room // 8 if keep else 100):
            return False
        summary = await self._ask(older, focus, room)
        head = _head(thread, last, summary, room)
        if estimate_tokens(head) >= replaced:
            raise ModelError("The summary was no shorter than what it stood for.")
        self._runtime.log.append(Compaction(last.number, summary, head, parent=self._parent))
        return True

    def _room(self, window: int) -> int:
        return int(min(window / self.scale, self._ceiling))

    def _stub(self, steps: tuple[int, ...]) -> None:
        if steps:
            self._runtime.log.append(Trim(steps, parent=self._parent))

    def _older(self, keep: int) -> list[SizedMessage]:
        """The parts to summarise. They end with a whole exchange, and leave out results that the model has not seen."""
        parts, kept = self._context.parts, 0
        for end in range(len(parts), 0, -1):
            last = parts[end - 1]
            kept += last.tokens
            is_exchange = isinstance(last.entry, ModelStep) and not last.entry.summarised
            is_unseen = keep > 0 and end == len(parts)
            if is_exchange and kept > keep and not is_unseen:
                return parts[:end]
        return []

    async def _ask(self, older: list[SizedMessage], focus: str, room: int) -> str:
        model = await self._requester.ready()
        pieces = [piece for part in older for piece in _pieces(part)]
        fitting = int(min(model.window / self.scale, room) * 0.6)
        text = f"<transcript>\n{_squeeze(pieces, fitting)}\n</transcript>\nSummarise it now. {focus}".strip()
        step = await self._requester.send(summary_request(text, model.window), estimate_tokens(text), text)
        if not step.reply or step.reply.cut_off or not step.text.strip():
            raise ModelError("The summary came back empty or cut off.")
        return step.text.strip()

    def _too_large(self, window: int) -> AgentError:
        system, tools = self._context.briefing_tokens
        sizes = [(system, "the system prompt with its instructions"), (tools, "the list of tools")]
        sizes += [(part.tokens, _name(part)) for part in self._context.parts]
        tokens, name = max(sizes)
        problem = (
            f"The request needs about {self._context.tokens * self.scale:,.0f} tokens and the model's window is "
            f"{window:,} (--context-window). The largest part is {name} ({tokens * self.scale:,.0f})."
        )
        transcript = self._runtime.log.transcript
        opening = [
            p for p in self._context.parts if isinstance(p.entry, UserPrompt) and p.entry.turn == transcript.turn
        ]
        last = transcript.steps.get(transcript.last_step)
        if (
            opening
            and opening[0].tokens == tokens
            and not (last and last.turn == transcript.turn and last.status == "ok")
        ):
            return Unsendable(f"{problem} It was not sent. Shorten it, or save it as a file and name that.")
        return AgentError(f"{problem} Shorten or drop it, /rewind to before it, or start a new conversation.")


def _head(thread: Thread, through: ModelStep, summary: str, room: int) -> str:
    """The message that stands for the older part: the user's own words, the plan, and the summary."""
    prompts, older = _requests(thread.entries), _requests(thread.entries[: thread.entries.index(through)])
    essential = [*prompts[:1], *[prompt for prompt in prompts if not prompt.steers][-1:]]
    kept, spare = [], room // 4
    for prompt in reversed(older):
        tokens = 0 if prompt in essential else estimate_tokens(prompt.text)
        if tokens <= spare:
            kept.append(f"<user>\n{prompt.text}\n</user>")
            spare -= tokens
    sections = {"accepted_plan": thread.accepted_plan, "checklist": thread.checklist.text, "summary": summary}
    return "\n".join(
        [
            "<note>The conversation so far was shortened. Here are the user's messages, oldest first, and a summary "
            "of the work. Go on with the latest request; do not redo what is done.</note>",
            *reversed(kept),
            *(f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text),
        ]
    )


def _requests(entries: list[Entry]) -> list[UserPrompt]:
    return [entry for entry in entries if isinstance(entry, UserPrompt) and not entry.shell]


def _pieces(part: SizedMessage) -> list[str]:
    if isinstance(part.message, UserMessage):
        return [f"USER: {part.message.text}"]
    calls = [f"CALL: {as_text(step)}" for step in calls_of(part.entry)]
    said = part.message.reply.text
    return [f"AGENT: {said}", *calls] if said else calls


def _squeeze(pieces: list[str], tokens: int) -> str:
    """Join `pieces` within `tokens`, shortening the longest first and the opening one last."""
    longest = max(map(len, pieces))
    while True:
        text = "\n".join([pieces[0], *(clip(piece, longest, "left out") for piece in pieces[1:])])
        if (size := estimate_tokens(text)) <= tokens:
            return text
        if longest < 200:
            return clip(text, len(text) * tokens // size, "left out")
        longest //= 2


def _name(part: SizedMessage) -> str:
    if isinstance(part.entry, UserPrompt):
        return f'the message "{one_line(part.entry.text, 30)}"'
    return f"step {part.entry.number}" if isinstance(part.entry, ModelStep | ToolStep) else "the summary or a note"


def unseen(context: Context) -> list[ToolStep]:
    """The results that the model has not been sent yet."""
    steps: list[ToolStep] = []
    for part in reversed(context.parts):
        steps += calls_of(part.entry)
        if isinstance(part.entry, ModelStep):
            break
    return steps


def oversized(context: Context, window: int, parent: int) -> list[Trim]:
    """Cuts that make the newest results fit a third of the window together, the small ones staying whole."""
    sizes = sorted(((result_tokens(step), step) for step in unseen(context)), key=lambda pair: pair[0])
    room, cuts = window // 3, []
    for index, (tokens, step) in enumerate(sizes):
        share = min(tokens, max(room // (len(sizes) - index), 100))
        room -= share
        if share < tokens * 0.95 and not step.mark and not shown_attachments(step):
            cuts.append(Trim((step.number,), len(shown_result(step)) * share // tokens, parent=parent))
    return cuts


def stale(context: Context, window: int, eager: bool = False) -> tuple[int, ...]:
    """The old results to stub now: none until they make a batch, unless `eager`."""
    fresh = {step.number for step in unseen(context)}
    kept = kept_tokens = saved = 0
    keeping, old = True, []
    for step in (step for part in reversed(context.parts) for step in reversed(calls_of(part.entry))):
        if step.view == "stub":
            break  # an earlier batch took everything older
        tokens = result_tokens(step)
        wanted = kept < KEEP_RESULTS or kept_tokens < KEEP_TOKENS
        keeping = step.number in fresh or (keeping and wanted and kept_tokens + tokens <= window // 3)
        if keeping:
            kept, kept_tokens = kept + 1, kept_tokens + tokens
        elif tokens > _TOO_SMALL and not step.mark and not step.keep_result:
            old.append(step.number)
            saved += tokens
    return tuple(reversed(old)) if eager or saved >= min(BATCH_TOKENS, window // 6) else ()
