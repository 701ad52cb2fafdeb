"""Recovers SGD's look-ups from its utterances alone, and measures what training on them gives.

python -m benchmarks.sgd prepare SGD/train --folder runs/sgd
python -m benchmarks.sgd annotation --split test annotate.turn_samples=0
python -m benchmarks.sgd row ours
"""

import argparse
import collections
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import toolformer_jax as api
from benchmarks.sgd import declines, key, prepare
from toolformer_jax.data import files
from toolformer_jax.data.conversations import read_conversations
from toolformer_jax.evaluate.bfcl.problems import PATHS as BFCL
from toolformer_jax.recipe.inputs import find_tools
from toolformer_jax.report.text import table

_ROWS = ("base", "no_calls", "ours", "true_calls")
_TRAINED = 256  # The first conversations of the training split. Two CPU cores take hours for more.


def recipe(folder: Path, name: str, corpus: str, overrides: Sequence[str]) -> api.Recipe:
    """Returns the recipe of a run on one of the prepared files."""
    paths = [f"run_dir={folder / name}", f"corpus.path={folder / corpus}.jsonl"]
    return api.load_recipe(folder / "recipe.yaml", [*paths, *overrides])


def annotation(folder: Path, split: str, overrides: Sequence[str]) -> None:
    """Annotates a split, and prints the precision and the recall of its calls."""
    given = recipe(folder, f"{split}-{files.digest_of(overrides)[:6]}", f"logs/{split}", overrides)
    run, tools = api.annotate_corpus(given), {tool.name: tool for tool in find_tools(given)}
    counts = collections.Counter[str]()
    for ours, true in zip(
        run.conversations(), read_conversations(folder / f"labelled/{split}.jsonl"), strict=False
    ):
        counts += key.compare(ours, true, tools)
    funnels = files.read_stored(run / "annotation.json")["funnel"].values()
    rows = [
        [name, *(f"{counts[name] / counts[total]:.3f}" for total in ("found", "true"))] for name in key.LEVELS
    ]
    print(table([[f"{counts['found']} found, {counts['true']} true", "precision", "recall"], *rows]))
    executed = sum(funnel["parsed"] for funnel in funnels)
    print(f"{executed / counts['replies']:.1f} calls were executed for each reply")


def row(folder: Path, name: str, split: str, limit: int, overrides: Sequence[str]) -> None:
    """Trains a row's model if it has one, and measures it on the labelled turns of a split and on BFCL."""
    from toolformer_jax.finetune import conversations, loop

    searches = ["annotate.turn_calls=0"] * (name != "ours")
    corpus = "logs/train" if name == "ours" else "labelled/train"
    given = recipe(
        folder, name, corpus, [f"corpus.limit={_TRAINED}", "finetune.epochs=1", *searches, *overrides]
    )
    tools, model_name = find_tools(given), given.model.name if name == "base" else given.run_dir
    if name == "no_calls":
        schemas, logs = [tool.schema() for tool in tools], read_conversations(folder / "logs/train.jsonl")
        said = [each._replace(tools=schemas) for each in logs][: given.corpus.limit]
        loop.train_and_save(
            lambda: api.load_model(
                given.model.name, given.model.dtype, param_dtype=given.finetune.param_dtype
            ),
            said,
            given.finetune,
            given.seed,
            api.RunFolder(folder / name),
            train=conversations.finetune,
        )
    elif name != "base":
        api.run_recipe(given)
    model = api.open_chat_model(model_name, given.model.dtype)
    task = api.load_task("conversations", folder / f"labelled/{split}.jsonl")
    api.evaluate_task(api.Assistant(model, tools), task, limit).save(folder / f"rows/{name}.{split}.json")
    files.write_stored(folder / f"rows/{name}.requests.json", declines.measure(model, tools))
    if name in ("base", "ours"):  # As on the leaderboard, nothing constrains these calls.
        model = api.open_chat_model(
            model_name, given.model.dtype, decode=api.DecodeSettings(constrained=False)
        )
        for each in BFCL:
            measured = api.evaluate_task(model, api.load_task(each, data_dir=given.data_dir), limit)
            measured.save(folder / f"rows/{name}.{each}.json")


def rows(folder: Path, split: str) -> Iterator[list[str]]:
    """Yields a table of the rows that have been measured."""
    found = {path.stem: json.loads(path.read_text()) for path in folder.glob("rows/*.json")}
    right = {
        name: found[f"{name}.{split}"]["right_turns"]["rate"] for name in _ROWS if f"{name}.{split}" in found
    }
    yield [
        "%",
        "right turns",
        "of the way to the ceiling",
        "right calls",
        "needless calls",
        "declined",
        *BFCL,
    ]
    for name, rate in right.items():
        calls: Mapping = found[f"{name}.{split}"]["expected_calls"]
        way = right.get("true_calls", 0) - right.get("base", 1)
        share = (rate - right["base"]) / way if way > 0 else None
        bfcl = (found.get(f"{name}.{each}", {}).get("accuracy") for each in BFCL)
        declined = found.get(f"{name}.requests", {}).get("declined")
        figures = [rate, share, calls["right"]["rate"], calls["needless"]["rate"], declined, *bfcl]
        yield [name, *("-" if each is None else f"{100 * each:.1f}" for each in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "annotation", "loss", "row", "speed"])
    parser.add_argument("words", nargs="*", help="SGD's folder, or a row's name; then changes to the recipe")
    parser.add_argument("--folder", type=lambda text: Path(text).resolve(), default="runs/sgd")
    parser.add_argument("--split", choices=["dev", "test"], default="dev")
    parser.add_argument(
        "--limit", type=int, default=100, help="of the turns, conversations or problems measured"
    )
    given = parser.parse_intermixed_args()
    folder, words = given.folder, given.words
    if given.step == "prepare":
        prepare.prepare(words[0], folder)
    elif given.step == "annotation":
        annotation(folder, given.split, words)
    elif given.step == "row":
        if not words or words[0] not in _ROWS:
            parser.error(f"a row is one of {', '.join(_ROWS)}")
        row(folder, words[0], given.split, given.limit, words[1:])
        print(table(list(rows(folder, given.split))))
    elif given.step == "loss":
        from benchmarks.sgd import judges

        judges.compare(
            recipe(folder, "loss", f"logs/{given.split}", words),
            folder / f"labelled/{given.split}.jsonl",
            given.limit,
        )
    else:
        from benchmarks.sgd import speed

        speed.compare(recipe(folder, "speed", "labelled/train", words), given.limit)


if __name__ == "__main__":
    main()
