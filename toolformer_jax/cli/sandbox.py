"""The sandbox commands. They import the sandbox when they run, so that `--help` stays quick."""

import dataclasses
import json
from argparse import SUPPRESS, Namespace
from typing import Any

from toolformer_jax.cli import decoding, options, retrieval
from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError

_HEADLINE = ("agent", "n", "strict", "interval", "similarity", "turns", "pass_k", "rejected", "unfinished")


def register(commands: options.Commands) -> None:
    """Adds `sandbox` and its commands."""
    about = "Test tool use in conversations where the world has state."
    verbs = commands.add_parser("sandbox", help=about, description=about).add_subparsers(
        required=True, metavar="COMMAND"
    )
    command = options.add(verbs, run, _own, options.dtype, decoding.call_options)
    command.add_argument(
        "--agent",
        required=True,
        help="a model, an endpoint as BASE_URL#MODEL, or solution, refuse, false_claim or random",
    )
    command.add_argument("--output", required=True, help="a folder; the same command resumes in it")

    def setting(flag: str, help: str, **kind: Any) -> None:
        command.add_argument(flag, help=help, default=SUPPRESS, **kind)

    many: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    count: dict[str, Any] = {"type": options.positive, "metavar": "N"}
    setting("--user", "scripted (the default), human, a model or an endpoint")
    setting(
        "--judge", "reads the replies: an entailment model (the default), a chat model, an endpoint or none"
    )
    setting("--only", "scenarios to play", **many)
    setting("--categories", "categories to play", **many)
    setting("--variants", "variants to play, such as plain; by default all eight", **many)
    setting("--sample", "play a fixed sample of the scenarios, and their twins", **count)
    setting("--trials", "plays of each, for pass^k (default 1)", **count)
    setting("--max-tokens", "the most in one turn (default 512)", **count)
    setting("--concurrency", "requests in flight to an endpoint (default 8)", **count)
    setting("--temperature", "for sampling (default 0)", type=options.number, metavar="T")
    setting(
        "--key-variable", "holds the key of the agent's endpoint (for OpenAI, OPENAI_API_KEY)", metavar="NAME"
    )
    setting("--user-key-variable", "the same for the user's endpoint", metavar="NAME")
    setting("--judge-key-variable", "the same for the judge's endpoint", metavar="NAME")
    retrieval.store_options(command, default=False)
    retrieval.retriever_options(command)

    command = options.add(verbs, report)
    command.add_argument("runs", nargs="+", metavar="FOLDER")
    command.add_argument("--output", required=True, help="an HTML file")
    options.add(verbs, check, _own)
    options.add(verbs, schema)


def run(arguments: Namespace) -> None:
    """Play scenarios with an agent, and score it."""
    from toolformer_jax.agent.chat import is_endpoint
    from toolformer_jax.sandbox.dialogue.agents import BUILT_IN
    from toolformer_jax.sandbox.run import run_sandbox
    from toolformer_jax.sandbox.settings import SandboxSettings

    keys = {"agent": "key_variable", "user": "user_key_variable", "judge": "judge_key_variable"}
    for player, key in keys.items():
        if not is_endpoint(getattr(arguments, player, "")):
            options.refuse(arguments, [key], f"is for an endpoint, and the {player} is none")
    if is_endpoint(arguments.agent) or arguments.agent in BUILT_IN:
        options.refuse(arguments, decoding.CALL_SETTINGS, "is for a local model that writes bracket calls")
    names = {"agent", "output", "user", "judge", "scenarios", "tools", "config"}
    names |= {field.name for field in dataclasses.fields(SandboxSettings)}
    given = {key: value for key, value in vars(arguments).items() if key in names}
    memory = retrieval.optional_memory(arguments, create=False)
    results = run_sandbox(**given, memory=memory)
    exact = {key: results["state_and_calls"][key] for key in ("rate", "interval")}
    print(json.dumps({key: results[key] for key in _HEADLINE} | {"state_and_calls": exact}))
    progress.say(f"The report is {files.user_path(arguments.output) / 'report.html'}")
    if results["unfinished"]:
        raise UserError(
            f"outage: {results['unfinished']} dialogues are unfinished and not counted; "
            f"the same command plays them ({results['error']})"
        )
    if results["rejected"]:
        progress.say(f"In {results['rejected']} dialogues the model's context was full ({results['error']})")


def report(arguments: Namespace) -> None:
    """Put runs side by side on one page."""
    from toolformer_jax.sandbox.results.report import write_sandbox_report

    print(write_sandbox_report(arguments.runs, arguments.output))


def check(arguments: Namespace) -> None:
    """List scenarios, and prove each by playing its solution."""
    from toolformer_jax.sandbox import suite

    for scenario in suite.load_scenarios(arguments.scenarios, arguments.tools, arguments.config).values():
        suite.prove(scenario)
        if skipped := ", ".join(scenario.tools_with_effects):
            progress.say(f"{scenario.name} is not proved: {skipped} may have real effects, and was not run")
        print(
            scenario.name, ",".join(scenario.categories), *scenario.definition.request.splitlines(), sep="\t"
        )


def schema(arguments: Namespace) -> None:
    """Print the JSON schema of a file of scenarios."""
    from toolformer_jax.sandbox.scenarios.definition import json_schema

    print(json.dumps(json_schema(), indent=2))


def _own(command: options.Parser) -> None:
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    command.add_argument(
        "--scenarios",
        metavar="PATH",
        help="YAML files or folders, or a run folder for its held-out conversations",
        **many,
    )
    command.add_argument(
        "--tool",
        dest="tools",
        metavar="TOOL",
        help="add a tool for those scenarios (file.py:function) or set something (NAME.read_only=true)",
        **many,
    )
    command.add_argument("--config", help="a recipe or a run folder whose tools those scenarios may name")
