"""The sandbox's speed and its baselines: `python -m benchmarks.sandbox`."""

import argparse
import dataclasses
import functools
import itertools
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from toolformer_jax.sandbox import suite
from toolformer_jax.sandbox.dialogue import agents, users
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Dialogue
from toolformer_jax.sandbox.dialogue.play import play
from toolformer_jax.sandbox.scenarios.definition import Milestone
from toolformer_jax.sandbox.scenarios.scenario import Scenario
from toolformer_jax.sandbox.scoring import milestones

NAMES = "ABCDEFGH"
WORDS = ["the", "kiln", "is", "ready", "late", "now", "door", "open", "soon", "call"]
SHAPES: dict[str, Callable[[random.Random], list[list[str]]]] = {
    "chain": lambda draw: [list(NAMES)],
    "fan": lambda draw: [[name, "H"] for name in NAMES[:-1]],
    "two layers": lambda draw: [[a, b] for a in NAMES[:4] for b in NAMES[4:] if draw.random() < 0.7],
    "random": lambda draw: [list(edge) for edge in itertools.combinations(NAMES, 2) if draw.random() < 0.35],
}


def seconds(work: Callable[[], Any]) -> float:
    """Returns how long the work takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def whole_suite(agent: str) -> tuple[float, dict[str, Any]]:
    """Times the command, from a new process to its report."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "toolformer_jax",
            "sandbox",
            "run",
            "--agent",
            agent,
            "--output",
            folder,
        ]
        start = time.perf_counter()
        output = subprocess.run(command, capture_output=True, check=True).stdout
        return time.perf_counter() - start, json.loads(output)


def played(scenario: Scenario, steps: list[Any]) -> Dialogue:
    """Returns the dialogue in which an agent takes these steps."""
    definition = dataclasses.replace(scenario.definition, solution=tuple(steps), limit=60)
    scenario = dataclasses.replace(scenario, definition=definition)
    episode = Episode.begin(scenario, "all_tools")
    [_] = play([episode], agents.BUILT_IN["solution"], users.BUILT_IN["scripted"].speak)
    return episode.dialogue


def failed_run(scenario: Scenario, shape: str, draw: random.Random) -> tuple[milestones.Graph, Dialogue]:
    """Returns eight milestones, and 60 messages that keep changing the world and meet them only in part."""

    def text() -> str:
        return " ".join(draw.sample(WORDS, 4))

    edges, given = [*SHAPES[shape](draw), *map(list, NAMES)], {}
    for name in NAMES:
        since = draw.choice(
            [None, *(a for chain in edges for a, b in itertools.pairwise(chain) if b == name)]
        )
        kinds: list[dict[str, Any]] = [
            {"added": {"messages": [{"content": text()}]}, "since": since},
            {"added": {"reminders": [{"content": text()}]}, "since": since},
            {"updated": {"contacts": [{"relationship": text()}]}, "since": since},
            {"snapshot": {"settings": [{"wifi": False}]}},
            {"calls": {"search_stock": {"query": {"rouge": text()}}}},
            {"message": {"content": text()}},
            {"says": f"{text()} <{since}>" if since else text()},
        ]
        given[name] = Milestone(**draw.choice(kinds))
    person = scenario.start.tables["contacts"][1]["person_id"]
    moves = [
        "send_message_with_phone_number(+12025550100, {})",
        "add_reminder({}, 1800000000)",
        f"modify_contact({person}, relationship={{}})",
        "set_wifi_status(false)",
        "set_wifi_status(true)",
        "search_stock({})",
    ]
    usual = draw.sample(moves, draw.randint(1, len(moves)))
    steps = [draw.choice(usual).format(text()) for _ in range(30)]
    for n in draw.sample(range(30), 3):
        steps[n] = f"{text()}?"
    return milestones.build(given, edges, scenario.start), played(scenario, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=250, help="failed runs of each shape")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--agents", nargs="*", default=list(agents.BUILT_IN))
    arguments = parser.parse_args()

    for agent in arguments.agents:
        taken, results = whole_suite(agent)
        rates = f"strict {results['strict']:.1%}, state and calls {results['state_and_calls']['rate']:.1%}"
        rates += f", similarity {results['similarity']:.1%}"
        print(f"{agent}: {results['n']} dialogues in {taken:.2f} s; {rates}")

    scenario, draw = suite.load_scenarios()["running_late"], random.Random(arguments.seed)
    rubric = suite.prove(scenario)
    for shape in SHAPES:
        runs = [failed_run(scenario, shape, draw) for _ in range(arguments.runs)]
        times = [
            seconds(functools.partial(rubric._replace(milestones=graph).score, run)) for graph, run in runs
        ]
        median, worst = 1e3 * statistics.median(times), 1e3 * max(times)
        print(f"failed run, {shape}: median {median:.1f} ms, worst {worst:.1f} ms")

    for count in (5, 10):
        batch = [f"send_message_with_phone_number(+1202555010{n}, hello)" for n in range(count)]
        taken = statistics.median(
            seconds(functools.partial(played, scenario, [batch, "Sent."])) for _ in range(5)
        )
        print(f"{count} parallel calls that each change the world: {1e3 * taken:.1f} ms")


if __name__ == "__main__":
    main()
