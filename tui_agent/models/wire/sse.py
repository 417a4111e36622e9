"""Server-sent events as JSON objects, with the faults that the SDK's reader hides left in view."""

import codecs
from collections.abc import Iterator

from tui_agent.core.errors import ModelError
from tui_agent.models.wire.errors import Refusal
from tui_agent.models.wire.values import Json, parse

EVENT_LIMIT = 16_000_000
"""The most characters of one event."""


class EventReader:
    """Takes a response's bytes, cut anywhere. `done` is whether `[DONE]` came, and `pinged` whether a comment did."""

    def __init__(self) -> None:
        self.done = self.pinged = False
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._partial: list[str] = []
        self._data: list[str] = []
        self._stray: list[str] = []
        self._name = ""
        self._size = 0
        self._streaming = False

    def feed(self, chunk: bytes) -> Iterator[Json]:
        """The events that `chunk` completes."""
        # Only \n ends a line: U+2028 and its kin are ordinary characters inside JSON.
        *lines, rest = self._decoder.decode(chunk).split("\n")
        if lines and self._partial:
            lines[0], self._partial = "".join(self._partial) + lines[0], []
        if rest:
            self._partial.append(rest)
        self._size += len(chunk)
        if self._size > EVENT_LIMIT:
            raise ModelError(f"The server sent more than {EVENT_LIMIT:,} bytes in one piece. Check the base URL.")
        for line in lines:
            if event := self._line(line.removesuffix("\r")):
                yield event

    def end(self) -> Iterator[Json]:
        """An event that lacks its blank line, or the whole answer of a server that does not stream."""
        yield from self.feed(b"\n\n")
        if page := "\n".join(self._stray):
            document = parse(page)
            if not isinstance(document, dict) or not (document.get("choices") or document.get("output")):
                raise Refusal(page, 0 if '"code"' in page else 200)
            yield document

    def _line(self, line: str) -> Json | None:
        name, _, value = line.partition(":")
        if not line:
            return self._dispatch()
        if name == "data":
            self._data.append(value)
        elif name == "error":
            raise Refusal(value)
        elif name == "event":
            self._name = value.strip()
        elif not name:
            self.pinged = True
        elif name not in ("id", "retry") and not self._streaming:
            self._stray.append(line)
        elif "{" in line or "}" in line:
            raise _garbled()
        return None

    def _dispatch(self) -> Json | None:
        data, name = "\n".join(self._data).strip(), self._name
        self._data, self._name = [], ""
        if not data or self.done:
            return None
        if name == "error":
            raise Refusal(data)
        self._streaming, self._size, self.done = True, 0, data == "[DONE]"
        if self.done or name == "ping":
            return None
        event = parse(data)
        if self._stray or not isinstance(event, dict):
            raise _garbled()
        return event


def _garbled() -> ModelError:
    return ModelError("The reply arrived garbled.", "transient")
