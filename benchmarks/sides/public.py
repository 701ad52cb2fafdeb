"""The method of the public implementations, and the library's own `generate` and `Trainer`."""

import bisect
import copy
import functools
import itertools
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

import toolformer_jax as tj
from benchmarks.harness import Setup, Timed
from benchmarks.jobs import Filtering, Finetuning, Prose, Written
from benchmarks.sides import chat_tokens
from benchmarks.sides import torch_common as common
from benchmarks.sides.torch_common import peak_device_bytes, product  # noqa: F401
from toolformer_jax import calls as syntax
from toolformer_jax.agent import markers
from toolformer_jax.data import streams
from toolformer_jax.evaluate import metrics
from toolformer_jax.tools.calculator import CALCULATOR


@torch.inference_mode()
def score(setup: Setup, work: Filtering, batch: int) -> list[dict[str, Any]]:
    """Makes three passes for each call, over the whole text and with every logit."""
    tokenizer, records, passes = common.tokenizer(setup), copy.deepcopy(work.records), []
    for record in records:
        ids, ends = tokenizer.encode(record["text"])
        for field in ("loss_plain", "loss_call", "loss_result"):
            for call in record["calls"]:
                lead = [tokenizer.bos, *tokenizer.encode(common.prefixes(call)[field]).ids]
                passes.append(
                    (call, field, lead + ids, len(lead) + bisect.bisect_right(ends, call["offset"]))
                )
    for group in streams.chunks(passes, batch):
        tokens = common.padded(setup, [sequence for _, _, sequence, _ in group])
        logits = common.model(setup)(tokens, use_cache=False).logits
        for row, (call, field, sequence, first) in enumerate(group):
            last = min(first + 5, len(sequence))
            losses = torch.nn.functional.cross_entropy(
                logits[row, first - 1 : last - 1].float(), tokens[row, first:last], reduction="none"
            )
            call[field] = float(losses.cpu() @ common.WEIGHTS[: len(losses)])
    return records


class _Stop(transformers.StoppingCriteria):
    def __init__(self, start: int, is_over: Callable[[int, list[int]], bool]) -> None:
        self.start, self.is_over = start, is_over

    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        rows = enumerate(input_ids[:, self.start :].tolist())
        return torch.tensor([self.is_over(row, tokens) for row, tokens in rows], device=input_ids.device)


def _generate(
    setup: Setup, prompts: list[list[int]], is_over: Callable[[int, list[int]], bool], **options: Any
) -> Any:
    tokens, mask = (common.padded(setup, rows, "left") for rows in (prompts, [[1] * len(p) for p in prompts]))
    stop, eos = [_Stop(tokens.shape[1], is_over)], common.tokenizer(setup).eos
    output = common.model(setup).generate(
        tokens, attention_mask=mask, stopping_criteria=stop, pad_token_id=eos, **options
    )
    return output[:, tokens.shape[1] :].tolist()


class _Calls(transformers.LogitsProcessor):
    """One call a row: forces the opener when it is in the top ten, and the result after the arrow."""

    def __init__(self, setup: Setup, rows: int) -> None:
        self.tokenizer = common.tokenizer(setup)
        self.opener, self.steps = markers.opener_token(self.tokenizer), 0
        self.opened: list[int | None] = [None] * rows
        self.closed: list[int | None] = [None] * rows
        self.forced: list[list[int]] = [[] for _ in range(rows)]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        ranks = (scores > scores[:, self.opener, None]).sum(-1).tolist()
        scores[:, self.opener] = -torch.inf
        for row, tokens in enumerate(input_ids[:, input_ids.shape[1] - self.steps :].tolist()):
            opened = self.opened[row]
            if opened is None and ranks[row] < 10:
                self.opened[row], self.forced[row] = self.steps, [self.opener]
            elif opened is not None and self.closed[row] is None:
                written = self.tokenizer.decode(tokens[opened + 1 :])
                if syntax.request_is_over(written) or self.steps - opened > common.CALL_TOKENS:
                    request = syntax.parse_request(written)
                    result = CALCULATOR.function(request[1]) if request else None
                    self.forced[row] = markers.response_tokens(self.tokenizer, result or "")
                    self.closed[row] = self.steps + len(self.forced[row])
            if self.forced[row]:
                scores[row, self.forced[row].pop(0)] = torch.inf
        self.steps += 1
        return scores

    def is_over(self, row: int, tokens: list[int]) -> bool:
        opened, closed = self.opened[row], self.closed[row]
        plain = tokens if opened is None else tokens[:opened] + tokens[closed or len(tokens) :]
        return len(plain) >= 32 or metrics.is_answered(self.tokenizer.decode(plain))


