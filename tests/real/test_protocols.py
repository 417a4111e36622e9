"""`ServerModel` against real llama-server and Ollama. The model is tiny: this tests the protocol, not skill."""

import json

import pytest

from tests.support.wire import exchange
from tui_agent.core.model import Call, Exchange, Reply, Request, ToolSpec, UserMessage

PATH = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [ToolSpec("read_file", "Read a file.", PATH)]
TASK = UserMessage("Read the file hello.txt")


@pytest.fixture(params=["llama_server", "ollama_server"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_tool_call_and_its_answer(wire, url, api):
    model = wire.connect(api=api, model="smol", url=url, temperature=0, max_output_tokens=48)
    reply = await wire.ask(asking=Request("Use the tools.", [TASK], TOOLS))
    assert [(call.name, *json.loads(call.arguments)) for call in reply.calls] == [("read_file", "path")]
    assert model.window == 4096 and reply.usage.input > 50 and not reply.cut_off
    answer = await wire.ask(asking=Request("Use the tools.", [TASK, exchange(reply, "The sky is green.")], TOOLS))
    assert answer.text and wire.heard.on("text").endswith(answer.text)


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_another_models_broken_history_is_accepted(wire, url, api):
    wire.connect(api=api, model="smol", url=url, max_output_tokens=2)
    broken = exchange(Reply("Reading.", "hm", (Call("read_file", '{"path": "hel', "ls:0"),)), "Broken JSON.")
    reply = await wire.ask(asking=Request("", [TASK, Exchange(Reply("Now?")), UserMessage("Yes."), broken], TOOLS))
    assert reply.cut_off


async def test_a_history_far_larger_than_it_looks_overflows_and_is_not_cut(wire, url):
    wire.connect(model="smol", url=url)
    messages = [TASK, Exchange(Reply("1234567890" * 500)), UserMessage("Go on.")]
    assert (await wire.fail(asking=Request("", messages))).fault == "overflow"


async def test_models_are_listed(wire, url):
    assert [name.removesuffix(":latest") for name in await wire.connect(url=url).list_models()] == ["smol"]


async def test_an_unknown_model_and_a_wrong_path_are_named(wire, ollama_server):
    wire.connect("ollama", model="absent", url=ollama_server)
    assert "no model called 'absent'" in str(await wire.fail())
    wire.connect(model="smol", url=ollama_server.removesuffix("/v1"))
    assert "/v1" in str(await wire.fail())
