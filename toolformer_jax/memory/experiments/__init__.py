"""The experiments of the MemPrompt paper, and one on tool use: streams of questions with a simulated user."""
