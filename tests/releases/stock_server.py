"""The MCP server that the shop's `.mcp.json` starts."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("stock")


@server.tool()
def count(item: str) -> str:
    """How many of an item are in stock."""
    return f"120 of {item}"


server.run()
