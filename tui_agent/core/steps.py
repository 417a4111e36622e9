"""Steps: the numbered rows of the timeline, each folded from several events."""

import time
from typing import Literal

from msgspec import Struct

from tui_agent.core.changes import Changes
from tui_agent.core.events import Judged, Requested, Retrying, Returned, Status
from tui_agent.core.model import Call, Reply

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
    mark: Literal["pinned", "dropped", ""] = ""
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
    by_user: bool = False
    target: str = ""
    diff: str = ""
    output: str = ""
    judged: Judged | None = None
    result: Returned | None = None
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

    request: Requested
    text: str = ""
    reasoning: str = ""
    drafted: int = 0
    waiting: str = ""
    retry: Retrying | None = None
    reply: Reply | None = None
    error: str = ""
    tools: tuple[ToolStep, ...] = ()
