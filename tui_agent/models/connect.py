"""From a model's name to a model."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from tui_agent.config.load import Config
from tui_agent.config.providers import LOCAL, PROVIDERS, Provider, hosted_at, is_url, provider_of, split_url
from tui_agent.config.settings import OWN_KEY
from tui_agent.config.sources import suggestion
from tui_agent.core.errors import NoModel
from tui_agent.models.server.model import ServerModel
from tui_agent.models.wire.dialects import Endpoint

Confirm = Callable[[str], Awaitable[bool]]


def connect(config: Config, name: str = "", confirm: Confirm | None = None) -> ServerModel:
    """The model called `name`, or the main one. `confirm` is asked before the built-in model downloads anything."""
    name = full_name(config, name)
    if provider_of(name, config.providers) == LOCAL and not split_url(name)[1]:
        from tui_agent.models.local.model import LocalModel

        return LocalModel(name, config, confirm)
    return ServerModel(endpoint_of(config, name), config.settings)


def full_name(config: Config, name: str = "") -> str:
    """`name` as `provider/model` or `MODEL@URL`. A name that points at no server is on the main model's."""
    settings = config.settings
    name = name.strip() or settings.model
    if split_url(name)[1]:
        return name
    named = provider_of(name, config.providers)
    if settings.base_url and (name == settings.model or not named):
        return f"{name}@{settings.base_url}"
    if named:
        return name
    if "/" in name:
        known = [*config.providers, LOCAL]
        prefix = name.partition("/")[0]
        raise NoModel(f"{prefix} is not a provider.{suggestion(prefix, known)} Use {', '.join(known)}, or --base-url.")
    main = provider_of(settings.model, config.providers)
    return f"{main if main in config.providers else _only_provider(config, name)}/{name}"


def endpoint_of(config: Config, name: str) -> Endpoint:
    """Where the model with this full name is served, with that server's key."""
    model, url = split_url(name)
    endpoint = _at_url(config, model, url) if url else _at_provider(config, name)
    settings = config.settings
    on_main = url == settings.base_url if url else not settings.base_url and _shares_provider(config, name)
    return replace(endpoint, api=settings.api) if settings.api and on_main else endpoint


def with_keys(config: Config) -> dict[str, str]:
    """The providers whose servers need a key and have one, each with where that key is."""
    hosted = {name: row for name, row in config.providers.items() if row.base_url and not row.ports}
    return {
        name: found for name, row in hosted.items() if (found := config.keys.source(row.base_url, row.key_variable))
    }


def _shares_provider(config: Config, name: str) -> bool:
    return provider_of(config.settings.model, config.providers) in ("", provider_of(name, config.providers))


def _at_url(config: Config, model: str, url: str) -> Endpoint:
    if not is_url(url):
        raise NoModel(f"The server of {model} must be a whole URL, such as http://localhost:8000/v1.")
    provider = hosted_at(url)
    model = model or (PROVIDERS[provider].default_model if provider else "")
    return _keyed(config, Endpoint(model, model, url, provider), Provider(title=""))


def _at_provider(config: Config, name: str) -> Endpoint:
    provider, _, model = name.partition("/")
    row = config.providers[provider]
    if not is_url(row.base_url):
        variable = f"{row.url_variable}, or " if row.url_variable else ""
        raise NoModel(f"{row.title} has no valid address. Set {variable}base_url under [providers.{provider}].")
    model = model or row.default_model
    endpoint = Endpoint(f"{provider}/{model}", model, row.base_url, provider if provider in PROVIDERS else "", row.api)
    endpoint = _keyed(config, endpoint, row)
    if not endpoint.key and hosted_at(row.base_url):
        raise NoModel(f"{row.title} needs a key. Set {endpoint.key_source}, or start tui-agent and paste the key.")
    return endpoint


def _keyed(config: Config, endpoint: Endpoint, row: Provider) -> Endpoint:
    if key := config.keys.find(endpoint.base_url, row.key_variable):
        return replace(endpoint, key=key.value, key_source=key.source)
    return replace(endpoint, key_source=row.key_variable or OWN_KEY)


def _only_provider(config: Config, name: str) -> str:
    """The provider to use when none is named."""
    found = [provider for provider in with_keys(config) if name or config.providers[provider].default_model]
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(f"-m {provider}{name and '/'}{name}" for provider in found)
        raise NoModel(f"There are keys for several providers. Choose one with {choices}.")
    untrusted = " This folder has settings that apply only with --trust." if config.untrusted else ""
    raise NoModel(
        f"{f'Nothing says which server has {name}' if name else 'No model is set up'}. Start tui-agent to choose one, "
        "set a key such as OPENAI_API_KEY, or pass -m PROVIDER/MODEL, --base-url URL, "
        f"or -m local for a model on this computer.{untrusted}"
    )
