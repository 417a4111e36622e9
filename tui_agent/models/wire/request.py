"""The bytes of a request: a history that every server accepts, encoded the same way every time."""

from collections.abc import Iterator
from itertools import chain, repeat
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.config.settings import Api, Settings
from tui_agent.core.model import Attachment, Call, CallResult, Exchange, Message, Reply, Request, UserMessage
from tui_agent.core.text import estimate_tokens
from tui_agent.models.wire.chat import ChatCompletions
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.models.wire.protocol import BodyOptions, WireProtocol
from tui_agent.models.wire.responses import Responses
from tui_agent.models.wire.values import Json, dump, is_object

PROTOCOLS: dict[Api, WireProtocol] = {"chat": ChatCompletions(), "responses": Responses()}
_SMALLEST_CAP = 1024


class Body(Struct, frozen=True, kw_only=True):
    """An encoded request, its optional fields, its output cap and an estimate of its tokens, reasoning aside."""

    content: bytes
    options: Json
    cap: int | None
    estimate: int


class Encoder:
    """Encodes requests for one model. A server's refusals may change `api` and `dialect`."""

    def __init__(self, endpoint: Endpoint, settings: Settings) -> None:
        self.api, self.dialect = endpoint.api, endpoint.dialect
        self._endpoint, self._settings = endpoint, settings
        self._server = f"{endpoint.provider} {urlsplit(endpoint.base_url).hostname} {endpoint.model}"
        self._unverifiable: dict[int, Reply] = {}

    @property
    def protocol(self) -> WireProtocol:
        return PROTOCOLS[self.api]

    @property
    def origin(self) -> str:
        """Whose replies these are. Signed reasoning goes back only to the same origin."""
        return f"{self.api} {self._server}"

    def encode(self, request: Request, window: int) -> Body:
        request = replace(request, messages=self._history(request))
        estimate = _estimate(request)
        cap = self._cap(window - estimate)
        options = BodyOptions(model=self._endpoint.model, settings=self._settings, dialect=self.dialect, cap=cap)
        whole = self.protocol.body(request, options)
        body = {name: value for name, value in whole.items() if value is not None and name not in self.dialect.refused}
        optional = {name: value for name, value in body.items() if name not in self.protocol.required}
        capped = any(name.startswith("max_") for name in body)
        return Body(content=dump(body), options=optional, cap=cap if capped else None, estimate=estimate)

    def drop_reasoning(self, request: Request) -> None:
        """From now on treat the replies in `request` as another model's."""
        replies = [message.reply for message in request.messages if isinstance(message, Exchange)]
        self._unverifiable |= {id(reply): reply for reply in replies}

    def _cap(self, room: int) -> int | None:
        fitting = max(room // 2, _SMALLEST_CAP) if self.dialect.cap_shares_window else None
        cap = self._settings.max_output_tokens
        return cap and min(limit for limit in (cap, self.dialect.cap_limit, fitting) if limit)

    def _history(self, request: Request) -> list[Message]:
        """The messages, with no empty one and with no role twice in a row."""
        history: list[Message] = []
        for message in self._messages(request):
            match history[-1] if history else None, message:
                case UserMessage(text, attachments), UserMessage(more, added):
                    history[-1] = UserMessage(f"{text}\n\n{more}", attachments + added)
                    continue
                case Exchange(_, (_, *_)), UserMessage() if self.dialect.needs_filler:
                    history.append(Exchange(Reply("Noted.")))
                case None | Exchange(_, ()), Exchange():
                    history.append(UserMessage("Go on."))
            history.append(message)
        return history

    def _messages(self, request: Request) -> Iterator[Message]:
        for index, given in enumerate(request.messages):
            message = self._repaired(given, index, request)
            if isinstance(message, Exchange) and message.attachments and not self.protocol.results_hold_images:
                yield replace(message, results=tuple(replace(result, attachments=()) for result in message.results))
                yield UserMessage("The images of those results:", message.attachments)
            elif message:
                yield message

    def _repaired(self, message: Message, index: int, request: Request) -> Message | None:
        """Another model's reply loses its reasoning, and gets ids of nine letters and digits, which suit everyone."""
        if isinstance(message, UserMessage):
            return UserMessage(*self._sendable(message, request)) if message.text.strip() else None
        reply = message.reply
        if not reply.text.strip() and not reply.calls:
            return None
        own = reply.origin == self.origin and id(reply) not in self._unverifiable
        calls, results = [], []
        padded = chain(message.results, repeat(CallResult("(cancelled)", failed=True)))
        for number, (call, result) in enumerate(zip(reply.calls, padded, strict=False)):
            arguments = call.arguments if is_object(call.arguments) else "{}"
            calls.append(Call(call.name, arguments, call.id if own else f"c{index:05x}{number:03x}"))
            text, attachments = self._sendable(result, request)
            results.append(CallResult(text or "(no output)", attachments, result.failed))
        return Exchange(
            Reply(reply.text, reply.reasoning, tuple(calls), replay=reply.replay if own else {}), tuple(results)
        )

    def _sendable(self, content: UserMessage | CallResult, request: Request) -> tuple[str, tuple[Attachment, ...]]:
        """A text and its attachments, with a note in place of those that cannot be sent."""
        kept = tuple(one for one in content.attachments if self.dialect.takes_images and one.digest in request.files)
        if kept == content.attachments:
            return content.text, kept
        return f"{content.text}\n[An image was left out, because it cannot be sent to you.]", kept


def _estimate(request: Request) -> int:
    texts = [request.system, *(spec.name + spec.description + str(spec.parameters) for spec in request.tools)]
    attached = 0
    for message in request.messages:
        attached += sum(attachment.tokens for attachment in message.attachments)
        if isinstance(message, UserMessage):
            texts.append(message.text)
        else:
            texts += [message.reply.text, *(call.arguments for call in message.reply.calls)]
            texts += [result.text for result in message.results]
    return attached + sum(map(estimate_tokens, texts))
