"""llama.cpp's server, on every core of the CPU, with a slot for each prompt of a batch."""

import json
import os
import time

from benchmarks import servers
from benchmarks.harness import Setup, Timed
from benchmarks.jobs import Prose
from benchmarks.sides import chat_tokens

_SLOT_TOKENS = 256


def prose(setup: Setup, work: Prose, path: str) -> Timed:
    """Answers the questions, once the server has started and every slot has read the system prompt."""
    options = f"--host 127.0.0.1 --port 0 -t {len(os.sched_getaffinity(0))} -np {work.batch}"
    command = ["llama-server", "-m", path, "-c", str(_SLOT_TOKENS * work.batch), *options.split()]
    with servers.started(command, r"listening on http://127.0.0.1:(\d+)\s") as server:

        def answer(work: Prose) -> list[list[int]]:
            body = {"n_predict": work.max_tokens, "samplers": ["top_k"], "top_k": 1, "return_tokens": True}
            replies = []
            for prompts in chat_tokens.batches(setup, work):
                found = json.loads(server.post("/completion", body | {"prompt": prompts}))
                replies += [each["tokens"] for each in (found if isinstance(found, list) else [found])]
            return replies

        answer(Prose(["Hello"] * work.batch, work.batch, 2))
        start = time.perf_counter()
        return Timed(chat_tokens.written(setup, answer(work)), time.perf_counter() - start)
