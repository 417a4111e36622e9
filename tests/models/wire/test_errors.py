"""How servers fail, and what each failure must come to."""

import json
import socket

import pytest

from tests.support.server import Raw, chunk, document, error, sse
from tests.support.wire import RECORDINGS, items, piece, request, stream, table
from tui_agent.core.errors import ModelError
from tui_agent.core.model import UserMessage
from tui_agent.models.server.window import DEFAULT_WINDOW

HI = chunk(content="hi")


def coded(status, code, message="no", **more):
    return document({"error": {"code": code, "message": message, **more}}, status)


def recorded(name, status):
    return Raw((RECORDINGS / f"{name}.json").read_bytes(), status=status)


def text(content):
    return stream(chunk(content=content))


QUOTA = "You exceeded your current quota, please check your plan and billing details."
FAULTS = {
    "Ollama leaks a call as text": (
        text("Sure.\n<function=ls><parameter=path>.</parameter></function>"),
        "malformed_call",
        "ls",
    ),
    "vLLM leaks a call as text": (
        text('<tool_call>\n{"name": "ls", "arguments": {}}\n</tool_call>'),
        "malformed_call",
        "ls",
    ),
    "LM Studio leaks a call as text": (
        text('[TOOL_REQUEST]{"name": "ls"}[END_TOOL_REQUEST]'),
        "malformed_call",
        "plain text",
    ),
    "a small model writes a call as bare JSON": (
        text('{"name": "ls", "arguments": {"path": "."}}'),
        "malformed_call",
        "ls",
    ),
    "vLLM has no tool parser": (
        error(400, '"auto" tool choice requires --enable-auto-tool-choice'),
        "fatal",
        "Turn that on",
    ),
    "Groq rejects the model's call": (
        coded(400, "tool_use_failed", failed_generation="rate limit"),
        "malformed_call",
        "valid JSON",
    ),
    "Groq rejects the call in the stream": (
        Raw(sse({"error": {"code": "tool_use_failed"}})),
        "malformed_call",
        "again",
    ),
    "OpenRouter fails inside a 200": (Raw(sse(HI, {"error": {"code": 502, "message": "down"}})), "transient", "down"),
    "OpenRouter wraps the upstream error": (coded(400, 400, metadata={"raw": "bad id"}), "fatal", "bad id"),
    "llama.cpp writes an error line": (Raw(b'error: {"code":400,"message":"bad"}\n\n', sse("[DONE]")), "fatal", "bad"),
    "Groq fails in x_groq": (Raw(sse({"x_groq": {"error": "over capacity"}})), "transient", "over capacity"),
    "Ollama closes with no reason": (Raw(sse(HI, chunk(content=""))), "transient", "broke off"),
    "NIM ends a broken call with [DONE] alone": (
        Raw(sse(piece(0, "a", "ls", "{"), "[DONE]")),
        "transient",
        "broke off",
    ),
    "a gateway sends [DONE] and nothing else": (Raw(sse("[DONE]")), "transient", "broke off"),
    "the connection drops": (Raw(sse(HI), None), "transient", "connection"),
    "an event is garbled": (stream(HI, '{"choices": [{'), "transient", "garbled"),
    "an event's field name is garbled": (Raw(sse(HI), b'dxta: {"a":1}\n\n', sse("[DONE]")), "transient", "garbled"),
    "DeepSeek finishes out of resources": (stream(HI, finish="insufficient_system_resource"), "transient", "resource"),
    "Mistral finishes with error": (stream(HI, finish="error"), "transient", "error"),
    "LM Studio answers a wrong path with 200": (document({"error": "Unexpected endpoint"}), "fatal", "/v1.*Unexpected"),
    "a web page is not an API": (Raw(b"<html>\n<style>a{color:red}</style>\n\n</html>"), "fatal", "/v1"),
    "a wrong path": (error(404, "Not Found"), "fatal", "Check the base URL"),
    "llama.cpp rejects the key": (recorded("llama-server/wrong_key", 401), "fatal", "needs a key. Set TEST_API_KEY"),
    "Gemini rejects the key with 400": (
        document([{"error": {"message": "API key not valid."}}], 400),
        "fatal",
        "TEST_API_KEY",
    ),
    "Ollama lacks the model": (recorded("ollama/unknown_model", 404), "fatal", "no model called 'mock'.*/model"),
    "llama.cpp is loading": (recorded("llama-server/loading_503", 503), "transient", "Loading model"),
    "llama.cpp cannot parse old arguments": (recorded("llama-server/history_bad_arguments", 500), "transient", "parse"),
    "Ollama cannot parse old arguments": (recorded("ollama/history_bad_arguments", 400), "fatal", "invalid tool call"),
    "OpenAI is out of credit": (coded(429, "insufficient_quota", QUOTA), "fatal", "Top it up"),
    "DashScope throttles in the same words": (
        coded(429, "insufficient_quota", f"{QUOTA} help.aliyun.com"),
        "transient",
        "rate",
    ),
    "Kimi is out of credit": (coded(429, None, type="exceeded_current_quota_error"), "fatal", "Top it up"),
    "GLM is out of credit": (coded(429, "1113"), "fatal", "Top it up"),
    "DeepSeek is out of credit": (error(402, "Insufficient Balance"), "fatal", "Top it up"),
    "Anthropic is out of credit": (error(400, "Your credit balance is too low"), "fatal", "Top it up"),
    "Gemini's day is used up": (coded(429, 429, details=[{"quotaId": "RequestsPerDayPerProject"}]), "fatal", "quota"),
    "Azure asks for a day's wait": (error(429, "slow down", Retry_After="86400"), "fatal", "wait of"),
}


