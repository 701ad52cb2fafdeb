"""The report of a run. Plain Python, no JAX."""
