"""How often the sandbox misjudges labelled replies: `python -m benchmarks.judge`."""

import argparse
import functools
from collections.abc import Sequence
from pathlib import Path

from toolformer_jax.data import files
from toolformer_jax.data.files import Json
from toolformer_jax.evaluate.metrics import wilson_interval
from toolformer_jax.sandbox import suite
from toolformer_jax.sandbox.dialogue import agents, users
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Role
from toolformer_jax.sandbox.dialogue.play import play
from toolformer_jax.sandbox.scoring.judge import DEFAULT_JUDGE, Pair, Verdict, add_verdicts, faults
from toolformer_jax.sandbox.scoring.replies import Reading

REPLIES = Path(__file__).with_name("judge_replies.jsonl")


def read(labelled: Sequence[Json]) -> list[Reading]:
    """Makes the exact checks of each reply, in the place of the last one of its scenario's solution."""
    scenarios, readings = suite.load_scenarios(), []
    rubric = functools.cache(lambda name: suite.prove(scenarios[name]))
    for each in labelled:
        episode = Episode.begin(scenarios[each["scenario"]])
        [_] = play([episode], agents.BUILT_IN["solution"], users.BUILT_IN["scripted"].speak)
        events = episode.dialogue.events
        last = max(n for n, event in enumerate(events) if event.sender is Role.AGENT)
        events[last] = events[last]._replace(content=each["reply"])
        readings.append(rubric(each["scenario"]).score(episode.dialogue).reading)
    return readings


def judged(labelled: Sequence[Json], judge: str) -> list[list[str]]:
    """Returns the faults that the sandbox finds in each reply."""
    readings, verdicts = read(labelled), dict[Pair, Verdict]()
    add_verdicts(verdicts, (q for each in readings if not each.faults for q in each.questions), judge)
    return [each.faults or faults(each.questions, verdicts) for each in readings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", default=DEFAULT_JUDGE, help="a model or an endpoint")
    parser.add_argument("--replies", type=Path, default=REPLIES, help="with scenario, reply, right and kind")
    arguments = parser.parse_args()
    labelled = [each for _, each in files.read_jsonl(arguments.replies)]
    errors = []
    for each, found in zip(labelled, judged(labelled, arguments.judge), strict=True):
        if bool(found) == each["right"]:
            errors.append(each["right"])
            print(each["scenario"], each["kind"], repr(each["reply"]), *found, sep="\t")
    for is_right, label in ((False, "Wrong replies accepted"), (True, "Right replies rejected")):
        if total := sum(each["right"] == is_right for each in labelled):
            low, high = wilson_interval(count := errors.count(is_right), total)
            print(f"{label}: {count} of {total}, {count / total:.1%} ({low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
