"""A Chat Completions server on loopback that follows a script and rejects malformed histories as real ones do."""

import contextlib
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tui_agent.core.model import Call


class Raw:
    """A response sent as given. Each part is bytes to send, seconds to pause, or None to drop the connection."""

    def __init__(self, *parts, status=200, headers=None):
        self.parts, self.status, self.headers = parts, status, headers or {}


def sse(*events):
    """Server-sent events with these JSON values, or plain strings, as their data."""
    return b"".join(b"data: %s\n\n" % (e if isinstance(e, str) else json.dumps(e)).encode() for e in events)


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def document(body, status=200, **headers):
    return Raw(json.dumps(body).encode(), status=status, headers={"Content-Type": "application/json", **headers})


def error(status, message, **headers):
    return document({"error": {"message": message}}, status, **headers)


def fault_in(body):
    """What a strict server would reject in a Chat Completions request, or None."""
    if body.get("tools") == []:
        return "tools must not be empty"
    waiting, previous = [], None
    for index, message in enumerate(body["messages"]):
        role, calls = message["role"], message.get("tool_calls", [])
        if not isinstance(message.get("content"), str | list if role == "user" else str) or not (
            message["content"] or calls
        ):
            return f"message {index} has no content"
        if (role == "system" and index) or role == previous != "tool":
            return f"message {index}: unexpected {role} after {previous}"
        if role == "tool":
            if message["tool_call_id"] not in waiting:
                return f"message {index} answers no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return f"calls {waiting} have no result"
        for call in calls:
            if not call["id"] or call["id"] in waiting:
                return f"message {index} has a call without an id of its own"
            try:
                dict(json.loads(call["function"]["arguments"]))
            except (ValueError, TypeError):
                return f"message {index} has broken arguments"
            waiting.append(call["id"])
        previous = role
    if waiting or previous == "assistant":
        return "the history must end with a user message or with every call's result"
    return None


class Server(ThreadingHTTPServer):
    """Each POST takes the next line of `script`: text, a `call`, a list of those, a `Raw`, or a function of the body.

    `pages` answers GETs by path. `requests`, `headers` and `paths` record the POSTs, and `rejected` their faults.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.headers, self.paths, self.rejected = [], [], [], [], []
        self.pages = {"/v1/models": {"data": [{"id": "mock"}]}}
        self.default = error(400, "the script has no more replies")
        self._ids = itertools.count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def says(self, *lines):
        self.script.extend(lines)

    def results(self, request=-1):
        """The tool results in a recorded request."""
        return [m["content"] for m in self.requests[request]["messages"] if m["role"] == "tool"]

    def answer(self, path, body):
        if path.endswith("/chat/completions") and (fault := fault_in(body)):
            self.rejected.append(fault)
            return error(400, fault)
        line = self.script.pop(0) if self.script else self.default
        line = line(body) if callable(line) else line
        return line if isinstance(line, Raw) else self._stream(line if isinstance(line, list) else [line], body)

    def _stream(self, parts, body):
        calls = [part for part in parts if isinstance(part, Call)]
        chunks = [chunk(content=part) for part in parts if isinstance(part, str)]
        for index, call in enumerate(calls):
            head = {"index": index, "id": f"call_{next(self._ids)}", "function": {"name": call.name, "arguments": ""}}
            chunks.append(chunk(tool_calls=[head]))
            chunks.append(chunk(tool_calls=[{"index": index, "function": {"arguments": call.arguments}}]))
        usage = {"prompt_tokens": len(json.dumps(body, ensure_ascii=False).encode()) // 4, "completion_tokens": 20}
        return Raw(sse(*chunks, chunk("tool_calls" if calls else "stop"), {"choices": [], "usage": usage}, "[DONE]"))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        page = self.server.pages.get(self.path.partition("?")[0], error(404, "not found"))
        self._send(page if isinstance(page, Raw) else document(page))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.headers.append(self.headers)
        self.server.paths.append(self.path)
        self._send(self.server.answer(self.path, body))

    def _send(self, response):
        self.send_response(response.status)
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", **response.headers}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with contextlib.suppress(OSError):
            for part in response.parts:
                if part is None:
                    self.close_connection = True
                    return
                if not isinstance(part, bytes):
                    time.sleep(part)
                elif part:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))
            self.wfile.write(b"0\r\n\r\n")
