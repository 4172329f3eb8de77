"""Two ways in for a language model, with one set of tools: the built-in loop, and MCP."""
