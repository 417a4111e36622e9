"""The providers that we know, and how a model's name points at a server."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.config.settings import Api, ProviderSettings

LOCAL = "local"
"""The built-in local model's place in a name. It has no row, since we start its server ourselves."""


class Dialect(Struct, frozen=True, kw_only=True):
    """How one server differs from the protocol that it speaks. Its refusals can amend this during a run."""

    cap_name: str = "max_tokens"
    cap_limit: int | None = None
    """The largest output cap that it takes."""
    cap_shares_window: bool = False
    blank_reasoning: str | None = None
    """What stands for missing reasoning, where every assistant message must have some."""
    signs_calls: bool = False
    needs_filler: bool = False
    """An assistant message must come between a tool's result and a user message."""
    refused: frozenset[str] = frozenset()
    """Optional fields that it rejects."""
    takes_images: bool = True
    tool_fields: dict[str, Any] = {}
    """Fields to add to a request that has tools."""
    cache_marked: str = ""
    """Models with this in their name cache a prompt only if the request asks."""
    native_list_headers: dict[str, str] = {}
    """Set if its model list is outside its compatible route. That takes these headers, and the key in `x-api-key`."""
    quota_is_rate_limit: bool = False
    """It says `insufficient_quota` when it only limits the rate of requests."""
    window_pages: tuple[str, ...] = ("models",)
    """Where it may tell the context size, best first. A leading slash is the server's root."""
    truncates: bool = False
    """It silently drops the start of a request that is too long."""
    how_to_enlarge: str = ""
    ollama_api: bool = False
    """It can load a model, and render a prompt, on request."""
    output_reserve: int = 0
    """How much of a large advertised window only output may use."""
    price_list: str = ""
    """Its id in genai-prices, for a URL that is not known there."""
    states_cost: bool = False
    thinking_in_total: bool = False
    """Thinking is billed, but counted only in the total of tokens."""
    caveat: str = ""


class Provider(Struct, frozen=True, kw_only=True):
    """One provider. Without a `default_model`, the first model that its server lists is used."""

    title: str
    base_url: str = ""
    key_variable: str = ""
    default_model: str = ""
    api: Api = "chat"
    url_variable: str = ""
    """The environment variable that moves its server."""
    ports: tuple[int, ...] = ()
    """Where it usually listens, if it runs on the user's computer."""
    owner: str = ""
    """The `owned_by` by which such a server's model list gives it away."""
    hosts: str = ""
    """A pattern for the hosts by which a bare URL is recognised."""
    dialect: Dialect = Dialect()


def loopback_url(port: int) -> str:
    """The base URL of a server on this computer."""
    return f"http://127.0.0.1:{port}/v1"


UNKNOWN_DIALECT = Dialect(window_pages=("/api/ps", "/props", "/api/v1/models", "models"))
_OPENAI = Dialect(cap_name="max_completion_tokens", output_reserve=128_000, window_pages=(), price_list="openai")

PROVIDERS = {
    "openai": Provider(
        title="OpenAI",
        base_url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        default_model="gpt-6.2-sol",
        api="responses",
        url_variable="OPENAI_BASE_URL",
        hosts=r"api\.openai\.com",
        dialect=_OPENAI,
    ),
    "azure": Provider(
        title="Azure OpenAI",
        key_variable="AZURE_OPENAI_API_KEY",
        api="responses",
        url_variable="AZURE_OPENAI_ENDPOINT",
        hosts=r"(openai|cognitiveservices|services\.ai)\.azure\.com",
        dialect=replace(_OPENAI, price_list="azure"),
    ),
    "deepseek": Provider(
        title="DeepSeek",
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        default_model="deepseek-flash",
        hosts=r"deepseek\.com",
        dialect=Dialect(blank_reasoning="", price_list="deepseek"),
    ),
    "qwen": Provider(
        title="Qwen",
        base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        key_variable="DASHSCOPE_API_KEY",
        default_model="qwen-plus",
        hosts=r"aliyuncs\.com",
        dialect=Dialect(quota_is_rate_limit=True),
    ),
    "kimi": Provider(
        title="Kimi",
        base_url="https://api.moonshot.ai/v1",
        key_variable="MOONSHOT_API_KEY",
        default_model="kimi-k3",
        hosts=r"moonshot\.(ai|cn)|kimi\.com",
        dialect=Dialect(blank_reasoning=" ", price_list="moonshotai"),
    ),
    "glm": Provider(
        title="GLM",
        base_url="https://api.z.ai/api/paas/v4",
        key_variable="ZAI_API_KEY",
        default_model="glm-5.3",
        hosts=r"z\.ai|bigmodel\.cn",
        dialect=Dialect(tool_fields={"tool_stream": True}, price_list="zai"),
    ),
    "openrouter": Provider(
        title="OpenRouter",
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        default_model="anthropic/claude-sonnet-5.5",
        hosts=r"openrouter\.ai",
        dialect=Dialect(cache_marked="claude", states_cost=True, price_list="openrouter"),
    ),
    "gemini": Provider(
        title="Gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable="GEMINI_API_KEY",
        default_model="gemini-3.8-flash",
        hosts=r"googleapis\.com",
        dialect=Dialect(signs_calls=True, thinking_in_total=True, price_list="google"),
    ),
    "anthropic": Provider(
        title="Anthropic",
        base_url="https://api.anthropic.com/v1",
        key_variable="ANTHROPIC_API_KEY",
        default_model="claude-sonnet-5-5",
        hosts=r"anthropic\.com",
        dialect=Dialect(
            native_list_headers={"anthropic-version": "2023-06-01"},
            price_list="anthropic",
            caveat="Anthropic's compatible route has no prompt caching, so long tasks cost more. "
            "Claude on OpenRouter has it.",
        ),
    ),
    "mistral": Provider(
        title="Mistral",
        base_url="https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        default_model="mistral-medium-latest",
        hosts=r"mistral\.ai",
        dialect=Dialect(price_list="mistral"),
    ),
    "groq": Provider(
        title="Groq",
        base_url="https://api.groq.com/openai/v1",
        key_variable="GROQ_API_KEY",
        default_model="openai/gpt-oss-120b",
        hosts=r"groq\.com",
        dialect=Dialect(price_list="groq"),
    ),
    "ollama": Provider(
        title="Ollama",
        base_url=loopback_url(11434),
        url_variable="OLLAMA_HOST",
        ports=(11434,),
        owner="library",
        dialect=Dialect(
            window_pages=("/api/ps",),
            truncates=True,
            how_to_enlarge="Restart Ollama with OLLAMA_CONTEXT_LENGTH=64000.",
            ollama_api=True,
        ),
    ),
    "llamacpp": Provider(
        title="llama.cpp",
        base_url=loopback_url(8080),
        key_variable="LLAMA_API_KEY",
        ports=(8080, 9931),
        owner="llamacpp",
        dialect=Dialect(window_pages=("/props", "models")),
    ),
    "vllm": Provider(
        title="vLLM", base_url=loopback_url(8000), key_variable="VLLM_API_KEY", ports=(8000,), owner="vllm"
    ),
    "lmstudio": Provider(
        title="LM Studio",
        base_url=loopback_url(1234),
        key_variable="LM_API_TOKEN",
        ports=(1234,),
        owner="organization_owner",
        dialect=Dialect(
            window_pages=("/api/v1/models",),
            truncates=True,
            how_to_enlarge="Load the model in LM Studio with a larger context length.",
        ),
    ),
}


