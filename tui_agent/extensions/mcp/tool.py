"""A server's tool as one of ours."""

import re
import zlib
from collections.abc import Awaitable, Callable, Container
from typing import Any

from msgspec import Struct

from tui_agent.core.action import Action, Output, Permission, Risk, RunContext
from tui_agent.core.changes import Footprint
from tui_agent.core.model import ToolSpec
from tui_agent.core.tool import Traits, describe_arguments

NAME_LIMIT = 64


class ToolDescription(Struct, frozen=True):
    """A tool as its server describes it."""

    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool


class McpTool:
    """A server's tool, under a name that providers accept and that is not `taken`."""

    def __init__(
        self,
        server: str,
        description: ToolDescription,
        call: Callable[[str, dict[str, Any]], Awaitable[Output]],
        taken: Container[str],
    ) -> None:
        self.name = _name(f"mcp__{server}__{description.name}", taken)
        self.spec = ToolSpec(self.name, description.description, description.parameters)
        self.traits = Traits(read_only=description.read_only)
        self.server = server
        self._described = description
        self._call = call

    async def prepare(self, arguments: dict[str, Any]) -> Action:
        async def run(context: RunContext) -> Output:
            return await self._call(self._described.name, arguments)

        read_only = self.traits.read_only
        risk = Risk.OUTSIDE_READ if read_only else Risk.OUTSIDE
        permission = Permission(risk, reason=f"calls the MCP server {self.server}", pattern="")
        target, preview = describe_arguments(arguments)
        return Action(
            run, target, permissions=(permission,), preview=preview, footprint=None if read_only else Footprint()
        )


def _name(wanted: str, taken: Container[str]) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", wanted)
    if len(name) <= NAME_LIMIT and name not in taken:
        return name
    return f"{name[: NAME_LIMIT - 9]}_{zlib.crc32(ascii(wanted).encode()):08x}"
