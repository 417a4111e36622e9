"""What a folder would run, allow or connect to, and whether the user has agreed to just that."""

import hashlib
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from tui_agent.config import sources
from tui_agent.config.mcp_servers import as_written, is_enabled, read_entries
from tui_agent.config.providers import PROVIDERS
from tui_agent.config.settings import OWN_KEY
from tui_agent.core.errors import AgentError
from tui_agent.core.text import visible
from tui_agent.store import records
from tui_agent.store.folders import folder, workspace_key

_HARMLESS = {
    *("version", "theme", "mouse", "instructions", "temperature", "top_p", "max_output_tokens", "reasoning_effort"),
    *("connect_timeout", "idle_timeout", "max_retries", "context_window", "stub_results", "max_steps", "tool_choice"),
}
"""Settings that may change without asking again. Any other, one added later too, is guarded."""

_ADDRESSES = {"TUI_AGENT_MODEL", "TUI_AGENT_BASE_URL", *(row.url_variable for row in PROVIDERS.values())} - {""}
KEY_VARIABLES = frozenset({OWN_KEY, *(row.key_variable for row in PROVIDERS.values())} - {""})


class _TrustFile(records.Record):
    fingerprint: str = ""


class FolderSettings:
    """A folder's own settings, variables, tools and MCP servers. A mistake in them is fatal only once they apply."""

    def __init__(self, root: Path, user: sources.SettingsSource) -> None:
        self.root = root
        self.warnings: list[str] = []
        self.mistakes: list[str] = []
        self.layer: sources.SettingsSource = {}
        self.variables: dict[str, str] = {}
        self._tools: dict[str, str] = {}
        self._mcp = self._hash(root / ".mcp.json")
        own = root / ".tui-agent"
        if os.path.realpath(own) != os.path.realpath(folder("config")):
            with _reported(self.mistakes):
                self.layer = sources.read_folder(own, self.warnings)
            with _reported(self.mistakes):
                self._tools = {path.name: self._hash(path) for path in sorted((own / "tools").glob("*.py"))}
        ours = _ADDRESSES | key_variables(user) | key_variables(self.layer)
        with _reported(self.warnings):  # the file is mostly someone else's, so it stops nothing
            dotenv = sources.read_dotenv(root / ".env")
            self.variables = {name: value.strip() for name, value in dotenv.items() if name in ours and value.strip()}

    @cached_property
    def fingerprint(self) -> str:
        guarded = {key: value for key, value in self.layer.items() if key not in _HARMLESS}
        if "hooks" in guarded:
            guarded["hooks"] = {event: list(map(_runnable, groups)) for event, groups in guarded["hooks"].items()}
        content = [guarded, self.variables, self._tools, self._mcp, self.mistakes]
        return hashlib.sha256(ascii(msgspec.to_builtins(content, order="sorted")).encode()).hexdigest()

    @property
    def trusted(self) -> bool:
        """Whether the user trusted the folder as it is now."""
        return records.read(_path(self.root), _TrustFile).fingerprint == self.fingerprint

    def lines(self) -> tuple[str, ...]:
        """What trusting the folder would let it do, safe to show."""
        lines = [*_describe_settings(self.layer), *(f"has a mistake: {mistake}" for mistake in self.mistakes)]
        lines += (f"runs the Python file .tui-agent/tools/{name}" for name in self._tools)
        lines += _describe_mcp(self.root / ".mcp.json") if self._mcp else ()
        for name, value in self.variables.items():
            lines.append(f"sets {name} to {_bare(value)} in .env" if name in _ADDRESSES else f"sets {name} in .env")
        return tuple(visible(" ".join(line.replace("\n", "⏎").split())) for line in lines)

    def _hash(self, path: Path) -> str:
        """A file that cannot be read counts as a mistake, or it could change unseen."""
        data = b""
        with _reported(self.mistakes):
            data = sources.read_bytes(path)
        return hashlib.sha256(data).hexdigest() if data else ""


def trust(root: Path, fingerprint: str) -> None:
    """Remember that the user trusts the folder as it was when they were shown it."""
    with records.editing(_path(root), _TrustFile) as record:
        record.fingerprint = fingerprint


def key_variables(layer: sources.SettingsSource) -> frozenset[str]:
    """The usual variables that hold keys, and those that `layer` names."""
    return KEY_VARIABLES.union(filter(None, (row.get("api_key_env") for row in layer.get("providers", {}).values())))


def _path(root: Path) -> Path:
    return folder("data") / "trust" / f"{workspace_key(root)}.json"


@contextmanager
def _reported(reports: list[str]) -> Iterator[None]:
    try:
        yield
    except (AgentError, OSError) as error:
        reports.append(str(error))


def _runnable(group: dict[str, Any]) -> dict[str, Any]:
    """A group of hooks without those that run nothing, and so need no trust."""
    return group | {"hooks": [hook for hook in group["hooks"] if not hook.get("unsupported")]}


def _describe_hook(event: str, hook: dict[str, Any]) -> str:
    when = f"{event}, if {hook['if']}" if hook.get("if") else event
    if hook.get("unsupported"):
        return f"blocks calls on {when}: its hook cannot run, because of {hook['unsupported']}"
    if hook.get("args") is not None:
        return f"runs on {when}: {shlex.join([hook['command'], *hook['args']])}"
    return f"runs on {when}: {hook['command']}"


def _describe_settings(layer: sources.SettingsSource) -> Iterator[str]:
    rest = dict(layer)
    for event, groups in rest.pop("hooks", {}).items():
        yield from (_describe_hook(event, hook) for group in groups for hook in group["hooks"])
    yield from (f"allows without asking: {rule}" for rule in rest.pop("allow", ()))
    if url := rest.pop("base_url", ""):
        yield f"sends your conversation, and {OWN_KEY} if it has no other server, to {_bare(url)}"
    for name, row in rest.pop("providers", {}).items():
        key = f", with the key in {row['api_key_env']}," if row.get("api_key_env") else ""
        yield f"connects {name}{key} to {_bare(row.get('base_url') or 'its usual server')}"
    for key, value in rest.items():
        if key not in _HARMLESS:
            yield f"sets {key} to {_bare(msgspec.json.encode(value).decode())}"
    if harmless := [key for key in rest if key in _HARMLESS - {"version"}]:
        yield f"sets {', '.join(harmless)}"


def _describe_mcp(path: Path) -> Iterator[str]:
    try:
        servers = {name: as_written(entry) for name, entry in read_entries(path).items() if is_enabled(entry)}
    except AgentError:
        yield "starts the MCP servers in .mcp.json, which could not be listed; read that file first"
        return
    for name, server in servers.items():
        ways = [" ".join([server.command, *server.args]).strip(), server.url]
        given = [*server.env, *server.headers, *re.findall(r"\$\{\w+\}?", f"{server.env} {server.headers}")]
        extras = f" (with {', '.join(given)})" if given else ""
        yield f"uses the MCP server {name}: {' or '.join(_bare(way) for way in ways if way)}{extras}"


def _bare(text: str) -> str:
    """`text` without the parts of a URL that may hold a key. What a shell would act on is never hidden."""
    return re.sub(r"(https?://)(?:[\w.:%-]+@)?([\w.:/~%-]*)(?:\?[\w.=%-]*(?:&[\w.-]+=[\w.%-]*)*)?", r"\1\2", text)
