"""The one agent: a state machine that decodes with tools, and the formats and endpoints around it.

`machine` decides when a call starts and what may stand in it. `toolformer.Agent` continues plain text with
it, and `local.LocalModel` answers conversations, which a format (`brackets`, `template`) renders and parses.
`assistant.Assistant` runs the calls of any chat model, an `endpoint` included.
"""
