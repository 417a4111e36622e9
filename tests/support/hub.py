"""A stand-in for the model hub."""

import hashlib
from http.server import BaseHTTPRequestHandler

DATA = bytes(range(256)) * 8_000
HALF = len(DATA) // 2


class Hub(BaseHTTPRequestHandler):
    """Redirects to storage elsewhere, as the hub does. The server's `fault` spoils the next download."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        if self.path != self.server.file:
            self.send_response(307 if "/renamed/" in self.path else 404)
            self.send_header("Location", self.server.file)
            self.end_headers()
            return
        self.send_response(302)
        self.send_header("Location", f"http://localhost:{self.server.server_port}/storage")
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("X-Linked-Etag", f'"{hashlib.sha256(DATA).hexdigest()}"')
        self.send_header("X-Linked-Size", str(len(DATA)))
        self.end_headers()

    def do_GET(self):
        self.server.tokens.append(self.headers["Authorization"])
        if self.path != "/storage":
            return self.do_HEAD()
        fault, self.server.fault = self.server.fault, ""
        start = 0 if fault == "no ranges" else int(self.headers["Range"][6:-1])
        self.server.starts.append(start)
        self.send_response(206 if start else 200)
        self.end_headers()
        self.wfile.write({"cut": DATA[:HALF], "stall": DATA[:HALF], "corrupt": DATA[::-1]}.get(fault, DATA[start:]))
        if fault == "stall":
            self.rfile.read(1)
        return None
