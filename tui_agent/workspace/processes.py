"""Child processes. Every one that we start goes through `Process`, so that nothing of it is left afterwards."""

import asyncio
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Self

import psutil
from msgspec import Struct
from msgspec.structs import replace

from tui_agent.core.shield import uncancellable

OnOutput = Callable[[bytes], None]

UNATTENDED = {
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "AWS_PAGER", "SYSTEMD_PAGER"), "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
    "TERM": "dumb",
}
"""Forced rather than defaulted, because most people have set an editor or a pager."""

_DRAIN = 0.05  # seconds for the pipes to close once the program has exited
_GRACE = 0.06  # seconds from TERM to KILL, short enough for Esc to feel instant
# Only we hold the other end of its stdin. However we end, `read` returns, and kills the program's process group.
_TETHER = 'exec 3<&0; (read -r _ <&3; kill -s KILL 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-'


class Program(Struct, frozen=True):
    """What to run, with no terminal. Without `separate_errors`, its stderr goes to its stdout."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path | str = "/"
    stdin: bytes | None = b""
    """All of its input, or None for a pipe that `Process.write` fills."""
    separate_errors: bool = False
    descriptors: Sequence[int] = ()
    """Those of ours that it inherits."""
    tethered: bool = False
    """It ends with us even if we are killed. It gets no input."""


class Exit(Struct, frozen=True):
    """How a program ended. `code` is None after a timeout; `leftovers` counts what outlived it and was stopped."""

    code: int | None
    timed_out: bool = False
    leftovers: int = 0


class Tail:
    """The last `size` bytes of a stream, as text."""

    def __init__(self, size: int) -> None:
        self._size, self._data = size, b""

    def add(self, chunk: bytes) -> None:
        self._data = (self._data + chunk)[-self._size :]

    def __str__(self) -> str:
        return self._data.decode(errors="replace")


def unattended(environment: Mapping[str, str]) -> dict[str, str]:
    """`environment` with editors, pagers and prompts turned off. GPG_TTY would let pinentry draw on our screen."""
    return {name: value for name, value in environment.items() if name != "GPG_TTY"} | UNATTENDED


class Process:
    """A running program. Read its `stdout` and `stderr`, `wait` for it, and always `stop` it."""

    def __init__(self, popen: subprocess.Popen[bytes], tree: "ProcessTree", line_limit: int) -> None:
        self.stdout, self.stderr = asyncio.StreamReader(line_limit), asyncio.StreamReader(line_limit)
        self._popen, self._tree = popen, tree
        self._loop = asyncio.get_running_loop()
        self._ended = self._loop.create_future()
        self._pipes: list[asyncio.BaseTransport] = []
        self._input: asyncio.WriteTransport | None = None
        # Not asyncio's own subprocess, whose `wait` also waits for every background child to close the pipes.
        threading.Thread(target=self._reap, daemon=True).start()

    @classmethod
    async def start(cls, program: Program, line_limit: int = 1 << 16) -> Self:
        """Raises `OSError` if it cannot start. `line_limit` is the longest line that its streams can give."""
        tree = await asyncio.to_thread(ProcessTree)
        with ExitStack() as files:
            piped = program.tethered or program.stdin is None
            popen = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, "sh", *program.argv] if program.tethered else program.argv,
                cwd=program.cwd,
                env={**program.env, tree.mark: "1"},
                stdin=subprocess.PIPE if piped else files.enter_context(_file_of(program.stdin or b"")),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if program.separate_errors else subprocess.STDOUT,
                start_new_session=True,
                pass_fds=program.descriptors,
            )
        process = cls(popen, tree, line_limit)
        try:
            await uncancellable(process._connect())
        except BaseException:
            await process.stop()
            raise
        return process

    @property
    def code(self) -> int | None:
        """Its exit code as a shell gives it, or None while it runs."""
        code = self._popen.returncode
        return 128 - code if code and code < 0 else code

    def write(self, data: bytes) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(data)

    def close_input(self) -> None:
        if self._input:
            self._input.close()

    async def wait(self, timeout: float | None = None) -> int | None:
        """Its exit code, or None if it still runs after `timeout` seconds."""
        await asyncio.wait([self._ended], timeout=timeout)
        return self.code

    async def stop(self, grace: float = _GRACE) -> int:
        """End it and all that it started, and say how many processes that was. What it printed can still be read."""
        try:
            stopped = await self._tree.stop(self._popen.pid, grace)
            await self.wait(timeout=1)  # until it is reaped
            return stopped
        finally:
            self._close_pipes()

    async def _connect(self) -> None:
        for file, reader in (self._popen.stdout, self.stdout), (self._popen.stderr, self.stderr):
            if file:
                protocol = partial(asyncio.StreamReaderProtocol, reader)
                self._pipes.append((await self._loop.connect_read_pipe(protocol, file))[0])
            else:
                reader.feed_eof()
        if self._popen.stdin:
            self._input, _ = await self._loop.connect_write_pipe(asyncio.Protocol, self._popen.stdin)

    def _close_pipes(self) -> None:
        """Take what is still in them. Their end is not waited for, since a child that escaped may hold them open."""
        for pipe, reader in zip(self._pipes, (self.stdout, self.stderr), strict=False):
            if not pipe.is_closing():
                with suppress(BlockingIOError):
                    reader.feed_data(os.read(pipe.get_extra_info("pipe").fileno(), 1 << 20))
                pipe.close()
        if self._input and not self._input.is_closing():
            self._input.abort()

    def _reap(self) -> None:
        self._popen.wait()
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._ended.set_result, None)


@asynccontextmanager
async def running(program: Program, line_limit: int = 1 << 16) -> AsyncIterator[Process]:
    """A process that is gone when the block ends."""
    process = await Process.start(program, line_limit)
    try:
        yield process
    finally:
        await process.stop()


async def run_process(
    program: Program, timeout: float | None, on_output: OnOutput, on_error: OnOutput | None = None
) -> Exit:
    """Run `program` to its end. Without `on_error`, stderr goes to `on_output`. An error in either ends the run."""
    process = await Process.start(replace(program, separate_errors=on_error is not None))
    copying = asyncio.gather(pump(process.stdout, on_output), pump(process.stderr, on_error or on_output))
    waiting = asyncio.ensure_future(process.wait(timeout))
    try:
        either: list[asyncio.Future[Any]] = [waiting, copying]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if copying.done():
            copying.result()
        code = await waiting
        if code is not None:
            await asyncio.wait([copying], timeout=_DRAIN)
    finally:
        waiting.cancel()
        try:
            leftovers = await process.stop()
        finally:
            await uncancellable(copying)
    return Exit(None, timed_out=True) if code is None else Exit(code, leftovers=leftovers)


async def pump(stream: asyncio.StreamReader, on_output: OnOutput) -> None:
    """Pass on all that `stream` gives."""
    while chunk := await stream.read(1 << 18):
        on_output(chunk)


def _file_of(content: bytes) -> IO[bytes]:
    """Input as a nameless file, which unlike a pipe cannot block on a program that never reads it."""
    if not content:
        return open(os.devnull, "rb")
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


class ProcessTree:
    """The processes that one program starts: those in its session, or that inherit a mark in its environment."""

    def __init__(self) -> None:
        self.mark = f"TUI_AGENT_JOB_{os.urandom(6).hex()}"
        self._older = set(psutil.pids())
        self._known: set[psutil.Process] = set()

    async def stop(self, leader: int, grace: float) -> int:
        """End them all, politely at first, and say how many there were."""
        found = self._signal(leader, signal.SIGTERM)
        if found:
            try:
                await self._signal_until_gone(leader, 0, grace)
            finally:
                await self._signal_until_gone(leader, signal.SIGKILL, _GRACE)
        return found

    async def _signal_until_gone(self, leader: int, number: int, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._signal(leader, number) and loop.time() < deadline:
            await asyncio.sleep(0.004)

    def _signal(self, leader: int, number: int) -> int:
        young = {}
        for pid in sorted(set(psutil.pids()) - self._older):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    young[pid] = process
                    descends = os.getsid(pid) == leader or young.get(process.ppid()) in self._known
                    if descends or self.mark in process.environ():
                        self._known.add(process)
        living = self._known.intersection(young.values())
        for process in living:
            with suppress(psutil.Error):
                process.send_signal(number)
        return len(living)
