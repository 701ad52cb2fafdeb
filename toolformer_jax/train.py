"""`python -m toolformer_jax.train` is `toolformer train`."""

import sys

from toolformer_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
