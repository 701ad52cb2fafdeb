"""Makes up the shop's records, its corpus and a test, which shares no wording, product or order with it.

Each text in the corpus has a `key`, the call that it was made from. Annotation never reads that.
"""

import datetime
import itertools
import json
import random
import re
from pathlib import Path

import yaml

HERE = Path(__file__).parent
WORDINGS = yaml.safe_load((HERE / "wordings.yaml").read_text())
STATES = ["shipped", "delivered", "cancelled", "delayed", "in transit", "on hold", "being packed", "returned"]
DATES = ["{d} {d:%B} {d:%Y}", "{d:%B} {d}, {d:%Y}", "{d:%b} {d}, {d:%Y}", "{d:%Y-%m-%d}"]

rng = random.Random(0)
shop = {"prices": {}, "orders": {}}


def draw(product):
    """Returns values for a sentence, and each tool's arguments and result for them."""
    order = f"{rng.choice('ABCKMRT')}{rng.choice(['', '-'])}{rng.randint(100, 9999)}"
    state = shop["orders"].setdefault(order, rng.choice(STATES))
    price = shop["prices"].setdefault(product, rng.choice([rng.randint(8, 400), rng.randint(4, 90) + 0.99]))
    days = rng.randint(2, rng.choice([30, 200]))
    a = datetime.date(2021, 1, 1) + datetime.timedelta(rng.randint(0, 2000))
    b, form = a + datetime.timedelta(days), rng.choice(DATES).replace("{d}", "{d.day}")
    return {"product": product, "order": order, "a": form.format(d=a), "b": form.format(d=b)}, {
        "price_of": ({"product": product}, price),
        "order_status": ({"order_id": order}, state),
        "days_between": ({"a": str(a), "b": str(b)}, days),
    }


def fill(wording, **values):
    return re.sub(r"\ba (?=[aeiou])", "an ", wording.format(**values))


def corpus(wordings):
    products = itertools.cycle(wordings["products"])
    for tool, count in {"price_of": 125, "order_status": 105, "days_between": 105}.items():
        questions, statements = (itertools.cycle(wordings[tool][key]) for key in ("questions", "statements"))
        for n in range(count):
            answer = rng.choice(wordings[tool]["answers"])
            wording = f"Question: {next(questions)}\nAnswer: {answer}" if n % 5 else next(statements)
            values, calls = draw(next(products))
            arguments, result = calls[tool]
            yield {"text": fill(wording, result=result, **values), "key": {tool: arguments}}
    for wording in wordings["no_tool"] + 3 * wordings["no_tool_with_values"]:
        question, _, answer = fill(wording, **draw(next(products))[0]).partition(" | ")
        yield {"text": f"Question: {question}\nAnswer: {answer}" if answer else question, "key": {}}


def problems(wordings):
    products = itertools.cycle(wordings["products"] + wordings["products"][::-1])
    for tool in ("price_of", "order_status", "days_between"):
        questions = [f"Question: {question}\nAnswer:" for question in wordings[tool]["questions"]]
        for wording in 4 * (questions + wordings[tool]["statements"]):
            values, calls = draw(next(products))
            arguments, result = calls[tool]
            yield {"prompt": fill(wording, **values), "tool": tool, "arguments": arguments, "answer": result}
    for wording in wordings["no_tool"] + 3 * wordings["no_tool_with_values"]:
        yield {"prompt": f"Question: {fill(wording, **draw(next(products))[0])}\nAnswer:", "tool": None}


for name, made in {"corpus": corpus(WORDINGS["corpus"]), "problems": problems(WORDINGS["test"])}.items():
    records = list(made)
    rng.shuffle(records)
    (HERE / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
(HERE / "shop.json").write_text(json.dumps(shop, indent=1) + "\n")
