"""Running a program with no terminal, so that nothing of it is left afterwards."""

import asyncio
import os
import signal
import subprocess
import threading
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any

from msgspec import Struct

from tui_agent.core.shield import uncancellable

Sink = Callable[[bytes], None]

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


class Exit(Struct, frozen=True):
    """How a program ended. `code` is None after a timeout; `leftovers` counts what outlived it and was stopped."""

    code: int | None
    timed_out: bool = False
    leftovers: int = 0


def unattended(environment: Mapping[str, str]) -> dict[str, str]:
    """`environment` with editors, pagers and prompts turned off. GPG_TTY would let pinentry draw on our screen."""
    return {name: value for name, value in environment.items() if name != "GPG_TTY"} | UNATTENDED


async def run_process(
    argv: Sequence[str],
    *,
    cwd: Path | str,
    env: Mapping[str, str],
    timeout: float | None,
    stdin: bytes | None = None,
    on_output: Sink,
    on_error: Sink | None = None,
    pass_fds: Sequence[int] = (),
) -> Exit:
    """Run `argv` to its end. Without `on_error`, stderr goes to `on_output`. Raises `OSError` if it cannot start."""
    family = await asyncio.to_thread(ProcessTree)
    with ExitStack() as files:
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**env, family.mark: "1"},
            stdin=subprocess.DEVNULL if stdin is None else files.enter_context(_file_of(stdin)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if on_error else subprocess.STDOUT,
            start_new_session=True,
            pass_fds=pass_fds,
        )
        ended = _watch(process)
        streams = ((process.stdout, on_output), (process.stderr, on_error))
        pipes = [_Pipe(files.enter_context(file), sink, ended) for file, sink in streams if file and sink]
        try:
            await asyncio.wait([ended], timeout=timeout)
            code = ended.result() if ended.done() else None
            # A background child may hold the pipes open for ever, so their end is not waited for.
            await asyncio.wait([pipe.closed for pipe in pipes], timeout=0 if code is None else _DRAIN)
        finally:
            try:
                stopped = await family.stop(process.pid)
            finally:
                for pipe in pipes:
                    pipe.finish()
    if code is None:
        return Exit(None, timed_out=True)
    return Exit(code if code >= 0 else 128 - code, leftovers=stopped)


def _file_of(content: bytes) -> IO[bytes]:
    """Input as a nameless file, which unlike a pipe cannot block on a program that never reads it."""
    import tempfile

    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def _watch(process: subprocess.Popen[bytes]) -> asyncio.Future[int]:
    loop = asyncio.get_running_loop()
    ended = loop.create_future()

    def wait() -> None:
        code = process.wait()
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: None if ended.done() else ended.set_result(code))

    threading.Thread(target=wait, daemon=True).start()
    return ended


class _Pipe:
    """Hands a pipe's bytes to a sink, one read for each turn of the event loop. A sink's error ends the run."""

    def __init__(self, file: IO[bytes], sink: Sink, ended: asyncio.Future[int]) -> None:
        self._fd, self._sink, self._ended = file.fileno(), sink, ended
        self._loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        os.set_blocking(self._fd, False)
        self._loop.add_reader(self._fd, self._read)

    def finish(self) -> None:
        """Take what is still in the pipe, and raise the sink's error if it had one."""
        self._read()
        self._loop.remove_reader(self._fd)
        if self.closed.done():
            self.closed.result()

    def _read(self) -> None:
        if self.closed.done():
            self._loop.remove_reader(self._fd)
            return
        try:
            if chunk := os.read(self._fd, 1 << 16):
                self._sink(chunk)
            else:
                self.closed.set_result(None)
        except BlockingIOError:
            pass
        except Exception as error:
            self.closed.set_exception(error)
            if not self._ended.done():
                self._ended.set_result(1)


class ProcessTree:
    """The processes that one program starts: those in its session, or that inherit a mark in its environment."""

    def __init__(self) -> None:
        import psutil

        self.mark = f"TUI_AGENT_JOB_{os.urandom(6).hex()}"
        self._older = set(psutil.pids())
        self._known: set[psutil.Process] = set()

    async def stop(self, leader: int) -> int:
        """End them all, politely at first, and say how many there were."""
        found = self._signal(leader, signal.SIGTERM)
        if found:
            try:
                await self._signal_until_gone(leader, 0)
            finally:
                await self._signal_until_gone(leader, signal.SIGKILL)
        return found

    async def _signal_until_gone(self, leader: int, number: int) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _GRACE
        while self._signal(leader, number) and loop.time() < deadline:
            await asyncio.sleep(0.004)

    def _signal(self, leader: int, number: int) -> int:
        import psutil

        young = {}
        for pid in sorted(set(psutil.pids()) - self._older):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    young[pid] = process
                    by_birth = os.getsid(pid) == leader or young.get(process.ppid()) in self._known
                    if by_birth or self.mark in process.environ():
                        self._known.add(process)
        living = self._known.intersection(young.values())
        for process in living:
            with suppress(psutil.Error):
                process.send_signal(number)
        return len(living)


@asynccontextmanager
async def worker(*command: str, **options: Any) -> AsyncIterator[Process]:
    """A process with its output piped, which is gone when the block ends."""
    # asyncio's own kill, also that of a cancelled start, may reap the process, and it then prints a warning.
    started: list[Process] = []
    try:
        starting = asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE, **options)
        yield await uncancellable(starting, started.append)
    finally:
        if started and started[0].returncode is None:
            with suppress(ProcessLookupError):
                os.kill(started[0].pid, signal.SIGKILL)
            await uncancellable(started[0].communicate())
