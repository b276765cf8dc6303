"""The gateway: the MCP server's tools in front of the servers in a client's config file."""
