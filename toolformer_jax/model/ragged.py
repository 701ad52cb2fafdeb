"""Rows with different numbers of tokens: packed for the products, and spread out again for attention.

B rows of T cells lie on R shards. A shard has M cells, and computes N of them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike


class Ragged(NamedTuple):
    """Says which cells are computed, and where each lies once they are packed."""

    cells_RxN: np.ndarray
    places_BxT: np.ndarray  # Of each cell among its shard's N. One that is left out has N or more.

    def pack(self, x_BxTxD: jax.Array) -> jax.Array:
        return jax.vmap(take)(x_BxTxD.reshape(self._shards, -1, x_BxTxD.shape[-1]), self.cells_RxN)

    def spread(self, x_RxNxD: jax.Array) -> jax.Array:
        """Undoes `pack`. A cell that was left out gets a copy of another."""
        places_RxM = jnp.reshape(self.places_BxT, (self._shards, -1))
        return jax.vmap(take)(x_RxNxD, places_RxM).reshape(*self.places_BxT.shape, -1)

    @property
    def kept_BxT(self) -> np.ndarray:
        return self.places_BxT < self.cells_RxN.shape[1]

    @property
    def _shards(self) -> int:
        return len(self.cells_RxN)


def take(x: jax.Array, indices: ArrayLike) -> jax.Array:
    return x.at[indices].get(mode="clip")


def best_cells(worth_BxT: np.ndarray, shards: int, count: int) -> Ragged:
    """Keeps each shard's `count` best cells. Worth must not rise along a row, so they start their rows."""
    order_RxM = np.argsort(-worth_BxT.reshape(shards, -1), kind="stable").astype(np.int32)
    return Ragged(order_RxM[:, :count], order_RxM.argsort().astype(np.int32).reshape(worth_BxT.shape))
