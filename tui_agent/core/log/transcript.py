"""The log, replayed into turns and steps. The chat, the timeline, the model's context and the reports all read it."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, TypedDict

from msgspec import Struct

from tui_agent.core import events as ev
from tui_agent.core.action import ToolKind
from tui_agent.core.changes import Changes
from tui_agent.core.errors import AgentError
from tui_agent.core.events import ApprovalResult, ModelRequest, Retry, Status, ToolResult
from tui_agent.core.model import Call, Reply, Usage
from tui_agent.core.text import one_line

Phase = Literal["queued", "asking", "running"]
View = Literal["whole", "cut", "stub", "summary", "dropped"]


class Step(Struct, kw_only=True, eq=False):
    """One model request or one tool call. `revision` grows whenever anything about it changes."""

    number: int
    turn: int
    parent: int
    started: float
    ended: float | None = None
    status: Phase | Status = "queued"
    mark: ev.MarkKind = ""
    summarised: bool = False
    revision: int = 0

    @property
    def open(self) -> bool:
        return self.ended is None

    @property
    def seconds(self) -> float:
        """How long it ran, or has run so far. Waiting for approval does not count."""
        if self.status in ("queued", "asking"):
            return 0.0
        return max((self.ended or time.time()) - self.started, 0.0)

    @property
    def standing(self) -> View | Literal["pinned"]:
        """Its place in the model's context, as the user is told it."""
        return "pinned" if self.mark == "pinned" else self.view

    @property
    def view(self) -> View:
        """How much of it the model still sees."""
        if self.mark:
            return "dropped" if self.mark == "dropped" else "whole"
        return "summary" if self.summarised else "whole"


class ToolStep(Step, kw_only=True, eq=False):
    """A call. `output` is the tail of what it has printed while it runs; `keep` is set once its result is trimmed."""

    call: Call
    kind: ToolKind = "other"
    keep_result: bool = False
    by_user: bool = False
    target: str = ""
    diff: str = ""
    output: str = ""
    approval: ApprovalResult | None = None
    result: ToolResult | None = None
    keep: int | None = None
    trimmed_in: int = 0
    """The turn in which `keep` was set."""
    undone: bool = False

    @property
    def changes(self) -> Changes:
        """What it did to files."""
        return (self.result and self.result.changes) or Changes()

    @property
    def view(self) -> View:
        if self.keep is None or self.mark or self.summarised:
            return super().view
        return "cut" if self.keep else "stub"


class ModelStep(Step, kw_only=True, eq=False):
    """A request. `text` and `reasoning` grow as it streams; `drafted` counts the characters of calls so far."""

    request: ModelRequest
    text: str = ""
    reasoning: str = ""
    drafted: int = 0
    waiting: str = ""
    retry: Retry | None = None
    reply: Reply | None = None
    error: str = ""
    tools: tuple[ToolStep, ...] = ()
    usages: tuple[Usage, ...] = ()
    """What each attempt used, the failed ones included."""


class Turn(Struct, eq=False):
    """A message from the user, and how the work on it ended."""

    prompt: ev.UserPrompt
    result: ev.Result | None = None


OUTPUT_TAIL = 8_000

Entry = (
    ModelStep
    | ToolStep
    | ev.SystemPrompt
    | ev.UserPrompt
    | ev.ModelNote
    | ev.UserNotice
    | ev.PlanUpdate
    | ev.Compaction
    | ev.UndoResult
    | ev.Result
)


