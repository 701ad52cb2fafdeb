"""Makes logs, an answer key and the tools' tables from SGD's dialogues.

Only speakers and utterances go into the logs. The frames give the tables, and the true calls of the key.
"""

import collections
import graphlib
import itertools
import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolformer_jax import find_tool
from toolformer_jax.agent import chat
from toolformer_jax.data import files, records

Json = dict[str, Any]

TODAY = "2019-03-01"
SPLITS = ("test", "dev", *["train"] * 8)  # Dialogues are dealt out in turn.
TOOLS = {
    ("Restaurants_1", "FindRestaurants"): "find_restaurants",
    ("Weather_1", "GetWeather"): "get_weather",
    ("Flights_1", "SearchOnewayFlight"): "find_flight",
    ("Services_3", "FindProvider"): "find_doctor",
    ("Services_1", "FindProvider"): "find_salon",
    ("Services_2", "FindProvider"): "find_dentist",
    ("Buses_1", "FindBus"): "find_bus",
}
_COUNTS = ("passengers", "travelers")


def _typed(row: Json) -> Json:
    return {k: int(v) if k in _COUNTS else {"True": True, "False": False}.get(v, v) for k, v in row.items()}


def _turns(dialogue: Json) -> Iterator[tuple[Json, str | None, Json]]:
    """Yields each message with its tool and frame, up to the first call of any other kind."""
    for turn in dialogue["turns"]:
        frame: Json = next((frame for frame in turn["frames"] if "service_call" in frame), {})
        tool = TOOLS.get((frame["service"], frame["service_call"]["method"])) if frame else None
        if frame and not tool:
            return
        role = "user" if turn["speaker"] == "USER" else "assistant"
        yield {"role": role, "content": turn["utterance"]}, tool, frame


def _table(lists: list[list[Json]]) -> list[Json]:
    """Returns all rows in an order with which the recorded lists agree, but for any that form a circle."""
    before: dict[str, dict[str, None]] = {}
    for rows in lists:
        keys = [json.dumps(_typed(row)) for row in rows]
        for earlier, key in itertools.pairwise([None, *keys]):
            before.setdefault(key, {}).update({earlier: None} if earlier not in (None, key) else {})  # type: ignore[dict-item]
    while True:
        try:
            return [json.loads(key) for key in graphlib.TopologicalSorter(before).static_order()]
        except graphlib.CycleError as circle:
            first, second, *_ = circle.args[1]
            del before[second][first]


def prepare(source: str, folder: Path) -> None:
    """Writes `logs/`, `labelled/`, the tools with their tables, and a recipe."""
    found = (r.fields for file in records.list_files(source) for r in records.read_records(file, ["turns"]))
    dialogues = [list(_turns(each)) for each in found if "turns" in each]
    dialogues = [turns for turns in dialogues if any(tool for _, tool, _ in turns)]
    results = collections.defaultdict(list)
    for _, tool, frame in itertools.chain.from_iterable(dialogues):
        if tool:
            results[tool].append(frame["service_results"])
    files.write_stored(folder / "tables.json", {tool: _table(lists) for tool, lists in results.items()})
    for name in ("services.py", "recipe.yaml"):
        shutil.copy(Path(__file__).with_name(name), folder)
    tools = {
        name: find_tool(f"{folder}/services.py:{name}", timeout=None, max_characters=9999) for name in results
    }

    written = collections.defaultdict(list)
    for split, turns in zip(itertools.cycle(SPLITS), dialogues):
        turns = turns[: len(turns) - (turns[-1][0]["role"] == "user")]
        labelled: list[Json] = []
        for message, tool, frame in turns:
            if tool:
                arguments = _typed(frame["service_call"]["parameters"])
                call = chat.ToolCall(f"call{len(labelled):05}", tool, json.dumps(arguments))
                result = chat.Message("tool", tools[tool].run(arguments).message, call_id=call.id)
                labelled += map(chat.to_openai, [chat.Message("assistant", "", (call,)), result])
            labelled.append(message)
        written[f"logs/{split}"].append({"date": TODAY, "messages": [message for message, _, _ in turns]})
        written[f"labelled/{split}"].append({"date": TODAY, "messages": labelled})
    for name, conversations in written.items():
        random.Random(0).shuffle(conversations)  # SGD is sorted by service, and runs take the first few.
        files.write_stored_lines(folder / f"{name}.jsonl", conversations)
