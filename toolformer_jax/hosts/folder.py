"""The folder that the hosts of a run share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team


@contextlib.contextmanager
def shared(claim: contextlib.AbstractContextManager[None], marker: Path, digest: str) -> Iterator[None]:
    """Enters the claim of a folder on the coordinator alone.

    All hosts check that their settings have the same `digest`, and that they see the claim's `marker`.
    """
    hosts = team.everyone()
    if len(set(hosts.gather(digest))) > 1:
        raise UserError("the hosts were given different settings")
    with claim if hosts.is_coordinator else contextlib.nullcontext():
        hosts.wait()
        if not marker.exists():
            raise UserError(f"run_dir {marker.parent} must be one folder that all hosts share, or on gs://")
        yield
