"""Runs in an environment of its own with `bfcl-eval`: reads cases as JSON, and prints what it makes of each.

The package imports every provider's client. None is needed here, so `pip install --no-deps` is enough.
"""

import json
import sys
from types import SimpleNamespace
from unittest import mock

for name in ("filelock", "bfcl_eval.model_handler.utils"):
    sys.modules[name] = mock.MagicMock()
sys.modules["overrides"] = SimpleNamespace(override=lambda method: method)
sys.modules["bfcl_eval.model_handler.local_inference.base_oss_handler"] = SimpleNamespace(OSSHandler=object)
sys.modules["bfcl_eval.constants.model_config"] = SimpleNamespace(
    MODEL_CONFIG_MAPPING={"granite": SimpleNamespace(underscore_to_dot=False)}
)

from bfcl_eval import utils  # noqa: E402
from bfcl_eval.constants.enums import Language  # noqa: E402
from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker  # noqa: E402
from bfcl_eval.model_handler.local_inference.granite_4 import Granite4FCHandler  # noqa: E402

HANDLER = object.__new__(Granite4FCHandler)


def judge(category, entry, truth, text):
    try:
        calls = HANDLER.decode_ast(text, None, False)
        if category == "irrelevance":
            return utils.is_empty_output(calls)
        return ast_checker(entry["function"], calls, truth, Language.PYTHON, category, "granite")["valid"]
    except (AttributeError, LookupError, TypeError, ValueError):  # What it cannot read is no call.
        return category == "irrelevance"


found = {}
for category, cases in json.load(sys.stdin).items():
    truths = [] if category == "irrelevance" else utils.load_ground_truth_entry(category)
    truths = {each["id"]: each["ground_truth"] for each in truths}
    for entry in utils.load_dataset_entry(category):
        found[entry["id"]] = {
            "prompt": HANDLER._format_prompt(entry["question"][0], entry["function"]),
            "right": [judge(category, entry, truths.get(entry["id"]), t) for t in cases.get(entry["id"], [])],
        }
print(json.dumps(found))
