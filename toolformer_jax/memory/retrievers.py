"""Opens a retriever, or a whole memory, from its settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from toolformer_jax.errors import UserError, settings
from toolformer_jax.memory.edit import EditRetriever
from toolformer_jax.memory.embedding import Draft, DraftRetriever, EmbeddingRetriever
from toolformer_jax.memory.encoder import DEFAULT_ENCODER, Encoder, load_head
from toolformer_jax.memory.lookup import Memory, Retriever
from toolformer_jax.memory.paraphrase import ParaphraseRetriever
from toolformer_jax.memory.store import DEFAULT_NAMESPACE, Store

RetrieverName = Literal["paraphrase", "edit", "embedding", "draft"]
DEFAULT_RETRIEVER = "paraphrase"


@settings
class RetrieverSettings:
    """Which retriever to use, and what it is made of."""

    retriever: RetrieverName | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None  # None takes the calibrated one.
    encoder: str | None = None  # A hub name or a folder with an ONNX model.
    head: str | None = None  # What `tune_head` made, for the embedding retriever.
    drafter: str | None = None  # A chat model, or what `finetune_drafter` made, for the draft retriever.
    drafter_key_variable: str | None = None  # The environment variable with the key of its endpoint.

    def name(self, default: str = DEFAULT_RETRIEVER) -> str:
        """Returns the retriever that is named, or else the one that the other settings imply."""
        implied = "draft" if self.drafter else "embedding" if self.head or self.encoder else default
        return self.retriever or implied

    def label(self, default: str) -> str:
        """Returns the retriever's name and every setting that was given, for a table."""
        given = {key: getattr(self, key) for key in ("threshold", "encoder", "head", "drafter")}
        shown = (f"{key} {value}" for key, value in given.items() if value is not None)
        return ", ".join([self.name(default), *shown])


def open_retriever(
    settings: RetrieverSettings, default: str = DEFAULT_RETRIEVER, drafter: Draft | None = None
) -> Retriever:
    """Returns the retriever that the settings describe. `drafter` is used if they name none."""
    name = settings.name(default)
    for key, takers in {
        "encoder": "paraphrase embedding draft",
        "head": "embedding",
        "drafter": "draft",
    }.items():
        if getattr(settings, key) and name not in takers:
            raise UserError(f"the {name} retriever takes no {key}")
    if settings.drafter_key_variable and not settings.drafter:
        raise UserError("a drafter's key variable needs a drafter")
    if name == "edit":
        return EditRetriever()
    if name == "paraphrase":
        return ParaphraseRetriever(Encoder(settings.encoder) if settings.encoder else None)
    model = Encoder(settings.encoder or DEFAULT_ENCODER)
    if name == "embedding":
        return EmbeddingRetriever(model, load_head(settings.head) if settings.head else None)
    if settings.drafter:
        from toolformer_jax.memory import drafting  # It is slow to import.

        drafter = drafting.load_drafter(settings.drafter, key_variable=settings.drafter_key_variable)
    if not drafter:
        raise UserError("the draft retriever needs a drafter: a chat model, or one finetuned on the memory")
    return DraftRetriever(drafter, model)


def open_memory(
    path: str | Path | None,
    namespace: str = DEFAULT_NAMESPACE,
    *,
    retriever: RetrieverName | None = None,
    threshold: float | None = None,
    encoder: str | None = None,
    head: str | None = None,
    drafter: str | None = None,
    drafter_key_variable: str | None = None,
) -> Memory:
    """Opens a memory of feedback.

    Args:
        path: Its SQLite file, which is made if it is not there. With None, nothing is saved.
        namespace: The part of the file to use. Entries of other namespaces are not seen.
        retriever: How questions are compared. The default is `paraphrase`, or what later arguments imply.
        threshold: The lowest score at which feedback is used. The default is the retriever's.
        encoder: A hub name or a folder with an ONNX sentence encoder.
        head: A file that `toolformer memory tune` wrote.
        drafter: A chat model, or a folder that `toolformer memory finetune` wrote.
        drafter_key_variable: The environment variable that holds the key of the drafter's endpoint.

    Returns:
        The memory, with `add`, `recall` and `search`.
    """
    chosen = RetrieverSettings(
        retriever=retriever,
        threshold=threshold,
        encoder=encoder,
        head=head,
        drafter=drafter,
        drafter_key_variable=drafter_key_variable,
    )
    return Memory(Store(path, namespace), open_retriever(chosen), chosen.threshold)
