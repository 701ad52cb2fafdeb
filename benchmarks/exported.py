"""Checks that an exported chat model makes the same calls in transformers and llama.cpp as in our engine.

    python -m benchmarks.exported --gguf-converter llama.cpp/convert_hf_to_gguf.py --output OUT

`llama-server` must be on the path. All sides decode greedily in float32, from the same exported folder. What
is already in the output folder is not computed again. The prompts are model-written.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import toolformer_jax as tj
from benchmarks import servers
from toolformer_jax.agent.chat import Message, Request
from toolformer_jax.data import streams

Calls = list[tuple[str, Any]]  # The name and the arguments of each call in one reply.

_MAX_TOKENS, _BATCH = 80, 10


def _tool(name: str, description: str, **types: str) -> dict[str, Any]:
    properties = {key: {"type": kind} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


TOOLS = [
    _tool("forecast", "Gives a city's weather for some days.", city="string", days="integer"),
    _tool("convert", "Converts money.", amount="number", source="string", target="string"),
]
_CITIES = "Oslo", "São Paulo", "Kyoto", "New York", "Zürich", "Nairobi", "Lima", "Kraków", "Perth", "Hanoi"
_CURRENCIES = "USD", "EUR", "JPY", "GBP", "CHF"
_TOPICS = "tea", "chess", "rain", "owls", "bread", "maps", "jazz", "salt", "kites", "trains"
PROMPTS = [
    prompt
    for n, (city, topic) in enumerate(zip(_CITIES, _TOPICS, strict=True))
    for prompt in (
        f"What is the weather in {city} for the next {n + 2} days?",
        f"I fly to {city} tomorrow for a week. Will I need a coat?",
        f"How much is {37.5 * (n + 1):g} {_CURRENCIES[n % 5]} in {_CURRENCIES[(n + 2) % 5]}?",
        f"Get the 3-day forecasts for {city} and for {_CITIES[n - 3]}.",
        f"Say one short sentence about {topic}.",
    )
]


def _conversation(prompt: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": prompt}]


def ours(folder: Path) -> list[Calls]:
    """Returns the calls of our engine."""
    requests = [Request([Message("user", prompt)], TOOLS, max_tokens=_MAX_TOKENS) for prompt in PROMPTS]
    replies = tj.open_chat_model(folder, "float32").answer(requests)
    return [[(call.name, json.loads(call.arguments)) for call in reply.message.calls] for reply in replies]


def of_transformers(folder: Path) -> list[Calls]:
    """Returns the calls in what transformers generates, which it leaves as text."""
    import transformers

    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder, padding_side="left")
    texts = []
    for batch in streams.chunks(map(_conversation, PROMPTS), _BATCH):
        inputs = tokenizer.apply_chat_template(
            batch, TOOLS, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        output = model.generate(**inputs, max_new_tokens=_MAX_TOKENS, do_sample=False)
        texts += tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :])
    found = (map(json.loads, re.findall("<tool_call>(.*?)</tool_call>", text, re.DOTALL)) for text in texts)
    return [[(call["name"], call["arguments"]) for call in calls] for calls in found]


def of_llama_server(folder: Path, converter: Path) -> list[Calls]:
    """Converts the folder with llama.cpp's own converter, and returns the `tool_calls` of its server."""
    gguf = folder.with_suffix(".gguf")
    subprocess.run([sys.executable, converter, folder, "--outtype", "f32", "--outfile", gguf], check=True)
    options = (
        f"--jinja --host 127.0.0.1 --port 0 -c {1024 * _BATCH} -np {_BATCH} -t {len(os.sched_getaffinity(0))}"
    )
    command = ["llama-server", "-m", str(gguf), *options.split()]
    with servers.started(command, r"listening on http://127.0.0.1:(\d+)\s") as server:

        def ask(prompt: str) -> Calls:
            body = {"messages": _conversation(prompt), "tools": TOOLS, "parallel_tool_calls": True}
            reply = server.post("/v1/chat/completions", body | {"temperature": 0, "max_tokens": _MAX_TOKENS})
            calls = json.loads(reply)["choices"][0]["message"].get("tool_calls", [])
            return [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in calls]

        with ThreadPoolExecutor(_BATCH) as pool:
            return list(pool.map(ask, PROMPTS))


def main() -> int:
    """Prints every difference and how many prompts agree. Returns 1 if any does not."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m")
    parser.add_argument("--gguf-converter", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    folder, found = arguments.output / "model", {}
    if not (folder / "config.json").exists():
        tj.export_model(arguments.model, folder)
    sides = {
        "llama-server": lambda: of_llama_server(folder, arguments.gguf_converter),
        "transformers": lambda: of_transformers(folder),
        "ours": lambda: ours(folder),
    }
    for name, side in sides.items():
        if not (path := arguments.output / f"{name}.json").exists():
            path.write_text(json.dumps(side()))
        found[name] = json.loads(path.read_text())
    own = found.pop("ours")
    print(f"ours: {sum(map(len, own))} calls, in {sum(map(bool, own))} of {len(own)} replies")
    for name, replies in found.items():
        differing = [each for each in zip(PROMPTS, own, replies, strict=True) if each[1] != each[2]]
        print(f"{name}: the same on {len(own) - len(differing)}", *differing, sep="\n  ")
    return int(any(replies != own for replies in found.values()))


if __name__ == "__main__":
    sys.exit(main())
