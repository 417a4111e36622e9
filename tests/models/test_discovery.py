import contextlib

import pytest

from tests.support.server import Raw, Server, document, error
from tui_agent.config.keys import save_key
from tui_agent.config.load import load, save_settings
from tui_agent.core.errors import AgentError
from tui_agent.models import discovery
from tui_agent.models.connect import connect
from tui_agent.models.discovery import Offer, discover, models_of, offer_for


@pytest.fixture(autouse=True)
def no_usual_ports(home, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_PROBE_PORTS", "")


def listing(*names, owner="x"):
    return {"data": [{"id": name, "owned_by": owner} for name in names]}


async def test_keys_and_configured_servers_are_offered(root, home, monkeypatch):
    assert await discover(load(root, {})) == []
    monkeypatch.setenv("GROQ_API_KEY", "secret")
    save_key("https://api.deepseek.com/v1", "secret")
    (home / "config.toml").write_text('[providers.work]\nbase_url = "http://127.0.0.1:1/v1"')
    assert [(offer.provider, offer.detail) for offer in await discover(load(root, {}))] == [
        ("deepseek", "the saved key"),
        ("groq", "GROQ_API_KEY"),
        ("work", "in your config"),
    ]


async def test_servers_are_known_by_their_lists_and_the_rest_is_ignored(root, monkeypatch):
    monkeypatch.setattr(discovery, "PROBE_SECONDS", 0.5)
    pages = [listing("m", owner=owner) for owner in ("library", "llamacpp", "vllm", "organization_owner", "x")]
    pages += [{"error": "no"}, {"data": [1]}, Raw(b"<html>"), error(404, "no"), Raw(5.0), Raw(b" " * 2_000_001)]
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Server()) for _ in pages]
        for server, page in zip(servers, pages, strict=True):
            server.pages["/v1/models"] = page
        offers = await discover(load(root, {}), [server.server_port for server in servers])
    assert [offer.provider for offer in offers] == ["ollama", "llamacpp", "vllm", "lmstudio", ""]


async def test_a_found_model_can_be_saved_and_connected(root, server, monkeypatch):
    monkeypatch.setenv("TUI_AGENT_PROBE_PORTS", str(server.server_port))
    server.pages["/v1/models"] = listing("openai/gpt-oss", "text-embedding", owner="vllm")
    [offer] = await discover(load(root, {}))
    [name] = await models_of(load(root, {}), offer)
    save_settings(model=name)
    endpoint = connect(load(root, {})).endpoint
    assert (endpoint.model, endpoint.base_url) == ("openai/gpt-oss", server.url)


async def test_ollama_is_found_on_its_host_even_with_no_models(root, server, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{server.server_port}")
    server.pages["/v1/models"] = {"object": "list", "data": None}
    [offer] = await discover(load(root, {}))
    assert offer.title == "Ollama" and offer.detail.startswith("0 models")
    server.pages["/v1/models"] = listing("smol:latest")
    assert await models_of(load(root, {}), offer) == ["ollama/smol:latest"]


async def test_the_default_comes_first_and_stands_in_for_a_missing_list(root, server):
    config = load(root, {"providers": {"deepseek": {"base_url": server.url}}})
    offer = Offer("", "", "deepseek", server.url)
    server.pages["/v1/models"] = listing("a", "deepseek-flash", "b")
    assert await models_of(config, offer) == ["deepseek/deepseek-flash", "deepseek/a", "deepseek/b"]
    server.pages["/v1/models"] = document({}, 404)
    assert await models_of(config, offer) == ["deepseek/deepseek-flash"]
    server.pages["/v1/models"] = error(401, "bad key")
    with pytest.raises(AgentError, match="DEEPSEEK_API_KEY"):
        await models_of(config, offer)


@pytest.mark.parametrize(
    ("text", "provider", "url"),
    [
        (" localhost:99 ", "", "http://localhost:99/v1"),
        ("https://gateway.example/x/v1/chat/completions", "", "https://gateway.example/x/v1"),
        ("https://api.openai.com", "openai", "https://api.openai.com/v1"),
        ("https://api.deepseek.com/v1/", "deepseek", "https://api.deepseek.com"),
        ("https://api.openai.com.example/v1", "", "https://api.openai.com.example/v1"),
        ("https://mine.openai.azure.com/", "azure", "https://mine.openai.azure.com/openai/v1"),
    ],
)
def test_a_pasted_address_is_understood(text, provider, url):
    offer = offer_for(text)
    assert (offer.provider, offer.base_url) == (provider, url)


@pytest.mark.parametrize("text", ["", "sk-0123456789", "0123abcd.EFGH5678", "id:secret", "http://[", "ftp://x"])
def test_a_key_is_never_taken_for_an_address(text):
    assert offer_for(text) is None
