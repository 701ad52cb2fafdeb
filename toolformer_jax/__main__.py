"""`python -m toolformer_jax` is `toolformer`."""

import sys

from toolformer_jax.cli import main

sys.exit(main())
