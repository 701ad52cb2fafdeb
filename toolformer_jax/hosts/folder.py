"""The folder that the hosts of a run share."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from toolformer_jax.data import lock
from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team


@contextlib.contextmanager
def held(root: Path, claim: Callable[[], None], sign: str, digest: str) -> Iterator[None]:
    """The first host locks the folder and claims it, which writes the file `sign`.

    The others check that they see that file, and that their settings have the same `digest`.
    """
    hosts = team.everyone()
    with lock.locked(root) if hosts.is_coordinator else contextlib.nullcontext():
        if hosts.is_coordinator:
            claim()
        if len(set(hosts.gather(digest))) > 1:
            raise UserError("the hosts were given different settings")
        if not (root / sign).exists():
            raise UserError(f"run_dir {root} must be one folder that all hosts share, or on gs://")
        yield
