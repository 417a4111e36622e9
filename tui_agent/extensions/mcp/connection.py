"""One live connection, on the official `mcp` package."""

import asyncio
import base64
import json
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError
from mcp.shared.exceptions import SessionNotFoundError

from tui_agent import __version__
from tui_agent.config.mcp_servers import ServerConfig
from tui_agent.core.action import Output
from tui_agent.core.attachments import Media
from tui_agent.core.errors import AgentError, first_cause
from tui_agent.extensions.mcp.stdio import stdio
from tui_agent.extensions.mcp.tool import ToolDescription

TOOL_LIMIT = 1000

_US = types.Implementation(name="tui-agent", version=__version__)

for _name in ("mcp", "client"):  # with no handler, their warnings would be printed over the screen
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    """A server's tools, and calls to them."""

    def __init__(self, client: Client, changed: asyncio.Event) -> None:
        self._client = client
        self.changed = changed
        """Set when the server's tools are no longer as listed, or the session has `expired`."""
        self.expired = False

    async def descriptions(self) -> list[ToolDescription]:
        """The server's tools, by name."""
        self.changed.clear()
        if self._client.server_capabilities.tools is None:
            return []
        page = await self._client.list_tools()
        tools = list(page.tools)
        while page.next_cursor and len(tools) <= TOOL_LIMIT:
            page = await self._client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        if len(tools) > TOOL_LIMIT:
            raise AgentError(f"it offers more than {TOOL_LIMIT:,} tools")
        return [_described(tool) for _, tool in sorted({tool.name: tool for tool in tools}.items())]

    async def call(self, name: str, arguments: dict[str, Any]) -> Output:
        """Run one of its tools."""
        try:
            result = await self._client.call_tool(name, arguments)
        except SessionNotFoundError:
            self.expired = True
            self.changed.set()
            return Output("Not run: the server's session had expired and is being renewed. Call again.", failed=True)
        blocks = [_content(block) for block in result.content]
        media = tuple(block for block in blocks if isinstance(block, Media))
        text = "\n".join("[an image]" if isinstance(block, Media) else block for block in blocks)
        if not text and result.structured_content is not None:
            text = json.dumps(result.structured_content, ensure_ascii=False)
        return Output(text, failed=bool(result.is_error), media=media)


@asynccontextmanager
async def connect(config: ServerConfig, root: Path, environment: dict[str, str]) -> AsyncIterator[Connection]:
    """Start or reach a server and shake hands."""
    changed = asyncio.Event()

    async def notice(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    def new_client(mode: str) -> Client:
        transport = _http(config) if config.url else stdio(config, root, environment)
        return Client(
            transport, mode=mode, client_info=_US, message_handler=notice, cache=None, validate_tool_results=False
        )

    async with AsyncExitStack() as stack:
        try:
            # The probe for the newer protocol crashes some older local servers, so they are greeted the old way first.
            client = await stack.enter_async_context(new_client("auto" if config.url else "legacy"))
        except Exception as error:
            if config.url or type(first_cause(error)) is not MCPError:
                raise
            client = await stack.enter_async_context(new_client("auto"))
        if (tools := client.server_capabilities.tools) and tools.list_changed:
            with suppress(ListenNotSupportedError, MCPError):  # older servers tell of changes unasked
                await stack.enter_async_context(client.listen(tools_list_changed=True))
        yield Connection(client, changed)


@asynccontextmanager
async def _http(config: ServerConfig) -> AsyncIterator[Any]:
    async def check_access(response: httpx2.Response) -> None:
        if response.status_code == 401 and response.request.method == "POST":
            raise AgentError('it answered HTTP 401. Put a valid token in its "headers"')

    # Making a client loads certificates, which would hold up the screen.
    http = await asyncio.to_thread(
        httpx2.AsyncClient, headers=config.headers, timeout=None, event_hooks={"response": [check_access]}
    )
    async with http, streamable_http_client(config.url, http_client=http, keep_open_on_network_error=True) as streams:
        yield streams


def _described(tool: types.Tool) -> ToolDescription:
    schema = {"type": "object", "properties": {}} | tool.input_schema  # some providers insist on both
    schema.pop("$schema", None)
    return ToolDescription(
        tool.name, tool.description or "", schema, bool(tool.annotations and tool.annotations.read_only_hint)
    )


def _content(block: types.ContentBlock) -> str | Media:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
        case types.ImageContent():
            try:
                return Media.of(base64.b64decode(block.data))
            except (AgentError, ValueError) as error:
                return f"[image left out: {error}]"
    return f"[{block.type} left out: only text and images can be shown]"
