"""A model that follows a script, for tests and for the demo."""

import asyncio
import json
import re
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from tui_agent.core.attachments import IMAGE_TYPES
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Call, Reply, Request, Stream, Usage
from tui_agent.core.text import estimate_tokens

ScriptLine = str | Call | list[str | Call] | Reply | Exception
"""One reply: an answer, a call, text and calls together, a whole `Reply`, or an error to raise."""


def call(name: str, /, **arguments: Any) -> Call:
    """A tool call for a script."""
    return Call(name, json.dumps(arguments))


class ScriptedModel:
    """Gives the script's lines in order. A line may be a function of the request. `requests` keeps what it was sent."""

    name = "scripted"
    priced = False
    accepts = IMAGE_TYPES

    def __init__(
        self, script: Iterable[ScriptLine | Callable[[Request], ScriptLine]], window: int = 128_000, delay: float = 0
    ) -> None:
        self.window = window
        self.requests: list[Request] = []
        self._script = iter(script)
        self._delay = delay

    async def start(self, stream: Stream) -> None:
        pass

    async def reply(self, request: Request, stream: Stream) -> Reply:
        self.requests.append(request)
        line = next(self._script, ModelError("The script has no more replies."))
        reply = _reply(line(request) if callable(line) else line)
        if reply.reasoning:
            stream("reasoning", reply.reasoning)
        for word in re.findall(r"\s*\S+|\s+", reply.text):
            stream("text", word)
            await asyncio.sleep(self._delay)
        written = reply.text + "".join(call.arguments for call in reply.calls)
        usage = Usage(estimate_tokens(self.body(request).decode()), estimate_tokens(written))
        return reply if reply.usage.tokens else msgspec.structs.replace(reply, usage=usage)

    def body(self, request: Request) -> bytes:
        return json.dumps(msgspec.to_builtins(msgspec.structs.replace(request, files={})), ensure_ascii=False).encode(
            errors="replace"
        )

    async def close(self) -> None:
        pass


def _reply(line: ScriptLine) -> Reply:
    if isinstance(line, Exception):
        raise line
    if isinstance(line, Reply):
        return line
    parts = line if isinstance(line, list) else [line]
    text = "".join(part for part in parts if isinstance(part, str))
    return Reply(text, calls=tuple(part for part in parts if isinstance(part, Call)))
