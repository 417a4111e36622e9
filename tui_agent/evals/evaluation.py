"""Giving scenarios to a model, and checking what it leaves."""

import asyncio
from collections.abc import Callable, Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.agent.agent import Agent
from tui_agent.agent.project import Project
from tui_agent.config.settings import SandboxSettings
from tui_agent.core.errors import AgentError, ModelError, describe
from tui_agent.core.model import Model, Reply, Request, Stream, Usage
from tui_agent.core.text import one_line
from tui_agent.evals.scratch import Scratch
from tui_agent.evals.suite import Scenario
from tui_agent.shell.capture import Capture
from tui_agent.shell.sandbox.sandbox import Invocation, Sandbox
from tui_agent.workspace.paths import Workspace

GIVE_UP_AFTER = 5
"""Errors in a row, after which a model's other attempts are not made."""


class Attempt(Struct, frozen=True):
    """One try at a scenario. An `error` is a fault of the server or the set-up, and says nothing about the model."""

    model: str
    scenario: str
    verdict: Literal["passed", "failed", "error"]
    reason: str = ""
    steps: int = 0
    seconds: float = 0
    usage: Usage = Usage()


class Evaluation:
    """Makes the attempts. Those that have ended are in `attempts`, even if it is cancelled."""

    def __init__(self, scenarios: list[Scenario], repeat: int = 1, jobs: int = 4, max_steps: int = 30) -> None:
        self.plan = scenarios * repeat
        self.attempts: list[Attempt] = []
        self._jobs, self._max_steps = jobs, max_steps
        self._sandboxed = True
        self._scratches: list[Scratch] = []

    async def try_sandbox(self, settings: SandboxSettings) -> str:
        """Why no sandbox works, or "". Checks run outside it only after this has given a reason."""
        problem = await Sandbox(Workspace(self._scratch().root), settings).problem()
        if problem and settings.required:
            raise AgentError(f"The sandbox is required (sandbox.required) and does not work. {problem}")
        self._sandboxed = not problem
        return problem

    async def run(self, model: Model, stream: Stream, report: Callable[[Attempt], None]) -> None:
        """Start `model`, make every attempt with it, and close it."""
        waiting = iter(self.plan)
        errors: list[str] = []

        async def work() -> None:
            for scenario in waiting:
                if len(errors) >= GIVE_UP_AFTER:
                    attempt = Attempt(model.name, scenario.name, "error", errors[-1])
                else:
                    attempt = await self._attempt(model, scenario)
                    if attempt.verdict == "error":
                        errors.append(attempt.reason)
                    else:
                        errors.clear()
                self.attempts.append(attempt)
                report(attempt)

        try:
            try:
                await model.start(stream)
            except ModelError as error:
                errors += [str(error)] * GIVE_UP_AFTER
            async with asyncio.TaskGroup() as group:
                for _ in range(self._jobs):
                    group.create_task(work())
        finally:
            await model.close()

    def clean_up(self) -> None:
        """Remove every folder. Call it once the event loop's threads have ended, as a stopped one may still write."""
        for scratch in self._scratches:
            scratch.remove()

    def _scratch(self) -> Scratch:
        self._scratches.append(Scratch())
        return self._scratches[-1]

    async def _attempt(self, model: Model, scenario: Scenario) -> Attempt:
        try:
            scratch = self._scratch()
            scratch.write(scenario.files)
            attempt = await self._work(_Lent(model), scenario, scratch)
            await asyncio.to_thread(scratch.remove)
        except (AgentError, OSError) as error:
            return Attempt(model.name, scenario.name, "error", describe(error))
        return attempt

    async def _work(self, model: "_Lent", scenario: Scenario, scratch: Scratch) -> Attempt:
        project = Project(scratch.root, {"mode": "auto", "max_steps": self._max_steps})
        alone = replace(project.settings, small_model="", fallback_model="")  # the figures are those of one model
        project.config = replace(project.config, settings=alone)
        async with Agent(model, workspace=project, save=False) as agent:
            result = await agent.run(scenario.task)
        attempt = Attempt(
            model.name, scenario.name, "passed", steps=result.steps, seconds=result.seconds, usage=result.usage
        )
        if result.outcome == "error" and model.server_failed:
            return replace(attempt, verdict="error", reason=result.reason)
        if not (failure := await self._check(scenario, scratch, project)):
            return attempt
        denied = [f"A {denial.tool} call was denied." for denial in result.receipt.denied[:1]]
        return replace(attempt, verdict="failed", reason=" ".join([result.reason, *denied, failure]).strip())

    async def _check(self, scenario: Scenario, scratch: Scratch, project: Project) -> str:
        """Why the check fails, or ""."""
        try:
            scratch.write(scenario.trusted_files)
        except (PermissionError, FileExistsError, FileNotFoundError) as error:
            return f"The check's files could not be put in place. {describe(error)}"
        output = Capture(lambda text: None)
        command = Invocation(["sh", "-c", scenario.check], project.environment, scenario.timeout, output.add)
        if self._sandboxed:
            ended = (await project.sandbox.run(command, writable=True)).exit
        else:
            ended = (await project.sandbox.run_outside(command)).exit
        text = project.config.redact(output.text(1_000_000)).strip()
        if ended.timed_out:
            return f"The check took over {scenario.timeout:g} s."
        if ended.code:
            last = one_line(text.rpartition("\n")[2])
            return f"The check exited with {ended.code}{': ' + last if last else '.'}"
        return "" if scenario.expect in text else f"The check did not print {scenario.expect!r}."


class _Lent:
    """One attempt's use of a model that others share: it notes the server's faults, and does not close it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.server_failed = False

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def window(self) -> int:
        return self._model.window

    @property
    def priced(self) -> bool:
        return self._model.priced

    @property
    def accepts(self) -> Collection[str]:
        return self._model.accepts

    async def start(self, stream: Stream) -> None:
        self.server_failed = True  # until a reply shows otherwise
        await self._model.start(stream)

    async def reply(self, request: Request, stream: Stream) -> Reply:
        try:
            reply = await self._model.reply(request, stream)
        except ModelError as error:
            self.server_failed = error.fault in ("transient", "fatal")
            raise
        self.server_failed = False
        return reply

    def body(self, request: Request) -> bytes:
        return self._model.body(request)

    async def close(self) -> None:
        pass
