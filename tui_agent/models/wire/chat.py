"""The Chat Completions protocol."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from tui_agent.config.providers import Dialect
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Call, Exchange, Request, Stream, UserMessage
from tui_agent.models.wire.errors import Refusal
from tui_agent.models.wire.protocol import BodyOptions
from tui_agent.models.wire.reply import Billed, ReplyBuilder, arguments_of, joined, usable
from tui_agent.models.wire.values import Json, data_url, dump, is_object, objects, pick

_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_FAILED = ("error", "network_error", "insufficient_system_resource", "model_context_window_exceeded")
_CUT_OFF = ("length", "max_tokens", "model_length")
_FINISHED = ("stop", "tool_calls", "function_call", "end_turn", "tool_use", "eos")


class ChatCompletions:
    """The `WireProtocol` that nearly every server speaks."""

    path = "chat/completions"
    required: tuple[str, ...] = ("model", "stream", "tools", "messages")
    results_hold_images = False

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def body(self, request: Request, options: BodyOptions) -> Json:
        settings, dialect = options.settings, options.dialect
        body: Json = {
            "model": options.model,
            "stream": True,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "stream_options": {"include_usage": True},
            dialect.cap_name: options.cap,
            "reasoning_effort": settings.reasoning_effort or None,
        }
        if dialect.cache_marked and dialect.cache_marked in options.model:
            body["cache_control"] = {"type": "ephemeral"}
        if request.tools:
            tools = [{"type": "function", "function": asdict(spec)} for spec in request.tools]
            body |= {"tool_choice": settings.tool_choice, **dialect.tool_fields, "tools": tools}
        messages: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        for message in request.messages:
            if isinstance(message, UserMessage):
                messages.append(_user(message, request))
            else:
                messages += _exchange(message, dialect)
        return body | {"messages": messages}

    def reader(self, stream: Stream) -> ReplyBuilder:
        return _ChatReply(stream)


def billed(usage: Json) -> Billed:
    """The figures in a `usage` object of either OpenAI protocol, or of one of their imitations."""

    def count(*paths: str) -> int:
        return max(0, *(pick(int, usage, *path.split(".")) for path in paths))

    # With the user's own upstream key, OpenRouter's `cost` is only its fee, and the provider bills the rest.
    fee = usage.get("cost")
    upstream = pick(dict, usage, "cost_details").get("upstream_inference_cost") if usage.get("is_byok") else 0
    return Billed(
        input=count("prompt_tokens", "input_tokens"),
        output=count("completion_tokens", "output_tokens"),
        total=count("total_tokens"),
        cache_read=count(
            "prompt_tokens_details.cached_tokens",
            "input_tokens_details.cached_tokens",
            "prompt_cache_hit_tokens",
            "cached_tokens",
        ),
        cache_write=count("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens"),
        cost=fee + upstream if isinstance(fee, int | float) and isinstance(upstream, int | float) else None,
    )


def _user(message: UserMessage, request: Request) -> Json:
    images = [{"type": "image_url", "image_url": {"url": data_url(one, request)}} for one in message.attachments]
    return {"role": "user", "content": [{"type": "text", "text": message.text}, *images] if images else message.text}


def _exchange(exchange: Exchange, dialect: Dialect) -> list[Json]:
    """A reply and its results, with reasoning under the key that it came in."""
    reply, replay = exchange.reply, exchange.reply.replay
    message: Json = {"role": "assistant", "content": replay.get("written", reply.text)}
    if dialect.blank_reasoning is not None:
        message["reasoning_content"] = dialect.blank_reasoning
    if "details" in replay:
        message["reasoning_details"] = replay["details"]
    elif "key" in replay and replay["key"] not in dialect.refused:
        message[replay["key"]] = reply.reasoning
    extras = replay.get("extras") or ([_UNSIGNED] if dialect.signs_calls else [])
    for index, call in enumerate(reply.calls):
        wire = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        extra = {"extra_content": extras[index]} if any(extras[index : index + 1]) else {}
        message.setdefault("tool_calls", []).append(wire | extra)
    results = zip(reply.calls, exchange.results, strict=True)
    return [message, *({"role": "tool", "tool_call_id": call.id, "content": result.text} for call, result in results)]


class _OpenCall(Struct):
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Any = None


class _ChatReply(ReplyBuilder):
    """Accumulates chunks. Any field may be missing, and an empty one counts as missing."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._calls: list[_OpenCall] = []
        self._slots: dict[int | str, _OpenCall] = {}
        self._details: list[Json] = []
        self._reasoning_key = ""

    def read(self, event: Json) -> None:
        if error := event.get("error") or pick(str, event, "x_groq", "error"):
            raise Refusal({"error": error})
        if event.get("object") == "error":
            raise Refusal(event)
        choice = next(iter(objects(event, "choices")), {})
        if usage := event.get("usage") or choice.get("usage") or pick(dict, event, "x_groq", "usage"):
            self.billed = billed(pick(dict, usage))
        self._delta(pick(dict, choice, "delta") or pick(dict, choice, "message"))
        if reason := pick(str, choice, "finish_reason"):
            self.finished, self.cut_off = True, reason in _CUT_OFF
            self.early_end = "" if reason in _FINISHED + _CUT_OFF else reason
        if reason in _FAILED:
            raise Refusal({"error": choice.get("error") or f"the reply ended with {reason}"})

    def end(self, done: bool) -> None:
        if not self.finished and not (done and self.size and all(is_object(call.arguments) for call in self.calls())):
            raise ModelError("The reply broke off before its end.", "transient")

    def calls(self) -> tuple[Call, ...]:
        return usable(Call(call.name, joined(call.pieces), call.id) for call in self._distinct())

    def replay(self, text: str) -> Json:
        written, extras = joined(self.written), [call.extra for call in self._distinct()]
        replay = {
            "written": "</think>" in written and written != text and written,
            "key": self._reasoning_key,
            "details": self._details,
            "extras": any(extras) and extras,
        }
        return {key: value for key, value in replay.items() if value}

    def _distinct(self) -> list[_OpenCall]:
        """The calls, without those that only repeat an earlier one under its id."""
        seen: dict[object, _OpenCall] = {}
        for call in self._calls:
            seen.setdefault((call.id or id(call), call.name, "".join(call.pieces)), call)
        return list(seen.values())

    def _delta(self, delta: Json) -> None:
        for key in ("reasoning_content", "reasoning"):
            if reasoning := pick(str, delta, key):
                self._reasoning_key = key
                self.add("reasoning", reasoning)
                break
        for detail in objects(delta, "reasoning_details"):
            self._detail(detail)
        self.add("text", pick(str, delta, "content") or pick(str, delta, "refusal"))
        for part in objects(delta, "content"):
            self.add("reasoning", "".join(pick(str, thought, "text") for thought in objects(part, "thinking")))
            self.add("text", pick(str, part, "text"))
        for piece in objects(delta, "tool_calls"):
            self._call(piece)

    def _detail(self, detail: Json) -> None:
        """Join the pieces of a block of reasoning, because its signature covers the whole."""
        last = self._details[-1] if self._details else {}
        key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(pick(str, detail, "type"), "")
        piece = pick(str, detail, key)
        if not self._reasoning_key:
            self.add("reasoning", piece)
        if key and not last.get("signature") and all(last.get(same) == detail.get(same) for same in ("type", "index")):
            self.grow(1)
            last |= {name: value for name, value in detail.items() if value} | {key: pick(str, last, key) + piece}
        else:
            self.grow(len(dump(detail)))
            self._details.append(detail)

    def _call(self, piece: Json) -> None:
        function, index = pick(dict, piece, "function"), piece.get("index")
        key, name, arguments = pick(str, piece, "id"), pick(str, function, "name"), arguments_of(function)
        key, index = ("" if key == "null" else key), (index if isinstance(index, int) else None)
        call = self._continued(key, index, name)
        begins = name and (arguments.startswith("{") or (index is not None and index not in self._slots))
        if call and begins and is_object("".join(call.pieces)):
            call = None
        if call is None:
            if not (key or name or arguments):
                return
            self.grow(100)
            self._calls.append(call := _OpenCall())
        self._slots |= {slot: call for slot in (key, index) if slot is not None and slot != ""}
        call.id, call.name, call.extra = call.id or key, call.name or name, piece.get("extra_content") or call.extra
        call.pieces.append(arguments)
        self.add("call", arguments)

    def _continued(self, key: str, index: int | None, name: str) -> _OpenCall | None:
        """The call that a piece belongs to: by id, else by index, else the latest if the piece bears no name."""
        call = None if index is None else self._slots.get(index)
        if not call or call.id != key:
            call = self._slots.get(key, call)
        if not call and index is None and self._calls and not (name and self._calls[-1].name):
            call = self._calls[-1]
        differs = call and ((key and call.id not in ("", key)) or (name and call.name not in ("", name)))
        return None if differs else call
