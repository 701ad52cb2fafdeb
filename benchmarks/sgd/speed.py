"""Times training against TRL's SFTTrainer: the same conversations, tokens, loss and trained parameters.

Neither side has anchors. Each takes one step to warm up, and then a pass over the conversations is timed.
"""

import itertools
import multiprocessing
import tempfile
import time
from concurrent import futures
from pathlib import Path

import numpy as np

import toolformer_jax as api
from toolformer_jax.agent import template
from toolformer_jax.data import streams
from toolformer_jax.data.conversations import read_conversations
from toolformer_jax.finetune import conversations, data
from toolformer_jax.finetune.examples import Example
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.finetune.trainer import Trainer
from toolformer_jax.recipe.inputs import find_tools
from toolformer_jax.report.text import table

_RATE = 1e-5
_A_STEP = 8  # Conversations. Ours takes as many rows as make the same number of steps.


def ours(recipe: api.Recipe, count: int) -> tuple[list[Example], float]:
    """Returns the examples, and the seconds of a pass over them."""
    model, schemas = api.load_model(recipe.model.name, "float32"), [t.schema() for t in find_tools(recipe)]
    logs = itertools.islice(read_conversations(Path(str(recipe.corpus.path))), count)
    format = template.find_format(model)
    assert format
    examples = conversations.examples_of(format, (each._replace(tools=schemas) for each in logs))
    steps = -(-len(examples) // _A_STEP)
    length = recipe.finetune.sequence_length or conversations.row_length(examples, model.arch, 0, steps)
    rows = data.pack(examples, length := max(length, *(each.size for each in examples)))
    size = -(-len(rows) * _A_STEP // len(examples))
    remat = (
        conversations.needs_remat(model.arch, length)
        if recipe.finetune.remat is None
        else recipe.finetune.remat
    )
    settings = FinetuneSettings(sequence_length=length, batch_size=size, learning_rate=_RATE, remat=remat)
    trainer = Trainer(model, settings, 1000, 0, data.Shape.of(rows, length))
    float(trainer.step(rows[:1])["grad_norm"])
    start = time.perf_counter()
    for batch in streams.chunks(rows, size):
        float(trainer.step(batch)["grad_norm"])
    return examples, time.perf_counter() - start


def trl(name: str, examples: list[Example], checkpointing: bool) -> float:
    """Returns the seconds of a pass, one conversation at a time, so that there is no padding."""
    import datasets
    import transformers
    import trl

    from toolformer_jax.model.backends import cpu

    cpu.keep_freed_memory()
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    for key, parameter in model.named_parameters():
        parameter.requires_grad_(any(map(str.isdigit, key.split("."))))  # Those of the blocks.
    records = [
        {
            "input_ids": np.r_[tokens[0], targets].tolist(),
            "completion_mask": [0, *weights.astype(int).tolist()],
        }
        for tokens, targets, weights, _ in examples
    ]

    options = {
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": _A_STEP,
        "num_train_epochs": 1,
    }
    options |= {"bf16": False, "max_length": None, "completion_only_loss": True, "learning_rate": _RATE}
    with tempfile.TemporaryDirectory() as folder:
        config = trl.SFTConfig(
            folder, gradient_checkpointing=checkpointing, save_strategy="no", report_to="none", **options
        )
        for part in (records[:1], records):
            done = trl.SFTTrainer(model, config, train_dataset=datasets.Dataset.from_list(part)).train()
    return done.metrics["train_runtime"]


def compare(recipe: api.Recipe, count: int) -> None:
    """Prints the conversations a second of each side. Each runs in a process of its own."""
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        examples, seconds = pool.submit(ours, recipe, count).result()
        times = {"ours": seconds}
        for label, checkpointing in (("TRL", True), ("TRL, no gradient checkpointing", False)):
            times[label] = pool.submit(trl, recipe.model.name, examples, checkpointing).result()
    rows = ([label, f"{len(examples) / each:.3f}", f"{each / seconds:.2f}x"] for label, each in times.items())
    print(table([["", "conversations a second", "ours is faster by"], *rows]))
