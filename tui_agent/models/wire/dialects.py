"""Where a model is served, and what that server's refusals teach about its dialect."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from tui_agent.config.providers import PROVIDERS, UNKNOWN_DIALECT, Dialect, provider_by_host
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

    @property
    def dialect(self) -> Dialect:
        """That of its provider, or else of the provider whose host this is."""
        row = PROVIDERS.get(self.provider) or PROVIDERS.get(provider_by_host(self.base_url))
        return row.dialect if row else UNKNOWN_DIALECT


_ERROR_FIXES: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"role 'user' after role 'tool'|invalid_request_message_order|roles must alternate", {"needs_filler": True}),
    (r"reasoning_content.{0,60}(must be passed back|is missing)", {"blank_reasoning": " "}),
    (r"missing a .?thought_signature", {"signs_calls": True}),
)
_OTHER_CAP = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
_REJECTION = re.compile(r"unsupported|not (supported|permitted|allowed)|unknown|unrecogni[sz]ed|extra_forbidden")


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
