"""How servers stream their replies, and what each reply must come to."""

import re

import pytest

from tests.support.server import Raw, chunk, document, sse
from tests.support.wire import RECORDINGS, items, piece, said, stream, table
from tui_agent.core.model import Call, Usage

A, B = '{"p":"a"}', '{"p":"b"}'
TWO = [("ls", A, "a"), ("ls", B, "b")]


CALLS = {
    "Gemini leaves out the index": (
        [piece(None, "a", "ls", '{"p"'), piece(arguments=':"a"}'), piece(), piece(None, "b", "ls", B)],
        TWO,
    ),
    "Gemini leaves out index and id": ([piece(name="ls", arguments=A)] * 2, [("ls", A, ".{9}")] * 2),
    "Ollama gives every call index 0": (
        [piece(0, "a", "ls", A), piece(0, "b", "ls", "{"), piece(0, None, None, B[1:])],
        TWO,
    ),
    "LocalAI repeats one call at several indexes": ([piece(0, "a", "ls", A), piece(1, "a", "ls", A)], TWO[:1]),
    "LocalAI gives two calls one id": ([piece(0, "a", "ls", A), piece(1, "a", "ls", B)], [TWO[0], ("ls", B, ".{9}")]),
    "a gateway streams two calls under one id": (
        [piece(0, "a", "ls", ""), piece(0, "a", None, A), piece(1, "a", "ls", ""), piece(1, "a", None, B)],
        [TWO[0], ("ls", B, ".{9}")],
    ),
    "OpenAI interleaves fragments": (
        [piece(0, "a", "ls", "{"), piece(1, "b", "ls", "{"), piece(0, arguments=A[1:]), piece(1, arguments=B[1:])],
        TWO,
    ),
    "Gemini and Mistral send no usable id": (
        [piece(0, "", "ls", A), piece(1, "null", "ls", B)],
        [("ls", A, "[a-z0-9]{9}"), ("ls", B, "[a-z0-9]{9}")],
    ),
    "id and name come apart": ([piece(0, name="ls"), piece(0, "a"), piece(0, arguments=A)], TWO[:1]),
    "DashScope restates id and name as empty": ([piece(0, "a", "ls", "{"), piece(0, "", "", A[1:])], TWO[:1]),
    "NIM repeats the name": ([piece(0, "a", "ls", "{"), piece(0, "a", "ls", A[1:]), piece(0, "a", "ls", "")], TWO[:1]),
    "MLX names the call late": ([piece(0, "a", "", "{"), piece(0, None, "ls", A[1:])], TWO[:1]),
    "llama.cpp sends arguments as an object": ([piece(0, "a", "ls", {"p": "a"})], TWO[:1]),
    "Claude sends blank arguments": ([piece(0, "a", "ls", "")], [("ls", "{}", "a")]),
    "vLLM's cut arguments are never closed": ([piece(0, "a", "ls", '{"p":"a')], [("ls", '{"p":"a', "a")]),
}


@pytest.mark.parametrize("finish", ["tool_calls", "stop"], ids=["tool_calls", "Gemini says stop"])
@table("events, expected", CALLS)
async def test_calls(wire, events, expected, finish):
    reply = await wire.ask(stream(*events, finish=finish))
    assert [(call.name, call.arguments) for call in reply.calls] == [row[:2] for row in expected]
    assert all(re.fullmatch(row[2], call.id) for call, row in zip(reply.calls, expected, strict=True))


