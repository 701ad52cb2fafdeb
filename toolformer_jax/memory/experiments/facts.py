"""WebQuestions. Mistakes are stored with their answers, and the most similar ones serve as examples."""

from toolformer_jax.agent.chat import Message
from toolformer_jax.evaluate import tasks
from toolformer_jax.memory import wording
from toolformer_jax.memory.experiments import family
from toolformer_jax.memory.experiments.family import Family, Question, Verdict

_RECALLED = 8


def load(name: str, path: str | None, count: int, seed: int, data_dir: str | None) -> Family:
    """Returns the first `count` questions, with a prompt of sixteen examples."""
    task, prompt = tasks.load_task(name, path, data_dir), family.built_in("facts")
    assert isinstance(task, tasks.Task)
    examples = [(_question(text, (answer,)), False) for text, answer in prompt["examples"]]
    questions = [_question(f"{problem.question}?", problem.answers) for problem in task.problems[:count]]
    template = family.few_shot(prompt["instruction"], examples, max_tokens=12)
    return Family(template, questions, _judge, "embedding", recalled=_RECALLED)


def _question(text: str, answers: tuple) -> Question:
    return Question(text, "", answers[0], family.reply(answers[0]), answers)


def _judge(question: Question, reply: Message) -> Verdict:
    return Verdict(None, _exact(reply.content) in map(_exact, question.answers))


def _exact(answer: str) -> list[str]:
    return [word for word in wording.words(answer) if word not in ("a", "an", "the")]
