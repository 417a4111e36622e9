"""Where a model is served, and how that server wants to be spoken to."""

import re
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.config.settings import Api


class Endpoint(Struct, frozen=True):
    """One model on one server. `name` is how the user calls it, `model` how the server does."""

    name: str
    model: str
    base_url: str
    provider: str = ""
    """A key of the provider table, or "" for a server that we know nothing about."""
    api: Api = "chat"
    key: str = ""
    key_source: str = ""
    """Where the key comes from, or should, for error messages: "DEEPSEEK_API_KEY"."""

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r}, {self.base_url!r})"


class Dialect(Struct, frozen=True):
    """The wire facts of one server."""

    provider: str = ""
    hosts: str = ""
    """A pattern for the hosts by which a bare URL is recognised."""
    api: Api = "chat"
    cap_name: str = "max_tokens"
    cap_limit: int | None = None
    """The largest output cap that it takes."""
    cap_shares_window: bool = False
    blank_reasoning: str | None = None
    """What stands for missing reasoning, where every assistant message must have some."""
    signs_calls: bool = False
    needs_filler: bool = False
    """Whether an assistant message must part a tool's result from a user message."""
    refused: frozenset[str] = frozenset()
    """Optional fields that it rejects."""
    window_pages: tuple[str, ...] = ("models",)
    """Where it may tell the context size, best first. A leading slash is the server's root."""
    truncates: bool = False
    """Whether it silently drops the start of a request that is too long."""
    output_reserve: int = 0
    """How much of a large advertised window only output may use."""
    price_list: str = ""
    """Its id in genai-prices, for a URL that is not known there."""
    caveat: str = ""


_OPENAI: dict[str, Any] = {"cap_name": "max_completion_tokens", "output_reserve": 128_000, "window_pages": ()}
_UNCACHED = "Anthropic's compatible route has no prompt caching, so long tasks cost more. Claude on OpenRouter has it."

UNKNOWN = Dialect(window_pages=("/api/ps", "/props", "/api/v1/models", "models"))
DIALECTS = {
    dialect.provider: dialect
    for dialect in (
        Dialect("openai", r"api\.openai\.com", price_list="openai", **_OPENAI),
        Dialect("azure", r"(openai|cognitiveservices|services\.ai)\.azure\.com", price_list="azure", **_OPENAI),
        Dialect("deepseek", r"deepseek\.com", blank_reasoning="", price_list="deepseek"),
        Dialect("qwen", r"aliyuncs\.com"),
        Dialect("kimi", r"moonshot\.(ai|cn)|kimi\.com", blank_reasoning=" ", price_list="moonshotai"),
        Dialect("glm", r"z\.ai|bigmodel\.cn", price_list="zai"),
        Dialect("openrouter", r"openrouter\.ai", price_list="openrouter"),
        Dialect("gemini", r"googleapis\.com", signs_calls=True, price_list="google"),
        Dialect("anthropic", r"anthropic\.com", price_list="anthropic", caveat=_UNCACHED),
        Dialect("mistral", r"mistral\.ai", price_list="mistral"),
        Dialect("groq", r"groq\.com", price_list="groq"),
        Dialect("ollama", window_pages=("/api/ps",), truncates=True),
        Dialect("llamacpp", window_pages=("/props", "models")),
        Dialect("vllm"),
        Dialect("lmstudio", window_pages=("/api/v1/models",), truncates=True),
    )
}

_ERROR_FIXES: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"v1/responses|in the responses api", {"api": "responses"}),
    (r"role 'user' after role 'tool'|invalid_request_message_order|roles must alternate", {"needs_filler": True}),
    (r"reasoning_content.{0,60}(must be passed back|is missing)", {"blank_reasoning": " "}),
    (r"missing a .?thought_signature", {"signs_calls": True}),
)
_OTHER_CAP = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_REJECTION = re.compile(r"unsupported|not (supported|permitted|allowed)|unknown|unrecogni[sz]ed|extra_forbidden")


def dialect_of(endpoint: Endpoint) -> Dialect:
    """The dialect of a provider, or else of the provider whose host this is."""
    host = urlsplit(endpoint.base_url).hostname or ""
    by_host = (d for d in DIALECTS.values() if d.hosts and re.fullmatch(rf"(.+\.)?({d.hosts})", host))
    return replace(DIALECTS.get(endpoint.provider) or next(by_host, UNKNOWN), api=endpoint.api)


def amended(dialect: Dialect, complaint: str, sent: dict[str, Any]) -> Dialect:
    """The dialect after a server's `complaint`, in lower case, about a request with the optional fields `sent`."""
    for pattern, facts in _ERROR_FIXES:
        if re.search(pattern, complaint):
            return replace(dialect, **facts)
    rejected = _REJECTION.search(complaint)
    names = [*sent, "reasoning_content", "reasoning"] if rejected else list(sent)
    # `store` and `include` are also plain words, so such a name counts only where it is quoted or follows a colon.
    pattern = "|".join(name if "_" in name or name == "temperature" else rf"(?:['\"`]|: ){name}" for name in names)
    named = re.search(rf"(?:{pattern})\b", complaint) if names else None
    if not named:
        return dialect
    name = named[0].lstrip("'\"`: ")
    if name.startswith("max_") and not rejected:
        limits = [number for number in map(int, re.findall(r"\b\d{4,9}\b", complaint)) if number < sent[name]]
        return replace(dialect, cap_limit=max(limits, default=dialect.cap_limit))
    cap_name = _OTHER_CAP.get(name, dialect.cap_name)
    return replace(dialect, refused=dialect.refused | {name}, cap_name=cap_name)
