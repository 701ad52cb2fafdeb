"""Exports a model for other runtimes: its weights, template, tools, adapter and card."""
