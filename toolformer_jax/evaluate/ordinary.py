"""Text and prompts that need no tool, on which every run measures the harm that it did."""

from collections.abc import Iterable
from pathlib import Path

from toolformer_jax.data import files, records
from toolformer_jax.evaluate.problems import ExpectedCall, Problem, Protocol, Task, TextTask

TEXT, PROMPTS = "ordinary_text", "ordinary_prompts"

_SHIPPED = Path(__file__).with_suffix(".yaml")
_FIELDS = ("prompt", "question", "text")


def text() -> TextTask:
    """Returns the shipped prose."""
    return TextTask(TEXT, files.read_yaml(_SHIPPED)[TEXT])


def prompts(sources: Iterable[Path] | None = None) -> Task:
    """Returns the prompts in the files, or the shipped ones, as problems that expect no call."""
    if sources is None:
        found = files.read_yaml(_SHIPPED)[PROMPTS]
    else:
        found = [r.text(*_FIELDS).rstrip() for file in sources for r in records.read_records(file, _FIELDS)]
    # As a passage, a prompt is cut to fit the model.
    problems = [Problem(prompt, (), passage=prompt, expected=ExpectedCall()) for prompt in found if prompt]
    return Task(PROMPTS, problems, len(found) - len(problems), Protocol(own=True))