@table("response, fault, words", FAULTS)
async def test_faults(wire, response, fault, words):
    wire.server.says(response)
    with pytest.raises(ModelError, match=words) as caught:
        await wire.ask()
    assert caught.value.fault == fault
    assert len(wire.server.requests) == 1


async def test_dashscope_is_known_to_throttle_with_a_billing_code(wire):
    wire.connect("qwen")
    assert (await wire.fail(coded(429, "insufficient_quota", QUOTA))).fault == "transient"


LIMITED = {"code": "rate_limit_exceeded", "message": "Try again in 2s."}
BARE = {"type": "response.failed", "response": {"error": None}}
RESPONSES_FAULTS = {
    "OpenAI's error is flat": (Raw(sse({"type": "error", **LIMITED})), "transient", 2),
    "OpenAI's error is nested": (Raw(sse({"type": "error", "error": LIMITED})), "transient", 2),
    "Azure gives the detail after a bare failure": (
        Raw(sse(BARE, {"type": "error", "error": LIMITED})),
        "transient",
        2,
    ),
    "Azure gives no detail": (Raw(sse(BARE, "[DONE]")), "transient", None),
    "OpenAI overflows after a 200": (
        items(end="response.failed", error={"code": "context_length_exceeded"}),
        "overflow",
        None,
    ),
}


@table("response, fault, wait", RESPONSES_FAULTS)
async def test_responses_faults(wire, response, fault, wait):
    wire.connect(api="responses")
    failure = await wire.fail(response)
    assert (failure.fault, failure.retry_after) == (fault, wait)


WAITS = {
    "Azure's header comes first": (error(429, "Retry after 9 seconds.", Retry_After="3"), 3),
    "OpenAI's header in milliseconds": (error(429, "no", Retry_After_Ms="250"), 0.25),
    "a date that has passed": (error(503, "no", Retry_After="Wed, 21 Oct 2015 07:28:00 GMT"), 0),
    "Groq's message": (error(429, "Please try again in 1m2.5s. Reduce the length of the messages."), 62.5),
    "Gemini's details": (document([{"error": {"message": QUOTA, "details": [{"retryDelay": "12.5s"}]}}], 429), 12.5),
    "no usable wait": (error(500, "no", Retry_After="soon"), None),
}


@table("response, wait", WAITS)
async def test_waits(wire, response, wait):
    failure = await wire.fail(response)
    assert (failure.fault, failure.retry_after) == ("transient", wait)


TOO_LARGE = "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000"
OVERFLOWS = {
    "OpenAI": (coded(400, "context_length_exceeded", "This model's maximum context length is 8192 tokens."), 8192),
    "DashScope": (error(400, "Range of input length should be [1, 30720]"), 30720),
    "Kimi": (error(400, "Your request exceeded model token limit: 262144"), 262144),
    "GLM": (coded(400, "1261", "Prompt exceeds max length"), None),
    "GLM as a finish reason": (stream(finish="model_context_window_exceeded"), None),
    "Gemini": (error(400, "The input token count (9999) exceeds the maximum number of tokens allowed (8192)."), 8192),
    "Anthropic": (error(400, "prompt is too long: 213462 tokens > 200000 maximum"), 200_000),
    "Anthropic in bytes": (coded(413, "request_too_large"), None),
    "Mistral": (document({"message": "too large for model with 32768 maximum context length"}, 400), 32768),
    "Groq": (error(400, "Please reduce the length of the messages or completion."), None),
    "vLLM": (coded(400, 400, "The prompt (length 5000) is longer than the maximum model length of 4096."), 4096),
    "llama.cpp": (recorded("llama-server/context_overflow", 400), 2048),
    "LM Studio inside a 200": (Raw(sse({"error": "loaded with context length of only 4096 tokens"})), 4096),
    "Ollama quotes llama.cpp": (error(400, json.dumps({"type": "exceed_context_size_error", "n_ctx": 2048})), 2048),
    "Ollama with Qwen": (error(500, "no user query found in messages"), None),
    "Groq's allowance for a minute is no window": (coded(413, "rate_limit_exceeded", TOO_LARGE), None),
    "OpenAI's allowance for a minute is no window": (coded(429, "rate_limit_exceeded", TOO_LARGE), None),
}


@table("response, window", OVERFLOWS)
async def test_overflows(wire, response, window):
    assert (await wire.fail(response)).fault == "overflow"
    assert wire.model.window == (window or DEFAULT_WINDOW)


async def test_vllm_counts_the_cap_so_it_is_lowered_before_compacting(wire):
    wire.connect(max_output_tokens=8000)
    overflow = error(400, "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens")
    await wire.ask(overflow, "ok", asking=request(UserMessage("word" * 1000)))
    assert 2000 < wire.sent["max_tokens"] < 7000
    assert (await wire.fail(overflow)).fault == "overflow"


async def test_a_refused_connection_is_not_retried_until_the_server_has_answered(wire):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        wire.connect(url=f"http://user:hunter2@127.0.0.1:{closed.getsockname()[1]}/v1?token=hunter2")
        failure = await wire.fail()
    assert failure.fault == "unreachable" and "Check the URL" in str(failure) and "hunter2" not in str(failure)

    wire.connect("openai")
    await wire.ask(Raw(*stream(HI).parts, headers={"Connection": "close"}))
    wire.server.__exit__()
    assert (await wire.fail()).fault == "transient"


@pytest.mark.parametrize("url", ["localhost:8080", "ftp://127.0.0.1", "http://127.0.0.1:port/v1", "http://"])
async def test_a_malformed_url_is_named(wire, url):
    wire.connect(url=url)
    assert "Check the base URL" in str(await wire.fail())
