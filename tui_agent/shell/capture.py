"""A command's output, kept within bounds however much it prints."""

import asyncio
import codecs
import re
from collections import deque
from collections.abc import Callable

from tui_agent.core.text import clip
from tui_agent.workspace.text import decode

_KEPT = 1 << 20  # bytes at each end: room for progress bars, which shrink to their last frame
_SHOWN = 8_000  # bytes in one live update
_INTERVAL = 0.05
_ADVICE = "to see them, narrow the command or pipe it through grep or sed -n"

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_LINE_START = re.compile(rb"\x1b\[[01]?G")
_UNFINISHED = re.compile(rb"\r|\x1b[\[0-?]*\Z")


def clean(raw: bytes) -> bytes:
    """What a terminal would be left showing: the last frame of each line, with no escape codes."""
    plain = _ESCAPE.sub(b"", _LINE_START.sub(b"\r", raw))
    if b"\r" not in plain:
        return plain
    return b"\n".join(line.rstrip(b"\r").rpartition(b"\r")[2] for line in plain.split(b"\n"))


class Capture:
    """Keeps both ends of the output, and passes the latest of it to `stream` a few times a second."""

    def __init__(self, stream: Callable[[str], None]) -> None:
        self.lines = 0
        self._stream = stream
        self._head = bytearray()
        self._tail: deque[bytearray] = deque([bytearray()], maxlen=17)
        self._size = 0
        self._unshown = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._timer: asyncio.TimerHandle | None = None

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        self.lines += chunk.count(b"\n")
        if len(self._head) < _KEPT:
            self._head += chunk
        elif len(self._tail[-1]) < _KEPT // 16:
            self._tail[-1] += chunk
        else:
            self._tail.append(bytearray(chunk))
        self._unshown = (self._unshown + chunk[-_SHOWN:])[-_SHOWN:]
        self._timer = self._timer or asyncio.get_running_loop().call_later(_INTERVAL, self._show)

    def close(self) -> None:
        """Stream what is left."""
        if self._timer:
            self._timer.cancel()
        self._show(final=True)

    def text(self, limit: int) -> str:
        """The output in at most `limit` characters, saying what was cut."""
        head, tail = bytes(self._head), b"".join(self._tail)
        whole = len(head) + len(tail) == self._size
        ends = [clean(head + tail)] if whole else [clean(head), clean(tail)]
        if whole and len(ends[0]) <= 4 * limit:
            return clip(decode(ends[0]), limit, _ADVICE)
        half = limit // 2 - 100
        start, end = _whole_lines(ends[0][:half]), _whole_lines(ends[-1][-half:][::-1])[::-1]
        cut = f"\n[{self._size - len(start) - len(end):,} bytes cut; {_ADVICE}]\n"
        return decode(start + cut.encode() + end)

    def _show(self, final: bool = False) -> None:
        self._timer = None
        ready, self._unshown = self._unshown, b""
        line = ready.rfind(b"\n") + 1
        if not final and _UNFINISHED.search(ready, line):  # it may yet be redrawn
            ready, self._unshown = ready[:line], ready[line:]
        if text := self._decoder.decode(clean(ready), final):
            self._stream(text)


def _whole_lines(data: bytes) -> bytes:
    """`data` without its last line, or failing that without a character that may be cut in two."""
    line = data.rfind(b"\n", max(len(data) - 2_000, 0))
    return data[:line] if line >= 0 else data.rstrip(bytes(range(128, 256)))
