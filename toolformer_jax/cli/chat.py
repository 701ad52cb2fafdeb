"""Commands that put a model with its tools and its memory before a user."""

import contextlib
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from typing import Any

import toolformer_jax as api
from toolformer_jax.cli import decoding, options, retrieval


def register(commands: options.Commands) -> None:
    command = options.add(commands, chat, _assistant_options, retrieval.store_options)
    command.add_argument(
        "--system", type=options.text, help="replaces the prompt that asks for an understanding"
    )

    command = options.add(commands, serve, _assistant_options)
    retrieval.store_options(command, default=False)
    command.add_argument(
        "--host", default="127.0.0.1", help="other than loopback, needs TOOLFORMER_SERVE_KEY"
    )
    command.add_argument("--port", type=port, default=8000, help="0 takes a free one (8000)")


def model_option(command: options.Parser) -> None:
    command.add_argument(
        "--model", required=True, help="a hub name, a model or run folder, or an endpoint as BASE_URL#MODEL"
    )
    options.dtype(command)


def _assistant_options(command: options.Parser) -> None:
    model_option(command)
    command.add_argument("--max-tokens", type=options.positive, default=256, help="of a reply (256)")
    command.add_argument("--no-tools", action="store_true", help="switch calls off")
    decoding.tool_options(command)
    retrieval.retriever_options(command)


def port(value: str) -> int:
    if not 0 <= int(value) < 1 << 16:
        raise ArgumentTypeError("must be between 0 and 65535")
    return int(value)


def _assistant(arguments: Namespace) -> tuple[Any, Any]:
    """With the settings by which it continues plain text."""
    from toolformer_jax.agent.assistant import Assistant
    from toolformer_jax.agent.chat import open_chat_model
    from toolformer_jax.recipe.agents import load_tools

    given = {"top_k": 0 if arguments.no_tools else None, "today": arguments.today}
    decode = {name: value for name, value in given.items() if value is not None}
    tools, settings = load_tools(arguments.model, arguments.tools, arguments.config, **decode)
    return Assistant(open_chat_model(arguments.model, arguments.dtype), tools, settings.today), settings


def chat(arguments: Namespace) -> None:
    """Talk to a model with tools, and correct it with /feedback."""
    from toolformer_jax.data import progress
    from toolformer_jax.memory import method, terminal

    memory, (assistant, _) = retrieval.open_memory(arguments, create=True), _assistant(arguments)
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
    from toolformer_jax.agent.chat import is_endpoint
    from toolformer_jax.serving import app, service

    with app.listen(arguments.host, arguments.port) as listener:
        memory = retrieval.open_memory(arguments, create=True) if arguments.store else None
        (assistant, settings), agent = _assistant(arguments), None
        if not is_endpoint(arguments.model):
            agent = api.Agent(assistant.model.model, settings, assistant.tools)
        app.serve(listener, service.Service(assistant, memory, arguments.max_tokens, agent))
