"""The rows that time whole processes, each with an empty compilation cache."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path

from benchmarks import answer_key, servers, workloads
from benchmarks.bench import OURS, Bench, line, lines
from benchmarks.harness import Measured

_ROOT = Path(__file__).parents[1]
_DEMANDS = {}, {"top_p": 0.9}, {"response_format": {"type": "json_object"}}, {"tool_choice": "required"}
_COMPILED = "Finished XLA compilation"
_READY = r"serving .* at http://127.0.0.1:(\d+)/v1"

# Each is given a model, a dtype and a question, and prints the answer.
_FIRST_ANSWER = {
    OURS.name: """
import sys, toolformer_jax as tj
request = tj.Request([tj.Message("user", sys.argv[3])], max_tokens=32)
print(tj.open_chat_model(sys.argv[1], sys.argv[2]).answer([request])[0].message.content.strip())
""",
    "transformers": """
import sys
from transformers import AutoModelForCausalLM, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=sys.argv[2], device_map="auto")
chat = [{"role": "user", "content": sys.argv[3]}]
inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt").to(model.device)
tokens = model.generate(**inputs, max_new_tokens=32, do_sample=False)[0, inputs.input_ids.shape[1] :]
print(tokenizer.decode(tokens, skip_special_tokens=True).strip())
""",
}


def _cold(bench: Bench, checkout: Path | None = None) -> dict[str, str]:
    """Returns an environment with an empty compilation cache, in which a checkout's package is imported."""
    cache = tempfile.mkdtemp(dir=bench.scratch)
    return os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": str(checkout or _ROOT)}


def _python(bench: Bench, *arguments: str, checkout: Path | None = None) -> Measured:
    """Times a new Python process, and returns what it prints."""
    bench.close()
    start, env = time.perf_counter(), _cold(bench, checkout)
    done = subprocess.run(
        [sys.executable, *arguments], cwd=bench.scratch, env=env, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return Measured(done.stdout, time.perf_counter() - start)


def cold_start(bench: Bench) -> Iterator[str]:
    """From the start of a process to the end of its first answer."""
    model, dtype, _ = bench.setup(bench.options.cold_model)
    for file in Path(model).glob("*.safetensors"):  # Neither side should be the one that waits for the disk.
        file.read_bytes()
    measured: dict[str, list[Measured]] = {name: [] for name in _FIRST_ANSWER}
    for name in [*_FIRST_ANSWER] * bench.options.rounds:
        measured[name].append(_python(bench, "-c", _FIRST_ANSWER[name], model, dtype, "Why is the sky blue?"))
    yield from lines(
        "First answer from a cold start",
        measured,
        lambda ours, theirs: "the same answer" if ours.result == theirs.result else "the answers differ",
    )


def serving(bench: Bench) -> Iterator[str]:
    """Counts what a server compiles once it is ready, over bursts of requests of mixed length."""
    bench.close()
    (model, dtype, _), rng = bench.setup(bench.options.chat_model), random.Random(0)
    words, bodies = " ".join(workloads.questions(0, 400)).split(), []
    for n in range(bench.scaled(200)):
        length = round(4 * 256 ** (rng.random() ** 3))  # From 4 words to 1,024, and mostly few.
        message = {"role": "user", "content": " ".join(rng.sample(words, length))}
        options = {"max_tokens": rng.randint(1, 8), "temperature": rng.choice([0, 0.7])}
        options |= _DEMANDS[n % len(_DEMANDS)]
        bodies.append({"model": model, "messages": [message], "stream": rng.random() < 0.5, **options})

    command = [
        sys.executable,
        "-m",
        "toolformer_jax",
        "serve",
        "--model",
        model,
        "--dtype",
        dtype,
        "--port",
        "0",
    ]
    start, count = time.perf_counter(), len(bodies)
    with (
        servers.started(command, _READY, _cold(bench) | {"JAX_LOG_COMPILES": "1"}) as server,
        futures.ThreadPoolExecutor(16) as pool,
    ):
        ready, before = time.perf_counter(), server.log().count(_COMPILED)
        while bodies:
            burst, bodies = bodies[: (size := rng.choice([1, 1, 2, 3, 5, 8, 16]))], bodies[size:]
            for reply in pool.map(lambda body: server.post("/v1/chat/completions", body), burst):
                for event in filter(None, reply.replace("data: [DONE]", "").splitlines()):
                    if "error" in json.loads(event.removeprefix("data: ")):
                        raise RuntimeError(event)
        after, seconds = server.log().count(_COMPILED) - before, time.perf_counter() - ready
    note = f"ready in {ready - start:.0f} s, after {before} compilations; the requests took {seconds:.0f} s"
    yield line(f"Compilations in `serve`, over {count} requests", "", f"**{after}**", "", "", note)


def quickstart(bench: Bench) -> Iterator[str]:
    """`toolformer annotate` on the quickstart's 800 stories."""
    count, measured = bench.scaled(800), {}
    for n, side in enumerate([OURS, *bench.earlier]):
        run = bench.scratch / f"quickstart_{n}"
        overrides = f"run_dir={run}", f"corpus.limit={count}", f"model.dtype={bench.device.dtype}"
        command = "-m", "toolformer_jax", "annotate", "--config", "quickstart", *overrides
        seconds = _python(bench, *command, checkout=side.checkout).seconds
        measured[side.name] = [Measured(answer_key.right_story_calls(run), seconds)]

    def note(ours: Measured, theirs: Measured) -> str:
        return f"keeps {len(ours.result & theirs.result)} of its {len(theirs.result)} right calls"

    yield from lines(f"The quickstart's annotation, {count} stories", measured, note)
