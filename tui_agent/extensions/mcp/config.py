"""The usual `mcpServers` JSON."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from tui_agent.core.errors import AgentError
from tui_agent.extensions.documents import MarkdownFile, Report
from tui_agent.store.folders import folder
from tui_agent.workspace.paths import Workspace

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


def read_entries(workspace: Workspace, trusted: bool, report: Report) -> dict[str, Any]:
    """Each enabled server's unchecked entry, by name. A trusted folder's entry replaces the user's."""
    entries: dict[str, Any] = {}
    for path, from_folder in ((folder("config") / "mcp.json", False), (workspace.root / ".mcp.json", True)):
        if not os.path.lexists(path) or (from_folder and not trusted):
            continue
        document = MarkdownFile(path, workspace, confined=False)
        try:
            entries |= _servers(document.text())
        except AgentError as error:
            report(document.skipped(error))
    return {name: entry for name, entry in sorted(entries.items()) if not _disabled(entry)}


def _servers(text: str) -> dict[str, Any]:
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


def _disabled(entry: Any) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)


def parse_entry(entry: Any, environment: Mapping[str, str]) -> ServerConfig:
    """Check an entry and fill in its `${VAR}` and `${VAR:-default}`."""
    try:
        known = msgspec.to_builtins(msgspec.convert(entry, ServerConfig))
        config = msgspec.convert(_expand(known, environment), ServerConfig)
    except msgspec.ValidationError as error:
        raise AgentError(f"its entry is wrong: {error}") from None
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
