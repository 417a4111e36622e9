"""Provider keys, each tied to the one server that it belongs to."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from tui_agent.config.providers import Provider, server_id
from tui_agent.config.settings import OWN_KEY
from tui_agent.core.errors import AgentError
from tui_agent.store import records
from tui_agent.store.folders import folder

SERVICE = "tui-agent"
SAVED = "the saved key"
PLACEHOLDER = "[redacted key]"

_SENDABLE = re.compile(r"[!-~]+")
_SHORTEST = 12
"""Anything shorter is a dummy such as "ollama", which would be replaced in ordinary text."""


class Key(Struct, frozen=True):
    """A key, its server's id and where it came from. One from a provider's `variable` serves only that provider."""

    server: str
    value: str
    source: str
    variable: str = ""

    def __repr__(self) -> str:
        return f"Key({self.server!r}, from {self.source!r})"


class _Saved(records.Record):
    servers: dict[str, str | None] = {}  # noqa: RUF012 (msgspec copies it)
    """Each server's key, or None where the keyring has it. That spares everyone else the keyring's slow import."""


class Keys:
    """The keys that this run was `given`, strongest first, and behind them the saved ones."""

    def __init__(self, given: Iterable[Key] = (), unused: Iterable[str] = ()) -> None:
        self._given = tuple(given)
        self._known: list[str] = []
        self._learn(*unused, *(key.value for key in self._given))

    def source(self, base_url: str, variable: str = "") -> str:
        """Where the server's key would come from, or "". It never opens the keyring."""
        if key := self._find_given(base_url, variable):
            return key.source
        return SAVED if server_id(base_url) in saved_servers() else ""

    def find(self, base_url: str, variable: str = "") -> Key | None:
        """The server's key. `variable` tells apart providers that share a server."""
        key = self._find_given(base_url, variable)
        if not key and (value := saved_key(base_url)):
            key = Key(server_id(base_url), value, SAVED)
            self._learn(value)
        if key:
            _check(key.value, f"The key in {key.source}")
        return key

    def redact(self, text: str) -> str:
        """`text` without any key that we know."""
        for value in self._known:
            text = text.replace(value, PLACEHOLDER)
        return text

    def _find_given(self, base_url: str, variable: str) -> Key | None:
        fitting = (key for key in self._given if not variable or key.variable in ("", variable))
        return next((key for key in fitting if key.server == server_id(base_url)), None)

    def _learn(self, *values: str) -> None:
        real = {value for value in values if len(value) >= _SHORTEST and _SENDABLE.fullmatch(value)}
        self._known = sorted(real.union(self._known), key=len, reverse=True)  # one key may contain another


def held_in(variables: Mapping[str, str], providers: Iterable[Provider], place: str = "") -> list[Key]:
    """The providers' keys among `variables`, each tied to where its provider's server is."""
    return [
        Key(server_id(row.base_url), value, row.key_variable + place, row.key_variable)
        for row in providers
        if row.base_url and (value := variables.get(row.key_variable))
    ]


def save_key(base_url: str, key: str) -> str:
    """Keep a server's key, and say where it went."""
    server, key = server_id(base_url), key.strip()
    _check(key, "That key")
    in_keyring = _put_in_keyring(server, key)
    with records.editing(_path(), _Saved) as saved:
        saved.servers[server] = None if in_keyring else key
    return "the system keyring" if in_keyring else f"{_path()}, which only you can read"


def saved_servers() -> list[str]:
    """The ids of the servers that have a saved key."""
    return list(records.read(_path(), _Saved).servers)


def saved_key(base_url: str) -> str:
    """The key saved for this server, or ""."""
    server = server_id(base_url)
    if (key := records.read(_path(), _Saved).servers.get(server, "")) is not None:
        return key
    import keyring

    try:
        return keyring.get_password(SERVICE, server) or ""
    except Exception as error:  # each backend has errors of its own
        raise AgentError(
            f"The key for {server} is in the system keyring, which did not open ({type(error).__name__}). "
            f"Unlock it, or set {OWN_KEY}."
        ) from None


def _put_in_keyring(server: str, key: str) -> bool:
    import keyring

    try:
        keyring.set_password(SERVICE, server, key)
        return keyring.get_password(SERVICE, server) == key  # a disabled keyring accepts and forgets
    except Exception:  # each backend has errors of its own
        return False


def _check(key: str, subject: str) -> None:
    if not _SENDABLE.fullmatch(key):
        raise AgentError(f"{subject} is empty, or has a space or a character that no key has. Copy it again.")


def _path() -> Path:
    return folder("data") / "keys.json"
