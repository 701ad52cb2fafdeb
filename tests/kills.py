"""Kills a small run at random moments, resumes it, and compares every byte with a run that was left alone.

python tests/kills.py [--kills 50] [--hosts 1] [--seed 0]
"""

import argparse
import collections
import itertools
import os
import random
import tempfile
import time
from pathlib import Path

from processes import Hosts, arguments, contents, write_corpus

# The first sign of each stage, the latest first.
STAGES = {
    "report": "results.json",
    "evaluate": "model/config.json",
    "export": "model",
    "finetune": "annotation.json",
    "merge": "annotated",
    "annotate": "stages.json",
}


def stage(run):
    return next((name for name, sign in STAGES.items() if (run / sign).exists()), "start")


def listing(run):
    """Less the names that are new at every start, which would be taken for progress."""
    found = {(Path(folder), name) for folder, folders, names in os.walk(run) for name in folders + names}
    return {(f, name) for f, name in found if run in (f, f.parent) and f.name != "tensorboard"}


def wait_at_random(hosts, run, seen, rng):
    """Until new files have appeared a few times, and perhaps a moment more: many kills fall amid writing."""
    times = rng.randint(1, 5)
    while times and any(process.poll() is None for process in hosts.processes):
        time.sleep(0.003)
        new = listing(run) - seen
        seen |= new
        times -= bool(new)
    time.sleep(rng.choice([0, rng.expovariate(20)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"--kills": 50, "--hosts": 1, "--seed": 0}.items():
        parser.add_argument(name, type=int, default=default)
    given = parser.parse_args()
    rng, kills = random.Random(given.seed), collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        corpus = write_corpus(folder / "corpus")

        def start(run):
            return Hosts(arguments(corpus, run, "finetune.epochs=1"), folder, given.hosts)

        with start(folder / "whole") as hosts:
            hosts.finish()
        for number in itertools.count(1):
            run, seen = folder / str(number), set()
            while True:
                with start(run) as hosts:  # Leaving kills every host that is still running.
                    if kills.total() < given.kills:
                        wait_at_random(hosts, run, seen, rng)
                    if kills.total() == given.kills or any(p.poll() is not None for p in hosts.processes):
                        hosts.finish()
                        break
                kills[stage(run)] += 1
            if contents(run) != contents(folder / "whole"):
                raise SystemExit(f"run {number} differs from the uninterrupted one")
            print(f"run {number}: the same bytes; kills so far: {dict(kills)}", flush=True)
            if kills.total() == given.kills:
                return


if __name__ == "__main__":
    main()
