"""The agent loop: ask the model, run its calls, and go round until it answers."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from tui_agent.core import prompts
from tui_agent.core.errors import AgentError, ModelError, Stop
from tui_agent.core.events import ModelNote, NoteKind, SystemPrompt, UserPrompt
from tui_agent.core.log.context import Context
from tui_agent.core.log.transcript import ModelStep
from tui_agent.core.loop.calls import CallRunner
from tui_agent.core.loop.compaction import Compactor
from tui_agent.core.loop.limits import Repeats
from tui_agent.core.loop.requests import RequestSender
from tui_agent.core.loop.runtime import Runtime
from tui_agent.core.model import Call
from tui_agent.core.tool import Tool

NUDGE_AT = 3
STOP_AT = 5

Setback = Literal["malformed_call", "overflow", "empty", "all_thinking", "cut_off", "hook"]
PATIENCE: dict[Setback, int] = {
    "malformed_call": 2,
    "overflow": 3,
    "empty": 1,
    "all_thinking": 1,
    "cut_off": 8,
    "hook": 5,
}
"""How often each setback may happen with no tool call in between."""
_NOTE_KINDS: dict[Setback, NoteKind] = {"cut_off": "continue", "hook": "hook"}


class Loop:
    """Drives one thread: the main one, or that of the `delegate` step `parent`."""

    def __init__(self, runtime: Runtime, system: str, tools: Callable[[], Sequence[Tool]], parent: int = 0) -> None:
        self.runtime = runtime
        self.system = system
        self.tools = tools
        self.context = Context(runtime.log.transcript.threads[parent])
        self.compactor = Compactor(runtime, self.context, parent)
        self._parent = parent
        self.requester = RequestSender(runtime, parent, "small" if parent else "main")
        self._setbacks: Counter[Setback] = Counter()
        self._held_by_hook = False
        self.own_calls: list[Call] = []
        """The user's calls, such as `@` files, to run before the next request."""

    @property
    def runner(self) -> CallRunner:
        return CallRunner(self.runtime, self.tools())

    async def work(self) -> str:
        """Work on what the thread holds, and return the final answer. Any other ending raises."""
        self._setbacks.clear()
        self._held_by_hook = False
        self.compactor.begin_turn()
        repeats, answer = Repeats(), ""
        while True:
            while self.own_calls:
                await self.runner.run_own(self.own_calls.pop(0))
            step = await self._request()
            assert step.reply
            if step.tools:
                await self.runner.run_reply(step)
                self._check(repeats.add(step.tools))
                self._setbacks.clear()
                answer = ""
            elif not step.text.strip() and step.reply.cut_off:
                self._recover("all_thinking", prompts.NOTHING_FITS)
            elif not step.text.strip():
                self._recover("empty", prompts.EMPTY)
            elif step.reply.cut_off:
                answer += step.text
                self._recover("cut_off", prompts.CONTINUE)
            elif await self._may_stop(step, answer + step.text):
                return answer + step.text
            else:
                answer = ""

    def brief(self) -> None:
        """Log the system prompt and the tools, if they are not what the model was last given."""
        specs = tuple(tool.spec for tool in self.tools())
        last = self.context.thread.briefing
        if not last or (last.system, last.tools) != (self.system, specs):
            self.runtime.log.append(SystemPrompt(self.system, specs, parent=self._parent))

    async def _request(self) -> ModelStep:
        while True:
            try:
                model = await self.requester.ready()
                self.brief()
                await self.compactor.fit(model.window)
                self._tell_mode()
                estimate = self.context.tokens
                step = await self.requester.send(self.context.request(), estimate)
            except ModelError as error:
                if not await self._survives(error):
                    raise
            else:
                self.compactor.calibrate(estimate, step.reply.usage.input if step.reply else estimate)
                return step

    async def _survives(self, error: ModelError) -> bool:
        if error.fault == "malformed_call":
            self._recover("malformed_call", str(error))
            return True
        if error.fault == "overflow":
            window = (await self.requester.ready()).window
            return self._tolerates("overflow") and await self.compactor.shrink(window)
        return self.requester.fall_back(error)

    async def _may_stop(self, step: ModelStep, answer: str) -> bool:
        if self._parent:
            return True
        planning = self.runtime.policy.mode == "plan"  # it could not do what a hook demands
        reason = "" if planning else await self.runtime.hooks.before_stop(answer, self._held_by_hook)
        if reason:
            self._held_by_hook = True
            self._recover("hook", reason)
        entries = self.context.thread.entries
        steered = any(isinstance(entry, UserPrompt) for entry in entries[entries.index(step) :])
        return not reason and not steered

    def _tell_mode(self) -> None:
        planning = self.runtime.policy.mode == "plan"
        if not self._parent and planning != self.context.planning:
            self.runtime.log.append(ModelNote("mode", prompts.PLAN_ON if planning else prompts.PLAN_OFF, planning))

    def _check(self, rounds: int) -> None:
        if rounds >= STOP_AT:
            raise Stop("loop", "Stopped: the model kept making the same calls with the same results.")
        if rounds == NUDGE_AT:
            self.runtime.log.append(ModelNote("nudge", prompts.NUDGE, parent=self._parent))

    def _recover(self, setback: Setback, advice: str) -> None:
        """Tell the model what went wrong, or end the turn if that keeps happening."""
        if not self._tolerates(setback):
            raise _giving_up(setback, advice)
        kind = _NOTE_KINDS.get(setback, "slip")
        self.runtime.log.append(ModelNote(kind, advice, parent=self._parent))

    def _tolerates(self, setback: Setback) -> bool:
        self._setbacks[setback] += 1
        return self._setbacks[setback] <= PATIENCE[setback]


def _giving_up(setback: Setback, advice: str) -> AgentError:
    if setback == "hook":
        return Stop("limit", f"Stopped: a Stop hook still objects. {advice}")
    if setback in ("cut_off", "all_thinking"):
        return Stop("limit", "Stopped: the model's replies keep hitting the output limit (max_output_tokens).")
    if setback == "empty":
        return AgentError("The model gave an empty reply twice. Try again, or try another model.")
    return AgentError(f"The model keeps writing calls that its server cannot read. Try `tui-agent doctor`. {advice}")
