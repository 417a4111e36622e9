"""The events of a conversation. Every view of it, the model's included, is built from these."""

import time
from typing import Literal

from msgspec import Struct, field

from tui_agent.core.action import Check, Confinement, FailedStage, FileView, ToolKind
from tui_agent.core.changes import Changes
from tui_agent.core.model import Attachment, Call, Channel, Reply, ToolSpec, Usage

FORMAT_VERSION = 1

Mode = Literal["plan", "ask", "edits", "auto"]
Outcome = Literal["done", "denied", "limit", "loop", "interrupted", "error"]
Status = Literal["ok", "failed", "denied", "cancelled", "unknown"]
Level = Literal["info", "warning", "error"]
PlanStatus = Literal["pending", "in_progress", "completed"]
NoteKind = Literal["mode", "memory", "nudge", "continue", "slip", "hook", "undo"]
"""A `slip` note tells the model of a malformed call or an empty reply."""
MarkKind = Literal["pinned", "dropped", ""]
Decider = Literal["user", "rule", "hook", "yolo", "sandbox", "nobody"] | Mode
"""Who allowed or denied a call. `sandbox` is a read-only command; `nobody` is a question with no one to answer it."""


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
    """A message from the user. It opens `turn` in `mode`, or `steers` the running one. `shell` marks a `!` command."""

    text: str
    turn: int = 0
    steers: bool = False
    shell: bool = False
    mode: Mode | None = None
    attachments: tuple[Attachment, ...] = ()


class ModelNote(Event, frozen=True, tag="note"):
    """A note to the model. A `mode` note says whether it is `planning`; a `memory` note lists `memories`."""

    kind: NoteKind
    text: str
    planning: bool = False
    memories: tuple[str, ...] = ()


class UserNotice(Event, frozen=True, tag="notice"):
    """A message to the user."""

    text: str
    level: Level = "info"


class ModelRequest(Event, frozen=True, tag="request"):
    """A model step began. A summary's request cannot be rebuilt from the log, so it is stored in `summarising`."""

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
    kind: ToolKind | None = None
    keep_result: bool = False


class ApprovalRequest(Event, frozen=True, tag="approval_request"):
    """A tool step is waiting for the approver."""

    step: int
    reason: str


class ApprovalResult(Event, frozen=True, tag="approval"):
    """The `decider` allowed or denied a step; `by` says so in words. `remedy` is an option that would allow it."""

    step: int
    allowed: bool
    by: str
    confinement: Confinement = "none"
    remedy: str = ""
    decider: Decider | None = None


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
    attachments: tuple[Attachment, ...] = ()


class PlanItem(Struct, frozen=True):
    """One line of the model's checklist."""

    text: str
    status: PlanStatus


class PlanUpdate(Event, frozen=True, tag="plan"):
    """The checklist's `items`, and the same as `text`. Or, as `text` alone, the plan that the user `accepted`."""

    text: str
    accepted: bool = False
    items: tuple[PlanItem, ...] = ()


class ModeChange(Event, frozen=True, tag="mode"):
    """The user switched to this mode."""

    mode: Mode


class ModelChange(Event, frozen=True, tag="model"):
    """The user switched to this model."""

    model: str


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
    mark: MarkKind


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
    hidden: bool = False
    """An inner shell hid the exit code of a check in it."""

    @property
    def passed(self) -> bool:
        return self.exit_code == 0 and not self.failed_stages and not self.hidden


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
    proposes_plan: bool = False
    """The answer is a plan, made in plan mode, for the user to accept."""
    unsent: bool = False
    """The message was too large to send, and is no longer in the conversation."""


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
    | ModeChange
    | ModelChange
    | RuleChange
    | Trim
    | Mark
    | Compaction
    | UndoResult
    | Rewind
    | Result
)
