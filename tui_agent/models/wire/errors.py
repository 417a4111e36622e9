"""One classifier for every error that a server sends, as an HTTP status or inside a stream."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from tui_agent.config.settings import OWN_KEY
from tui_agent.core.errors import Fault, ModelError
from tui_agent.core.text import duration, one_line
from tui_agent.models.wire.dialects import Endpoint
from tui_agent.models.wire.values import dump, objects, parse, pick

LONGEST_WAIT = 300
"""Seconds. A server that asks for more is not waited for."""


class Refusal(Exception):
    """A server's error, unclassified. `status` is 0 inside a stream, and 200 for a page that is no reply at all."""

    def __init__(self, body: object, status: int = 0, headers: Mapping[str, str] | None = None) -> None:
        document = (parse(body) or body) if isinstance(body, str) else body
        document = next(iter(objects(document)), document)
        error = pick(dict, document, "error") or document
        raw = document if isinstance(document, str) else dump(document).decode()
        said = pick(str, error, "metadata", "raw") or pick(str, error, "message") or pick(str, document, "error")
        self.message = said or raw
        self.status = status or pick(int, error, "code")
        self.headers = headers or {}
        self.text = f"<{self.status}> {raw[:20_000]}".lower()
        """The status and the whole body, which is what patterns are matched against."""


_OVERFLOW = (
    r"context.length.exceeded|context.window.exceeded|exceed\w*.(the )?(available |model.s )?context|^<413>"
    r"|maximum (context|model|prompt) length|context length of only|(greater|longer) than the context"
    r"|context size has been exceeded|range of input length|exceeded model token limit|prompt (is )?too long"
    r"|prompt exceeds max length|input token count.{0,40}exceeds|reduce the length of the messages|no user query found"
)
_LIMIT = re.compile(
    r'(?:n_ctx\\*":|(?:context|model|prompt) length (?:is|of|of only)|token limit:|tokens allowed|tokens >|be \[1,)'
    r" ?\(?([1-9]\d{2,8})\b|([1-9]\d{2,8}) maximum context length"
)
_BILLING = (
    r'^<402>|exceeded_current_quota|"code":"?1113\b|credit balance|insufficient.(balance|credits)|arrearage'
    r"|perday|limit: 0\b|^<403>.*(quota|usage limit)"
)
_THROTTLED = "{name} is limiting the rate of requests."
_BROKE = "The account behind {name} is out of credit or quota. Top it up, or choose another model."

# The first match wins: a throttle can be worded like an overflow, and an empty balance like a throttle.
_KINDS: tuple[tuple[str, Fault, str], ...] = (
    (
        r"tool_use_failed|error parsing tool call",
        "malformed_call",
        "Your tool call could not be parsed. Call the tool again, with valid JSON arguments that fit its schema.",
    ),
    (
        r"request too large.*(per min|tpm|rate_limit)",
        "overflow",
        "One request is more than the tokens a minute that your plan allows for {name}. "
        "Raise the plan's tier, or set a smaller --context-window.",
    ),
    (_BILLING, "fatal", _BROKE),
    (r"insufficient_quota.*aliyun|aliyun.*insufficient_quota", "transient", _THROTTLED),
    (r"insufficient_quota", "fatal", _BROKE),
    (r"^<429>|rate.?limit|too.many.requests", "transient", _THROTTLED),
    (_OVERFLOW, "overflow", "The request does not fit the context of {name}. Start afresh, or use a larger context."),
    (r"^<401>|api.key (is )?not valid|(invalid|incorrect|valid).api.key", "fatal", "{key_advice}"),
    (
        r"model_not_found|deploymentnotfound|(invalid|unknown|no such|not a valid) model|no models loaded"
        r"|\bmodels?\b.{0,120}(not found|not exist)",
        "fatal",
        "{url} has no model called {model!r}. Choose one that it serves, with /model or -m.",
    ),
    (r"^<403>", "fatal", "{url} denied access. Check that {key_source} holds a key that may use {model!r}."),
    (
        r"enable-auto-tool-choice|--jinja|not support tool|support tool use",
        "fatal",
        "{name} is served without tool calling. Turn that on in the server, or choose a model that has it.",
    ),
    (
        r"^<(200|3\d\d|404|405)>",
        "fatal",
        "{url} does not answer as an OpenAI-compatible API. Check the base URL, which usually ends in /v1, "
        "and the `api` setting.",
    ),
    (r"^<(408|409|5\d\d)>|^<0>(?!.*invalid_(request|prompt))", "transient", "{name} failed for now."),
    (r"", "fatal", "{name} refused the request."),
)
_SECRET = re.compile(r"\b(sk|ak|gsk|org)[-_][\w*.-]{8,}|\w*\*{4,}\w*")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def classify(refusal: Refusal, endpoint: Endpoint) -> ModelError:
    """What `refusal` means, with its cause and its fix."""
    text = refusal.text
    if endpoint.dialect.quota_is_rate_limit:
        text = text.replace("insufficient_quota", "rate_limit")
    fault, advice = next((fault, advice) for pattern, fault, advice in _KINDS if re.search(pattern, text, re.S))
    url, source = shown_url(endpoint), endpoint.key_source or OWN_KEY
    key_advice = f"{url} rejected the key. Check {source}." if endpoint.key else f"{url} needs a key. Set {source}."
    advice = advice.format(name=endpoint.name, model=endpoint.model, url=url, key_source=source, key_advice=key_advice)
    wait = _wait(refusal) if fault == "transient" else None
    if wait and wait > LONGEST_WAIT:
        fault, advice = "fatal", f"{advice} It asks for a wait of {duration(wait)}: try then, or choose another model."
    status = f" ({refusal.status})" if refusal.status else ""
    return ModelError(f"{advice} The server said{status}: {redact(refusal.message, endpoint)}", fault, wait)


def stated_window(refusal: Refusal) -> int | None:
    """The context size that an overflow error names."""
    found = _LIMIT.search(refusal.text) if re.search(_OVERFLOW, refusal.text) else None
    return int(found[found.lastindex or 0]) if found and "rate_limit" not in refusal.text else None


def redact(text: str, endpoint: Endpoint) -> str:
    """A server's words on one line, without the keys and account ids that servers echo."""
    text = text.replace(endpoint.key, "[hidden]") if len(endpoint.key) > 3 else text
    return one_line(_SECRET.sub("[hidden]", text[:2000]), 400) or "nothing"


def shown_url(endpoint: Endpoint) -> str:
    """The base URL without any password or query."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", endpoint.base_url)


def _wait(refusal: Refusal) -> float | None:
    for name, unit in (("retry-after-ms", "ms"), ("retry-after", "s")):
        if re.fullmatch(r"\d+(\.\d+)?", value := refusal.headers.get(name, "")):
            return float(value) * _SECONDS[unit]
    if (date := parsedate_tz(refusal.headers.get("retry-after", ""))) and date[0] < 9999:
        return max(mktime_tz(date) - time.time(), 0)
    amount = r"(\d+(?:\.\d+)?) ?(ms|s|m|h)"
    found = re.search(rf"(?:again in|again after|retry in|retry after|retrydelay\W+) ?((?:{amount})+)", refusal.text)
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(amount, found[1])) if found else None
