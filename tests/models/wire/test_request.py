"""What servers demand of a request, known beforehand or learned from a refusal."""

import json
import re
from random import Random

import pytest

from tests.support.server import chunk, document, error
from tests.support.wire import TASK, answered, exchange, foreign, items, piece, request, said, stream, table
from tui_agent.config.providers import PROVIDERS, UNKNOWN_DIALECT
from tui_agent.core.model import Exchange, Reply, Request, UserMessage
from tui_agent.models.wire.dialects import Endpoint

CALL = piece(0, "functions.ls:0", "ls", "{}")
SIGNED = {"google": {"thought_signature": "S"}}


def detail(kind, **fields):
    return {"type": f"reasoning.{kind}", "index": 0, **fields}


RETURNED = {
    "DeepSeek wants its reasoning": ("deepseek", [chunk(reasoning_content="hm")], {"reasoning_content": "hm"}),
    "DeepSeek wants the key when there is none": ("deepseek", [], {"reasoning_content": ""}),
    "Kimi wants a space when there is none": ("kimi", [], {"reasoning_content": " "}),
    "GLM wants its reasoning": ("glm", [chunk(reasoning_content="hm")], {"reasoning_content": "hm"}),
    "vLLM wants it under its own name": ("vllm", [chunk(reasoning="hm")], {"reasoning": "hm"}),
    "OpenRouter wants its details joined": (
        "openrouter",
        [
            chunk(reasoning="a", reasoning_details=[detail("text", text="a")]),
            chunk(reasoning_details=[detail("text", text="b"), detail("text", signature="S")]),
            chunk(reasoning_details=[detail("encrypted", data="x"), detail("encrypted", data="y")]),
        ],
        {"reasoning_details": [detail("text", text="ab", signature="S"), *(detail("encrypted", data=d) for d in "xy")]},
    ),
    "MiniMax wants its inline block": ("", [chunk(content="<think>a</think>b")], {"content": "<think>a</think>b"}),
    "Gemini wants empty content and Kimi its own id": ("gemini", [], {}),
}


@table("provider, events, fields", RETURNED)
async def test_a_reply_goes_back_as_it_came(wire, provider, events, fields):
    wire.connect(provider, context_window=9000)
    message, result = await wire.follow(await wire.ask(stream(*events, CALL)))
    assert message.pop("tool_calls")[0]["id"] == result["tool_call_id"] == "functions.ls:0"
    assert message == {"role": "assistant", "content": "", **fields}


async def test_gemini_gets_its_signature_back_or_a_placeholder_on_the_first_call(wire):
    wire.connect("gemini")
    reply = await wire.ask(stream(piece(0, "a", "ls", "{}", extra_content=SIGNED), piece(1, "b", "ls", "{}")))
    assert [call.get("extra_content") for call in (await wire.follow(reply))[0]["tool_calls"]] == [SIGNED, None]
    first, second = (await wire.follow(foreign("a", "b")))[0]["tool_calls"]
    assert "skip_thought_signature_validator" in str(first) and "extra_content" not in second


async def test_groq_and_mistral_get_no_other_models_reasoning_or_ids(wire):
    twice = exchange(foreign("functions.ls:0", "x" * 50), "a", "b")
    await wire.ask("ok", asking=request(TASK, twice, twice))
    ids = {message["tool_call_id"] for message in wire.sent["messages"] if message["role"] == "tool"}
    assert len(ids) == 4 and all(re.fullmatch("[a-zA-Z0-9]{9}", key) for key in ids)
    assert "reasoning" not in str(wire.sent)


