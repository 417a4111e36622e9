"""The events of a conversation. Every view of it, the model's included, is a fold of these."""

import time
from typing import Literal

from msgspec import Struct, field

from tui_agent.core.action import Check, Confinement, FailedStage, FileView
from tui_agent.core.changes import Changes
from tui_agent.core.model import Call, Channel, Reply, ToolSpec, Usage

FORMAT_VERSION = 1

Mode = Literal["plan", "ask", "edits", "auto"]
Outcome = Literal["done", "denied", "limit", "loop", "interrupted", "error"]
Status = Literal["ok", "failed", "denied", "cancelled", "unknown"]
Level = Literal["info", "warning", "error"]


class Event(Struct, frozen=True, kw_only=True, tag_field="type"):
    """`parent` is the step of the `delegate` call that the event belongs to, or 0 in the main thread."""

    at: float = field(default_factory=time.time)
    parent: int = 0


class ConversationStart(Event, frozen=True, tag="conversation"):
    """The first event of every log."""

    id: str
    workspace: str
    version: int = FORMAT_VERSION


class Title(Event, frozen=True, tag="title"):
    """The user named the conversation."""

    title: str


class SystemPrompt(Event, frozen=True, tag="system"):
    """The system prompt and tools from here on."""

    system: str
    tools: tuple[ToolSpec, ...]


class UserPrompt(Event, frozen=True, tag="user"):
    """A message from the user. It opens `turn`, unless it `steers` the running one. `shell` marks a `!` command."""

    text: str
    turn: int = 0
    steers: bool = False
    shell: bool = False


class ModelNote(Event, frozen=True, tag="note"):
    """Words from us to the model."""

    kind: Literal["mode", "memory", "nudge", "continue", "slip", "hook", "undo"]
    text: str


class UserNotice(Event, frozen=True, tag="notice"):
    """Words from us to the user."""

    text: str
    level: Level = "info"


class ModelRequest(Event, frozen=True, tag="request"):
    """A model step began. A summary's request is no fold of the log, so it is kept whole in `summarising`."""

    step: int
    model: str
    estimate: int = 0
    window: int = 0
    summarising: str = ""


class Retry(Event, frozen=True, tag="retry"):
    """An attempt failed; what it streamed is void, and the next one starts after `delay` seconds."""

    step: int
    attempt: int
    delay: float
    reason: str
    usage: Usage = Usage()


class ModelReply(Event, frozen=True, tag="reply"):
    """A model step ended well. `steps` numbers the reply's calls."""

    step: int
    reply: Reply
    steps: tuple[int, ...] = ()


class RequestFailed(Event, frozen=True, tag="request_failed"):
    """A model step ended with no reply. `partial` is the text that the user had already seen."""

    step: int
    status: Status
    reason: str
    partial: str = ""
    usage: Usage = Usage()


class ToolCall(Event, frozen=True, tag="tool_call"):
    """A tool step began. One that no reply announced is the user's own: a `!` command or an `@` file."""

    step: int
    call: Call
    target: str = ""
    diff: str = ""


class ApprovalRequest(Event, frozen=True, tag="approval_request"):
    """A tool step is waiting for the approver."""

    step: int
    reason: str


class ApprovalResult(Event, frozen=True, tag="approval"):
    """Who or what let a risky step run, or stopped it. `remedy` is the option that would have allowed it."""

    step: int
    allowed: bool
    by: str
    confinement: Confinement = "none"
    remedy: str = ""


class ToolResult(Event, frozen=True, tag="tool_result"):
    """The one result of a call."""

    step: int
    status: Status
    text: str
    summary: str = ""
    exit_code: int | None = None
    sight: FileView | None = None
    changes: Changes | None = None
    failed_stages: tuple[FailedStage, ...] = ()
    checks: tuple[Check, ...] = ()


class PlanUpdate(Event, frozen=True, tag="plan"):
    """The checklist, as lines that start with `[ ]`, `[>]` or `[x]`, or the plan that the user `accepted`."""

    text: str
    accepted: bool = False


class RuleChange(Event, frozen=True, tag="rule"):
    """An allow rule was granted, or revoked, for this conversation."""

    rule: str
    revoked: bool = False


class Trim(Event, frozen=True, tag="trim"):
    """The model now sees these results as stubs, or cut to `keep` characters."""

    steps: tuple[int, ...]
    keep: int = 0


class Mark(Event, frozen=True, tag="mark"):
    """The user pinned a step in the model's context, dropped it from there, or cleared that."""

    step: int
    mark: Literal["pinned", "dropped", ""]


class Compaction(Event, frozen=True, tag="compaction"):
    """`text` now stands for everything up to model step `through` and its calls."""

    through: int
    summary: str
    text: str


class KeptFile(Struct, frozen=True):
    """A step's change to a path that an undo leaves out on purpose."""

    step: int
    path: str
    reason: str


class UndoResult(Event, frozen=True, tag="undo"):
    """These steps were taken back, or returned by a `redo`, by making `changes`; `conflicts` and `kept` stay."""

    steps: tuple[int, ...]
    changes: Changes
    conflicts: tuple[str, ...] = ()
    redo: bool = False
    kept: tuple[KeptFile, ...] = ()


class Rewind(Event, frozen=True, tag="rewind"):
    """The chat went back to just before `turn`."""

    turn: int


class FileTotal(Struct, frozen=True):
    """What a turn did to one file."""

    path: str
    change: Literal["created", "changed", "deleted"]
    added: int
    removed: int


class StepApproval(Struct, frozen=True):
    """Who allowed or denied one risky step."""

    step: int
    tool: str
    target: str
    by: str
    remedy: str = ""


class CommandRun(Struct, frozen=True):
    """How a command ended. It is `stale` if files changed after it."""

    command: str
    exit_code: int | None
    stale: bool
    failed_stages: tuple[FailedStage, ...] = ()

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.failed_stages


class Receipt(Struct, frozen=True):
    """What a turn really did, read from the log and not from the model."""

    files: tuple[FileTotal, ...] = ()
    allowed: tuple[StepApproval, ...] = ()
    denied: tuple[StepApproval, ...] = ()
    last_command: CommandRun | None = None
    gaps: tuple[str, ...] = ()
    checks: tuple[CommandRun, ...] = ()
    """The latest run of each test, lint or build."""


class Result(Event, frozen=True, tag="result"):
    """How a turn ended. `text` is the final answer, and `reason` says why there is none."""

    outcome: Outcome
    text: str = ""
    reason: str = ""
    usage: Usage = Usage()
    receipt: Receipt = Receipt()
    steps: int = 0
    seconds: float = 0.0
    conversation: str = ""


class Fragment(Event, frozen=True, tag="fragment"):
    """A piece of a running step. It is broadcast and never saved."""

    step: int
    channel: Channel
    text: str


SavedEvent = (
    ConversationStart
    | Title
    | SystemPrompt
    | UserPrompt
    | ModelNote
    | UserNotice
    | ModelRequest
    | Retry
    | ModelReply
    | RequestFailed
    | ToolCall
    | ApprovalRequest
    | ApprovalResult
    | ToolResult
    | PlanUpdate
    | RuleChange
    | Trim
    | Mark
    | Compaction
    | UndoResult
    | Rewind
    | Result
)
