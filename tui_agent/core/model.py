"""What the core needs from a model, whatever protocol is behind it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct


class Usage(Struct, frozen=True):
    """Tokens and dollars. `cached` is part of `input`; `cost` is None where the price is unknown."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def __add__(self, other: "Usage") -> "Usage":
        if not self.tokens or not other.tokens:
            return self if self.tokens else other
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Usage(self.input + other.input, self.output + other.output, self.cached + other.cached, cost)


class Call(Struct, frozen=True):
    """A tool call as the model wrote it: `arguments` may be broken JSON, and `id` may recur in a later reply."""

    name: str
    arguments: str = "{}"
    id: str = ""


class Reply(Struct, frozen=True):
    """One whole answer. `replay` is whatever the protocol must return, and only to the same `origin`."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False
    usage: Usage = Usage()
    origin: str = ""
    replay: dict[str, Any] = {}


class Attachment(Struct, frozen=True):
    """An image that goes with a text. Its bytes are stored beside the log, under `digest`."""

    media_type: str
    digest: str
    tokens: int


class UserMessage(Struct, frozen=True):
    """Text in the user's role."""

    text: str
    attachments: tuple[Attachment, ...] = ()


class CallResult(Struct, frozen=True):
    """A tool's result as the model sees it."""

    text: str
    attachments: tuple[Attachment, ...] = ()
    failed: bool = False


class Exchange(Struct, frozen=True):
    """A reply with one result for each of its calls, so that a call can never be parted from its result."""

    reply: Reply
    results: tuple[CallResult, ...] = ()

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple(attachment for result in self.results for attachment in result.attachments)


Message = UserMessage | Exchange


class ToolSpec(Struct, frozen=True):
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: dict[str, Any]


class Request(Struct, frozen=True):
    """What to send. `files` holds the bytes of the attachments, by digest. One that is missing there is left out."""

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    files: Mapping[str, bytes] = {}


Channel = Literal[
    "text",
    "reasoning",
    "call",  # a tool call's arguments are streaming
    "status",  # what is being waited for; replaces the previous status
    "warning",  # a whole message that the user should see and keep
    "output",  # from a running tool
]
Stream = Callable[[Channel, str], None]


class Model(Protocol):
    """A source of replies."""

    @property
    def name(self) -> str: ...

    @property
    def window(self) -> int:
        """The context size in tokens, as best known now. It may change after `start` or any request."""

    @property
    def priced(self) -> bool:
        """Whether replies will carry a cost."""

    @property
    def accepts(self) -> Collection[str]:
        """The media types of the attachments that it can read."""

    async def start(self, stream: Stream) -> None:
        """Get ready and learn the window. Awaited before every request, so it is instant once done."""

    async def reply(self, request: Request, stream: Stream) -> Reply:
        """Make one attempt, or raise `ModelError`. Waiting and retrying are the caller's job."""

    def body(self, request: Request) -> bytes:
        """The JSON that `reply` sends for `request`."""

    async def close(self) -> None:
        """Release connections and processes. `start` makes the model usable again."""
