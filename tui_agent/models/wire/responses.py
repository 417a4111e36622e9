"""The Responses protocol, used without state on the server: reasoning goes back with every request."""

from msgspec.structs import asdict

from tui_agent.core.errors import ModelError
from tui_agent.core.model import Call, CallResult, Channel, Exchange, Request, Stream, UserMessage
from tui_agent.models.wire.chat import billed
from tui_agent.models.wire.errors import Refusal
from tui_agent.models.wire.protocol import BodyOptions
from tui_agent.models.wire.reply import ReplyBuilder, arguments_of, joined, usable
from tui_agent.models.wire.values import Json, data_url, objects, pick

_CHANNELS: dict[str, Channel] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_KEPT = {
    "reasoning": ("type", "id", "summary", "content", "encrypted_content"),
    "message": ("type", "id", "role", "status", "phase", "content"),
    "function_call": ("type", "id"),
}


class Responses:
    """The `WireProtocol` of OpenAI's own models."""

    path = "responses"
    required: tuple[str, ...] = ("model", "stream", "instructions", "tools", "input")
    results_hold_images = True

    def headers(self, key: str) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"}

    def body(self, request: Request, options: BodyOptions) -> Json:
        settings = options.settings
        items: list[Json] = []
        for message in request.messages:
            if isinstance(message, UserMessage):
                items.append({"role": "user", "content": _content(message, request)})
            else:
                items += _exchange(message, request)
        # A strict tool would make the model fill in every optional parameter.
        tools = [{"type": "function", **asdict(spec), "strict": False} for spec in request.tools]
        return {
            "model": options.model,
            "stream": True,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "tool_choice": settings.tool_choice if tools else None,
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "max_output_tokens": options.cap,
            "reasoning": {"effort": settings.reasoning_effort} if settings.reasoning_effort else None,
            "instructions": request.system or None,
            "tools": tools or None,
            "input": items,
        }

    def reader(self, stream: Stream) -> ReplyBuilder:
        return _ResponsesReply(stream)


def _content(content: UserMessage | CallResult, request: Request) -> str | list[Json]:
    images = [
        {"type": "input_image", "image_url": data_url(one, request), "detail": "auto"} for one in content.attachments
    ]
    return [{"type": "input_text", "text": content.text}, *images] if images else content.text


def _exchange(exchange: Exchange, request: Request) -> list[Json]:
    """A reply's items, in the order that they came, and its results."""
    reply = exchange.reply
    items: list[Json] = reply.replay.get("items", [])
    kinds = [item["type"] for item in items]
    if kinds.count("function_call") != len(reply.calls) or (reply.text and "message" not in kinds):
        items = [{"type": "message", "role": "assistant", "content": reply.text}] if reply.text else []
        items += [{"type": "function_call"}] * len(reply.calls)
    calls = ({"call_id": call.id, "name": call.name, "arguments": call.arguments} for call in reply.calls)
    results = zip(reply.calls, exchange.results, strict=True)
    return [
        *(item | next(calls) if item["type"] == "function_call" else item for item in items),
        *(
            {"type": "function_call_output", "call_id": call.id, "output": _content(result, request)}
            for call, result in results
        ),
    ]


class _ResponsesReply(ReplyBuilder):
    """Shows the deltas, and builds the reply from the finished items."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self._items: list[Json] = []

    def read(self, event: Json) -> None:
        kind = pick(str, event, "type")
        response = event if "output" in event else pick(dict, event, "response")
        if kind in _CHANNELS:
            self.add(_CHANNELS[kind], pick(str, event, "delta"))
        elif kind == "error" or event.get("error") or response.get("error"):
            raise Refusal({"error": event.get("error") or response.get("error") or event})
        elif kind == "response.output_item.done":
            self.grow(100)
            self._items.append(pick(dict, event, "item"))
        elif kind == "response.reasoning_summary_part.added" and event.get("summary_index"):
            self.add("reasoning", "\n\n")
        elif kind in ("response.completed", "response.incomplete") or response is event:
            self._close(response, kind == "response.incomplete" or response.get("status") == "incomplete")

    def end(self, done: bool) -> None:
        if not self.finished:
            raise ModelError("The reply broke off before its end.", "transient")

    def calls(self) -> tuple[Call, ...]:
        items = (item for item in self._items if item.get("type") == "function_call")
        return usable(Call(pick(str, i, "name"), joined([arguments_of(i)]), pick(str, i, "call_id")) for i in items)

    def replay(self, text: str) -> Json:
        items = [
            {key: item[key] for key in _KEPT[kind] if item.get(key) is not None}
            for item in self._items
            if (kind := pick(str, item, "type")) in _KEPT
        ]
        # Reasoning goes back only with its content and the item after it, and that item's id only with the reasoning.
        while items and items[-1]["type"] == "reasoning":
            items.pop()
        kept = [i for i in items if i["type"] != "reasoning" or i.get("encrypted_content") or i.get("content")]
        if len(kept) < len(items):
            kept = [{key: value for key, value in item.items() if key != "id"} for item in kept]
        return {"items": kept}

    def _close(self, response: Json, incomplete: bool) -> None:
        self._items = self._items or objects(response, "output")
        if not self.written:
            parts = (part for item in self._items if item.get("type") == "message" for part in objects(item, "content"))
            self.add("text", "".join(pick(str, part, "text") for part in parts))
        reason = pick(str, response, "incomplete_details", "reason")
        if incomplete and reason in ("", "max_output_tokens"):
            self.cut_off = True
        elif incomplete:
            self.early_end = reason
        if usage := pick(dict, response, "usage"):
            self.billed = billed(usage)
        self.finished = self.closed = True
