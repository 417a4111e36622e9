"""What a wire protocol must supply. Each one is a file beside this, and a row in `request.PROTOCOLS`."""

from typing import Protocol

from msgspec import Struct

from tui_agent.config.providers import Dialect
from tui_agent.config.settings import Settings
from tui_agent.core.model import Request, Stream
from tui_agent.models.wire.reply import ReplyBuilder
from tui_agent.models.wire.values import Json


class BodyOptions(Struct, frozen=True, kw_only=True):
    """What a body depends on besides the request. `cap` limits the reply's tokens."""

    model: str
    settings: Settings
    dialect: Dialect
    cap: int | None


class WireProtocol(Protocol):
    """Turns a request into JSON, and a stream of events into a reply."""

    path: str
    """Where requests are posted, below the base URL."""
    required: tuple[str, ...]
    """The fields of a body that cannot be left out, even if a server complains of them."""
    results_hold_images: bool
    """If not, a result's images go in a user message after it."""

    def headers(self, key: str) -> dict[str, str]:
        """The headers that carry the key."""

    def body(self, request: Request, options: BodyOptions) -> Json:
        """The JSON to post, with the history last. The history is already repaired; a field that is None is dropped."""

    def reader(self, stream: Stream) -> ReplyBuilder:
        """A builder for one reply."""
