"""Measures the retrievers at their default thresholds, on questions that they were not fitted to.

python -m benchmarks.feedback pairs                # paraphrase, edit and embedding, on held_out.jsonl
python -m benchmarks.feedback fit                  # paraphrase's weights, from the development pairs
python -m benchmarks.feedback situations DRAFTER   # GUD-IR, with a drafter finetuned on situations.csv

The data is model-written and model-labelled. Fit nothing to held_out.jsonl.
"""

import argparse
import collections
import zlib
from pathlib import Path

import numpy as np
from scipy import optimize, special

import toolformer_jax as api
from toolformer_jax.data import files
from toolformer_jax.evaluate import intervals
from toolformer_jax.memory import exchange, paraphrase, tuning
from toolformer_jax.memory.experiments import ethics
from toolformer_jax.memory.experiments.family import built_in
from toolformer_jax.report.text import table

_HERE = Path(__file__).parent
_FOLDS = 5


def share(count: int, n: int) -> str:
    """Returns a rate with its 95% interval."""
    rate = intervals.rate(count, n)
    return "{:.3f} ({:.3f}-{:.3f}), {} of {}".format(rate["rate"], *rate["interval"], count, n) if n else "-"


def pairs() -> None:
    """Prints each retriever's precision and recall, and how many pairs of each kind it matches."""
    path = _HERE / "held_out.jsonl"
    found, kinds = tuning.read_pairs(path), [record["kind"] for _, record in files.read_jsonl(path)]
    groups = [f"{pair.label:d} {kind}" for pair, kind in zip(found, kinds, strict=True)]
    for name in ("paraphrase", "edit", "embedding"):
        retriever = api.open_memory(None, retriever=name).retriever
        is_used = tuning.pair_scores(retriever, found) >= retriever.threshold
        used = collections.Counter(group for group, each in zip(groups, is_used, strict=True) if each)
        right = sum(pair.label for pair, each in zip(found, is_used, strict=True) if each)
        rows = [[name, "matched"], ["precision", share(right, used.total())]]
        rows += [["recall", share(right, sum(pair.label for pair in found))]]
        rows += ([group, f"{used[group]} of {groups.count(group)}"] for group in sorted(set(groups)))
        print(table(rows), end="\n\n", flush=True)


def fit() -> None:
    """Prints the weights of the default retriever's score, and its cross-validated precision and recall."""
    retriever = paraphrase.ParaphraseRetriever()
    found = [*tuning.paraphrases(), *tuning.read_pairs(_HERE / "development.jsonl")]
    near = (pair for pair in found if np.dot(*retriever.embeddings.keys(pair[:2])) > retriever.floor)
    read = [(pair, evidence) for pair in near if (evidence := retriever.evidence(*pair[:2]))]
    inputs_PxF = np.array([(*evidence, 1) for _, evidence in read], float)
    labels_P = np.array([pair.label for pair, _ in read])
    # The pairs of one stored question stay in one fold.
    folds_P = np.array([zlib.crc32(pair.sentence1.encode()) % _FOLDS for pair, _ in read])
    weights_KxF = np.stack(
        [_regress(inputs_PxF[folds_P != k], labels_P[folds_P != k]) for k in range(_FOLDS)]
    )
    is_used_P = special.expit(np.vecdot(inputs_PxF, weights_KxF[folds_P])) >= retriever.threshold
    right = int(labels_P[is_used_P].sum())
    weights = zip([*paraphrase.Evidence._fields, "bias"], _regress(inputs_PxF, labels_P), strict=True)
    rows = [["paraphrase", ""], *([name, f"{weight:.2f}"] for name, weight in weights)]
    rows += [["precision", share(right, int(is_used_P.sum()))]]
    rows += [["recall", share(right, sum(pair.label for pair in found))]]
    print(table(rows))


def _regress(inputs_PxF: np.ndarray, labels_P: np.ndarray) -> np.ndarray:
    """Returns the weights of a logistic regression."""
    signed_PxF = np.where(labels_P[:, None], inputs_PxF, -inputs_PxF)
    start_F = np.zeros(inputs_PxF.shape[1])
    return optimize.minimize(lambda weights_F: -special.log_expit(signed_PxF @ weights_F).sum(), start_F).x


def situations(drafter: str) -> None:
    """Looks up the ethics stream's situations, and some under principles that the memory does not hold."""
    memory = api.open_memory(None, drafter=drafter)
    memory.store.add_all(exchange.read_entries(_HERE / "situations.csv"))
    known = {each: principle for _, _, principle, found in built_in("ethics")["sample"] for each in found}
    asked = [*known, *dict.fromkeys(pair.sentence2 for pair in ethics.pairs())]
    memory.retriever.prepare(asked)
    used = {each: match.entry.feedback for each in asked if (match := memory.recall(each))}
    right = sum(feedback == known.get(each) for each, feedback in used.items())
    rows = [["GUD-IR", ""], ["precision", share(right, len(used))], ["recall", share(right, len(known))]]
    rows += [["precision under stored principles", share(right, len(used.keys() & known))]]
    rows += [["matched under other principles", share(len(used.keys() - known), len(asked) - len(known))]]
    print(table(rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    for step in (pairs, fit, situations):
        steps.add_parser(step.__name__).set_defaults(step=step)
    steps.choices["situations"].add_argument("drafter")
    given = vars(parser.parse_args())
    given.pop("step")(**given)
