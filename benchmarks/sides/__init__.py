"""The same jobs, done three ways. Each module runs in a process of its own."""
