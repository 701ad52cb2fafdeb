"""ToolSandbox: tool use in conversations where the world has state.

`run` plays the scenarios that `suite` has loaded and proved, from files or through `held_out` from a run.
Each part below uses only those before it:
`world`, `tools`, `scenarios`, `language`, `dialogue`, `scoring`, `results`.
"""
