"""ToolSandbox: an agent, a user and a world with state. Plain Python; only a local model brings in JAX."""
