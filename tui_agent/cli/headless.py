"""`tui-agent run`: one task, with nobody to ask."""

import asyncio
import os
import select
import shlex
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path

from tui_agent.agent.agent import Agent
from tui_agent.agent.briefing import LONGEST_MESSAGE
from tui_agent.cli.options import Options
from tui_agent.cli.process import exit_soon, finish_imports
from tui_agent.cli.progress import Progress, say
from tui_agent.core.errors import AgentError, InUse, describe
from tui_agent.core.events import Event, Fragment, Result
from tui_agent.core.text import visible
from tui_agent.models.wire.http import load_sdk
from tui_agent.store.conversations import encode
from tui_agent.workspace.text import decode

EXIT_CODES = {"done": 0, "error": 1, "limit": 3, "loop": 3, "denied": 4, "interrupted": 130}
_REOPENS_WITH = {"model": "-m", "base_url": "--base-url"}


def read_task(words: list[str]) -> str:
    """The task that the arguments spell. Standard input is read only for a `-`, so an idle pipe blocks nothing."""
    if "-" not in words:
        if _input_waits():
            say("Standard input was not read. To include it, add - after the task.", "warning")
        return " ".join(words)
    piped = decode(sys.stdin.buffer.read(4 * LONGEST_MESSAGE + 1)).replace("\r\n", "\n")
    return "\n\n".join(filter(None, (" ".join(word for word in words if word != "-"), piped)))


def run_headless(task: str, options: Options, as_json: bool, plan: bool, yes: bool) -> int:
    """Do `task`, and return the exit code."""

    async def confirm(question: str) -> bool:
        say(question)
        return True

    load_sdk()
    finish_imports()
    try:
        run = _HeadlessRun(Agent(**options, confirm=confirm if yes else None), options, as_json)
        # What a custom tool prints is no part of the answer.
        with redirect_stdout(sys.stderr), asyncio.Runner() as runner, _on_signals(runner.get_loop(), run.stop):
            return runner.run(run.finish(task, plan))
    except (AgentError, OSError) as error:
        reason = f"{error} Or add --fork to work in a copy." if isinstance(error, InUse) else describe(error)
        if as_json:
            print(encode(Result("error", reason=reason)))
        raise AgentError(reason) from None


class _HeadlessRun:
    def __init__(self, agent: Agent, options: Options, as_json: bool) -> None:
        self._agent = agent
        self._options = options
        self._as_json = as_json
        self._signal = 0
        self._stdout = sys.stdout
        self._show = self._print_event if as_json else Progress(agent)
        agent.listeners.append(self._show)

    async def finish(self, task: str, plan: bool) -> int:
        agent = self._agent
        if untrusted := agent.project.config.untrusted:
            say("This folder's own settings were not loaded; --trust loads them:", "warning")
            say("\n".join(f"  {line}" for line in untrusted), "muted")
        if self._as_json:
            self._print_event(agent.events[0])
        async with agent:
            try:
                result = await (agent.plan_then_run(task, self._print_plan) if plan else agent.run(task))
            except AgentError:
                if not self._signal:
                    raise
                self._show(result := Result("interrupted", reason="Stopped."))  # before its turn began
        self._conclude(result)
        code = 128 + self._signal if self._signal else EXIT_CODES[result.outcome]
        exit_soon(code)  # closing the event loop waits for threads too
        return code

    def _conclude(self, result: Result) -> None:
        if result.receipt.denied and self._agent.saved:
            say(f"To approve it yourself and go on: {shlex.join(self._reopening_command())}", "warning")
        if result.text and not self._as_json:
            answer = visible(result.text.replace("\r\n", "\n")).rstrip("\n")
            self._stdout.buffer.write(f"{answer}\n".encode())
            self._stdout.flush()

    def _reopening_command(self) -> list[str]:
        words = ["tui-agent", "-r", self._agent.id]
        if (home := self._agent.project.home) != Path.cwd():
            words += ["-C", str(home)]
        for key, flag in _REOPENS_WITH.items():
            if key in self._options:
                words += [flag, self._options[key]]
        for rule in self._options.get("deny", ()):
            words += ["--deny", rule]
        return words

    def _print_plan(self, plan: str) -> None:
        if not self._as_json:
            say(f"Plan:\n{plan}\n")

    def _print_event(self, event: Event) -> None:
        try:
            if not isinstance(event, Fragment):
                print(self._agent.project.config.redact(encode(event)), file=self._stdout, flush=True)
        except OSError:
            self.stop(signal.SIGPIPE)
        if isinstance(event, Result) and self._agent.save_problem:
            say(f"The conversation was not saved: {self._agent.save_problem}.", "error")

    def stop(self, number: int) -> None:
        self._signal = self._signal or number
        self._agent.interrupt()


@contextmanager
def _on_signals(loop: asyncio.AbstractEventLoop, stop: Callable[[int], None]) -> Iterator[None]:
    """Handle signals for just as long as the loop runs. asyncio's own handling, before or after, prints tracebacks."""
    numbers = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    for number in numbers:
        loop.add_signal_handler(number, stop, number)
    try:
        yield
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)


def _input_waits() -> bool:
    with suppress(OSError):
        status = os.fstat(0)
        if stat.S_ISFIFO(status.st_mode):
            poller = select.poll()
            poller.register(0, select.POLLIN)
            return any(flags & select.POLLIN for _, flags in poller.poll(0))
        return stat.S_ISREG(status.st_mode) and status.st_size > os.lseek(0, 0, os.SEEK_CUR)
    return False