HI = chunk(content="hi")
TEXTS = {
    "Azure sends empty choices and a trailing null reason": (
        Raw(sse({"id": "", "choices": []}, {"choices": [{"index": 0}]}, HI, chunk("stop"), chunk())),
        ("hi", ""),
    ),
    "OpenRouter sends comments": (
        Raw(b": PROCESSING\n\nid: 1\n\nevent: ping\n\ndata:\n\n", *stream(HI).parts),
        ("hi", ""),
    ),
    "a gateway ends with [DONE] alone": (Raw(sse(HI, "[DONE]")), ("hi", "")),
    "a gateway omits the last blank line": (Raw(sse(HI, chunk("stop")).rstrip()), ("hi", "")),
    "a gateway drops the connection after the finish": (Raw(sse(HI, chunk("stop")), None), ("hi", "")),
    "a gateway stays open after [DONE]": (Raw(*stream(HI).parts, 200), ("hi", "")),
    "a gateway does not stream": (
        document({"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}),
        ("hi", ""),
    ),
    "an emoji is split between events": (stream(chunk(content="\ud83d"), chunk(content="\ude00\ud800")), ("😀�", "")),
    "LM Studio uses both names for reasoning": (
        stream(chunk(reasoning="hm", reasoning_content="hm"), HI),
        ("hi", "hm"),
    ),
    "Mistral sends content as a list": (
        stream(
            chunk(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]),
            chunk(content=[{"type": "text", "text": "hi"}]),
        ),
        ("hi", "hm"),
    ),
    "MiniMax thinks inline": (stream(*(chunk(content=c) for c in "\n<think>a<b</think>\n\nhi")), ("hi", "a<b")),
    "a template wrote the opening tag": (stream(chunk(content="hm\n</think>\n\nhi")), ("hi", "hm")),
    "source code holds the tags": (stream(chunk(content="x = '<think>a</think>'")), ("x = '<think>a</think>'", "")),
    "an answer quotes the closing tag": (stream(chunk(content="Drop `</think>`.")), ("Drop `</think>`.", "")),
    "an answer looks like half a tag": (stream(chunk(content="<th")), ("<th", "")),
    "a quoted call is no slip": (
        stream(chunk(content="```\n<function=ls></function>")),
        ("```\n<function=ls></function>", ""),
    ),
}


@table("response, expected", TEXTS)
async def test_text_and_reasoning(wire, response, expected):
    reply = await wire.ask(response)
    assert (reply.text, reply.reasoning) == expected


async def test_inline_thinking_streams_as_reasoning(wire):
    await wire.ask(TEXTS["MiniMax thinks inline"][0])
    assert (wire.heard.on("text"), wire.heard.on("reasoning")) == ("hi", "a<b")


COUNTS = {"prompt_tokens": 90, "completion_tokens": 7}
USAGES = {
    "Ollama adds a last chunk": ([{"choices": [], "usage": COUNTS | {"prompt_tokens_details": None}}], 0),
    "Kimi puts it in the choice": ([{"choices": [{"usage": COUNTS | {"cached_tokens": 60}}]}], 60),
    "Groq puts it in x_groq": ([{"x_groq": {"usage": COUNTS}}], 0),
    "Gemini repeats it": ([{"usage": COUNTS | {"completion_tokens": 3}}, {"usage": COUNTS}, {"usage": None}], 0),
    "OpenAI details cache hits": ([{"usage": COUNTS | {"prompt_tokens_details": {"cached_tokens": 60}}}], 60),
    "DeepSeek counts cache hits": ([{"usage": COUNTS | {"prompt_cache_hit_tokens": 60}}], 60),
}


@table("events, cached", USAGES)
async def test_usage(wire, events, cached):
    reply = await wire.ask(Raw(sse(HI, chunk("stop"), *events, "[DONE]")))
    assert reply.usage == Usage(90, 7, cached, None)


async def test_missing_usage_is_estimated(wire):
    usage = (await wire.ask(stream(chunk(content="word" * 100), {"usage": {"prompt_tokens": 0}}))).usage
    assert usage.input > 20 and usage.output == 101


async def test_vllm_labels_a_call_cut_by_the_cap_as_whole(wire):
    wire.connect(max_output_tokens=7)
    assert (await wire.ask(stream(piece(0, "a", "ls", "{}"), {"usage": COUNTS}, finish="tool_calls"))).cut_off


async def test_an_incomplete_response_is_cut_off(wire):
    wire.connect(api="responses")
    reply = await wire.ask(
        items(said("hi"), end="response.incomplete", incomplete_details={"reason": "max_output_tokens"})
    )
    assert (reply.text, reply.cut_off) == ("hi", True)


async def test_glm_ends_for_an_unknown_reason_which_is_shown(wire):
    await wire.ask(stream(HI, finish="sensitive"))
    assert "sensitive" in wire.heard.on("warning")


async def test_deepseek_keeps_alive_without_progress(wire):
    wire.connect(idle_timeout=0.1)
    error = await wire.fail(Raw(*[b": keep-alive\n\n", 0.02] * 10_000))
    assert error.fault == "transient" and "idle_timeout" in str(error)
    assert wire.heard.on("status")


async def test_a_slow_reply_that_makes_progress_is_not_timed_out(wire):
    wire.connect(idle_timeout=0.5)
    assert (await wire.ask(Raw(*[sse(HI), 0.02] * 30, sse("[DONE]")))).text == "hi" * 30


async def test_pieces_come_in_batches_and_the_first_at_once(wire):
    await wire.ask(stream(*[HI] * 2000))
    assert wire.heard[0] == ("text", "hi") and wire.heard.on("text") == "hi" * 2000
    assert len(wire.heard) < 200


@pytest.mark.parametrize("part", [sse(chunk(content="x" * 1_000_000)), b"x" * 1_000_000], ids=["reply", "line"])
async def test_an_endless_reply_is_refused(wire, part):
    error = await wire.fail(Raw(*[part] * 100_000))
    assert error.fault == "fatal" and ",000,000" in str(error)


READ, BASH = ("read_file", '{"path": "hello.txt"}'), ("bash", '{"command":"read_file"}')
RECORDED = {
    "llama-server/tool_call_stream": ("", [READ], False),
    "llama-server/responses_tool_call_stream": ("", [READ], False),
    "llama-server/length_mid_tool_call_stream": ("", [("read_file", '{"path": "hello')], True),
    "ollama/tool_call_stream": ("", [BASH], False),
    "ollama/responses_tool_call_stream": ("", [BASH], False),
    "ollama/length_mid_tool_call_stream": ("", [], True),
} | {
    f"{server}/{name}": expected
    for server in ("llama-server", "ollama")
    for name, expected in {
        "text_stream": ("The capital of France is Paris.", [], False),
        "responses_text_stream": ("The capital of France is Paris.", [], False),
        "tool_result_stream": (".+", [], False),
        "length_stream": ("Once upon a time,", [], True),
        "responses_length_stream": ("Once upon a time,", [], True),
    }.items()
}


@pytest.mark.parametrize("name", RECORDED)
async def test_recordings(wire, name):
    text, calls, cut_off = RECORDED[name]
    wire.connect(
        api="responses" if "responses" in name else "chat", max_output_tokens=5 if "s_length" in name else None
    )
    reply = await wire.ask(Raw((RECORDINGS / f"{name}.sse").read_bytes()))
    assert re.fullmatch(text, reply.text, re.S) and wire.heard.on("text") == reply.text
    assert [Call(call.name, call.arguments) for call in reply.calls] == [Call(*call) for call in calls]
    assert reply.cut_off == cut_off and reply.usage.input > 30
