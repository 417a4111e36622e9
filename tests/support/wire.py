"""Short ways to drive `ServerModel` and to write what servers send."""

import json
from pathlib import Path

import msgspec
import pytest

from tests.support.server import Raw, chunk, sse
from tui_agent.config.settings import Settings
from tui_agent.core.errors import ModelError
from tui_agent.core.model import Call, CallResult, Exchange, Reply, Request, ToolSpec, UserMessage
from tui_agent.models.server.model import ServerModel
from tui_agent.models.wire.dialects import Endpoint

RECORDINGS = Path(__file__).parent / "real_server/recordings"
LS = ToolSpec("ls", "List a folder.", {"type": "object", "properties": {"path": {"type": "string"}}})
TASK = UserMessage("Fix it.")


def table(names, rows):
    """Run a test for each named row."""
    return pytest.mark.parametrize(names, list(rows.values()), ids=list(rows))


def exchange(reply, *results):
    return Exchange(reply, tuple(map(CallResult, results)))


def request(*messages, tools=(LS,)):
    return Request("Be brief.", messages or (TASK,), tools)


def answered(reply, *more):
    """The request that follows `reply`."""
    return request(TASK, exchange(reply, *["a.py"] * len(reply.calls)), *more)


def foreign(*ids, arguments="{}"):
    """A reply of another model, with a call for each id."""
    calls = tuple(Call("ls", arguments, key) for key in ids)
    return Reply("", "hm", calls, origin="elsewhere", replay={"key": "reasoning_content"})


def stream(*events, finish="stop"):
    return Raw(sse(*events, chunk(finish), "[DONE]"))


def piece(index=None, id=None, name=None, arguments=None, **more):
    """A chunk with one piece of a tool call. What is None is left out."""
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    fields = {key: value for key, value in {"index": index, "id": id}.items() if value is not None}
    return chunk(tool_calls=[fields | {"function": function} | more])


def items(*output, end="response.completed", **response):
    """A Responses stream of finished items."""
    done = ({"type": "response.output_item.done", "item": item} for item in output)
    return Raw(sse(*done, {"type": end, "response": response}))


def said(text, **more):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **more}


class Heard(list):
    """A stream that keeps what it is given."""

    def __call__(self, channel, text):
        self.append((channel, text))

    def on(self, channel):
        return "".join(text for name, text in self if name == channel)


class Wire:
    """Models on the scripted `server`. `await wire.ask(...)` uses the latest one."""

    def __init__(self, server):
        self.server, self.heard, self.models = server, Heard(), []

    def connect(self, provider="", api="chat", model="mock", key="", url="", **settings):
        endpoint = Endpoint(f"test/{model}", model, url or self.server.url, provider, api, key, "TEST_API_KEY")
        self.models.append(ServerModel(endpoint, Settings(**settings)))
        return self.model

    @property
    def model(self):
        return self.models[-1] if self.models else self.connect()

    @property
    def sent(self):
        """The latest request's body."""
        return self.server.requests[-1]

    async def ask(self, *script, asking=None):
        self.server.says(*script)
        return await self.model.reply(asking or request(), self.heard)

    async def fail(self, *script, asking=None):
        with pytest.raises(ModelError) as caught:
            await self.ask(*script, asking=asking)
        return caught.value

    async def follow(self, reply, line="ok"):
        """Send `reply` back as the log would give it after a restart, and return the messages that went out."""
        saved = msgspec.convert(json.loads(json.dumps(msgspec.to_builtins(reply))), Reply)
        assert self.model.body(answered(saved, TASK)) == self.model.body(answered(reply, TASK))
        await self.ask(line, asking=answered(saved) if saved.calls else answered(saved, TASK))
        return self.sent["messages"][2:] if "messages" in self.sent else self.sent["input"][1:]


@pytest.fixture
async def wire(server):
    wire = Wire(server)
    yield wire
    for model in wire.models:
        await model.close()
