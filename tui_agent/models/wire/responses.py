"""The Responses protocol, used without state on the server: reasoning goes back with every request."""

from tui_agent.core.errors import ModelError
from tui_agent.core.model import Call, Channel, Exchange, Stream, ToolSpec
from tui_agent.models.wire.dialects import Dialect
from tui_agent.models.wire.errors import Refusal
from tui_agent.models.wire.reply import ReplyBuilder, arguments_of, joined, usable
from tui_agent.models.wire.values import Json, objects, pick

PATH = "responses"
HISTORY = "input"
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


def tool(spec: ToolSpec) -> Json:
    """A tool's definition. A strict one would make the model fill in every optional parameter."""
    function = {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
    return {"type": "function", **function, "strict": False}


def messages(exchange: Exchange, dialect: Dialect) -> list[Json]:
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
        *({"type": "function_call_output", "call_id": call.id, "output": result} for call, result in results),
    ]


class Reader(ReplyBuilder):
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
        if not self.finish:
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
        reason = pick(str, response, "incomplete_details", "reason").replace("max_output_tokens", "") or "length"
        self.usage, self.finish, self.closed = pick(dict, response, "usage"), reason if incomplete else "stop", True
