"""Commands that put a model with its tools and its memory before a user."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import toolformer_jax as api
from toolformer_jax.cli import decoding, options, retrieval


def register(commands: options.Commands) -> None:
    """Adds `chat` and `serve`."""
    command = options.add(commands, chat, _assistant_options, retrieval.store_options)
    command.add_argument(
        "--system", type=options.text, help="replaces the prompt that asks for an understanding"
    )

    command = options.add(commands, serve, _assistant_options)
    retrieval.store_options(command, default=False)
    command.add_argument(
        "--share-feedback", action="store_true", help="let every client's feedback reach all the others"
    )
    command.add_argument(
        "--host", default="127.0.0.1", help="other than loopback, needs TOOLFORMER_SERVE_KEY"
    )
    command.add_argument("--port", type=options.port, default=8000, help="0 takes a free one (8000)")


def model_option(command: options.Parser) -> None:
    """Adds the options that name a chat model."""
    command.add_argument(
        "--model", required=True, help="a hub name, a model or run folder, or an endpoint as BASE_URL#MODEL"
    )
    options.dtype(command)
    command.add_argument(
        "--key-variable", metavar="NAME", help="holds the endpoint's key (OPENAI_API_KEY, for OpenAI alone)"
    )


def _assistant_options(command: options.Parser) -> None:
    model_option(command)
    command.add_argument("--max-tokens", type=options.positive, default=256, help="of a reply (256)")
    command.add_argument("--no-tools", action="store_true", help="switch calls off")
    decoding.call_options(command)
    decoding.tool_options(command)
    retrieval.retriever_options(command)


def check_model_options(arguments: Namespace) -> None:
    """Refuses an option of `model_option` that does not apply to the kind of model."""
    from toolformer_jax.agent.chat import is_endpoint

    if is_endpoint(arguments.model):
        options.refuse(arguments, ["dtype"], "is for local models, and this is an endpoint")
    else:
        options.refuse(arguments, ["key_variable"], "is for endpoints, and this is a local model")


def open_assistant(arguments: Namespace) -> tuple[Any, Any]:
    """Returns the assistant that the options describe, and a local model's agent for plain text."""
    from toolformer_jax.agent.assistant import MAX_ROUNDS, Assistant
    from toolformer_jax.agent.chat import is_endpoint
    from toolformer_jax.recipe import agents

    check_model_options(arguments)
    name = arguments.model
    tools, settings = agents.load_tools(
        name, arguments.tools, arguments.config, **decoding.changes(arguments)
    )
    agents.refuse_sandbox_tools(tools)
    model: Any = agents.open_chat_model(
        name, arguments.dtype, decode=settings, key_variable=arguments.key_variable
    )
    if is_endpoint(name) or not model.format.has_opener:
        reason = "is for models that write bracket calls, and this one writes JSON calls"
        unused = [key for key in decoding.CALL_SETTINGS if key != "constrained" or is_endpoint(name)]
        options.refuse(arguments, unused, reason)
    rounds = max(MAX_ROUNDS, settings.max_calls * settings.chain)
    agent = None if is_endpoint(name) else api.Agent(model.model, settings, tools)
    return Assistant(model, tools, settings.today, rounds), agent


def chat(arguments: Namespace) -> None:
    """Talk to a model with tools, and correct it with /feedback."""
    from toolformer_jax.data import progress
    from toolformer_jax.memory import method, terminal

    memory, (assistant, _) = retrieval.open_memory(arguments, create=True), open_assistant(arguments)
    progress.say(terminal.HELP)
    start = method.opening(assistant.model, arguments.system)
    with memory.store:
        terminal.Chat(assistant, memory, start, arguments.max_tokens).run(_typed())


def _typed() -> Iterator[str]:
    if sys.stdin.isatty():
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401 - gives `input` its history and editing keys.
    with contextlib.suppress(EOFError):
        while True:
            yield input("> " if sys.stdin.isatty() else "").encode(errors="replace").decode()


def serve(arguments: Namespace) -> None:
    """Serve a model with its tools and its memory as an OpenAI-compatible endpoint."""
    from toolformer_jax.serving import app, service

    with app.listen(arguments.host, arguments.port) as listener:
        memory = retrieval.optional_memory(arguments, create=True)
        assistant, agent = open_assistant(arguments)
        app.serve(
            listener,
            service.Service(assistant, memory, arguments.max_tokens, agent, arguments.share_feedback),
        )
