"""One task for the real program, and what has to hold however the task ends."""

import contextlib
import os
import threading

import psutil

from tests.support.program import eventually
from tui_agent import call

OLD, NEW = "old line\n" * 3_000, "new line\n" * 4_000
WHOLE = {"edited": {OLD, NEW}, "created": {NEW}}
"""All that each file may ever hold."""

STEPS = [
    ["Looking.", call("read_file", path="edited", limit=5), call("search", pattern="absent")],
    call("write_file", path="created", content=NEW),
    call("shell", command="sleep 30 & echo ran > log; sleep 0.02"),
    call("edit_file", path="edited", old_string=OLD, new_string=NEW),
    call("memory", action="save", text="The lines are new."),
    "Done.",
]
SANDBOXED, UNCONFINED = ["--mode", "auto", "--allow", "memory"], ["--yolo"]
PATIENCE = 30


class Trial:
    """The model works through `STEPS`. `faults` maps a request's number to a function that may spoil its reply."""

    def __init__(self, launcher, server, root, home):
        self.launcher, self.server, self.root, self.home = launcher, server, root, home
        self.options = ["--base-url", server.url, "-m", "mock"]
        self.faults, self.output = {}, ""
        self.reached = [threading.Event() for _ in STEPS]
        server.default = self._reply
        (root / "edited").write_text(OLD)

    def start(self, *arguments):
        self._file = self.home.parent / "output"
        self.pid = self.launcher.start(["tui-agent", *arguments], self.root, self._file)

    def finish(self):
        """The exit code, of a run that neither hung nor crashed."""
        watchdog = threading.Timer(PATIENCE, self.signal, [9])
        watchdog.start()
        code = self.launcher.wait()
        hung = watchdog.finished.is_set()
        watchdog.cancel()
        self.output = self._file.read_text()
        assert not hung, self.output
        assert_no_crash(self.output)
        return code

    def run(self, *arguments):
        self.start("run", *self.options, *arguments)
        return self.finish()

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def check(self, killed=False):
        """Nothing still runs, every file is whole, and whatever was saved can be taken up again."""
        try:
            # bwrap ties itself to its parent only once it is set up. Before that, a kill can leave it idle.
            eventually(lambda: all(killed and left.info["name"] == "bwrap" for left in self._processes()), 5)
        finally:
            for left in self._processes():
                with contextlib.suppress(psutil.Error):
                    left.kill()
        files = {path.name: path for path in self.launcher.view(self.root).iterdir()}
        assert "edited" in files
        assert all(files[name].read_text() in texts for name, texts in WHOLE.items() if name in files)
        assert killed or files.keys() <= {*WHOLE, "log"}
        saved = any(path.stat().st_size for path in self.launcher.view(self.home).rglob("*.jsonl"))
        self.faults.clear()
        assert self.run(*["-c"] * saved, "Resume.") == 0, self.output
        assert "Resumed." in self.output
        assert not saved or "Work." in self.server.requests[-1]["messages"][1]["content"]
        return saved

    def _processes(self):
        return [p for p in psutil.process_iter(["cwd", "name"]) if p.info["cwd"] == str(self.root)]

    def _reply(self, body):
        if "Resume." in body["messages"][-1]["content"]:
            return "Resumed."
        done = min(sum("tool_calls" in message for message in body["messages"]), len(STEPS) - 1)
        self.reached[done].set()
        step = STEPS[done]
        reply = self.server._stream(step if isinstance(step, list) else [step], body)
        return self.faults.get(len(self.server.requests), lambda reply: None)(reply) or reply


def assert_no_crash(output):
    for sign in ("Traceback", "Exception ignored", "never retrieved", "never awaited", "Task was destroyed"):
        assert sign not in output, output[-4_000:]
