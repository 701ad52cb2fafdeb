"""Benchmarks, by the protocol of the paper."""
