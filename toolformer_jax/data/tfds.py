"""Records from a tensorflow-datasets source, without TensorFlow."""

from collections.abc import Iterator
from typing import Any

from toolformer_jax.data.records import Record
from toolformer_jax.errors import UserError

PREFIX = "tfds:"

_BATCH = 256


def read_records(path: str, split: str) -> Iterator[Record]:
    """Yields the records of `tfds:NAME[/CONFIG][:VERSION]`, which TFDS prepares if it is not there."""
    try:
        import tensorflow_datasets as tfds
    except ImportError:
        raise UserError(f'{path}: needs the tfds extra: pip install ".[tfds]"') from None
    try:
        source = tfds.data_source(path.removeprefix(PREFIX), split=split)
    except Exception as error:  # Each data set's builder raises what it likes.
        reason = str(error).strip().partition("\n")[0]
        raise UserError(f"{path}: {reason}") from None
    for start in range(0, len(source), _BATCH):
        numbers = range(start, min(start + _BATCH, len(source)))
        for number, example in zip(numbers, source.__getitems__(list(numbers)), strict=True):
            yield Record(f"{path}: {split}[{number}]", _decoded(example))


def _decoded(value: Any) -> Any:
    """TFDS gives text as bytes. What is not UTF-8 stays bytes, and is refused if it is asked for as text."""
    if isinstance(value, dict):
        return {key: _decoded(inner) for key, inner in value.items()}
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value