def configured(changes: Mapping[str, ProviderSettings], variables: Mapping[str, str]) -> dict[str, Provider]:
    """The table after the config's `[providers.NAME]`, and then the variables that move a server."""
    table = dict(PROVIDERS)
    for name, change in changes.items():
        old = table.get(name, Provider(title=name))
        table[name] = replace(
            old,
            base_url=change.base_url or old.base_url,
            key_variable=change.api_key_env or old.key_variable,
            api=change.api or old.api,
        )
    if url := variables.get("OPENAI_BASE_URL"):
        table["openai"] = replace(table["openai"], base_url=url, api="chat")
    if url := variables.get("AZURE_OPENAI_ENDPOINT"):
        table["azure"] = replace(table["azure"], base_url=azure_url(url))
    if host := variables.get("OLLAMA_HOST"):
        table["ollama"] = replace(table["ollama"], base_url=_ollama_url(host))
    return table


def azure_url(endpoint: str) -> str:
    """The OpenAI-compatible route of an Azure resource."""
    return re.sub(r"/openai(/.*)?$", "", endpoint.rstrip("/")) + "/openai/v1"


def _ollama_url(host: str) -> str:
    """Ollama's variable may leave out the scheme, the host or the port, and may name every interface."""
    if "://" not in host:
        host = f"http://{host}" if re.search(r":\d+(/|$)", host) else f"http://{host.rstrip('/')}:11434"
    host = re.sub(r"//(0\.0\.0\.0|\[::\]|)(?=[:/]|$)", "//127.0.0.1", host, count=1)
    return host.rstrip("/").removesuffix("/v1") + "/v1"


def is_url(text: str) -> bool:
    """Whether `text` can be a server's base URL."""
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in text
    except ValueError:
        return False


def server_id(base_url: str) -> str:
    """One spelling for a server. The path counts, since a gateway may serve several providers from one host."""
    url = re.sub(r"^\w+://[^/?]*", lambda origin: origin[0].lower(), base_url.partition("?")[0])
    return url.replace("://localhost:", "://127.0.0.1:", 1).rstrip("/").removesuffix("/v1")


def hosted_at(base_url: str) -> str:
    """The hosted provider whose own server this is, or ""."""
    hosted = {server_id(row.base_url): name for name, row in PROVIDERS.items() if row.default_model}
    return hosted.get(server_id(base_url), "")


def provider_by_host(base_url: str) -> str:
    """The provider under whose domain this server is, or ""."""
    host = urlsplit(base_url).hostname or ""
    return next(
        (name for name, row in PROVIDERS.items() if row.hosts and re.fullmatch(rf"(.+\.)?({row.hosts})", host)), ""
    )


def split_url(name: str) -> tuple[str, str]:
    """The model and the base URL of `MODEL@URL`. Any other name has no URL."""
    match = re.fullmatch(r"(.*?)@(https?://.+)", name)
    return (match[1], match[2]) if match else (name, "")


def provider_of(name: str, providers: Mapping[str, object]) -> str:
    """The provider that a model's name starts with, or ""."""
    prefix = name.partition("/")[0]
    return prefix if prefix in providers or prefix == LOCAL else ""
