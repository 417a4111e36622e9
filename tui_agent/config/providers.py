"""The providers that we know, and how a model's name points at a server."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.config.settings import Api, ProviderSettings

LOCAL = "local"
"""The built-in local model's place in a name. It has no row, since we start its server ourselves."""


class Provider(Struct, frozen=True):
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


def _on_loopback(title: str, owner: str, *ports: int, key: str = "", url: str = "") -> Provider:
    return Provider(title, loopback_url(ports[0]), key, url_variable=url, ports=ports, owner=owner)


def loopback_url(port: int) -> str:
    """The base URL of a server on this computer."""
    return f"http://127.0.0.1:{port}/v1"


PROVIDERS = {
    "openai": Provider(
        "OpenAI", "https://api.openai.com/v1", "OPENAI_API_KEY", "gpt-6.2-sol", "responses", "OPENAI_BASE_URL"
    ),
    "azure": Provider("Azure OpenAI", "", "AZURE_OPENAI_API_KEY", "", "responses", "AZURE_OPENAI_ENDPOINT"),
    "deepseek": Provider("DeepSeek", "https://api.deepseek.com", "DEEPSEEK_API_KEY", "deepseek-flash"),
    "qwen": Provider(
        "Qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY", "qwen-plus"
    ),
    "kimi": Provider("Kimi", "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY", "kimi-k3"),
    "glm": Provider("GLM", "https://api.z.ai/api/paas/v4", "ZAI_API_KEY", "glm-5.3"),
    "openrouter": Provider(
        "OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "anthropic/claude-sonnet-5.5"
    ),
    "gemini": Provider(
        "Gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", "gemini-3.8-flash"
    ),
    "anthropic": Provider("Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "claude-sonnet-5-5"),
    "mistral": Provider("Mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", "mistral-medium-latest"),
    "groq": Provider("Groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", "openai/gpt-oss-120b"),
    "ollama": _on_loopback("Ollama", "library", 11434, url="OLLAMA_HOST"),
    "llamacpp": _on_loopback("llama.cpp", "llamacpp", 8080, 9931, key="LLAMA_API_KEY"),
    "vllm": _on_loopback("vLLM", "vllm", 8000, key="VLLM_API_KEY"),
    "lmstudio": _on_loopback("LM Studio", "organization_owner", 1234, key="LM_API_TOKEN"),
}


def configured(changes: Mapping[str, ProviderSettings], variables: Mapping[str, str]) -> dict[str, Provider]:
    """The table after the config's `[providers.NAME]`, and then the variables that move a server."""
    table = dict(PROVIDERS)
    for name, change in changes.items():
        old = table.get(name, Provider(name))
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


def split_url(name: str) -> tuple[str, str]:
    """The model and the base URL of `MODEL@URL`. Any other name has no URL."""
    match = re.fullmatch(r"(.*?)@(https?://.+)", name)
    return (match[1], match[2]) if match else (name, "")


def provider_of(name: str, providers: Mapping[str, object]) -> str:
    """The provider that a model's name starts with, or ""."""
    prefix = name.partition("/")[0]
    return prefix if prefix in providers or prefix == LOCAL else ""
