"""Reading and writing files. Plain Python, no JAX."""
