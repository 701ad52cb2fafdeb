"""The retrievers by name."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from toolformer_jax.errors import UserError, settings
from toolformer_jax.memory.edit import EditRetriever
from toolformer_jax.memory.lookup import Memory, Retriever
from toolformer_jax.memory.store import DEFAULT_NAMESPACE, Store

if TYPE_CHECKING:
    from toolformer_jax.memory.drafting import Drafter


@settings
class RetrieverSettings:
    retriever: Literal["edit", "embedding", "draft"] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None  # None takes the calibrated one.
    encoder: str | None = None  # A hub name or a folder with an ONNX model.
    head: str | None = None  # What `tune_head` made, for the embedding retriever.
    drafter: str | None = None  # A chat model, or what `finetune_drafter` made, for the draft retriever.

    def name(self, default: str) -> str:
        """What is named, or else what the other settings imply."""
        implied = "draft" if self.drafter else "embedding" if self.head or self.encoder else default
        return self.retriever or implied

    def label(self, default: str) -> str:
        given = {
            key: value for key, value in dataclasses.asdict(self).items() if value and key != "retriever"
        }
        return ", ".join([self.name(default), *(f"{key} {Path(str(v)).name}" for key, v in given.items())])


def open_retriever(
    settings: RetrieverSettings, default: str = "edit", drafter: "Drafter | None" = None
) -> Retriever:
    """`drafter` serves where the settings name none."""
    name = settings.name(default)
    for key, takers in {"encoder": "embedding draft", "head": "embedding", "drafter": "draft"}.items():
        if getattr(settings, key) and name not in takers:
            raise UserError(f"the {name} retriever takes no {key}")
    if name == "edit":
        return EditRetriever()
    # Imported here, as edit distance needs none of it and should start at once.
    from toolformer_jax.memory import drafting, embedding, encoder

    model = encoder.Encoder(settings.encoder or encoder.DEFAULT_ENCODER)
    if name == "embedding":
        return embedding.EmbeddingRetriever(
            model, encoder.load_head(settings.head) if settings.head else None
        )
    if not (drafter := drafting.load_drafter(settings.drafter) if settings.drafter else drafter):
        raise UserError("the draft retriever needs a drafter: a chat model, or one finetuned on the memory")
    return embedding.DraftRetriever(drafter, model)


def open_memory(path: str | Path | None, namespace: str = DEFAULT_NAMESPACE, **options: object) -> Memory:
    """The memory in a file, which is made if it is not there. Keywords are those of `RetrieverSettings`."""
    chosen = RetrieverSettings(**options)  # type: ignore[arg-type]
    return Memory(Store(path, namespace), open_retriever(chosen), chosen.threshold)
