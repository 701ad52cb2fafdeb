"""Commands on benchmarks."""

import dataclasses
import json
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

import toolformer_jax as api
from toolformer_jax.cli import chat, decoding, options
from toolformer_jax.data import files, model_files, progress
from toolformer_jax.errors import UserError


def register(commands: options.Commands) -> None:
    """Adds `evaluate` and `data`."""
    command = options.add(commands, evaluate, decoding.add_options)
    command.add_argument(
        "--task",
        required=True,
        help="lama_squad, lama_google_re, lama_trex, asdiv, svamp, mawps, webquestions, nq, triviaqa, "
        "mlqa_es (de, hi, vi, zh, ar, en), templama, dateset, stories, wikitext, held_out, "
        "held_out_questions, ordinary_text, ordinary_prompts, bfcl_simple, bfcl_multiple, bfcl_parallel, "
        "bfcl_irrelevance, conversations, or any other name for a task of your own",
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
    command.add_argument(
        "--key-variable",
        metavar="NAME",
        help="with --model BASE_URL#MODEL, holds the endpoint's key",
    )

    command = options.add(commands, data)
    command.add_argument("names", nargs="*", metavar="NAME", help="data sets or tasks (all)")
    command.add_argument("--output", help="the folder ($TOOLFORMER_DATA)")
    command.add_argument("--list", action="store_true", help="show licences and addresses, and fetch nothing")


def evaluate(arguments: Namespace) -> None:
    """Measure a model on a benchmark."""
    from toolformer_jax.agent.chat import is_endpoint
    from toolformer_jax.evaluate import problems, tasks, turns
    from toolformer_jax.evaluate.bfcl.problems import CallTask, answers_path
    from toolformer_jax.recipe import agents

    data_dir = os.environ.get("TOOLFORMER_DATA")
    task = api.load_task(arguments.task, arguments.data, data_dir, arguments.seed, arguments.tolerance)
    if arguments.task not in ("dateset", tasks.HELD_OUT, tasks.HELD_OUT_QUESTIONS):
        options.refuse(arguments, ["seed"], f"has no effect on the task {arguments.task}")
    if isinstance(task, problems.TextTask):
        unused = [*decoding.CALL_SETTINGS, "max_tokens", "today"]
        options.refuse(arguments, unused, "has no effect on a perplexity")
    chat.check_model_options(arguments)
    sources = tasks.task_files(arguments.task, arguments.data, data_dir)
    inputs: list[str | Path | None] = [*sources]
    if isinstance(task, CallTask):
        inputs += map(answers_path, sources)
    elif is_endpoint(arguments.model) and not isinstance(task, turns.ConversationTask):
        raise UserError(
            f"the task {task.name} needs a local model; an endpoint can take the bfcl tasks and conversations"
        )
    inputs += [] if is_endpoint(arguments.model) else options.input_files(arguments)
    output = files.output_path(arguments.output, inputs)
    files.prepare_output(output)
    files.prepare_output(files.output_path(problems.items_path(output), inputs))
    if isinstance(task, CallTask):
        _evaluate_calls(
            arguments, task, output, files.output_path(output.with_suffix(".replies.jsonl"), inputs)
        )
        return
    if isinstance(task, turns.ConversationTask):
        options.refuse(
            arguments, ["no_tools", "today"], "has no effect on conversations, which have their dates"
        )
        task = task._replace(max_tokens=arguments.max_tokens or task.max_tokens)
        agent = chat.open_assistant(arguments)[0]
        if not (arguments.tools or arguments.config or agents.run_config(arguments.model)):
            agent = dataclasses.replace(agent, tools=())  # The logs know nothing of the default tools.
    else:
        agent = decoding.agent(arguments)
    functions = filter(None, (tool.settings.function for tool in agent.tools))  # A recipe may name them.
    files.output_path(output, [function.rpartition(":")[0] for function in functions])
    evaluation = api.evaluate_task(agent, task, arguments.limit)
    print(json.dumps(evaluation.summary))
    evaluation.save(output)


def _evaluate_calls(arguments: Namespace, task: Any, output: Path, replies: Path) -> None:
    """Measures a chat model on a BFCL task. Until that is done, its replies are kept in a file."""
    from toolformer_jax.agent.chat import is_endpoint
    from toolformer_jax.evaluate.bfcl import run

    if arguments.tools:
        raise UserError(f"--tool has no effect on {task.name}, which brings its own tools")
    options.refuse(arguments, ["no_tools", "config", "today"], f"has no effect on {task.name}")
    model: Any = api.open_chat_model(arguments.model, arguments.dtype, key_variable=arguments.key_variable)
    source = [model.name]
    if is_endpoint(arguments.model):
        options.refuse(arguments, decoding.CALL_SETTINGS, "is for local models, and this is an endpoint")
    else:
        if not model.format.has_opener:
            for_brackets = [name for name in decoding.CALL_SETTINGS if name != "constrained"]
            options.refuse(arguments, for_brackets, "is for bracket calls, and this model writes JSON calls")
        # The leaderboard does not constrain a model, so that is done only on request.
        changes = {"constrained": bool(model.settings.constrained)} | decoding.changes(arguments)
        model.settings = files.validate(
            api.DecodeSettings, dataclasses.asdict(model.settings) | changes, "decode"
        )
        source = [model_files.model_digest(model.model.folder), arguments.dtype, model.settings]
    max_tokens = arguments.max_tokens or run.MAX_TOKENS
    evaluation = run.evaluate(model, task, arguments.limit, max_tokens, run.Journal(replies, source))
    print(json.dumps(evaluation.summary))
    evaluation.save(output)
    replies.unlink()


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
        check = "SHA-256" if source.sha256 or source.is_folder else "format only, as no checksum is known"
        print(f"{name}: {place}\n  Licence: {source.licence}\n  Credit: {source.credit}\n  Check: {check}")
    if failed:
        raise UserError(f"not downloaded: {', '.join(failed)}")
