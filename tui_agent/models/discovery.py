"""What the set-up screen can offer: keys that are at hand, and servers that run on this computer."""

import asyncio
import os
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec

from tui_agent.config.load import Config
from tui_agent.config.providers import (
    PROVIDERS,
    azure_url,
    hosted_at,
    is_url,
    loopback_url,
    provider_by_host,
    server_id,
)
from tui_agent.core.errors import ModelError
from tui_agent.core.text import count, one_line
from tui_agent.models.connect import endpoint_of, with_keys
from tui_agent.models.server.model import ServerModel, chat_models
from tui_agent.models.wire.errors import Refusal
from tui_agent.workspace.files import read_capped

PORTS_VARIABLE = "TUI_AGENT_PROBE_PORTS"
PROBE_SECONDS = 1.0
LIST_LIMIT = 2_000_000


class Offer(msgspec.Struct, frozen=True):
    """A server to choose a model from. `provider` is "" for one that only its URL names."""

    title: str
    detail: str
    provider: str
    base_url: str


class _Listed(msgspec.Struct):
    id: str
    owned_by: str | None = None


class _ModelList(msgspec.Struct):
    data: list[_Listed] | None  # Ollama with no models gives null


async def discover(config: Config, ports: Iterable[int] | None = None) -> list[Offer]:
    """The configured servers and keys, then the local servers that answer. `ports` replaces the usual ones."""
    keyed, offers = with_keys(config), []
    if url := config.settings.base_url:
        offers.append(Offer(urlsplit(url).hostname or url, "your base URL", "", url))
    for name, row in config.providers.items():
        if name in keyed or (name not in PROVIDERS and row.base_url):
            offers.append(Offer(row.title, keyed.get(name, "in your config"), name, row.base_url))
    offers += await _probe(config, _candidates(config, ports))
    return list(dict.fromkeys(offers))


async def models_of(config: Config, offer: Offer) -> list[str]:
    """Full names for `connect`, the default first. Each says where it is served, so it needs no `base_url`."""
    row = config.providers.get(offer.provider)
    server = ServerModel(endpoint_of(config, name_at(config, offer, "")), config.settings)
    default = row.default_model if row else ""
    try:
        names = chat_models(await server.list_models())
    except ModelError as error:
        # Not every provider has a list, and one outside the compatible route may refuse a good key.
        status = error.__context__.status if isinstance(error.__context__, Refusal) else 0
        if not (default and (status in (404, 405) or (status and server.endpoint.dialect.native_list_headers))):
            raise
        names = []
    finally:
        await server.close()
    names = sorted(names, key=lambda name: name != default) or list(filter(None, [default]))
    return [name_at(config, offer, name) for name in names]


def name_at(config: Config, offer: Offer, model: str) -> str:
    """The full name of a model on the offer's server."""
    row = config.providers.get(offer.provider)
    own = row is not None and server_id(row.base_url) == server_id(offer.base_url)
    return f"{offer.provider}/{model}" if own else f"{model}@{offer.base_url}"


def offer_for(text: str) -> Offer | None:
    """The server at a pasted address, or None if `text` is no address. Nothing is sent anywhere."""
    url = text.strip()
    # Some keys look like host names, so a bare host needs a port to count.
    if re.fullmatch(r"([\w.-]+|\[[\da-f:]+\]):\d{2,5}(/\S*)?", url):
        url = f"http://{url}"
    if not is_url(url):
        return None
    url = re.sub(r"/(chat/completions|responses|models)$", "", url.rstrip("/"))
    host = urlsplit(url).hostname or ""
    if provider := hosted_at(url):
        return Offer(PROVIDERS[provider].title, host, provider, PROVIDERS[provider].base_url)
    if provider_by_host(url) == "azure":
        return Offer(PROVIDERS["azure"].title, host, "azure", azure_url(url))
    return Offer(host, "an OpenAI-compatible server", "", url if urlsplit(url).path else f"{url}/v1")


def _candidates(config: Config, ports: Iterable[int] | None) -> list[str]:
    """Where to look: wherever the user moved a local server, and then on the usual ports."""
    local = {name: row for name, row in config.providers.items() if row.ports}
    moved = {name: row.base_url for name, row in local.items() if row.base_url != PROVIDERS[name].base_url}
    if ports is None and PORTS_VARIABLE in os.environ:
        ports = map(int, re.findall(r"\d+", os.environ[PORTS_VARIABLE]))
    if ports is None:
        ports = (port for name, row in local.items() if name not in moved for port in row.ports)
    return list({server_id(url): url for url in [*moved.values(), *map(loopback_url, ports)] if is_url(url)}.values())


async def _probe(config: Config, urls: list[str]) -> list[Offer]:
    found = zip(urls, await asyncio.gather(*map(_listing, urls)), strict=True)
    return [_recognise(config, url, models) for url, models in found if models is not None]


async def _listing(url: str) -> list[_Listed] | None:
    """The models at `url`, or None if whatever is there is no model server. It may be anything, so it gets no key."""
    import httpx2

    secure = url.startswith("https")  # loading certificates is slow, and loopback servers have none
    try:
        async with (
            httpx2.AsyncClient(trust_env=False, verify=secure) as client,
            asyncio.timeout(PROBE_SECONDS),
            client.stream("GET", f"{url.rstrip('/')}/models") as response,
        ):
            body = await read_capped(response.aiter_bytes(), LIST_LIMIT)
        return msgspec.json.decode(body, type=_ModelList).data or []
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, RecursionError):
        return None


def _recognise(config: Config, url: str, models: list[_Listed]) -> Offer:
    """Ports are shared by all sorts of servers, so the list's owners count for more than the port does."""
    owners = {model.owned_by for model in models}
    local = {name: row for name, row in config.providers.items() if row.ports}
    by_owner = [name for name, row in local.items() if row.owner in owners]
    by_address = [name for name, row in local.items() if server_id(row.base_url) == server_id(url) and not models]
    moved = [name for name, row in local.items() if row.base_url == url != PROVIDERS[name].base_url]
    provider = next(iter(moved + by_owner + by_address), "")
    detail = f"{count(len(models), 'model')} at {one_line(urlsplit(url).netloc.rpartition('@')[2])}"
    return Offer(local[provider].title if provider else "Local server", detail, provider, url)
