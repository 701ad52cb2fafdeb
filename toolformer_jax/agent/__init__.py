"""A state machine that decodes with tools, and the two drivers that share it.

`machine` decides when a call starts and what may stand in it. `completion.Agent` continues plain text with
it. `assistant.Assistant` runs the calls of a chat, whose model is an `endpoint` or a `local.LocalModel`. That
decodes with `machine` too, and a format (`brackets`, `template`) renders and parses its conversation.
"""
