"""Commands on benchmarks."""

import json
import os
from argparse import Namespace

import toolformer_jax as api
from toolformer_jax.cli import decoding, options
from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError


def register(commands: options.Commands) -> None:
    """Adds `evaluate` and `data`."""
    command = options.add(commands, evaluate, decoding.add_options)
    command.add_argument(
        "--task",
        required=True,
        help="lama_squad, lama_google_re, lama_trex, asdiv, svamp, mawps, webquestions, nq, triviaqa, "
        "mlqa_es (de, hi, vi, zh, ar, en), templama, dateset, stories, wikitext, held_out, "
        "held_out_questions, ordinary_text, ordinary_prompts, or any other name for a task of your own",
    )
    command.add_argument("--data", help="the task's file (the one that `toolformer data` downloaded)")
    command.add_argument("--output", required=True, help="the summary; each problem's output goes beside it")
    command.add_argument("--limit", type=options.positive, help="take the first problems or windows only")
    command.add_argument("--seed", type=int, default=0, help="the seed of Dateset's questions (0)")
    command.add_argument(
        "--tolerance",
        type=options.number,
        help="how far a number may be from the answer (half of its last digit, and at most 0.005)",
    )

    command = options.add(commands, data)
    command.add_argument("names", nargs="*", metavar="NAME", help="data sets or tasks (all)")
    command.add_argument("--output", help="the folder ($TOOLFORMER_DATA)")
    command.add_argument("--list", action="store_true", help="show licences and addresses, and fetch nothing")


def evaluate(arguments: Namespace) -> None:
    """Measure a model on a benchmark."""
    from toolformer_jax.evaluate import problems, run, tasks

    data_dir = os.environ.get("TOOLFORMER_DATA")
    task = api.load_task(arguments.task, arguments.data, data_dir, arguments.seed, arguments.tolerance)
    if arguments.task not in ("dateset", tasks.HELD_OUT, tasks.HELD_OUT_QUESTIONS):
        options.refuse(arguments, ["seed"], f"has no effect on the task {arguments.task}")
    if isinstance(task, problems.TextTask):
        unused = [*decoding.CALL_SETTINGS, "max_tokens", "today"]
        options.refuse(arguments, unused, "has no effect on a perplexity")
    inputs = [*tasks.task_files(arguments.task, arguments.data, data_dir), *options.input_files(arguments)]
    output = files.output_path(arguments.output, inputs)
    files.prepare_output(output)
    files.prepare_output(files.output_path(run.items_path(output), inputs))
    agent = decoding.agent(arguments)
    functions = filter(None, (tool.settings.function for tool in agent.tools))  # A recipe may name them.
    files.output_path(output, [function.rpartition(":")[0] for function in functions])
    evaluation = api.evaluate_task(agent, task, arguments.limit)
    print(json.dumps(evaluation.summary))
    evaluation.save(output)


def data(arguments: Namespace) -> None:
    """Download the public benchmarks from their publishers, and check them."""
    from toolformer_jax.evaluate import downloads

    if arguments.list:
        options.refuse(arguments, ["output"], "has no effect with --list")
    chosen, failed = downloads.sources(arguments.names), []
    data_dir = arguments.output or os.environ.get("TOOLFORMER_DATA")
    if not (data_dir or arguments.list):
        raise UserError("set TOOLFORMER_DATA to the folder that is to hold the data, or give --output")
    for name, source in chosen.items():
        try:
            place = source.url if arguments.list else downloads.download(name, str(data_dir))
        except UserError as error:
            if len(chosen) == 1:
                raise
            progress.say(f"{name}: {error}")  # One publisher that is down does not hold up the others.
            failed.append(name)
            continue
        check = "SHA-256" if source.sha256 else "format only, as no checksum is known"
        print(f"{name}: {place}\n  Licence: {source.licence}\n  Credit: {source.credit}\n  Check: {check}")
    if failed:
        raise UserError(f"not downloaded: {', '.join(failed)}")
