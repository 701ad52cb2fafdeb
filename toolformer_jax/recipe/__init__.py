"""A whole run: its recipe, its inputs, its stages, and the agent that it makes."""
