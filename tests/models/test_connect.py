from pathlib import Path

import pytest

from tests.support.server import Server
from tui_agent.config.keys import save_key
from tui_agent.config.load import load
from tui_agent.config.providers import PROVIDERS, configured
from tui_agent.core.errors import AgentError, NoModel
from tui_agent.core.model import Request, UserMessage
from tui_agent.models.connect import connect

HOSTED = [name for name, row in PROVIDERS.items() if row.default_model]
URL = "http://127.0.0.1:1/v1"


async def ask(model):
    heard = []
    try:
        await model.start(lambda *fragment: heard.append(fragment))
        await model.reply(Request("system", [UserMessage("hi")]), lambda *_: None)
    finally:
        await model.close()
    return heard


@pytest.mark.parametrize("name", HOSTED)
def test_one_usual_key_is_enough(root, monkeypatch, name):
    row = PROVIDERS[name]
    monkeypatch.setenv(row.key_variable, "secret\n")
    endpoint = connect(load(root, {})).endpoint
    assert (endpoint.name, endpoint.base_url, endpoint.key) == (f"{name}/{row.default_model}", row.base_url, "secret")
    assert endpoint.api == ("responses" if name == "openai" else "chat")
    assert connect(load(root, {"model": "bare"})).endpoint.name == f"{name}/bare"


