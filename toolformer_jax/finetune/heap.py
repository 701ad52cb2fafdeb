"""Keeps training on a CPU within the memory that one micro-batch needs."""

import ctypes
import platform
import threading

import jax

_ALLOCATED_AFTER = 0.05  # Seconds, by which a program has its scratch memory and has touched little of it.


def wait_on_cpu(result: jax.Array) -> jax.Array:
    """Waits for the program that computes `result`, if it runs on a CPU with glibc, and returns the result.

    XLA takes gigabytes of aligned scratch memory for each call. glibc cannot fit an aligned block into the
    hole that one of the same size has left, so the heap would grow by that much again and again. Holes are
    handed back to the kernel while the program runs, which spares the one that it did manage to reuse.
    """
    if jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        trim = threading.Timer(_ALLOCATED_AFTER, ctypes.CDLL(None).malloc_trim, [ctypes.c_size_t(0)])
        trim.daemon = True
        trim.start()
        result.block_until_ready()
        trim.cancel()
    return result
