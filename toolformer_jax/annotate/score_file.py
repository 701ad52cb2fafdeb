"""The filter on calls that the user supplies."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pydantic import ConfigDict, StrictInt, with_config

from toolformer_jax.annotate import loss_filter
from toolformer_jax.annotate.windows import Window
from toolformer_jax.calls import Call
from toolformer_jax.data import files, progress
from toolformer_jax.data.files import Json
from toolformer_jax.data.records import read_json_records
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import Model

_UNIT_CALLS = 2048


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclasses.dataclass
class _GivenCall:
    offset: StrictInt
    tool: str
    input: str
    result: str
    earlier: tuple[tuple[str, str], ...] = ()


@dataclasses.dataclass
class _GivenRecord:
    text: str
    calls: list[_GivenCall]


def score_records(model: Model, records: Iterable[Json], threshold: float | None = None) -> Iterator[Json]:
    """Scores calls of your own by the paper's filter.

    Args:
        model: The model whose losses are measured.
        records: Each has a `text`, and `calls` with an `offset`, a `tool`, an `input` and a `result`.
        threshold: If given, each call also gets `kept`, and a loss that the decision did not need is None.

    Returns:
        The same records, with the three losses and the gain added to each call.
    """
    return _score(model, ((f"record {n}", record) for n, record in enumerate(records, start=1)), threshold)


def score_file(model: Model, source: str | Path, target: str | Path, threshold: float | None = None) -> None:
    """Runs `score_records` from one file to another. Either may be compressed, or in a bucket.

    Args:
        model: The model whose losses are measured.
        source: The records, as JSON Lines or as a JSON array.
        target: Where the scored records go, as JSON Lines. It may not be the source.
        threshold: As in `score_records`.
    """
    output = files.output_path(target, [source])

    def read() -> Iterator[tuple[str, Json]]:
        return (record[:2] for record in read_json_records(files.user_path(source), ["text", "calls"]))

    # Every record is checked first, so that a fault on the last line does not cost the work on the others.
    total = sum(len(_candidates(model, 0, *placed, threshold)) for placed in read())
    with files.atomic_text(output) as file, progress.bar("score", total, "call") as bar:
        for record in _score(model, read(), threshold):
            file.write(files.to_line(record))
            bar.update(len(record["calls"]))


def _score(model: Model, placed: Iterable[tuple[str, Json]], threshold: float | None) -> Iterator[Json]:
    records: list[Json] = []
    candidates: list[loss_filter.Candidate] = []
    for where, record in placed:
        candidates += _candidates(model, len(records), where, record, threshold)
        records.append(record)
        if max(len(candidates), len(records)) >= _UNIT_CALLS:
            yield from _with_scores(records, loss_filter.score(model, candidates), threshold)
            records, candidates = [], []
    yield from _with_scores(records, loss_filter.score(model, candidates), threshold)


def _with_scores(records: Sequence[Json], calls: Sequence[Call], threshold: float | None) -> Iterator[Json]:
    def updated(given: Json, call: Call) -> Json:
        others = {key: value for key, value in given.items() if key != "kept"}  # It may be from an older run.
        return others | call.to_json() | ({} if threshold is None else {"kept": call.passes(threshold)})

    scored = iter(calls)
    for record in records:
        yield record | {"calls": list(itertools.starmap(updated, zip(record["calls"], scored, strict=False)))}


def _candidates(
    model: Model, number: int, where: str, record: Json, threshold: float | None
) -> list[loss_filter.Candidate]:
    given = files.validate(_GivenRecord, record, where)
    window = Window(number, 0, given.text, *model.tokenizer.encode(given.text))
    calls = [Call(**vars(call)) for call in given.calls]
    for n, call in enumerate(calls):
        if call.offset < 0 or window.token_at(call.offset) == len(window.ids):
            raise UserError(
                f"{where}: calls.{n}: offset {call.offset} is outside the text ({len(given.text)} characters)"
            )
        if (needed := loss_filter.length_needed(model, window, call)) > model.arch.max_seq_len:
            raise UserError(
                f"{where}: calls.{n}: the call and the text up to it take {needed} tokens, "
                f"and the model's context is {model.arch.max_seq_len}"
            )
    floor = loss_filter.UNPRUNED if threshold is None else threshold
    return [loss_filter.Candidate(window, call, floor) for call in calls]