class Thread:
    """The entries of one agent: the main one, or a delegated one.

    Entries are only ever appended, except that `epoch` grows whenever the past is trimmed, marked or cut.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.epoch = 0
        self.briefing: ev.SystemPrompt | None = None
        self.compaction: ev.Compaction | None = None
        self.checklist = ev.PlanUpdate("")
        self.accepted_plan = ""

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        match entry:
            case ev.SystemPrompt():
                self.briefing = entry
            case ev.PlanUpdate(accepted=True):
                self.accepted_plan = entry.text
            case ev.PlanUpdate():
                self.checklist = entry
            case ev.Compaction():
                self.compaction = entry
                self._mark_summarised()

    def rewind(self, turn: int) -> None:
        """Go back to just before `turn`. What was undone since stays undone, so the model still hears of it."""
        opening = (n for n, entry in enumerate(self.entries) if isinstance(entry, ev.UserPrompt) and entry.turn == turn)
        length = next(opening, len(self.entries))
        undos = [entry for entry in self.entries[length:] if isinstance(entry, ev.ModelNote) and entry.kind == "undo"]
        kept, self.entries = self.entries[:length] + undos, []
        self.briefing = self.compaction = None
        self.checklist, self.accepted_plan = ev.PlanUpdate(""), ""
        for entry in kept:
            self.add(entry)
            if isinstance(entry, ToolStep) and entry.trimmed_in >= turn:
                entry.keep = None
        self._mark_summarised()

    @property
    def start(self) -> int:
        """The index of the first entry that the summary does not stand for."""
        if self.compaction:
            for index, entry in enumerate(self.entries):
                if isinstance(entry, ModelStep) and entry.number == self.compaction.through:
                    return index + 1
        return 0

    def _mark_summarised(self) -> None:
        self.epoch += 1
        start = self.start
        for index, entry in enumerate(self.entries):
            if isinstance(entry, ModelStep):
                for step in (entry, *entry.tools):
                    step.summarised = index < start
            elif isinstance(entry, ToolStep) and entry.by_user:
                entry.summarised = index < start


class Transcript:
    """The present state of a conversation. `turns`, `steps` and `undos` outlive a rewind, as file changes do."""

    def __init__(self, events: Iterable[ev.Event] = ()) -> None:
        self.opened = ev.ConversationStart("", "")
        self.title = ""
        self.threads: defaultdict[int, Thread] = defaultdict(Thread)
        self.main = self.threads[0]
        self.steps: dict[int, ModelStep | ToolStep] = {}
        self.turns: dict[int, Turn] = {}
        self.mode: ev.Mode | None = None
        self.model = ""
        self.undos: list[ev.UndoResult] = []
        self.rules: list[str] = []
        self.usage = Usage()
        self.turn = 0
        self.last_step = 0
        for event in events:
            self.apply(event)

    def apply(self, event: ev.Event) -> None:
        """Fold in one event. One that names an unknown step, as after a damaged line, changes nothing."""
        match event:
            case ev.ModelRequest():
                self._add(ModelStep(**self._place(event.step, event), request=event, status="running"))
            case ev.ToolCall() if event.step not in self.steps:
                self._add(ToolStep(**self._place(event.step, event), call=event.call, by_user=True))
        step = self.steps.get(getattr(event, "step", 0))
        if step is None:
            return self._apply_to_conversation(event)
        step.revision += 1
        if isinstance(event, ev.Mark):
            self._mark(step, event)
        elif isinstance(step, ModelStep):
            self._apply_to_request(step, event)
        else:
            _apply_to_call(step, event)
        return None

    def step(self, number: int) -> ModelStep | ToolStep:
        if number not in self.steps:
            raise AgentError(f"There is no step {number}.")
        return self.steps[number]

    def calls(self) -> list[ToolStep]:
        """Every tool step, in order."""
        return self.tool_steps(sorted(self.steps))

    def tool_steps(self, numbers: Iterable[int]) -> list[ToolStep]:
        """The tool steps among `numbers`."""
        return [step for number in numbers if isinstance(step := self.steps.get(number), ToolStep)]

    def request_of(self, step: ModelStep | ToolStep) -> ModelStep | None:
        """The model step itself, or the one whose reply made this call. The user's own calls have none."""
        if isinstance(step, ModelStep):
            return step
        return next(
            (other for other in self.steps.values() if isinstance(other, ModelStep) and step in other.tools), None
        )

    def _apply_to_conversation(self, event: ev.Event) -> None:
        thread = self.threads[event.parent]
        match event:
            case ev.ConversationStart():
                self.opened = event
            case ev.Title():
                self.title = event.title
            case ev.UserPrompt():
                self.turn = max(self.turn, event.turn)
                self.title = self.title or one_line(event.text)
                if event.turn:
                    self.turns[event.turn], self.mode = Turn(event), event.mode
                thread.add(event)
            case ev.Result():
                if turn := self.turns.get(self.turn):
                    turn.result = turn.result or event
                thread.add(event)
            case ev.ModeChange():
                self.mode = event.mode
            case ev.ModelChange():
                self.model = event.model
            case ev.RuleChange():
                self.rules = [rule for rule in self.rules if rule != event.rule]
                if not event.revoked:
                    self.rules.append(event.rule)
            case ev.Trim():
                thread.epoch += 1
                for step in self.tool_steps(event.steps):
                    step.keep, step.trimmed_in = event.keep, self.turn
            case ev.UndoResult():
                self.undos.append(event)
                thread.add(event)
                for step in self.tool_steps(event.steps):
                    step.undone = not event.redo
                    step.revision += 1
            case ev.Rewind():
                thread.rewind(event.turn)
            case ev.SystemPrompt() | ev.ModelNote() | ev.UserNotice() | ev.PlanUpdate() | ev.Compaction():
                thread.add(event)

    def _apply_to_request(self, step: ModelStep, event: ev.Event) -> None:
        match event:
            case ev.Fragment(channel="status"):
                step.waiting = event.text
            case ev.Fragment():
                step.waiting, step.retry = "", None
                if event.channel == "text":
                    step.text += event.text
                elif event.channel == "reasoning":
                    step.reasoning += event.text
                else:
                    step.drafted += len(event.text)
            case ev.Retry():
                step.retry, step.text, step.reasoning, step.drafted = event, "", "", 0
                self._spend(step, event.usage)
            case ev.ModelReply(reply=reply):
                step.reply, step.text, step.reasoning = reply, reply.text, reply.reasoning
                _end(step, "ok", event)
                self._spend(step, reply.usage)
                calls = zip(event.steps, reply.calls, strict=False)
                step.tools = tuple(ToolStep(**self._place(number, event), call=call) for number, call in calls)
                for tool in step.tools:
                    self._add(tool)
            case ev.RequestFailed():
                step.text, step.reasoning, step.error = event.partial, "", event.reason
                self._spend(step, event.usage)
                _end(step, event.status, event)

    def _spend(self, step: ModelStep, usage: Usage) -> None:
        step.usages += (usage,)
        self.usage += usage

    def _mark(self, step: ModelStep | ToolStep, event: ev.Mark) -> None:
        """A reply's mark holds for its calls too, and a call that is wanted back brings its reply back."""
        thread = self.threads[step.parent]
        thread.epoch += 1
        step.mark = event.mark
        if isinstance(step, ModelStep):
            for call in step.tools:
                call.mark = event.mark
        elif event.mark != "dropped" and (reply := self.request_of(step)) and reply.mark == "dropped":
            reply.mark = ""

    def _place(self, number: int, event: ev.Event) -> "_StepPosition":
        return {"number": number, "turn": self.turn, "parent": event.parent, "started": event.at}

    def _add(self, step: ModelStep | ToolStep) -> None:
        self.steps[step.number] = step
        self.last_step = max(self.last_step, step.number)
        self.threads[step.parent].add(step)


class _StepPosition(TypedDict):
    number: int
    turn: int
    parent: int
    started: float


def _apply_to_call(step: ToolStep, event: ev.Event) -> None:
    match event:
        case ev.Fragment():
            step.output = (step.output + event.text)[-OUTPUT_TAIL:]
        case ev.ToolCall():
            step.target, step.diff, step.status, step.started = event.target, event.diff, "running", event.at
            step.kind, step.keep_result = event.kind or "other", event.keep_result
        case ev.ApprovalRequest():
            step.status = "asking"
        case ev.ApprovalResult():
            step.approval, step.status, step.started = event, "running", event.at
        case ev.ToolResult():
            if step.status != "running":
                step.started = event.at
            step.result, step.output = event, ""
            _end(step, event.status, event)


def _end(step: Step, status: ev.Status, event: ev.Event) -> None:
    step.status, step.ended = status, event.at
    if isinstance(step, ModelStep):
        step.waiting, step.retry, step.drafted = "", None, 0
