"""Rules that read English: the values in a reply, what it claims, and whether it gives a fact."""
