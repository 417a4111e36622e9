"""Running an evaluation in the terminal: progress on stderr, and a clean stop on a signal."""

import asyncio
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from tui_agent.config.load import Config, load
from tui_agent.core.model import Channel, Model
from tui_agent.core.text import duration, one_line
from tui_agent.evals.evaluation import Attempt, Evaluation
from tui_agent.models.connect import connect

_MARKS = {"passed": "✓", "failed": "✗", "error": "!"}
_UNSANDBOXED = "No sandbox: the checks run the model's code with your own rights, and its own commands are denied."


def run_suite(evaluation: Evaluation, names: Sequence[str], base_url: str | None, yes: bool) -> int:
    """Evaluate each model in turn. Return the number of the signal that stopped it, or 0."""
    configs = [load(Path.cwd(), {"model": name, "base_url": base_url}) for name in dict.fromkeys(names)]
    session = _Session(evaluation, configs[0], yes)
    # All are looked up first, so that a mistake in the last name costs no tokens.
    models = [connect(own, confirm=session.confirm) for own in configs]
    try:
        with session.bar:
            asyncio.run(session.run(models))
    finally:
        evaluation.clean_up()
    return session.signal


class _Session:
    def __init__(self, evaluation: Evaluation, own: Config, yes: bool) -> None:
        self._evaluation, self._config, self._yes = evaluation, own, yes
        self.signal = 0
        console = Console(stderr=True)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
        self.bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._row = self.bar.add_task("")

    async def run(self, models: Sequence[Model]) -> None:
        work = asyncio.create_task(self._work(models))

        def stop(number: int) -> None:
            if not self.signal:  # a second cancel would cut the stopping of processes short
                self.signal = number
                work.cancel()

        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
        with suppress(asyncio.CancelledError):
            await work
        if self.signal:
            self._say("Stopped. Only the attempts that had ended count.")

    async def confirm(self, question: str) -> bool:
        self._say(question)
        return self._yes

    async def _work(self, models: Sequence[Model]) -> None:
        evaluation = self._evaluation
        self.bar.update(self._row, total=len(models) * len(evaluation.plan))
        for warning in self._config.warnings:
            self._say(warning)
        if problem := await evaluation.try_sandbox(self._config.settings.sandbox):
            self._say(f"{_UNSANDBOXED} {problem}")
        for model in models:
            self._say(f"Model {model.name}")
            await evaluation.run(model, self._stream, self._report)

    def _stream(self, channel: Channel, text: str) -> None:
        if channel == "status":
            self.bar.update(self._row, description=one_line(text, 60))
        else:
            self._say(text)

    def _report(self, attempt: Attempt) -> None:
        self.bar.update(self._row, advance=1, description="")
        self._say(f"{_MARKS[attempt.verdict]} {attempt.scenario} ({duration(attempt.seconds)}) {attempt.reason}")

    def _say(self, text: str) -> None:
        with suppress(OSError):
            self.bar.console.print(Text(one_line(self._config.redact(text), 600)), soft_wrap=True)