@torch.inference_mode()
def evaluate(setup: Setup, count: int, batch: int) -> list[str]:
    """Runs batched `generate` over prompts sorted by length, with calls run inside it."""
    tokenizer, outputs = common.tokenizer(setup), {}
    problems = itertools.islice(itertools.cycle(tj.load_task("stories").problems), count)
    prompts = [[tokenizer.bos, *tokenizer.encode(problem.prompt).ids] for problem in problems]
    for group in streams.chunks(sorted(range(len(prompts)), key=lambda i: len(prompts[i])), batch):
        calls = _Calls(setup, len(group))
        rows = _generate(
            setup,
            [prompts[i] for i in group],
            calls.is_over,
            logits_processor=[calls],
            max_new_tokens=80,
            do_sample=False,
        )
        outputs |= {
            i: tokenizer.decode([t for t in row if t != tokenizer.eos])
            for i, row in zip(group, rows, strict=True)
        }
    return [outputs[i] for i in range(len(prompts))]


@torch.inference_mode()
def generate(setup: Setup, work: tuple[str, int]) -> Written:
    """Continues a prompt for so many tokens, without calls."""
    tokenizer, (prompt, length) = common.tokenizer(setup), work
    tokens, banned = (
        common.padded(setup, [[tokenizer.bos, *tokenizer.encode(prompt).ids]]),
        [markers.opener_token(tokenizer)],
    )
    output = common.model(setup).generate(
        tokens, max_new_tokens=length, do_sample=False, pad_token_id=tokenizer.eos, suppress_tokens=banned
    )
    written = [token for token in output[0, tokens.shape[1] :].tolist() if token != tokenizer.eos]
    return Written([tokenizer.decode(written)], len(written))


@torch.inference_mode()
def prose(setup: Setup, work: Prose) -> Written:
    """Answers the questions with batched `generate`."""
    eos, replies = chat_tokens.tokenizer(setup).eos_token_id, []
    for prompts in chat_tokens.batches(setup, work):
        tokens, mask = (common.padded(setup, x, "left") for x in (prompts, [[1] * len(p) for p in prompts]))
        output = common.model(setup).generate(
            tokens, attention_mask=mask, max_new_tokens=work.max_tokens, do_sample=False, pad_token_id=eos
        )
        replies += output[:, tokens.shape[1] :].tolist()
    return chat_tokens.written(setup, replies)


class _Clock(transformers.TrainerCallback):
    """The time in steps alone, without the Trainer's start."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())

    on_step_end = on_step_begin


@functools.cache
def _trained(setup: Setup, lora_rank: int | None, learning_rate: float) -> tuple[Any, torch.optim.Optimizer]:
    """Returns the model and its optimiser, which is kept so that no timed step allocates its moments."""
    model = common.model(setup, None if lora_rank else "float32")
    if lora_rank:
        import peft  # Only these rows need it.

        model = peft.get_peft_model(model, peft.LoraConfig(r=lora_rank, target_modules="all-linear"))
    trained = [x for x in model.parameters() if x.requires_grad]
    return model, torch.optim.AdamW(trained, learning_rate, weight_decay=0, fused=True)


def finetune(setup: Setup, work: Finetuning, batch: int) -> Timed:
    """Takes one step on all the documents, and returns their mean loss."""

    def collate(examples: list[dict[str, list[int]]]) -> dict[str, torch.Tensor]:
        tokens = [torch.tensor(example["input_ids"]) for example in examples]
        pad = functools.partial(torch.nn.utils.rnn.pad_sequence, tokens, batch_first=True)
        # Padding follows the text, so a causal model needs no mask, and SDPA can take its fastest path.
        return {"input_ids": pad(), "labels": pad(padding_value=-100)}

    clock, (model, optimizer) = _Clock(), _trained(setup, work.lora_rank, work.learning_rate)
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=batch,
            gradient_accumulation_steps=-(-len(work.sequences) // batch),
            num_train_epochs=1,
            train_sampling_strategy="group_by_length",
            lr_scheduler_type="constant",
            bf16=setup.dtype == "bfloat16",
            use_cpu=not setup.gpu,
            save_strategy="no",
            disable_tqdm=True,
            remove_unused_columns=False,
        )
        trainer = transformers.Trainer(
            model,
            arguments,
            collate,
            [{"input_ids": sequence} for sequence in work.sequences],
            callbacks=[clock],
            optimizers=(optimizer, None),
        )
        trainer.remove_callback(transformers.PrinterCallback)
        loss = trainer.train().training_loss
    return Timed(loss, clock.times[-1] - clock.times[0])
