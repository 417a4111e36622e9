"""The usual `mcpServers` JSON."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import msgspec

from tui_agent.config.sources import read_text
from tui_agent.core.errors import AgentError

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


class ServerConfig(msgspec.Struct, frozen=True):
    """How to reach one server. Keys that only other agents know are ignored."""

    type: Literal["stdio", "http", "streamable-http", "streamableHttp", "sse", None] = None
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}


def read_entries(path: Path) -> dict[str, Any]:
    """The unchecked entry of each server in a file, by name."""
    text = read_text(path).strip()
    try:
        # Numbers stay text, as a port in `args` or `env` must be.
        data = json.loads(text or "{}", parse_int=str, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise AgentError(f"it is not valid JSON. {error}.") from None
    match data:
        case {"mcpServers": dict(servers)}:
            return servers
        case {} if not data:
            return {}
    raise AgentError('it must look like {"mcpServers": {"NAME": {"command": "..."}}}.')


def is_enabled(entry: Any) -> bool:
    return not (isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False))


def as_written(entry: Any) -> ServerConfig:
    """Check an entry's types, and leave its variables as they are."""
    try:
        return msgspec.convert(entry, ServerConfig)
    except msgspec.ValidationError as error:
        raise AgentError(f"its entry is wrong: {error}") from None


def parse_entry(entry: Any, environment: Mapping[str, str]) -> ServerConfig:
    """Check an entry and fill in its `${VAR}` and `${VAR:-default}`."""
    config = as_written(_expand(msgspec.to_builtins(as_written(entry)), environment))
    if config.type == "sse":
        raise AgentError('the SSE transport is not supported. Use its streamable HTTP URL, with "type": "http"')
    if bool(config.command) == bool(config.url):
        raise AgentError('its entry needs either "command" or "url"')
    return config


def _expand(value: Any, environment: Mapping[str, str]) -> Any:
    def look_up(match: re.Match[str]) -> str:
        name, default = match.groups()
        if default is None and name not in environment:
            raise AgentError(f"{name} is not set, or is a model provider's key, which servers never get")
        return environment.get(name) or default or ""

    if isinstance(value, dict):
        return {key: _expand(item, environment) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_expand(item, environment) for item in value]
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value
