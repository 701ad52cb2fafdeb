"""Packing, scoring and decoding. The engine knows tokens, not tools."""