@pytest.mark.parametrize(
    ("keys", "model", "words"),
    [
        ([], "", "No model is set up.*-m local"),
        ([], "bare", "which server has bare"),
        (["GROQ_API_KEY", "ZAI_API_KEY"], "", "-m glm or -m groq"),
        (["OPENAI_API_KEY"], "deepseek/x", "Set DEEPSEEK_API_KEY"),
        (["OPENAI_API_KEY"], "deepsek/x", "Did you mean deepseek"),
        (["AZURE_OPENAI_API_KEY"], "azure/mine", "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_with_nothing_usable_it_says_what_to_do(root, monkeypatch, keys, model, words):
    for name in keys:
        monkeypatch.setenv(name, "secret")
    with pytest.raises(NoModel, match=words):
        connect(load(root, {"model": model}))


def test_a_key_that_cannot_be_sent_is_named_and_not_shown(root, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "“secret”")
    with pytest.raises(AgentError, match="GROQ_API_KEY") as caught:
        connect(load(root, {}))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":9", "http://127.0.0.1:9/v1"),
        ("[::1]", "http://[::1]:11434/v1"),
        ("box:9/", "http://box:9/v1"),
        ("https://box/ollama", "https://box/ollama/v1"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert configured({}, {"OLLAMA_HOST": host})["ollama"].base_url == url


def test_azure_uses_its_endpoint_and_responses(root, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1:1/")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "secret")
    endpoint = connect(load(root, {"model": "azure/mine"})).endpoint
    assert (endpoint.base_url, endpoint.api, endpoint.key) == ("http://127.0.0.1:1/openai/v1", "responses", "secret")


def test_other_names_stay_on_the_main_server_unless_they_name_one(root):
    config = load(root, {"model": "openai/big", "base_url": URL, "api": "responses"})
    endpoints = [connect(config, name).endpoint for name in ("", "small", "ollama/x", "y@http://127.0.0.1:2/v1")]
    assert [(endpoint.model, endpoint.base_url, endpoint.api) for endpoint in endpoints] == [
        ("openai/big", URL, "responses"),
        ("small", URL, "responses"),
        ("x", PROVIDERS["ollama"].base_url, "chat"),
        ("y", "http://127.0.0.1:2/v1", "chat"),
    ]
    assert connect(load(root, {"model": "ollama/big"}), "small").endpoint.name == "ollama/small"


async def test_a_base_url_alone_uses_the_first_chat_model(root, server):
    server.pages["/v1/models"] = {"data": [{"id": "nomic-embed"}, {"id": "one"}, {"id": "two"}]}
    server.says("hello")
    model = connect(load(root, {"base_url": server.url}))
    heard = await ask(model)
    assert model.name == server.requests[0]["model"] == "one"
    assert any(channel == "warning" and "first" in text for channel, text in heard)


async def test_a_server_with_no_model_is_explained(root, server):
    server.pages["/v1/models"] = {"data": []}
    with pytest.raises(AgentError, match="lists no chat model"):
        await ask(connect(load(root, {"base_url": server.url})))


@pytest.fixture(scope="module")
def servers():
    with Server() as a, Server() as b:
        a.default = b.default = "hello"
        yield {"A": a, "B": b}


GROQ_AT = '[providers.groq]\nbase_url = "{%s}"\n'
OWN, OPENAI, GROQ = "TUI_AGENT_API_KEY=secret ", "OPENAI_API_KEY=secret ", "GROQ_API_KEY=secret "


def journey(name, target, sent, **given):
    """The model that is asked for, the server that hears of it, whether that one gets the key, and the set-up."""
    return given, name, target, sent


JOURNEYS = {
    "a provider's key to its server": journey("groq/m", "A", True, env=GROQ, user=GROQ_AT % "A"),
    "OpenAI's key to a base URL": journey("m", "A", False, env=OPENAI, options="base_url={A}"),
    "OpenAI's key to our variable's URL": journey("m", "A", False, env=OPENAI + "TUI_AGENT_BASE_URL={A}"),
    "OpenAI's key to another provider": journey("ollama/m", "A", False, env=OPENAI + "OLLAMA_HOST={A}"),
    "OpenAI's key to OpenAI's variable": journey("m", "A", True, env=OPENAI + "OPENAI_BASE_URL={A}"),
    "past OpenAI's variable": journey("m", "B", False, env=OPENAI + "OPENAI_BASE_URL={A}", options="base_url={B}"),
    "to a folder's OpenAI variable": journey("m", "A", False, env=OPENAI, dotenv="OPENAI_BASE_URL={A}"),
    "a folder's key to its own URL": journey("m", "A", True, dotenv=OPENAI + "OPENAI_BASE_URL={A}"),
    "a folder's key past its URL": journey(
        "m", "B", False, dotenv=OPENAI + "OPENAI_BASE_URL={A}", env="OPENAI_BASE_URL={B}"
    ),
    "ours to a base URL": journey("m", "A", True, env=OWN, options="base_url={A}"),
    "ours to the saved base URL": journey("m", "A", True, env=OWN, user='base_url = "{A}"'),
    "ours to the main provider": journey("", "A", True, env=OWN, user=GROQ_AT % "A", options="model=groq/m"),
    "ours to a fallback": journey("groq/m", "B", False, env=OWN, user=GROQ_AT % "B", options="base_url={A}"),
    "ours past its variable's URL": journey(
        "m", "B", False, env=OWN + "TUI_AGENT_BASE_URL={A}", options="base_url={B}"
    ),
    "ours past its variable's model": journey(
        "m", "B", False, env=OWN + "TUI_AGENT_MODEL=groq/m", user=GROQ_AT % "A", options="base_url={B}"
    ),
    "ours past the saved base URL": journey(
        "", "B", False, env=OWN, user='base_url = "{A}"\n' + GROQ_AT % "B", options="model=groq/m"
    ),
    "ours to the URL that a folder alone names": journey("m", "B", True, env=OWN, folder='base_url = "{B}"'),
    "ours to a folder's other URL": journey(
        "m", "B", False, env=OWN, user='base_url = "{A}"', folder='base_url = "{B}"'
    ),
    "ours to a provider that a folder moved": journey(
        "", "B", False, env=OWN, user='model = "groq/m"\n' + GROQ_AT % "A", folder=GROQ_AT % "B"
    ),
    "the API's to the main server": journey("m", "A", True, options="api_key=secret base_url={A}"),
    "the API's to another": journey("m@{B}", "B", False, options="api_key=secret base_url={A}"),
    "to a provider that a folder moved": journey("groq/m", "B", False, env=GROQ, folder=GROQ_AT % "B"),
    "to a folder that asked for it": journey(
        "groq/m", "B", True, env=GROQ, folder=GROQ_AT % "B" + 'api_key_env = "GROQ_API_KEY"'
    ),
    "a custom key to its provider": journey(
        "w/m", "A", True, env="WORK=secret", user='[providers.w]\nbase_url = "{A}"\napi_key_env = "WORK"'
    ),
    "a custom key to where a folder moved it": journey(
        "w/m",
        "B",
        False,
        env="WORK=secret",
        user='[providers.w]\nbase_url = "{A}"\napi_key_env = "WORK"',
        folder='[providers.w]\nbase_url = "{B}"',
    ),
    "another account's on the same server": journey(
        "w/m", "A", False, env=GROQ, user=GROQ_AT % "A" + '[providers.w]\nbase_url = "{A}"\napi_key_env = "WORK"'
    ),
    "a saved key to its server": journey("m@{A}", "A", True, saved="{A}"),
    "a saved key to a moved provider": journey(
        "groq/m", "B", False, saved="{A}", user=GROQ_AT % "A", folder=GROQ_AT % "B"
    ),
}


@pytest.mark.parametrize(("given", "name", "target", "sent"), JOURNEYS.values(), ids=JOURNEYS)
async def test_a_key_goes_only_to_its_own_server(root, home, monkeypatch, servers, given, name, target, sent):
    urls = {label: server.url for label, server in servers.items()}

    def text(source):
        return given.get(source, "").format(**urls)

    def pairs(source):
        return dict(pair.split("=") for pair in text(source).split())

    for variable, value in pairs("env").items():
        monkeypatch.setenv(variable, value)
    (home / "config.toml").write_text(text("user"))
    (root / ".tui-agent").mkdir()
    (root / ".tui-agent/config.toml").write_text(text("folder"))
    (root / ".env").write_text(text("dotenv").replace(" ", "\n"))
    if text("saved"):
        save_key(text("saved"), "secret")
    for server in servers.values():
        server.headers.clear()

    await ask(connect(load(root, pairs("options"), trust=True), name.format(**urls)))
    heard = {(label, "secret" in str(headers)) for label, server in servers.items() for headers in server.headers}
    assert heard == {(target, sent)}


@pytest.mark.parametrize("name", PROVIDERS)
def test_the_docs_list_each_provider_as_it_is(name):
    page = (Path(__file__).parents[2] / "docs/models.md").read_text()
    [line] = [line for line in page.splitlines() if line.startswith(f"| `{name}` |")]
    row = PROVIDERS[name]
    assert all(f"`{fact}`" in line for fact in (row.base_url, row.key_variable, row.default_model) if fact)
