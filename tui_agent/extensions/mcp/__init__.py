"""Tools from MCP servers. The `mcp` package loads only when a server is configured."""
