"""The errors whose message is meant to be read."""

from typing import Literal

from tui_agent.core.model import Usage


class AgentError(Exception):
    """Something the user can fix. The message names the cause and is shown without a traceback."""


class ToolError(AgentError):
    """A call that cannot be done. The message goes back to the model and says how to correct it."""


Fault = Literal[
    "transient",  # wait, then send the same request again
    "overflow",  # the request is too large: shrink it
    "malformed_call",  # the server could not read the model's call: tell the model so
    "unreachable",  # the server has never answered, so waiting is unlikely to help
    "fatal",  # only the user can fix it
]


class ModelError(AgentError):
    """A request that gave no usable reply. `usage` is what it used all the same."""

    def __init__(self, message: str, fault: Fault = "fatal", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.usage = Usage()


class NoModel(AgentError):
    """No usable model is set up. The message says how to get one."""


class InUse(AgentError):
    """Another process is writing the conversation."""


class Unsendable(AgentError):
    """The turn's own message cannot fit the model's window, and would spoil every later request if it stayed."""


class Stop(AgentError):
    """A turn ran into a limit, went round in a loop, or needs an answer from the user that nobody gave."""

    def __init__(self, outcome: Literal["limit", "loop", "denied"], reason: str) -> None:
        super().__init__(reason)
        self.outcome = outcome


def describe(error: BaseException) -> str:
    """An error in one message. Ours speak for themselves; any other is named."""
    if isinstance(error, AgentError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"


def first_cause(error: BaseException) -> BaseException:
    """The error itself, out of the groups that each task group has wrapped round it."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
