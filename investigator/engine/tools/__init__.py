"""Read-only tools that walk a recording from an effect to its cause, for MCP clients and for our own agents."""
