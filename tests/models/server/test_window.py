"""Learning the context size, and keeping the task from servers that cut it off."""

import json

from tests.support.server import Raw, chunk, document, error
from tests.support.wire import RECORDINGS, request, stream, table
from tui_agent.core.model import UserMessage
from tui_agent.models.server.window import DEFAULT_WINDOW


def recorded(name):
    return json.loads((RECORDINGS / f"{name}.json").read_text())


def listed(*entries):
    return {"/v1/models": {"data": list(entries)}}


def lmstudio(*sizes):
    instances = [{"config": {"context_length": size}} for size in sizes]
    return {
        "/api/v1/models": {"models": [{"key": "smol", "max_context_length": 99_999, "loaded_instances": instances}]}
    }


PAGES = {
    "llama.cpp's props": ({"/props": {"default_generation_settings": {"n_ctx": 9000}}}, 9000),
    "llama.cpp's model list": ({"/v1/models": recorded("llama-server/models")}, 2048),
    "vLLM's parent of an adapter": (
        listed({"id": "smol", "parent": "base"}, {"id": "base", "max_model_len": 9000}),
        9000,
    ),
    "LM Studio's loaded instance": (lmstudio(9000), 9000),
    "OpenRouter's model list": (
        listed({"id": "other", "context_length": 5}, {"id": "smol", "context_length": 9000}),
        9000,
    ),
    "Mistral's model list": (listed({"id": "smol", "max_context_length": 9000}), 9000),
    "a list with no size": ({"/v1/models": recorded("ollama/models")}, DEFAULT_WINDOW),
    "pages of the wrong shape": (
        {"/api/ps": {"error": "x"}, "/props": [1], "/v1/models": Raw(b"<", None)},
        DEFAULT_WINDOW,
    ),
}


@table("pages, window", PAGES)
async def test_where_the_window_is_told(wire, pages, window):
    wire.server.pages = pages
    await wire.connect(model="smol").start(wire.heard)
    assert wire.model.window == window
    assert (wire.model.window_source == "the default") == (window == DEFAULT_WINDOW)


async def test_the_setting_wins_unless_the_server_enforces_less(wire):
    wire.server.pages = listed({"id": "mock", "context_length": 9000})
    await wire.connect(context_window=20_000).start(wire.heard)
    await wire.fail(error(400, "maximum context length is 30000"))
    assert wire.model.window == 20_000
    await wire.fail(error(400, "maximum context length is 8000"))
    assert wire.model.window == 8000


async def test_openai_keeps_part_of_its_advertised_window_for_output(wire):
    await wire.connect("openai", model="gpt-5").start(wire.heard)
    assert (wire.model.window, wire.model.window_source) == (272_000, "the price list")


async def test_the_server_is_asked_again_after_the_first_reply(wire):
    await wire.ask("ok")
    wire.server.pages = listed({"id": "mock", "context_length": 9000})
    await wire.model.start(wire.heard)
    assert wire.model.window == 9000


def play_ollama(wire, then, prompt=lambda body: str(body["messages"]), **settings):
    wire.server.pages["/api/ps"] = recorded("ollama/ps_before_load")

    def answer(body):
        if "messages" not in body:
            wire.server.pages["/api/ps"] = recorded("ollama/ps_after_load")
            return document({"done_reason": "load"})
        return then if body["stream"] else document({"_debug_info": {"rendered_template": prompt(body)}})

    wire.server.default = answer
    wire.connect(model="smol", **settings)


async def test_ollama_is_loaded_first_so_that_the_first_request_is_not_cut(wire):
    play_ollama(wire, "ok", context_window=50_000)
    failure = await wire.fail(asking=request(UserMessage("word" * 5000)))
    assert failure.fault == "overflow" and "OLLAMA_CONTEXT_LENGTH" in str(failure)
    assert wire.model.window == 4096 and set(wire.server.paths) == {"/api/generate"}


async def test_ollama_is_asked_whether_the_start_would_survive(wire):
    play_ollama(wire, "ok", prompt=lambda body: "only the end")
    assert (await wire.fail(asking=request(UserMessage("1" * 5000)))).fault == "overflow"
    play_ollama(wire, "ok")
    assert (await wire.ask(asking=request(UserMessage("word" * 1000)))).text == "ok"
    assert "OLLAMA_CONTEXT_LENGTH" in wire.heard.on("warning")


async def test_ollama_fills_its_window_and_answers_200(wire):
    play_ollama(wire, Raw((RECORDINGS / "ollama/context_overflow.sse").read_bytes()))
    assert (await wire.fail()).fault == "overflow"


async def test_lm_studio_loads_on_demand_and_answers_with_nothing(wire):
    wire.server.pages = lmstudio()
    wire.connect(model="smol")
    load = lambda body: wire.server.pages.update(lmstudio(4096)) or stream()  # noqa: E731
    assert (await wire.fail(load, asking=request(UserMessage("word" * 5000)))).fault == "overflow"
    assert wire.model.window == 4096


async def test_an_unknown_server_that_reads_far_too_little_earns_a_warning(wire):
    cut = Raw((RECORDINGS / "ollama/context_overflow_history.sse").read_bytes())
    await wire.ask(stream(chunk(content="hi")), asking=request(UserMessage("word" * 5000)))
    assert not wire.heard.on("warning")
    await wire.ask(cut, asking=request(UserMessage("word" * 5000)))
    assert "only part of the request" in wire.heard.on("warning")
