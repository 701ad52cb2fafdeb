"""The memory commands."""

import json
import os
from argparse import Namespace
from typing import Any

from toolformer_jax.cli import chat, options, retrieval
from toolformer_jax.cli.retrieval import retriever_options, store_options
from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError


def register(commands: options.Commands) -> None:
    """Adds `memory` with its commands."""
    about = "Keep feedback for a model, and measure what it does."
    verbs = commands.add_parser("memory", help=about, description=about).add_subparsers(
        required=True, metavar="COMMAND"
    )
    command = options.add(verbs, add, store_options)
    command.add_argument("question", type=options.text, help="<brackets> mark a part that may vary")
    command.add_argument("feedback", type=options.text)
    options.add(verbs, list_, store_options)
    command = options.add(verbs, search, store_options, retriever_options)
    command.add_argument("question", type=options.text)
    command.add_argument("--limit", type=options.positive, default=5, help="matches to show (5)")
    options.add(verbs, remove, store_options).add_argument("ids", type=int, nargs="+", metavar="ID")
    options.add(verbs, import_, store_options).add_argument("file", help="JSON Lines or CSV")
    options.add(verbs, export, store_options).add_argument("file", help="a new .jsonl, .json, .csv or .tsv")

    options.add(verbs, calibrate, retriever_options, _pair_options)
    command = options.add(verbs, tune, retrieval.encoder_option, _pair_options)
    command.add_argument("--output", required=True, metavar="FILE", help="the head, for --head")
    command = options.add(verbs, finetune, store_options, options.model, options.dtype)
    command.add_argument("--output", required=True, metavar="DIR", help="the drafting model, for --drafter")
    command.add_argument("--epochs", type=options.positive, default=4, help="passes over the memory (4)")
    command.add_argument("--learning-rate", type=options.above_zero, default=1.5e-4, help="(1.5e-4)")

    command = options.add(verbs, experiment, chat.model_option, retriever_options)
    command.add_argument("--output", required=True, metavar="DIR", help="gets results.json and report.html")
    command.add_argument(
        "--family",
        nargs="+",
        metavar="NAME[=FILE]",
        help="lexical, scrambling, hindi, punjabi, ethics-category, ethics-principle, tools-stories "
        "(all these), webquestions, tools-asdiv, tools-svamp or tools-mawps",
    )
    methods = ["no-mem", "grow-prompt", "memprompt"]
    command.add_argument("--method", nargs="+", choices=methods, default=methods)
    command.add_argument(
        "--probability",
        nargs="+",
        type=options.above_zero,
        default=[0.15, 0.5, 1.0],
        help="that the user corrects a mistake (0.15 0.5 1)",
    )
    command.add_argument("--questions", type=options.positive, default=300, help="in each stream (300)")
    command.add_argument("--seed", type=int, default=0)


def _pair_options(command: options.Parser) -> None:
    command.add_argument(
        "--pairs", metavar="FILE", help="sentence1, sentence2 and label (the built-in pairs)"
    )
    command.add_argument(
        "--precision", type=options.above_zero, default=0.995, help="that the threshold keeps (0.995)"
    )


def add(arguments: Namespace) -> None:
    """Store feedback on a question. It replaces older feedback on the same one."""
    with retrieval.open_store(arguments, create=True) as store:
        _print(store.add(arguments.question, arguments.feedback)._asdict())


def list_(arguments: Namespace) -> None:
    """Show the entries, oldest first."""
    with retrieval.open_store(arguments, create=False) as store:
        for entry in store.entries():
            _print(entry._asdict())


def search(arguments: Namespace) -> None:
    """Show the entries that are nearest a question, best first. Only a strong one would reach a prompt."""
    memory = retrieval.open_memory(arguments, create=False)
    with memory.store:
        for match in memory.search(arguments.question, arguments.limit):
            _print(match.to_json())


def remove(arguments: Namespace) -> None:
    """Erase entries by their ids."""
    with retrieval.open_store(arguments, create=False) as store:
        store.remove(arguments.ids)


def import_(arguments: Namespace) -> None:
    """Add the records of a file, each a question and its feedback: all of them or none."""
    from toolformer_jax.memory import exchange

    pairs = exchange.read_entries(arguments.file)
    with retrieval.open_store(arguments, create=True) as store:
        progress.say(f"imported {len(store.add_all(pairs)):,} entries")


def export(arguments: Namespace) -> None:
    """Write the entries to a file that `import` reads."""
    from toolformer_jax.memory import exchange

    with retrieval.open_store(arguments, create=False) as store:
        entries = store.entries()
    exchange.write_entries(arguments.file, entries)
    progress.say(f"exported {len(entries):,} entries")


def calibrate(arguments: Namespace) -> None:
    """Find a retriever's threshold from labelled pairs, with its precision and recall."""
    from toolformer_jax.memory import retrievers, tuning
    from toolformer_jax.memory.experiments import ethics, words

    options.refuse(arguments, ["threshold"], "is what `calibrate` finds, so it takes none")
    settings = retrieval.settings(arguments)
    retriever = retrievers.open_retriever(settings)
    built_in = {"paraphrase": tuning.paraphrases, "draft": ethics.pairs}.get(settings.name(), words.pairs)
    pairs = tuning.read_pairs(arguments.pairs) if arguments.pairs else built_in()
    _print(tuning.calibrate(retriever, pairs, arguments.precision)._asdict())


def tune(arguments: Namespace) -> None:
    """Fit a head for the embedding retriever to labelled pairs of questions."""
    from toolformer_jax.memory import encoder, store, tuning
    from toolformer_jax.memory.experiments import words

    if (output := store.local_path(arguments.output, "a head")).exists():
        raise UserError(f"{output} exists; choose a new file")
    files.prepare_output(output)
    # A retyped question is too like its original to count as held out.
    pairs = tuning.read_pairs(arguments.pairs) if arguments.pairs else words.pairs(retyped=False)
    model = encoder.Encoder(arguments.encoder or encoder.DEFAULT_ENCODER)
    head, calibration = tuning.tune_head(model, pairs, arguments.precision)
    head.save(output)
    _print(calibration._asdict())


def finetune(arguments: Namespace) -> None:
    """Teach a model to draft feedback like that in the memory."""
    from toolformer_jax.memory.drafting import finetune_drafter

    with retrieval.open_store(arguments, create=False) as store:
        entries = store.entries()
    given = {name: getattr(arguments, name) for name in ("epochs", "learning_rate", "dtype")}
    output = files.output_path(arguments.output, [arguments.store, arguments.model])
    finetune_drafter(arguments.model, entries, output, **given)


def experiment(arguments: Namespace) -> None:
    """Compare NO-MEM, GROW-PROMPT and MemPrompt on streams of questions, and draw their learning curves."""
    from toolformer_jax.memory.experiments import results, run
    from toolformer_jax.recipe.agents import open_chat_model

    chat.check_model_options(arguments)
    named = (family.partition("=") for family in arguments.family or run.BUILT_IN)
    runs = run.run_experiments(
        open_chat_model(arguments.model, arguments.dtype, key_variable=arguments.key_variable),
        {name: path or None for name, _, path in named},
        arguments.output,
        questions=arguments.questions,
        methods=arguments.method,
        probabilities=arguments.probability,
        retriever=retrieval.settings(arguments),
        seed=arguments.seed,
        data_dir=os.environ.get("TOOLFORMER_DATA"),
    )
    print(results.table(runs))


def _print(record: dict[str, Any]) -> None:
    print(json.dumps(record, ensure_ascii=False))
