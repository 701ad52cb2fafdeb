"""toolformer-jax. An earlier checkout runs this too, so it keeps to names that the first release has."""

import functools
import itertools
import os
import tempfile
import time
from typing import Any
from unittest import mock

# The baseline shares the card.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.92")

import jax
import jax.numpy as jnp
import numpy as np

import toolformer_jax as tj
from benchmarks.harness import Setup, Timed
from benchmarks.jobs import Annotation, Conversation, Filtering, Finetuning, Prose, Written
from toolformer_jax.finetune import data
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.finetune.trainer import Trainer
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.loading import Model


@functools.cache
def _model(setup: Setup) -> Model:
    return tj.load_model(setup.model, setup.dtype)


def peak_device_bytes() -> int:
    """Returns the most memory that this process has used on the GPU."""
    return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"]


def device(setup: Setup, _: None) -> tuple[str, str, str]:
    """Returns the platform, the kind of device, and the dtype that `auto` means there."""
    dtype: Any = setup.dtype
    return jax.default_backend(), jax.devices()[0].device_kind, runtime.resolve_dtype(dtype).name


def product(setup: Setup, shape: tuple[int, int, int]) -> Timed:
    """Times one matrix product."""
    runtime.configure()
    m, k, n = shape
    a, b = (jax.random.normal(jax.random.key(0), (rows, k), setup.dtype) for rows in (m, n))
    mesh = sharding.make_mesh(tj.MeshSettings(fsdp=1))
    backend = runtime.BACKENDS[jax.default_backend()](jnp.dtype(setup.dtype), mesh)
    run, seconds = jax.jit(functools.partial(backend.matmul, transpose_b=True)), []
    for _ in range(20):
        start = time.perf_counter()
        run(a, b).block_until_ready()
        seconds.append(time.perf_counter() - start)
    return Timed(None, float(np.median(seconds)))


def score(setup: Setup, work: Filtering) -> list[dict[str, Any]]:
    """Returns the records with their losses."""
    return list(tj.score_records(_model(setup), work.records, work.threshold))


def annotate(setup: Setup, work: Annotation) -> list[dict[str, Any]]:
    """Runs the whole stage, and returns the candidates. The model stays loaded, as the baseline's does."""
    from toolformer_jax.data.run_folder import RunFolder

    model = _model(setup)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("toolformer_jax.model.loading.load_model", lambda *_: model),
    ):
        run = tj.annotate_corpus(tj.load_recipe(work.config, [*work.overrides, f"run_dir={folder}/run"]))
        return [document.to_json() for document in RunFolder(run).documents("candidates")]


@functools.cache
def _trainer(setup: Setup, settings: FinetuneSettings) -> Trainer:
    return Trainer(
        tj.load_model(setup.model, setup.dtype, param_dtype=settings.param_dtype), settings, 1000, seed=0
    )


def finetune(setup: Setup, work: Finetuning, **given: Any) -> float:
    """Takes one step on all the documents, and returns their mean loss. No earlier checkout runs this."""
    from toolformer_jax.finetune import examples

    rows = data.pack(
        [examples.next_tokens(np.array(sequence, np.int32)) for sequence in work.sequences], work.length
    )
    settings = FinetuneSettings(
        objective="paper",
        sequence_length=work.length,
        learning_rate=work.learning_rate,
        lora_rank=work.lora_rank,
        **given,
    )
    trainer = _trainer(setup, settings)
    metrics = trainer.step(rows)
    jax.block_until_ready(trainer.state)
    return float(metrics["loss"])


def evaluate(setup: Setup, count: int) -> list[str]:
    """Returns the outputs for so many of the built-in problems."""
    task = tj.load_task("stories")
    task = task._replace(problems=list(itertools.islice(itertools.cycle(task.problems), count)))
    return [item["output"] for item in tj.evaluate_task(tj.Agent(_model(setup)), task).items]


def generate(setup: Setup, work: tuple[str, int]) -> Written:
    """Continues a prompt for so many tokens, without calls."""
    (prompt, tokens), counter = work, itertools.count(1)
    # `finished` is asked once after each token, so it can count them.
    settings = tj.DecodeSettings(top_k=0, max_tokens=tokens + 1)
    agent = tj.Agent(_model(setup), settings, finished=lambda _: next(counter) == tokens)
    return Written([agent.stream(prompt, lambda _: None).text], next(counter) - 1)


@functools.cache
def _chat_model(setup: Setup) -> Any:
    return tj.open_chat_model(setup.model, setup.dtype)


def prose(setup: Setup, work: Prose) -> Written:
    """Answers the questions."""
    requests = [tj.Request([tj.Message("user", text)], max_tokens=work.max_tokens) for text in work.questions]
    batches = (requests[start : start + work.batch] for start in range(0, len(requests), work.batch))
    replies = [reply for batch in batches for reply in _chat_model(setup).answer(batch)]
    tokens = sum(reply.completion_tokens for reply in replies)
    return Written([reply.message.content for reply in replies], tokens)


def converse(setup: Setup, work: Conversation) -> Written:
    """Streams each turn's reply. Its words join the conversation, and any calls are dropped."""
    messages, replies = [], []
    for question in work.questions:
        messages.append(tj.Message("user", question))
        request = tj.Request(list(messages), work.schemas, work.max_tokens)
        replies.append(reply := _chat_model(setup).stream(request, lambda _: None))
        if reply.error:
            raise RuntimeError(reply.error)
        messages.append(reply.message._replace(calls=()))
    tokens = sum(reply.completion_tokens for reply in replies)
    return Written([reply.message.content for reply in replies], tokens, replies[0].prompt_tokens)
