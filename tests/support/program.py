"""The real program, as a child process: headless, or in a pty whose screen a terminal emulator keeps."""

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time

import pyte

COMMAND = [sys.executable, "-m", "tui_agent"]
ENTER, ESC, TAB, SHIFT_TAB, UP, DOWN, CTRL_C = "\r", "\x1b", "\t", "\x1b[Z", "\x1b[A", "\x1b[B", "\x03"


def run(*arguments, cwd, **options):
    """Run the program to its end."""
    options = {"stdin": subprocess.DEVNULL} | options if "input" not in options else options
    return subprocess.run([*COMMAND, *arguments], cwd=cwd, capture_output=True, text=True, timeout=60, **options)


def eventually(condition, seconds=20):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


class Terminal:
    """A program on a pty."""

    def __init__(self, *arguments, cwd, size=(120, 40), env=None, command=COMMAND):
        self.screen = pyte.Screen(*size)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, self.slave = os.openpty()
        self._set_size(*size)
        env = {**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor", **(env or {})}
        for name in ("COLUMNS", "LINES"):
            env.pop(name, None)
        self.process = subprocess.Popen(
            [*command, *arguments],
            cwd=cwd,
            env=env,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            with contextlib.suppress(AssertionError):
                self.wait()
            self.process.kill()
        self.process.wait()
        for descriptor in (self._master, self.slave):
            with contextlib.suppress(OSError):
                os.close(descriptor)

    @property
    def text(self):
        lines = (self.screen.buffer[y] for y in range(self.screen.lines))
        return "\n".join("".join(line[x].data for x in range(self.screen.columns)) for line in lines)

    @property
    def restored(self):
        """Whether the terminal is as a shell needs it: cooked, on the main screen, and not reporting the mouse."""
        cooked = termios.tcgetattr(self.slave)[3] & termios.ICANON
        return cooked and all(
            self.raw.rfind(mode + b"l") >= self.raw.rfind(mode + b"h") for mode in (b"?1049", b"?1003")
        )

    def send(self, keys):
        os.write(self._master, keys.encode())

    def say(self, message):
        """Type a message and send it."""
        self.send(message)
        self.read(0.1)
        self.send(ENTER)

    def answer(self, title, key):
        """Wait for a modal, outwait its guard, and press a key."""
        self.expect(title)
        self.read(0.6)
        self.send(key)

    def read(self, seconds):
        deadline = time.monotonic() + seconds
        while select.select([self._master], [], [], max(deadline - time.monotonic(), 0))[0]:
            data = os.read(self._master, 65536)
            self.raw += data
            self._stream.feed(data)
            if time.monotonic() > deadline + 1:
                break

    def expect(self, text, present=True, seconds=30):
        deadline = time.monotonic() + seconds
        while (text in self.text) != present:
            assert time.monotonic() < deadline, f"{text!r} is {'not' if present else 'still'} on:\n{self.text}"
            self.read(0.03)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self._set_size(columns, lines)

    def hang_up(self):
        """Close the terminal's window."""
        os.close(self._master)
        self._master = -1

    def wait(self, seconds=20):
        """The exit code."""
        deadline = time.monotonic() + seconds
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"it did not end:\n{self.text}"
            self.read(0.02)
        self.read(0)
        return self.process.returncode

    def _set_size(self, columns, lines):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("HHHH", lines, columns, 0, 0))
