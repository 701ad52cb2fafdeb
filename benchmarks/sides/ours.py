"""toolformer-jax, through the functions that its commands call."""

import dataclasses
import functools
import itertools
import os
import tempfile
import time
from pathlib import Path
from typing import Any

# The baseline shares the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.92")

import jax
import jax.numpy as jnp
import numpy as np

import toolformer_jax as api
from benchmarks.harness import Setup, Timed
from benchmarks.jobs import Annotation, Evaluation, Filtering, Finetuning, Sampling
from toolformer_jax.agent.markers import opener_token
from toolformer_jax.annotate import candidates, proposals
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.engine import sampling
from toolformer_jax.evaluate.tasks import Task
from toolformer_jax.finetune import data
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.finetune.trainer import Trainer
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.loading import Model
from toolformer_jax.tools.calculator import CALCULATOR


@functools.cache
def _model(setup: Setup) -> Model:
    return api.load_model(setup.model, setup.dtype)


def peak_device_bytes() -> int:
    return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]


def device(setup: Setup, _: None) -> tuple[str, str]:
    return jax.default_backend(), jax.devices()[0].device_kind


def product(setup: Setup, shape: tuple[int, int, int]) -> Timed:
    runtime.configure()
    m, k, n = shape
    a, b = (jax.random.normal(jax.random.key(0), (rows, k), setup.dtype) for rows in (m, n))
    mesh = sharding.make_mesh(api.MeshSettings(fsdp=1))
    backend = runtime.BACKENDS[jax.default_backend()](jnp.dtype(setup.dtype), mesh)
    run, seconds = jax.jit(functools.partial(backend.matmul, transpose_b=True)), []
    for _ in range(20):
        start = time.perf_counter()
        run(a, b).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return Timed(None, float(np.median(seconds)))


def score(setup: Setup, work: Filtering) -> list[dict[str, Any]]:
    return list(api.score_records(_model(setup), work.records, work.threshold))


def annotate(setup: Setup, work: Annotation) -> list[dict[str, Any]]:
    per_tool = dataclasses.replace(CALCULATOR.settings, heuristics=False, positions=work.positions)
    job = proposals.Job(_model(setup), CALCULATOR, per_tool, AnnotateSettings(unpruned_every=None), seed=0)
    with tempfile.TemporaryDirectory() as folder:
        candidates.write_candidates(
            [job],
            [dict(enumerate(map(SourceDocument, work.texts)))],
            len(work.texts),
            Path(folder) / "candidates",
        )
        return [document.to_json() for document in RunFolder(Path(folder)).documents("candidates")]


def sample(setup: Setup, work: Sampling) -> list[list[int]]:
    model, chosen = _model(setup), []
    prompt = [model.tokenizer.bos, *model.tokenizer.encode(proposals.few_shot_prompt(CALCULATOR)).ids]

    def as_text(text: str) -> sampling.Trunk[None]:
        tokens, first = proposals.twice(model.tokenizer, model.tokenizer.encode(text).ids)

        def choose(probabilities: np.ndarray) -> list[sampling.Fork[None]]:
            chosen.append(sorted(np.argsort(-probabilities)[: work.positions].tolist()))
            uniforms = np.random.default_rng(0).random(
                (work.positions, work.samples, work.length), np.float32
            )
            return [
                sampling.Fork(None, first + token, u) for token, u in zip(chosen[-1], uniforms, strict=True)
            ]

        return sampling.Trunk(tokens, first, choose)

    texts = [as_text(text) for text in work.texts]
    longest = max(len(text.tokens) for text in texts)
    sampler = sampling.Sampler(
        model, prompt, opener_token(model.tokenizer), work.samples, work.length, longest
    )
    for _ in sampler.sample(texts, lambda _: False):
        pass
    return chosen


@functools.cache
def _trainer(setup: Setup, settings: FinetuneSettings) -> Trainer:
    return Trainer(
        api.load_model(setup.model, setup.dtype, param_dtype=settings.param_dtype), settings, 1000, seed=0
    )


def finetune(setup: Setup, work: Finetuning, **given: Any) -> float:
    """One step on all the documents. Returns the mean loss."""
    rows = data.pack([np.array(sequence, np.int32) for sequence in work.sequences], work.length)
    settings = FinetuneSettings(sequence_length=work.length, learning_rate=work.learning_rate, **given)
    trainer = _trainer(setup, settings)
    metrics = trainer.step(rows)
    jax.block_until_ready(trainer.state)
    return float(metrics["loss"])


def evaluate(setup: Setup, work: Evaluation) -> list[str]:
    evaluation = api.evaluate_task(api.Agent(_model(setup)), Task("benchmark", work.problems, 0))
    return [item["output"] for item in evaluation.items]


def generate(setup: Setup, work: tuple[str, int]) -> tuple[str, int]:
    (prompt, tokens), counter = work, itertools.count(1)
    # `finished` is asked once after each token, so it can count them.
    settings = api.DecodeSettings(top_k=0, max_tokens=tokens + 1)
    agent = api.Agent(_model(setup), settings, finished=lambda _: next(counter) == tokens)
    return agent.stream(prompt, lambda _: None).text, next(counter) - 1
