"""Memory for tool use. The understanding is the operation of a calculator call, the answer its result."""

import contextlib
import itertools
import json
import random
import re
from typing import Any

from toolformer_jax.agent.chat import Message, Request, ToolCall
from toolformer_jax.data.numbers import NUMBER
from toolformer_jax.evaluate import metrics, tasks
from toolformer_jax.memory import particulars
from toolformer_jax.memory.experiments import family
from toolformer_jax.memory.experiments.family import Family, Question, Verdict
from toolformer_jax.tools import arithmetic
from toolformer_jax.tools.calculator import CALCULATOR


def load(name: str, path: str | None, count: int, seed: int, data_dir: str | None) -> Family:
    """Returns, shuffled, the problems that one operation on two of their numbers solves."""
    task, cues = tasks.load_task(name.removeprefix("tools-"), path, data_dir), family.built_in("cues")
    assert isinstance(task, tasks.Task)
    answers = {problem.question: float(problem.answers[0]) for problem in task.problems}
    questions = [question for text in answers if (question := _question(text, answers[text], cues))]
    random.Random(seed).shuffle(questions)
    return Family(Request([], [CALCULATOR.signature.schema()], 48), questions[:count], _judge, "edit")


def _question(text: str, answer: float, cues: dict[str, Any]) -> Question | None:
    solving = {
        operator: f"{a} {operator} {b}"
        for a, b in itertools.permutations(re.findall(NUMBER, text), 2)
        for operator in cues
        if _yields(f"{a} {operator} {b}", answer)
    }
    if len(solving) != 1:
        return None
    [(operator, expression)] = solving.items()
    name, present = cues[operator]["name"], set(particulars.phrases(text))
    phrase = next((cue for cue in cues[operator]["phrases"] if tuple(cue.split()) in present), None)
    feedback = f"'{phrase}' means {name}." if phrase else f"This means {name}."
    call = ToolCall("example00", CALCULATOR.name, json.dumps({"expression": expression}))
    solution = Message("assistant", "", (call,)), Message("tool", f"{answer:g}", call_id=call.id)
    return Question(
        text, name, feedback, (*solution, Message("assistant", f"{answer:g}.")), (answer, operator)
    )


def _yields(expression: str, answer: float) -> bool:
    result = arithmetic.calculate(expression)
    return metrics.is_correct(None if result is None else float(result), answer)


def _judge(question: Question, reply: Message) -> Verdict:
    answer, operator = question.answers
    expression = ""
    with contextlib.suppress(LookupError, TypeError, ValueError):
        if reply.calls[0].name == CALCULATOR.name:
            expression = str(json.loads(reply.calls[0].arguments)["expression"])
    return Verdict(re.findall(r"[-+*/]", expression) == [operator], _yields(expression, answer))
