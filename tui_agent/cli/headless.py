"""`tui-agent run`: one task, with nobody to ask."""

import asyncio
import gc
import os
import select
import shlex
import signal
import stat
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from tui_agent.agent.agent import LONGEST_MESSAGE, Agent
from tui_agent.cli.options import Options
from tui_agent.cli.progress import Progress, say
from tui_agent.core.errors import AgentError, describe
from tui_agent.core.events import Event, Fragment, ModelReply, Result
from tui_agent.core.text import visible
from tui_agent.startup import settle
from tui_agent.store.conversations import InUse, encode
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

    try:
        run = _HeadlessRun(Agent(**options, confirm=confirm if yes else None), options, as_json)
        with redirect_stdout(sys.stderr):  # what a custom tool prints is no part of the answer
            # Not asyncio.run, which at the end would wait for the thread of a tool that has been stopped.
            return asyncio.new_event_loop().run_until_complete(run.finish(task, plan))
    except (AgentError, OSError) as error:
        reason = describe(error) + " Or add --fork to work in a copy." * isinstance(error, InUse)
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
        agent.listeners += [self._print_event if as_json else Progress(agent.log), _settle_once_loaded]

    async def finish(self, task: str, plan: bool) -> int:
        agent = self._agent
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._stop, number)
        if agent.config.untrusted:
            say("This folder's own settings were not loaded; --trust loads them:", "warning")
            say("\n".join(f"  {line}" for line in agent.config.untrusted), "muted")
        if self._as_json:
            self._print_event(agent.log.events[0])
        async with agent:
            try:
                result = await (self._plan_then_work(task) if plan else agent.run(task))
            except AgentError:
                if not self._signal:
                    raise
                result = Result("interrupted", reason="Stopped.")
                agent.log.append(result)
        self._conclude(result)
        return 128 + self._signal if self._signal else EXIT_CODES[result.outcome]

    async def _plan_then_work(self, task: str) -> Result:
        policy, self._agent.runtime.budget.spans_turns = self._agent.policy, True
        mode, policy.mode = policy.mode, "plan"
        proposal = await self._agent.run(task)
        if not proposal.text or self._signal:
            return proposal
        if not self._as_json:
            say(f"Plan:\n{proposal.text}\n")
        return await self._agent.carry_out(proposal.text, "ask" if mode == "plan" else mode)

    def _conclude(self, result: Result) -> None:
        if result.receipt.denied and self._agent.conversation.saved:
            words = ["tui-agent", "-r", result.conversation]
            if (root := self._agent.workspace.root) != Path.cwd():
                words += ["-C", str(root)]
            words += [
                w for key, flag in _REOPENS_WITH.items() if key in self._options for w in (flag, self._options[key])
            ]
            words += [word for rule in self._options.get("deny", ()) for word in ("--deny", rule)]
            say(f"To approve it yourself and go on: {shlex.join(words)}", "warning")
        if result.text and not self._as_json:
            answer = visible(result.text.replace("\r\n", "\n")).rstrip("\n")
            self._stdout.buffer.write(f"{answer}\n".encode())
            self._stdout.flush()

    def _print_event(self, event: Event) -> None:
        try:
            if not isinstance(event, Fragment):
                print(self._agent.config.redact(encode(event)), file=self._stdout, flush=True)
        except OSError:
            self._stop(signal.SIGPIPE)
        if isinstance(event, Result) and self._agent.log.unsaved:
            say(f"The conversation was not saved: {self._agent.log.unsaved}.", "error")

    def _stop(self, number: int) -> None:
        self._signal = self._signal or number
        self._agent.interrupt()


def _settle_once_loaded(event: Event) -> None:
    if isinstance(event, ModelReply) and not gc.isenabled():
        settle()


def _input_waits() -> bool:
    with suppress(OSError):
        status = os.fstat(0)
        if stat.S_ISFIFO(status.st_mode):
            poller = select.poll()
            poller.register(0, select.POLLIN)
            return any(flags & select.POLLIN for _, flags in poller.poll(0))
        return stat.S_ISREG(status.st_mode) and status.st_size > os.lseek(0, 0, os.SEEK_CUR)
    return False
