"""An OpenAI-compatible endpoint for a model with its tools and its memory."""
