"""Settings and keys, gathered from the options, the environment, a trusted folder and the user's config."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from tui_agent.config.keys import Key, Keys, held_in
from tui_agent.config.providers import PROVIDERS, Provider, configured, provider_of, server_id
from tui_agent.config.settings import OWN_KEY, ProviderSettings, Settings
from tui_agent.config.sources import SettingsSource, checked, merge, read_folder, read_text
from tui_agent.config.trust import FolderSettings, key_variables
from tui_agent.core.credentials import credentials_in, redact_credentials
from tui_agent.core.errors import AgentError
from tui_agent.store.files import locked
from tui_agent.store.folders import folder, private
from tui_agent.workspace.files import write_bytes
from tui_agent.workspace.git import settings_text

Variables = Mapping[str, str]


class Config(msgspec.Struct, frozen=True):
    """Everything that the sources of settings add up to."""

    root: Path
    settings: Settings
    providers: dict[str, Provider]
    keys: Keys
    trusted: bool
    """Whether the folder's own config, tools, hooks and MCP servers may load."""
    untrusted: tuple[str, ...]
    """What the folder would do if it were trusted. Each line goes on from "This folder"."""
    fingerprint: str
    """What `untrusted` describes, for `trust`."""
    secret_names: frozenset[str]
    """The environment variables that hold our keys, which no child process may get."""
    warnings: tuple[str, ...]

    def environment(self) -> dict[str, str]:
        """The launch environment less our keys, for a program that the user runs through us."""
        return {name: value for name, value in os.environ.items() if name not in self.secret_names}

    def redact(self, text: str) -> str:
        """`text` without any key that we know: the providers', and those in the repository's own settings."""
        return self.keys.redact(text)

    def redact_output(self, text: str) -> str:
        """What a tool or a server gave, without those keys and without any credential in a URL."""
        return self.redact(redact_credentials(text))


def config_path() -> Path:
    """The user's config file."""
    return folder("config") / "config.toml"


class _Sources(msgspec.Struct, frozen=True):
    """The sources that apply, weakest first."""

    user: SettingsSource
    project: SettingsSource
    dotenv: Variables
    environment: Variables
    options: SettingsSource


def load(root: Path, options: dict[str, Any], trust: bool = False) -> Config:
    """Read every source. `options` holds settings by name, and perhaps `api_key`. `trust` is for this run only."""
    root, warnings = root.resolve(), list[str]()
    user = read_folder(folder("config"), warnings)
    folder_settings = FolderSettings(root, user)
    trusted = trust or folder_settings.trusted
    if trusted and folder_settings.mistakes:
        raise AgentError(folder_settings.mistakes[0])
    project, dotenv, notes = (
        (folder_settings.layer, folder_settings.variables, folder_settings.warnings) if trusted else ({}, {}, [])
    )
    environment = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    given = {key: value for key, value in options.items() if value not in (None, "")}
    api_key = given.pop("api_key", "").strip()
    sources = _Sources(user, project, dotenv, environment, checked(msgspec.to_builtins(given), "Options"))

    settings = _settings(sources, warnings)
    providers = configured(settings.providers, {**dotenv, **environment})
    names = key_variables(user) | key_variables(project)
    values = [api_key, *(source.get(name, "") for source in (environment, folder_settings.variables) for name in names)]
    values += credentials_in(settings_text(root))
    keys = Keys(_keys(sources, settings, providers, api_key), values)
    untrusted = () if trusted else folder_settings.lines()
    return Config(
        root, settings, providers, keys, trusted, untrusted, folder_settings.fingerprint, names, (*warnings, *notes)
    )


def save_settings(**values: Any) -> None:
    """Set top-level keys in the user's config, keeping its comments. None removes a key."""
    import tomlkit

    path = config_path()
    private(path.parent)
    with locked(path):
        try:
            document = tomlkit.parse(read_text(path))
        except tomlkit.exceptions.TOMLKitError as error:
            raise AgentError(f"{path}: {error}") from None
        for key, value in {"version": document.get("version", Settings().version), **values}.items():
            if value is None:
                document.pop(key, None)
            else:
                document[key] = value
        checked(document.unwrap(), str(path))
        write_bytes(path, document.as_string().encode(), None if path.exists() else 0o600)


