"""Models of GPT-J's shape, trained from random weights on one corpus and measured on its held-out text."""

import collections
import dataclasses
import functools
import itertools
import json
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from toolformer_jax.data import claim, corpus, files, progress
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.evaluate import perplexity
from toolformer_jax.evaluate.survey import survey
from toolformer_jax.finetune import checkpoints, loop
from toolformer_jax.hosts import folder as host_folder
from toolformer_jax.hosts import team
from toolformer_jax.model import architecture, families, flops, loading, replicas, runtime, tokenizer, weights
from toolformer_jax.model.decoder import Decoder, initial_params
from toolformer_jax.recipe import stages
from toolformer_jax.sweep import vocabulary
from toolformer_jax.sweep.settings import Pretraining

_TOKENIZER = "tokenizer.model"
_CORPUS_SEED = 0  # Only the built-in corpus has one, and it must not follow a model's.


class Texts:
    """What the models of a sweep share. The corpus is tokenised once, and only if one of them needs it."""

    def __init__(self, settings: Pretraining, root: Path) -> None:
        self._source = settings.corpus, settings.data_dir, _CORPUS_SEED
        found = survey(*self._source, tasks=[])
        self._documents = found.documents
        self.held_out = [document.text for document in corpus.read_held_out(*self._source)]
        self.contents = {
            "corpus": files.digest_of([found.digest, self.held_out]),
            "vocabulary": dataclasses.asdict(settings.vocabulary),
        }
        team.everyone().once(lambda: self._make_vocabulary(settings, root / "vocabulary"))
        self.vocabulary = (root / "vocabulary" / _TOKENIZER).read_bytes()
        self.contents["tokenizer"] = files.digest_of(self.vocabulary.hex())

    def _make_vocabulary(self, settings: Pretraining, folder: Path) -> None:
        """Trains the vocabulary if it is missing. Every model depends on it, so a change is refused."""

        def reconcile(stored: files.Json, now: files.Json) -> files.Json:
            return {"settings": claim.unchanged(folder, stored["settings"], now["settings"])}

        with claim.claimed(folder, stages.MARKER, {"settings": self.contents}, reconcile=reconcile):
            if not (folder / _TOKENIZER).exists():
                progress.say(f"Training a vocabulary of {settings.vocabulary.size:,} tokens")
                sample = itertools.islice(self._training_texts(), settings.vocabulary.documents)
                trained = vocabulary.train(sample, settings.vocabulary.size)
                with files.atomic_text(folder / _TOKENIZER) as file:
                    file.buffer.write(trained)

    def _training_texts(self) -> Iterator[str]:
        held_out = set(self.held_out)  # A corpus may hold a document twice.
        return (d.text for d in corpus.read_documents(*self._source) if d.text not in held_out)

    @functools.cached_property
    def sequences(self) -> list[np.ndarray]:
        """The tokens of each training document."""
        found = []
        with progress.bar("tokenise", self._documents, "document") as bar:
            for sequence in vocabulary.sequences(self.vocabulary, self._training_texts()):
                found.append(sequence)
                bar.update()
        return found


def pretrain(given: Pretraining, texts: Texts, sweep: Path) -> dict[str, Any]:
    """Trains and measures one model, as far as that is not done yet, and returns its `results.json`."""
    hosts, run = team.everyone(), RunFolder(given.run_dir)
    settings = stages.resumed(given, run)
    claimed = stages.claimed(run, settings, texts.contents, sweep=sweep)

    def sequences() -> Iterator[np.ndarray]:  # The corpus is tokenised only if this is read.
        yield from texts.sequences

    with host_folder.shared(claimed, run / stages.MARKER, stages.digest(settings)):
        with tempfile.TemporaryDirectory() as folder:
            initial = functools.partial(_initial_model, settings, texts.vocabulary, Path(folder))
            plain = dataclasses.replace(settings.finetune, objective="paper")  # There is no base to hold to.
            loop.train_and_save(initial, sequences(), plain, settings.seed, run)
        if not hosts.once((run / "results.json").exists):
            mesh = replicas.on_all_hosts(settings.model.mesh)
            model = loading.load_model(run.root, settings.model.dtype, mesh, settings.finetune.param_dtype)
            windows = perplexity.score_windows(model, texts.held_out, None, "held out")
            hosts.once(lambda: _write_results(run, model.arch, texts.sequences, windows))
    return files.read_stored(run / "results.json")


def _initial_model(settings: Pretraining, trained: bytes, folder: Path) -> loading.Model:
    shape = settings.model
    config = {
        "model_type": "gptj",
        "architectures": ["GPTJForCausalLM"],
        "vocab_size": settings.vocabulary.size,
        "bos_token_id": vocabulary.BOS,
        "eos_token_id": vocabulary.EOS,
        "n_positions": settings.finetune.row_tokens,
        "n_layer": shape.layers,
        "n_embd": shape.width,
        "n_head": shape.heads,
        "rotary_dim": shape.width // shape.heads // 4,  # GPT-J rotates 64 of 256.
    }
    (folder / "config.json").write_text(json.dumps(config))
    (folder / _TOKENIZER).write_bytes(trained)
    mesh = replicas.on_all_hosts(shape.mesh)
    decoder = Decoder(families.from_transformers(config), runtime.resolve_dtype(shape.dtype), mesh)
    params = initial_params(decoder, settings.seed)
    loaded = tokenizer.load_tokenizer(folder, vocabulary.BOS, vocabulary.EOS)
    return loading.Model(decoder, params, loaded, folder)


def _write_results(
    run: RunFolder,
    arch: architecture.Architecture,
    sequences: Sequence[np.ndarray],
    windows: list[dict[str, Any]],
) -> None:
    history = list(files.read_stored_lines(run / "metrics.jsonl"))
    # The loop ends on its best checkpoint, and later steps did nothing for that.
    tokens = sum(entry["tokens"] for entry in history[: checkpoints.best_step(history)])
    # Attention's share of the compute depends on the lengths of the pieces that the documents were cut into.
    pieces = collections.Counter(
        min(left, arch.max_seq_len)
        for sequence in sequences
        for left in range(len(sequence) - 1, 0, -arch.max_seq_len)
    )
    passes = tokens / sum(length * count for length, count in pieces.items())
    measured = perplexity.summarise(windows)
    results = {
        "parameters": weights.count(arch),
        "block_parameters": weights.count(arch, with_vocabulary=False),
        "tokens": tokens,
        "passes": passes,
        "flops": passes * sum(count * flops.of_training(arch, [length]) for length, count in pieces.items()),
        "held_out_tokens": measured["tokens"],
        "loss": math.log(measured["perplexity"]),
        "interval": measured["interval"] and [math.log(bound) for bound in measured["interval"]],
    }
    files.write_stored(run / "results.json", results)
