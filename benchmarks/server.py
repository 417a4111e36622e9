"""The scripted model server. It runs in a process of its own, and stamps requests with the system-wide clock."""

import multiprocessing
import re
import sys
import time
from bisect import bisect_left
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import msgspec

from benchmarks import inputs, protocols
from benchmarks.protocols import Call

_FORK = multiprocessing.get_context("fork")
_TOOLS = re.compile(rb'"tools": ?\[ ?\{')
_SUMMARY = [inputs.words(Random(inputs.SEED), 400)]


class Script(NamedTuple):
    """One call a reply, then the answer at `rate` tokens a second, or at once. The first request must hold `given`.

    Only if `cached` are requests parsed and compared. That work grows with them, and slows the agent on the other core.
    """

    calls: Sequence[Call] = ()
    answer: Sequence[str] = ("Done ", inputs.END)
    rate: int = 0
    given: str = ""
    cached: bool = False


class Exchange(msgspec.Struct):
    """One request. A summary or a title is no `step`. `shared` is how much of it the previous one began with."""

    step: bool
    size: int
    shared: float
    arrived: float
    answered: float


class Server(ThreadingHTTPServer):
    """Plays `script` until closed. Clear `release` to hold the answer back; `finishing` says that it is due."""

    daemon_threads = True

    def __init__(self, script: Script, log: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.log, self.steps, self.previous = script, log, 0, b""
        self.finishing, self.release = _FORK.Event(), _FORK.Event()
        self.release.set()
        log.touch()
        self._process = _FORK.Process(target=self.serve_forever, daemon=True)
        self._process.start()

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.server_close()

    def handle_error(self, *arguments: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # an agent that is stopped hangs up
            super().handle_error(*arguments)

    def exchanges(self) -> list[Exchange]:
        """Every request, once the script has been played to its end."""
        time.sleep(0.05)  # a request is logged after its reply
        found = msgspec.json.Decoder(Exchange).decode_lines(self.log.read_bytes())
        assert sum(one.step for one in found) == len(self.script.calls) + 1, "the script was not followed"
        return found

    def next_reply(self, body: bytes) -> Call | list[str]:
        calls, step = self.script.calls, self.steps
        wanted = calls[step - 1].gives if step else self.script.given
        assert body.rfind(wanted.encode()) >= 0, f"request {step + 1} lacks {wanted!r}"
        self.steps += 1
        if step < len(calls):
            return calls[step]
        self.finishing.set()
        self.release.wait()
        return list(self.script.answer)

    def shared(self, request: dict[str, Any]) -> float:
        """The share of the prompt that a provider's cache would hold. Tools come first there."""
        old, new = self.previous, msgspec.json.encode([request.get(key) for key in ("tools", "messages", "input")])
        self.previous = new
        return bisect_left(range(1, len(new) + 1), True, key=lambda size: old[:size] != new[:size]) / len(new)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._document(200, {"data": [{"id": "mock"}]})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        arrived, step = time.monotonic(), bool(_TOOLS.search(body))
        shared = self.server.shared(msgspec.json.decode(body)) if self.server.script.cached else 0
        try:
            reply = self.server.next_reply(body) if step else _SUMMARY
        except AssertionError as error:
            return self._document(400, {"error": {"message": str(error)}})
        protocol = protocols.responses if self.path.endswith("/responses") else protocols.chat
        events = protocol(self.server.steps, reply, len(body) // 4)
        answered = self._stream(*([_frame(event) for event in part] for part in events))
        with self.server.log.open("ab") as log:
            log.write(msgspec.json.encode(Exchange(step, len(body), shared, arrived, answered)) + b"\n")
        return None

    def _stream(self, before: list[bytes], tokens: list[bytes], after: list[bytes]) -> float:
        """Return when the last write began: the client may well run before that write returns."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        frames, rate, start = before + tokens, self.server.script.rate, time.monotonic()
        paced = frames[:-1] if rate else []
        for number, frame in enumerate(paced, 1):
            self.wfile.write(frame)
            time.sleep(max(start + number / rate - time.monotonic(), 0))
        answered = time.monotonic()
        self.wfile.write(b"".join([*frames[len(paced) :], *after, b"0\r\n\r\n"]))
        return answered

    def _document(self, status: int, value: object) -> None:
        body = msgspec.json.encode(value)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _frame(event: object) -> bytes:
    data = b"data: %s\n\n" % (event.encode() if isinstance(event, str) else msgspec.json.encode(event))
    return b"%x\r\n%s\r\n" % (len(data), data)
