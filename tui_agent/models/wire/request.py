"""The bytes of a request: a history that every server accepts, encoded once and the same every time."""

from collections.abc import Sequence
from itertools import chain, repeat
from types import ModuleType
from urllib.parse import urlsplit

from msgspec import Struct

from tui_agent.config.settings import Settings
from tui_agent.core.model import Call, Exchange, Message, Reply, Request, ToolSpec, UserMessage
from tui_agent.core.text import estimate_tokens
from tui_agent.models.wire import chat, responses
from tui_agent.models.wire.dialects import Dialect, Endpoint
from tui_agent.models.wire.values import Json, dump, is_object

PROTOCOLS: dict[str, ModuleType] = {"chat": chat, "responses": responses}
_SMALLEST_CAP = 1024
_FILLER = Exchange(Reply("Noted."))


class Body(Struct, frozen=True):
    """An encoded request, its optional fields, its output cap and an estimate of its tokens, reasoning aside."""

    content: bytes
    options: Json
    cap: int | None
    estimate: int


class _Part(Struct, frozen=True):
    message: Message  # kept alive, so that its id is not used again
    content: bytes
    tokens: int


class _History:
    """`messages`, and their parts as these are added, each after a comma. A step appends only what is new."""

    def __init__(self, messages: Sequence[Message] = ()) -> None:
        self.messages = list(messages)
        self.content = bytearray()
        self.tokens = 0
        self.last: _Part | None = None

    def add(self, part: _Part, replacing: bool = False) -> None:
        if replacing and self.last:
            del self.content[-len(self.last.content) - 1 :]
            self.tokens -= self.last.tokens
        self.content += b"," + part.content
        self.tokens, self.last = self.tokens + part.tokens, part


class Encoder:
    """Encodes requests for one model in one dialect."""

    def __init__(self, endpoint: Endpoint, settings: Settings, dialect: Dialect) -> None:
        self.dialect = dialect
        self.protocol = PROTOCOLS[dialect.api]
        self.origin = f"{dialect.api} {endpoint.provider} {urlsplit(endpoint.base_url).hostname} {endpoint.model}"
        self._model, self._settings = endpoint.model, settings
        self._parts: dict[tuple[int, int], _Part] = {}
        self._previous = _History()
        self._offered: tuple[tuple[ToolSpec, ...], bytes] = (), b""
        self._without_reasoning: dict[int, Reply] = {}

    def encode(self, request: Request, window: int) -> Body:
        """The body of `request`. The history comes last, so that a body starts as the previous one did."""
        history = self._history(request.messages)
        fixed = self._tools(request.tools)
        estimate = estimate_tokens(request.system) + len(fixed) // 4 + history.tokens
        cap = self._cap(window - estimate)
        options = self._options(cap, bool(fixed))
        head = {"model": self._model, "stream": True, **options}
        system = b""
        if request.system and self.protocol is responses:
            head["instructions"] = request.system
        elif request.system:
            system = dump({"role": "system", "content": request.system})
        opening = b'%s%s,"%s":[%s' % (dump(head)[:-1], fixed, self.protocol.HISTORY.encode(), system)
        content = b"".join((opening, memoryview(history.content)[0 if system else 1 :], b"]}"))
        return Body(content, options, cap if any(name.startswith("max_") for name in options) else None, estimate)

    def drop_reasoning(self, request: Request) -> bool:
        """From now on treat the replies in `request` as another model's. False if that changes nothing."""
        replies = {id(m.reply): m.reply for m in request.messages if isinstance(m, Exchange) and self._owns(m.reply)}
        self._without_reasoning |= replies
        self._parts, self._previous = {}, _History()
        return bool(replies)

    def _owns(self, reply: Reply) -> bool:
        return reply.origin == self.origin and id(reply) not in self._without_reasoning

    def _tools(self, specs: Sequence[ToolSpec]) -> bytes:
        if tuple(specs) != self._offered[0]:
            tools = [self.protocol.tool(spec) for spec in specs]
            self._offered = tuple(specs), b',"tools":' + dump(tools) if tools else b""
        return self._offered[1]

    def _cap(self, room: int) -> int | None:
        fitting = max(room // 2, _SMALLEST_CAP) if self.dialect.cap_shares_window else None
        cap = self._settings.max_output_tokens
        return cap and min(limit for limit in (cap, self.dialect.cap_limit, fitting) if limit)

    def _options(self, cap: int | None, has_tools: bool) -> Json:
        settings, provider, effort = self._settings, self.dialect.provider, self._settings.reasoning_effort or None
        options: Json = {"temperature": settings.temperature, "top_p": settings.top_p}
        options["tool_choice"] = settings.tool_choice if has_tools else None
        if self.protocol is responses:
            options |= {"store": False, "include": ["reasoning.encrypted_content"], "max_output_tokens": cap}
            options["reasoning"] = effort and {"effort": effort}
        else:
            options |= {"stream_options": {"include_usage": True}, self.dialect.cap_name: cap}
            options["reasoning_effort"] = effort
        if provider == "glm" and has_tools:
            options["tool_stream"] = True
        if provider == "openrouter" and "claude" in self._model:
            options["cache_control"] = {"type": "ephemeral"}
        return {
            name: value for name, value in options.items() if value is not None and name not in self.dialect.refused
        }

    def _history(self, messages: Sequence[Message]) -> _History:
        """The messages, with no empty one and with no role twice in a row."""
        history, start = self._previous, len(self._previous.messages)
        history.messages += messages[start:]
        if history.messages != messages:
            history, start = _History(messages), 0
        self._previous = _History()  # a failure below must not leave half a history
        for index, message in enumerate(messages[start:], start):
            part = self._parts.get((id(message), index))
            if part is None:
                part = self._parts[id(message), index] = self._part(message, index)
            if not part.content:
                continue
            match history.last and history.last.message, message:
                case UserMessage(text), UserMessage(more):
                    history.add(self._part(UserMessage(f"{text}\n\n{more}"), index), replacing=True)
                    continue
                case Exchange(_, (_, *_)), UserMessage() if self.dialect.needs_filler:
                    history.add(self._part(_FILLER, index))
                case None | Exchange(_, ()), Exchange():
                    history.add(self._part(UserMessage("Go on."), index))
            history.add(part)
        if len(self._parts) > 2 * len(messages) + 500:
            self._parts = {}
        self._previous = history
        return history

    def _part(self, message: Message, index: int) -> _Part:
        if isinstance(message, UserMessage):
            content = dump({"role": "user", "content": message.text}) if message.text.strip() else b""
            return _Part(message, content, estimate_tokens(message.text))
        reply = message.reply
        if not reply.text.strip() and not reply.calls:
            return _Part(message, b"", 0)
        content = dump(self.protocol.messages(self._repaired(message, index), self.dialect))[1:-1]
        texts = (reply.text, *(call.arguments for call in reply.calls), *message.results)
        return _Part(message, content, sum(map(estimate_tokens, texts)))

    def _repaired(self, exchange: Exchange, index: int) -> Exchange:
        """Another model's reply loses its reasoning, and gets ids of nine letters and digits, which suit everyone."""
        reply, own = exchange.reply, self._owns(exchange.reply)
        calls = tuple(
            Call(c.name, c.arguments if is_object(c.arguments) else "{}", c.id if own else f"c{index:05x}{n:03x}")
            for n, c in enumerate(reply.calls)
        )
        results = zip(calls, chain(exchange.results, repeat("(cancelled)")), strict=False)
        repaired = Reply(reply.text, reply.reasoning, calls, replay=reply.replay if own else {})
        return Exchange(repaired, tuple(result or "(no output)" for _, result in results))
