"""Writes a made-up corpus and test problems, to stand in for your own. They share no sentence or amount."""

import json
import random
from pathlib import Path

from units import convert

UNITS = {
    "miles": ("kilometres", ["road", "river", "trail", "coast", "railway"], "is {} long"),
    "feet": ("metres", ["tower", "cliff", "mast", "dam", "waterfall"], "is {} high"),
    "pounds": ("kilograms", ["anchor", "piano", "statue", "bell", "crate"], "weighs {}"),
    "gallons": ("litres", ["tank", "pond", "boiler", "vat", "cistern"], "holds {}"),
}
OPENINGS = ["The", "The old", "Built in {}, the", "By a survey of {}, the", "We were told that the"]
LINKS = [", or", ", which is", ", that is", ". That makes", ". In metric units this is", ", equal to"]

rng = random.Random(0)
amounts = rng.sample(range(20, 1000), 300)
with Path("corpus.jsonl").open("w") as corpus, Path("problems.jsonl").open("w") as problems:
    for n, amount in enumerate(amounts):
        unit = rng.choice(list(UNITS))
        metric, things, verb = UNITS[unit]
        fact, answer = f"{rng.choice(things)} {verb.format(f'{amount} {unit}')}", convert(amount, unit)
        if n < 240:
            opening = rng.choice(OPENINGS).format(rng.randint(1850, 2020))
            print(
                json.dumps({"text": f"{opening} {fact}{rng.choice(LINKS)} {answer} {metric}."}), file=corpus
            )
        else:
            prompt = f"Our {fact}. In {metric}, this comes to"
            print(json.dumps({"prompt": prompt, "answer": answer}), file=problems)
