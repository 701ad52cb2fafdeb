"""Compares the calls that a run has kept with the corpus's key: `python check_annotation.py runs/recipe`."""

import collections
import json
import sys
from pathlib import Path

import toolformer_jax as tj

run = Path(sys.argv[1])
recipe = tj.load_recipe(run / "config.yaml")
tools = {name: tj.find_tool(name, settings) for name, settings in recipe.tools.items()}
keys = [json.loads(line)["key"] for line in Path(recipe.corpus.path).read_text().splitlines()]
wanted, kept, right = collections.Counter(name for key in keys for name in key), [], set()
for document in tj.RunFolder(run).documents("annotated"):
    for call in document.calls:
        validate, key = tools[call.tool].signature.validate, keys[document.number].get(call.tool)
        kept.append(call.tool)
        if key and str(validate(call.input)).lower() == str(validate(key)).lower():
            right.add((call.tool, document.number))
        else:
            print("wrong:", repr(tj.calls.insert(document.text, [call])))
for name in tools:
    count = sum(tool == name for tool, _ in right)
    print(f"{name}: precision {count}/{kept.count(name)}, recall {count}/{wanted[name]}")
