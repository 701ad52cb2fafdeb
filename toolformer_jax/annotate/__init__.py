"""From a corpus to the same corpus with useful calls in it."""
