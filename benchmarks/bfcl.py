"""Times BFCL against transformers' `generate` on the same tokens, and counts the replies that are the same.

python -m benchmarks.bfcl --model ibm-granite/granite-4.0-350m --problems 16
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable
from concurrent import futures
from typing import Any

import toolformer_jax as api
from benchmarks.harness import Setup, Timed
from toolformer_jax.agent.chat import Request
from toolformer_jax.data import streams
from toolformer_jax.evaluate.bfcl import problems, run


def timed(work: Callable[[], Any]) -> Timed:
    """Returns the result of the work, and how long it took."""
    start = time.perf_counter()
    return Timed(work(), time.perf_counter() - start)


def generate(setup: Setup, prompts: list[list[int]], ends: list[int], batch_size: int) -> Timed:
    """Returns transformers' greedy replies. Batches are sorted by length, and hold little padding."""
    from benchmarks.sides import torch_common  # PyTorch stays out of the process that runs ours.

    model, tokenizer = torch_common.model(setup), torch_common.tokenizer(setup)

    def continued(batch: list[list[int]], max_tokens: int) -> list[list[int]]:
        tokens_BxT = torch_common.padded(setup, batch, "left")
        mask_BxT = torch_common.padded(setup, [[1] * len(prompt) for prompt in batch], "left")
        options = {"max_new_tokens": max_tokens, "eos_token_id": ends, "pad_token_id": ends[0]}
        whole = model.generate(tokens_BxT, attention_mask=mask_BxT, do_sample=False, **options)
        return whole[:, tokens_BxT.shape[1] :].tolist()

    def replies() -> list[str]:
        found = {}
        for batch in streams.chunks(sorted(range(len(prompts)), key=lambda i: -len(prompts[i])), batch_size):
            found |= zip(batch, continued([prompts[i] for i in batch], run.MAX_TOKENS), strict=True)
        return [tokenizer.decode([t for t in found[i] if t not in ends]) for i in range(len(prompts))]

    continued(prompts[:1], 2)
    return timed(replies)


def count_same(model: Any, requests: list[Request], items: list[dict[str, Any]], texts: list[str]) -> int:
    """Counts the texts that have the content and the calls of our replies."""
    ours = [(item["output"], [(c["name"], c["arguments"]) for c in item["calls"]]) for item in items]
    return sum(model.format.parse(*pair) == own for *pair, own in zip(requests, texts, ours, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--problems", type=int, default=16, help="the first of each of the four sets")
    parser.add_argument("--batch-sizes", nargs="*", type=int, default=[1, 8, 32], help="for transformers")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--gpu", action="store_true", help="puts transformers on it; ours finds it alone")
    arguments = parser.parse_args()
    tasks = [api.load_task(name, data_dir=os.environ.get("TOOLFORMER_DATA")) for name in problems.PATHS]
    task = problems.CallTask("bfcl", [p for each in tasks for p in each.problems[: arguments.problems]])
    requests, n = [problems.request(problem, run.MAX_TOKENS) for problem in task.problems], len(task.problems)

    def ours() -> tuple[Any, Timed]:
        """Opens the model again, so that no prefix is known from an earlier pass."""
        model = api.open_chat_model(
            arguments.model, arguments.dtype, decode=api.DecodeSettings(constrained=False)
        )
        return model, timed(lambda: run.evaluate(model, task).items)

    first = ours()[1]
    model, (items, seconds) = ours()
    print(f"| {n} problems | Seconds | Over ours, compiled | The same replies |\n|---|---|---|---|")
    print(f"| Ours, first time | {first.seconds:.1f} | {first.seconds / seconds:.2f}x | |")
    print(f"| Ours, compiled | {seconds:.1f} | | |", flush=True)
    setup = Setup(str(model.model.folder), arguments.dtype, arguments.gpu)
    prompts, ends = [model.format.prompt(request) for request in requests], sorted(model.format.ends)
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for size in arguments.batch_sizes:
            texts, theirs = pool.submit(generate, setup, prompts, ends, size).result()
            same = count_same(model, requests, items, texts)
            print(
                f"| transformers, {size} at a time | {theirs:.1f} | {theirs / seconds:.2f}x | {same} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
