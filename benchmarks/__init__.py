"""Our speed beside its baselines. `python -m benchmarks --help` lists the options."""
