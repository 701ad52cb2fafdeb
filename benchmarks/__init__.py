"""Ours beside two baselines on transformers. `python -m benchmarks --help` lists the options."""
