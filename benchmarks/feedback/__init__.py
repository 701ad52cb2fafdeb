"""Measurements of the memory's retrievers."""
