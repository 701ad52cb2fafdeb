"""The options of commands that use a memory, and the memory that they describe."""

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from toolformer_jax.cli import options

if TYPE_CHECKING:  # These load NumPy, which `--help` should not wait for.
    from toolformer_jax.memory.lookup import Memory
    from toolformer_jax.memory.retrievers import RetrieverSettings
    from toolformer_jax.memory.store import Store

_RETRIEVER_SETTINGS = ("retriever", "threshold", "encoder", "head", "drafter", "drafter_key_variable")


def store_options(command: options.Parser, default: bool = True) -> None:
    """Adds the options that name a memory. Without `default`, there is none unless one is named."""
    data_home = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    own = str(data_home / "toolformer-jax" / "memory.db")
    command.add_argument(
        "--store", default=own if default else None, metavar="FILE", help="the memory (%(default)s)"
    )
    command.add_argument(
        "--namespace", type=options.text, default="default", help="entries of other namespaces are not seen"
    )


def retriever_options(command: options.Parser) -> None:
    """Adds the options that choose a retriever."""
    command.add_argument(
        "--retriever",
        choices=["paraphrase", "edit", "embedding", "draft"],
        help="a model that reads both questions (the default), edit distance, sentence embeddings, or GUD-IR",
    )
    command.add_argument(
        "--threshold", type=options.share, help="weaker matches are ignored (the retriever's own)"
    )
    encoder_option(command)
    command.add_argument("--head", metavar="FILE", help="a head that `memory tune` wrote")
    command.add_argument("--drafter", metavar="MODEL", help="a chat model, or what `memory finetune` wrote")
    command.add_argument("--drafter-key-variable", metavar="NAME", help="the variable that holds its API key")


def encoder_option(command: options.Parser) -> None:
    """Adds the option that names a sentence encoder."""
    command.add_argument("--encoder", help="a hub name or a folder with an ONNX model (all-MiniLM-L6-v2)")


def settings(arguments: Namespace) -> "RetrieverSettings":
    """Returns the settings that `retriever_options` were given."""
    from toolformer_jax.memory.retrievers import RetrieverSettings

    return RetrieverSettings(**{name: getattr(arguments, name) for name in _RETRIEVER_SETTINGS})


def open_store(arguments: Namespace, create: bool) -> "Store":
    """Opens the store that `store_options` name."""
    from toolformer_jax.memory.store import Store

    return Store(arguments.store, arguments.namespace, create)


def open_memory(arguments: Namespace, create: bool) -> "Memory":
    """Opens that store with its retriever."""
    from toolformer_jax.memory.lookup import Memory
    from toolformer_jax.memory.retrievers import open_retriever

    retriever = open_retriever(settings(arguments))  # First, so that a wrong setting leaves no new file.
    return Memory(open_store(arguments, create), retriever, arguments.threshold)


def optional_memory(arguments: Namespace, create: bool) -> "Memory | None":
    """Opens the memory if `--store` names one, and otherwise refuses the options that would need it."""
    if arguments.store:
        return open_memory(arguments, create)
    options.refuse(arguments, ["namespace", "share_feedback", *_RETRIEVER_SETTINGS], "needs --store")
    return None