@pytest.mark.parametrize("arguments", ['{"path": "hel', "[]", '{"a": NaN}', '{"a": "\\ud83d"}', "[" * 100_000], ids=len)
async def test_llamacpp_and_ollama_get_no_broken_arguments(wire, arguments):
    message, _ = await wire.follow(foreign("a", arguments=arguments))
    assert message["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_gemma_gets_one_system_message_and_alternating_roles(wire):
    hello = Exchange(Reply("hello"))
    await wire.ask("ok", asking=request(TASK, Exchange(Reply(" ", "hm")), UserMessage("a\udcff"), hello, hello, TASK))
    assert [message["role"][0] for message in wire.sent["messages"]] == list("suauau")
    assert wire.sent["messages"][1]["content"] == "Fix it.\n\na?"


async def test_openai_gets_one_result_for_each_call_and_none_is_empty(wire):
    await wire.ask("ok", asking=request(TASK, exchange(foreign("a", "b"), ""), exchange(foreign("c"), "x", "y")))
    assert wire.server.results() == ["(no output)", "(cancelled)", "x"]


async def test_gemini_and_vllm_get_a_minimal_body_with_no_sampling_cap_or_empty_tools(wire):
    wire.connect(tool_choice="required")
    await wire.ask("ok", asking=request(tools=()))
    assert set(wire.sent) == {"model", "messages", "stream", "stream_options"}


TUNED = {"temperature": 0, "top_p": 0.5, "tool_choice": "auto"}
FIELDS = {
    "sampling is sent once it is set": (TUNED, TUNED),
    "OpenAI's name for the cap": ({"provider": "openai", "max_output_tokens": 99}, {"max_completion_tokens": 99}),
    "Mistral's name for the cap": ({"provider": "mistral", "max_output_tokens": 99}, {"max_tokens": 99}),
    "GLM streams calls only on request": ({"provider": "glm"}, {"tool_stream": True}),
    "Claude on OpenRouter caches only on request": (
        {"provider": "openrouter", "model": "anthropic/claude-sonnet-4.5"},
        {"cache_control": {"type": "ephemeral"}},
    ),
}


@table("options, fields", FIELDS)
async def test_fields(wire, options, fields):
    wire.connect(**options)
    await wire.ask("ok")
    assert wire.sent.items() >= fields.items()


async def test_anthropics_lack_of_caching_is_mentioned_once(wire):
    wire.connect("anthropic")
    await wire.ask("ok"), await wire.ask("ok")
    assert wire.heard.on("warning").count("caching") == 1


def forbidden(name):
    return document(
        {"object": "error", "message": {"detail": [{"type": "extra_forbidden", "loc": ["body", name]}]}}, 422
    )


CAPPED = {"max_output_tokens": 90_000}
CORRECTIONS = {
    "Azure refuses stream_options": ({}, error(400, "Unrecognized argument: stream_options"), {"stream_options": None}),
    "Kimi refuses a temperature": (
        {"temperature": 0},
        error(400, "invalid temperature: only 1"),
        {"temperature": None},
    ),
    "OpenAI refuses max_tokens": (
        CAPPED,
        error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        {"max_tokens": None, "max_completion_tokens": 90_000},
    ),
    "Mistral refuses max_completion_tokens": (
        CAPPED | {"provider": "azure"},
        forbidden("max_completion_tokens"),
        {"max_tokens": 90_000, "max_completion_tokens": None},
    ),
    "DeepSeek has a largest cap": (
        CAPPED,
        error(400, "the valid range of max_tokens is [1, 8192]"),
        {"max_tokens": 8192},
    ),
    "OpenRouter's balance covers a smaller cap": (
        CAPPED,
        error(402, "Add credits, or fewer max_tokens. You requested up to 90000 tokens, but can only afford 4000."),
        {"max_tokens": 4000},
    ),
}


@table("options, refusal, fields", CORRECTIONS)
async def test_a_refused_field_is_corrected_and_remembered(wire, options, refusal, fields):
    wire.connect(**options)
    await wire.ask(refusal, "ok"), await wire.ask("ok")
    assert wire.server.requests[1] == wire.server.requests[2]
    assert {name: wire.sent.get(name) for name in fields} == fields
    assert ("temperature" in wire.heard.on("warning")) == ("temperature" in options)


async def test_a_plain_word_is_not_taken_for_a_field(wire):
    wire.connect(api="responses")
    await wire.fail(error(400, "The input must include a message."))
    assert len(wire.server.requests) == 1


async def test_mistral_gets_a_filler_between_a_result_and_the_user(wire):
    await wire.ask(error(400, "Unexpected role 'user' after role 'tool'"), "ok", asking=answered(foreign("a"), TASK))
    assert [message["role"] for message in wire.sent["messages"][-3:]] == ["tool", "assistant", "user"]


async def test_deepseek_behind_a_gateway_is_known_by_its_refusal(wire):
    refusal = error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    await wire.ask(refusal, "ok", asking=answered(foreign("a")))
    assert "reasoning_content" in wire.sent["messages"][2]


async def test_a_server_that_refuses_its_own_reasoning_gets_none(wire):
    reply = await wire.ask(stream(chunk(reasoning_content="hm"), CALL))
    await wire.ask(forbidden("reasoning_content"), "ok", asking=answered(reply))
    assert "reasoning_content" not in wire.sent["messages"][2]


async def test_gpt_5_is_moved_to_responses_with_its_reasoning_on(wire):
    wire.connect(reasoning_effort="high")
    refusal = error(400, "Function tools with reasoning_effort are not supported. Please use /v1/responses instead.")
    assert (await wire.ask(refusal, items(said("hi")))).text == "hi"
    assert wire.server.paths[-1] == "/v1/responses" and wire.sent["reasoning"] == {"effort": "high"}


THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "blob"}
FUNCTION = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "ls", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "call_1", "output": "a.py"}