def _settings(sources: _Sources, warnings: list[str]) -> Settings:
    files = _stack(sources.user, sources.project)
    variables = _from(sources.dotenv, ".env") | _from(sources.environment)
    # A base URL in the environment acts like the option: the model's name goes there as typed.
    this_run = variables | sources.options
    settings = msgspec.convert(_stack(files, this_run), Settings)
    named = provider_of(settings.model, PROVIDERS | settings.providers)
    if named and "base_url" in this_run and "model" not in this_run and not files.get("base_url"):
        warnings.append(f"A base URL is set for this run, so the saved model {settings.model} goes there as typed.")
    return settings


def _from(variables: Variables, source: str = "Environment") -> SettingsSource:
    """The settings among environment variables."""
    layer: SettingsSource = {}
    for name, key in ("OPENAI_BASE_URL", "base_url"), ("TUI_AGENT_BASE_URL", "base_url"), ("TUI_AGENT_MODEL", "model"):
        if name in variables:
            layer |= checked({key: variables[name]}, f"{source}, {name}")
    return layer


def _stack(weak: SettingsSource, strong: SettingsSource) -> SettingsSource:
    """Merge, except that a model which names its provider leaves behind a base URL that was saved for another."""
    merged = merge(weak, strong)
    named = provider_of(strong.get("model", ""), PROVIDERS | merged.get("providers", {}))
    if named and weak.get("base_url") and "base_url" not in strong and strong["model"] != weak.get("model"):
        return merged | {"base_url": "", "api": strong.get("api")}
    return merged


def _keys(sources: _Sources, settings: Settings, providers: dict[str, Provider], api_key: str) -> Iterator[Key]:
    """Tie each key to its server, strongest first. A folder gets none of the user's keys by moving a server."""
    changes = msgspec.convert(sources.user.get("providers", {}), dict[str, ProviderSettings])
    users = configured(changes, sources.environment)
    unmoved = providers | {name: row for name, row in users.items() if row.base_url}
    main = {"model": settings.model, "base_url": settings.base_url}
    if api_key:
        yield Key(server_id(_server(main, unmoved)), api_key, "api_key")

    asking = (providers[name] for name, row in sources.project.get("providers", {}).items() if row.get("api_key_env"))
    yield from _own_key(sources.environment, (sources.options, sources.user, main), unmoved)
    yield from held_in(sources.environment, [*users.values(), *asking])

    folders = configured(settings.providers, {**sources.environment, **sources.dotenv})
    yield from _own_key(sources.dotenv, (sources.options, sources.project, main), folders, " in .env")
    yield from held_in(sources.dotenv, folders.values(), " in .env")


def _own_key(
    variables: Variables,
    near: tuple[SettingsSource, SettingsSource, SettingsSource],
    providers: dict[str, Provider],
    place: str = "",
) -> list[Key]:
    """Our own variable's key belongs to the server that is named beside it, or else to the nearest base URL.

    `near` is the options, the config file at the variable's level, and the main model, which is the last resort.
    """
    if OWN_KEY not in variables:
        return []
    options, saved, main = near
    beside = _from(variables)
    named = _server(beside, providers) if variables.keys() & {"TUI_AGENT_MODEL", "TUI_AGENT_BASE_URL"} else ""
    urls = (named, *(layer.get("base_url") for layer in (options, beside, saved)), _server(main, providers))
    return [Key(server_id(next(filter(None, urls), "")), variables[OWN_KEY], OWN_KEY + place)]


def _server(layer: SettingsSource, providers: dict[str, Provider]) -> str:
    """The base URL that `layer` points at, or ""."""
    provider = providers.get(provider_of(layer.get("model", ""), providers))
    return layer.get("base_url") or (provider.base_url if provider else "")
