"""The configured servers, each kept by a background task."""

import asyncio
import importlib
import json
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from tui_agent.config.mcp_servers import is_enabled, parse_entry, read_entries
from tui_agent.core.action import Output
from tui_agent.core.errors import AgentError, ToolError, first_cause
from tui_agent.core.text import estimate_tokens, one_line
from tui_agent.core.tool import Tool
from tui_agent.extensions.documents import Report
from tui_agent.extensions.mcp.tool import McpTool, ToolDescription
from tui_agent.store.folders import folder
from tui_agent.workspace.paths import Workspace

if TYPE_CHECKING:
    from tui_agent.extensions.mcp.connection import Connection

CONNECT_TIMEOUT = 60
"""Seconds; long enough for `npx` to fetch a server."""
CALL_TIMEOUT = 300

State = Literal["stopped", "connecting", "ready", "failed"]


class ServerState(msgspec.Struct, frozen=True):
    """One server as `/mcp` shows it. `tokens` is what its tools add to every request."""

    name: str
    state: State
    detail: str = ""
    tools: int = 0
    tokens: int = 0


class McpServers:
    """Every server of the user's, and of a trusted folder."""

    def __init__(self, workspace: Workspace, trusted: bool, environment: dict[str, str], report: Report) -> None:
        self._workspace = workspace
        self._files = [folder("config") / "mcp.json"]
        if trusted:  # its entries replace the user's
            self._files.append(workspace.root / ".mcp.json")
        self._environment = environment
        self._report = report
        self._tasks: list[asyncio.Task[None]] = []
        self._tools: dict[str, McpTool] = {}

    @property
    def tools(self) -> list[Tool]:
        """The tools of the servers that are ready, by server and then by name."""
        return list(self._tools.values())

    def states(self) -> list[ServerState]:
        """How each server is doing."""
        return [self._state(server) for server in self._servers]

    def start(self) -> None:
        """Connect in the background, unless already started."""
        self._tasks = self._tasks or [server.start(self._workspace, self._environment) for server in self._servers]

    async def ready(self, timeout: float) -> None:
        """Wait until every server is ready or has failed. One that takes longer is reported, and may join later."""
        try:
            async with asyncio.timeout(timeout):
                for server in self._servers if self._tasks else ():
                    await server.tried.wait()
        except TimeoutError:
            for server in self._servers:
                if server.state == "connecting":
                    self._report(f"MCP server {server.name} is still connecting; going on without its tools.")

    async def close(self) -> None:
        """Stop every server."""
        tasks, self._tasks = self._tasks, []
        while tasks := [task for task in tasks if task.cancel()]:
            await asyncio.wait(tasks, timeout=0.7)  # the next round cuts short a goodbye that hangs

    @cached_property
    def _servers(self) -> list["_ManagedServer"]:
        entries: dict[str, Any] = {}
        for path in self._files:
            try:
                entries |= read_entries(path)
            except AgentError as error:
                self._report(f"Skipped {self._workspace.label(path)}: {error}")
        enabled = sorted(name for name, entry in entries.items() if is_enabled(entry))
        return [_ManagedServer(name, entries[name], self._gather_tools, self._report) for name in enabled]

    def _gather_tools(self) -> None:
        self._tools = {}
        for server in self._servers:
            for description in server.descriptions:
                tool = McpTool(server.name, description, server.call, self._tools)
                self._tools[tool.name] = tool

    def _state(self, server: "_ManagedServer") -> ServerState:
        specs = [msgspec.to_builtins(tool.spec) for tool in self._tools.values() if tool.server == server.name]
        tokens = sum(estimate_tokens(json.dumps(spec, ensure_ascii=False)) for spec in specs)
        return ServerState(server.name, server.state, server.detail, len(specs), tokens)


class _ManagedServer:
    def __init__(self, name: str, entry: Any, on_change: Callable[[], None], report: Report) -> None:
        self.name = name
        self.state: State = "stopped"
        self.detail = ""
        self.descriptions: list[ToolDescription] = []
        self._entry = entry
        self._on_change = on_change
        self._report = report
        self._connection: Connection | None = None

    def start(self, workspace: Workspace, environment: dict[str, str]) -> asyncio.Task[None]:
        self.state, self.detail = "connecting", ""
        self.tried = asyncio.Event()  # a new one, since an event belongs to one loop
        task = asyncio.create_task(self._serve(workspace, environment))
        task.add_done_callback(self._ended)
        return task

    async def call(self, name: str, arguments: dict[str, Any]) -> Output:
        if self._connection is None:
            raise ToolError(f"MCP server {self.name} is not running. Go on without it.")
        try:
            async with asyncio.timeout(CALL_TIMEOUT):
                return await self._connection.call(name, arguments)
        except TimeoutError:
            raise ToolError(f"MCP server {self.name} gave no answer in {CALL_TIMEOUT} s; outcome unknown.") from None
        except Exception as error:
            raise ToolError(f"MCP server {self.name}: {_explain(error)}") from None

    async def _serve(self, workspace: Workspace, environment: dict[str, str]) -> None:
        config = parse_entry(self._entry, environment)
        await asyncio.to_thread(_import_client)
        from tui_agent.extensions.mcp.connection import connect

        while True:
            async with asyncio.timeout(CONNECT_TIMEOUT) as limit, connect(config, workspace.root, environment) as live:
                while not live.expired:
                    self._become("ready", live, await live.descriptions())
                    limit.reschedule(None)
                    await live.changed.wait()

    def _ended(self, task: asyncio.Task[None]) -> None:
        error = None if task.cancelled() else task.exception()
        self._become("failed" if error else "stopped", None, [])
        if error:
            self.detail = _explain(error)
            self._report(f"MCP server {self.name} failed: {self.detail}")

    def _become(self, state: State, connection: "Connection | None", descriptions: list[ToolDescription]) -> None:
        self.state, self._connection, self.descriptions = state, connection, descriptions
        self._on_change()
        self.tried.set()


def _import_client() -> None:
    try:
        importlib.import_module("tui_agent.extensions.mcp.connection")
    except ImportError as error:
        raise AgentError(f"{error}. Install the mcp extra: in the checkout, pip install '.[mcp]'") from None


def _explain(error: BaseException) -> str:
    error = first_cause(error)
    if isinstance(error, TimeoutError):
        return f"it did not connect within {CONNECT_TIMEOUT} seconds"
    return one_line(str(error), 500) or type(error).__name__
