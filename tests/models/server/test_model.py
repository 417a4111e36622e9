"""Keys, connections, start-up and the calls beside `reply`."""

import asyncio

import pytest

from tests.support.server import Raw, Server, chunk, document, error, sse
from tui_agent.core.errors import ModelError

KEY = "abc123-very-secret"


@pytest.mark.parametrize("key", [KEY, ""])
@pytest.mark.parametrize("provider", ["", "openai"])
async def test_openais_variables_reach_no_other_server(wire, monkeypatch, key, provider):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient\nX-Team: ambient")
    wire.connect(provider, key=key)
    await wire.ask("ok")
    assert "ambient" not in str(wire.server.headers[0])
    assert wire.server.headers[0]["Authorization"] == (f"Bearer {key}" if key else None)


async def test_a_redirect_is_followed_only_on_the_same_server(wire):
    wire.connect(key=KEY)
    assert (await wire.ask(Raw(status=307, headers={"Location": "/v2/chat/completions"}), "ok")).text == "ok"
    with Server() as other:
        failure = await wire.fail(Raw(status=307, headers={"Location": f"{other.url}/chat/completions"}))
    assert not other.requests and other.url in str(failure)


@pytest.mark.parametrize("echo", [KEY, "x" * 390 + KEY, "abc123******cret", "sk-abc123abc123"], ids=len)
async def test_an_echoed_key_is_hidden(wire, echo):
    wire.connect(key=KEY)
    message = str(await wire.fail(error(401, f"Bad: {echo}")))
    assert "rejected the key. Check TEST_API_KEY" in message and "abc1" not in message


@pytest.mark.parametrize("stray", ["\n", " ", "é"])
async def test_a_key_with_a_stray_character_is_not_sent_or_shown(wire, stray):
    wire.connect(key=KEY + stray)
    message = str(await wire.fail())
    assert "TEST_API_KEY" in message and KEY not in message


async def test_a_proxy_is_not_used_for_this_computer(wire, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert (await wire.ask("ok")).text == "ok"


async def test_the_base_urls_query_is_kept(wire):
    wire.connect(url=f"{wire.server.url}/?api-version=1")
    await wire.ask("ok")
    assert wire.server.paths == ["/v1/chat/completions?api-version=1"]


async def test_one_connection_serves_many_requests_and_close_is_not_final(wire, monkeypatch):
    accepted, accept = [], wire.server.process_request
    monkeypatch.setattr(wire.server, "process_request", lambda *client: (accepted.append(client), accept(*client)))
    wire.connect("vllm")
    for _ in range(3):
        await wire.ask("ok")
    assert len(accepted) == 1
    await wire.model.close()
    assert (await wire.ask("again")).text == "again"


async def test_a_kept_connection_that_the_server_closes_is_replaced_at_once(wire):
    def hang_up(body):
        raise ConnectionAbortedError

    await wire.ask("ok")
    assert (await wire.ask(hang_up, "again")).text == "again"
    assert (await wire.fail(hang_up, hang_up)).fault == "transient"


async def test_a_cancelled_reply_stops_and_the_next_one_works(wire):
    task = asyncio.create_task(wire.ask(Raw(sse(chunk(content="a"), chunk(content="b")), 200)))
    while wire.heard.on("text") != "ab":
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (await wire.ask("ok")).text == "ok"


async def test_models_are_listed_and_the_shape_is_checked(wire):
    assert await wire.model.list_models() == ["mock"]
    for page, words in [({"error": "Unexpected endpoint"}, "/v1"), (Raw(b"<html>"), "/v1"), (error(401, "no"), "key")]:
        wire.server.pages["/v1/models"] = page
        with pytest.raises(ModelError, match=words):
            await wire.model.list_models()


async def test_anthropics_list_gets_the_key_in_its_native_header(wire, monkeypatch):
    seen, handler = [], wire.server.RequestHandlerClass
    get = handler.do_GET
    monkeypatch.setattr(handler, "do_GET", lambda self: (seen.append(self.headers), get(self)))
    await wire.connect("anthropic", key=KEY).list_models()
    assert (seen[0]["x-api-key"], seen[0]["Authorization"]) == (KEY, None)


async def test_vectors_come_in_the_order_of_the_texts(wire):
    vectors = document({"data": [{"index": 1, "embedding": [2.0]}, {"index": 0, "embedding": [1.0]}]})
    wire.server.says(vectors, vectors)
    assert await wire.model.embed(["a", "b"]) == [[1.0], [2.0]]
    with pytest.raises(ModelError, match="embedding_model"):
        await wire.model.embed(["a"])
