"""A reply as it arrives, whatever the protocol."""

import asyncio
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec import Struct

from tui_agent.core.errors import ModelError
from tui_agent.core.model import Call, Channel, Stream, ToolSpec
from tui_agent.models.wire.values import Json, dump, pick

REPLY_LIMIT = 2_000_000
"""The most characters of one reply: its text, reasoning and calls together."""
BATCH_SECONDS = 0.055

_OPEN, _CLOSE = "<think>", "</think>"


class Billed(Struct, frozen=True, kw_only=True):
    """A reply's usage as the server states it. `input` includes the cached tokens; 0 stands for not stated."""

    input: int = 0
    output: int = 0
    total: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float | None = None


class ReplyBuilder:
    """Gathers a reply, and passes its pieces to `stream` in batches. Each protocol's subclass reads the events."""

    def __init__(self, stream: Stream) -> None:
        self.size = 0
        self.finished = False
        """Whether the server has said why it stopped."""
        self.cut_off = False
        self.early_end = ""
        """The server's reason, if it stopped for an unusual one, such as a content filter."""
        self.closed = False
        """Whether nothing more can follow."""
        self.billed: Billed | None = None
        self.written: list[str] = []
        """The text as the model wrote it, inline thinking included."""
        self._pieces: defaultdict[Channel, list[str]] = defaultdict(list)
        self._inline: Channel | None = None
        self._held = ""
        self._stream = stream
        self._batch: list[tuple[Channel, str]] = []
        self._timer: asyncio.TimerHandle | None = None

    def read(self, event: Json) -> None:
        """Take in one event. An error in it raises `Refusal`."""
        raise NotImplementedError

    def calls(self) -> tuple[Call, ...]:
        """The tool calls so far."""
        raise NotImplementedError

    def replay(self, text: str) -> Json:
        """What must go back to the server beside the reply's clean `text`."""
        raise NotImplementedError

    def end(self, done: bool) -> None:
        """The stream is over, with `[DONE]` or without. Raise unless the reply is whole."""
        raise NotImplementedError

    def grow(self, size: int) -> None:
        """Count `size` more characters as progress, and against the limit."""
        self.size += size
        if self.size > REPLY_LIMIT:
            raise ModelError(f"The reply passed {REPLY_LIMIT:,} characters. Set max_output_tokens, or ask for less.")

    def add(self, channel: Channel, text: str) -> None:
        """Take a piece of text, reasoning or a call's arguments."""
        if not text:
            return
        self.grow(len(text))
        if channel == "text":
            self.written.append(text)
            self._split(text)
        else:
            self._emit(channel, text)

    def wait(self, status: str) -> None:
        """Say what is being waited for."""
        self._stream("status", status)

    def flush(self) -> None:
        """Pass on all that is waiting. No more pieces will come."""
        self._emit(self._inline or "text", self._held)
        self._held = ""
        if self._timer:
            self._timer.cancel()
        self._send()

    def words(self) -> tuple[str, str]:
        """The clean text and the reasoning."""
        text, reasoning = joined(self._pieces["text"]), joined(self._pieces["reasoning"])
        before, closer, after = text.partition(_CLOSE)
        # Some templates write the opening tag themselves. A closing tag that is only talked about stays text.
        if closer and not reasoning and _OPEN not in before and not _in_code(before) and before[-1:] not in (" ", '"'):
            return after.lstrip(), before.strip()
        return text, reasoning

    def _split(self, text: str) -> None:
        """Send a leading `<think>` block to the reasoning channel, holding back what may be half a tag."""
        text, self._held = self._held + text, ""
        if self._inline is None:
            start = text.lstrip()
            if _OPEN.startswith(start) and start != _OPEN and len(text) < 100:
                self._held = text
                return
            self._inline, text = ("reasoning", start[len(_OPEN) :]) if start.startswith(_OPEN) else ("text", text)
        if self._inline == "reasoning":
            thought, closer, text = text.partition(_CLOSE)
            if closer:
                self._inline = "text"
            elif "<" in thought and _CLOSE.startswith(tail := thought[thought.rindex("<") :]):
                thought, self._held = thought.removesuffix(tail), tail
            self._emit("reasoning", thought)
        self._emit("text", text.lstrip() if "reasoning" in self._pieces and "text" not in self._pieces else text)

    def _emit(self, channel: Channel, text: str) -> None:
        if text:
            self._pieces[channel].append(text)
            self._batch.append((channel, text))
            if not self._timer:
                self._tick()

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._tick) if self._batch else None
        self._send()

    def _send(self) -> None:
        batch, self._batch = self._batch, []
        for channel, pieces in groupby(batch, key=lambda piece: piece[0]):
            self._stream(channel, joined(text for _, text in pieces))


def joined(pieces: Iterable[str]) -> str:
    """Pieces as one valid text: a surrogate pair that was split is mended, and a lone one replaced."""
    return "".join(pieces).encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def arguments_of(function: Json) -> str:
    """A call's arguments as text, though a server may send an object."""
    arguments = function.get("arguments")
    return dump(arguments).decode() if isinstance(arguments, dict) else pick(str, arguments)


def usable(calls: Iterable[Call]) -> tuple[Call, ...]:
    """The calls of one reply, each with a name, arguments and an id of its own."""
    by_id: dict[str, Call] = {}
    for call in calls:
        key = call.id if call.id and call.id not in by_id else os.urandom(5).hex()[:9]
        by_id[key] = Call(
            call.name or "unnamed", "{}" if call.arguments.strip() in ("", "null") else call.arguments, key
        )
    return tuple(by_id.values())


def leaked_call(text: str, tools: Sequence[ToolSpec]) -> str:
    """The tool that `text` ends by calling, in markup that the server's parser missed, or ""."""
    if not tools or not text.rstrip().endswith(("</tool_call>", "</function>", "[END_TOOL_REQUEST]", "}", "}]")):
        return ""
    names = "|".join(re.escape(tool.name) for tool in tools)
    opener = (
        r'(?:<tool_call>|<function=|\[TOOL_REQUEST\]|\[TOOL_CALLS\]|\A(?=\s*\{.{0,200}?"(?:arguments|parameters)"))'
    )
    found = re.search(rf'{opener}[\s\[{{]*(?:"name":\s*")?({names})\b(?!.*```)', text, re.S)
    return found[1] if found and not _in_code(text[: found.start()]) else ""


def _in_code(before: str) -> bool:
    return before.count("`") % 2 == 1
