"""The MCP client against the reference servers. Set MCP_SERVERS to the folder whose node_modules holds them."""

import json
import os
from pathlib import Path

import psutil
import pytest

from tests.extensions.support import run, write
from tui_agent.extensions.mcp.servers import McpServers

pytestmark = pytest.mark.skipif("MCP_SERVERS" not in os.environ, reason="MCP_SERVERS is not set")


@pytest.fixture
async def tools(workspace, root):
    programs = Path(os.environ["MCP_SERVERS"]).absolute() / "node_modules/.bin"
    entries = {
        "everything": {"command": str(programs / "mcp-server-everything"), "env": {"COLOUR": "${COLOUR:-red}"}},
        "files": {"command": str(programs / "mcp-server-filesystem"), "args": ["."]},
    }
    write(root / ".mcp.json", json.dumps({"mcpServers": entries}))
    reports, before = [], psutil.Process().children()
    servers = McpServers(workspace, True, {"PATH": os.environ["PATH"]}, reports.append)
    servers.start()
    await servers.ready(60)
    yield {tool.name.removeprefix("mcp__"): tool for tool in servers.tools}
    await servers.close()
    assert not reports
    assert set(psutil.Process().children()) <= set(before)


async def test_everything(tools):
    assert (await run(tools["everything__echo"], message="héllo 中文")).text == "Echo: héllo 中文"
    assert "5" in (await run(tools["everything__get-sum"], a=2, b=3)).text
    assert (await run(tools["everything__get-sum"], a="two")).failed
    assert (await run(tools["everything__get-tiny-image"])).media[0].media_type == "image/png"
    assert "](demo://" in (await run(tools["everything__get-resource-links"], count=1)).text
    environment = json.loads((await run(tools["everything__get-env"])).text)
    assert environment["COLOUR"] == "red" and "TUI_AGENT_HOME" not in environment
    assert all(tool.spec.parameters["type"] == "object" for tool in tools.values())


async def test_filesystem(tools, root):
    assert tools["files__read_text_file"].traits.read_only and not tools["files__write_file"].traits.read_only
    text = "a long line, " * 50_000
    await run(tools["files__write_file"], path=str(root / "note.txt"), content=text)
    assert (root / "note.txt").read_text() == text
    assert (await run(tools["files__read_text_file"], path=str(root / "note.txt"))).text == text
    assert (await run(tools["files__read_text_file"], path=str(root / "missing.txt"))).failed
