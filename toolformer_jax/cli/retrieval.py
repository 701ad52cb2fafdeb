"""The options of commands that use a memory, and the memory that they describe."""

import os
from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from toolformer_jax.cli import options


def store_options(command: options.Parser, default: bool = True) -> None:
    """Without `default`, there is no memory unless one is named."""
    data_home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    own = str(data_home / "toolformer-jax" / "memory.db")
    command.add_argument(
        "--store", default=own if default else None, metavar="FILE", help="the memory (%(default)s)"
    )
    command.add_argument(
        "--namespace", type=options.text, default="default", help="entries of other namespaces are not seen"
    )


def retriever_options(command: options.Parser) -> None:
    command.add_argument(
        "--retriever",
        choices=["edit", "embedding", "draft"],
        help="edit distance, sentence embeddings, or GUD-IR's draft of the feedback",
    )
    command.add_argument("--threshold", type=share, help="weaker matches are ignored (calibrated)")
    encoder_option(command)
    command.add_argument("--head", metavar="FILE", help="a head that `memory tune` wrote")
    command.add_argument("--drafter", metavar="MODEL", help="a chat model, or what `memory finetune` wrote")


def encoder_option(command: options.Parser) -> None:
    command.add_argument("--encoder", help="a hub name or a folder with an ONNX model (all-MiniLM-L6-v2)")


def share(value: str) -> float:
    if not 0 <= float(value) <= 1:
        raise ArgumentTypeError("must be between 0 and 1")
    return float(value)


def settings(arguments: Namespace) -> Any:
    from toolformer_jax.memory.retrievers import RetrieverSettings

    names = ("retriever", "threshold", "encoder", "head", "drafter")
    return RetrieverSettings(**{name: getattr(arguments, name) for name in names})


def open_store(arguments: Namespace, create: bool) -> Any:
    from toolformer_jax.memory.store import Store

    return Store(arguments.store, arguments.namespace, create)


def open_memory(arguments: Namespace, create: bool) -> Any:
    from toolformer_jax.memory.lookup import Memory
    from toolformer_jax.memory.retrievers import open_retriever

    return Memory(open_store(arguments, create), open_retriever(settings(arguments)), arguments.threshold)
