"""What the tests of extensions share."""

import asyncio
import sys
from pathlib import Path

from tui_agent.core.action import RunContext

MCP_SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


async def run(tool, /, **arguments):
    return await (await tool.prepare(arguments)).run(RunContext())


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