async def test_responses_is_stateless_not_strict_and_gets_its_items_back(wire):
    wire.connect("openai", "responses")
    output = [THOUGHT, said("Looking.", id="msg_1", phase="commentary"), FUNCTION]
    assert await wire.follow(await wire.ask(items(*output, THOUGHT)), items()) == [*output, RESULT]
    assert (wire.sent["store"], wire.sent["include"]) == (False, ["reasoning.encrypted_content"])
    assert wire.sent["tools"][0]["strict"] is False and wire.sent["instructions"] == "Be brief."


async def test_responses_reasoning_without_its_blob_is_dropped_with_the_ids(wire):
    wire.connect(api="responses")
    call, _ = await wire.follow(await wire.ask(items(THOUGHT | {"encrypted_content": None}, FUNCTION)), items())
    assert call["type"] == "function_call" and "id" not in call


async def test_azure_cannot_verify_a_blob_so_only_the_old_ones_are_stripped(wire):
    wire.connect("azure", "responses")
    old = answered(await wire.ask(items(THOUGHT, FUNCTION)))
    refusal = error(400, "The encrypted content for item rs_1 could not be verified.")
    new = await wire.ask(refusal, items(THOUGHT | {"id": "rs_2"}, FUNCTION), asking=old)
    await wire.ask(items(), asking=request(*old.messages, exchange(new, "x")))
    assert "rs_1" not in str(wire.sent) and "rs_2" in str(wire.sent)


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize("system", ["", "Be brief."])
async def test_a_body_does_not_depend_on_the_requests_before_it(wire, api, system):
    model, messages, random = wire.connect(api=api), [], Random(1)
    kinds = [TASK, UserMessage(" "), exchange(foreign("a"), "x"), Exchange(Reply("hi")), Exchange(Reply(""))]
    for _ in range(200):
        start = random.choice([len(messages)] * 4 + [random.randint(0, len(messages))])
        messages[start : start + random.randint(0, 9)] = random.choices(kinds, k=random.randint(0, 3))
        body = model.body(Request(system, messages))
        assert json.loads(body) and body == wire.connect(api=api).body(Request(system, messages))


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_each_body_starts_as_the_previous_one_did(wire, api):
    model, messages = wire.connect(api=api), [TASK]
    for message in [exchange(foreign("a"), "x"), TASK, Exchange(Reply("hi")), TASK]:
        before = model.body(request(*messages))
        messages.append(message)
        assert model.body(request(*messages)).startswith(before[:-2])
    assert wire.connect(api=api).body(request(*messages)) == model.body(request(*messages))


@pytest.mark.parametrize(
    "host, provider",
    [("api.deepseek.com", "deepseek"), ("x.openai.azure.com", "azure"), ("api.z.ai", "glm"), ("xyz.ai", "")],
)
def test_a_bare_url_is_recognised_by_its_host(host, provider):
    expected = PROVIDERS[provider].dialect if provider else UNKNOWN_DIALECT
    assert Endpoint("m", "m", f"https://{host}/v1", "mine").dialect is expected
