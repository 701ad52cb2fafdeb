"""Judging a model on each of the assistant's turns."""

from logs import Scripted, chat, logged, weather

import toolformer_jax as api
from toolformer_jax.agent import transcripts
from toolformer_jax.agent.chat import Request
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.evaluate import turns

from conftest import load


def test_turns_are_judged_with_labels_and_without():
    tools = [api.as_tool(weather, read_only=True, timeout=None)]
    model = Scripted(
        {"Oslo": ("weather", {"city": "Oslo", "day": "2019-03-01"}), "Rome": ("weather", {"city": "Lisbon"})}
    )
    said = [("Oslo", "It is 41."), ("Rome", "It is 33."), ("Paris", "It is 57.")]
    plain = [chat(f"In {city}?", reply) for city, reply in said] + [chat("I love Oslo", "Good", "Bye", "Bye")]
    labelled = [
        Conversation([c.messages[0], *logged("weather", {"city": city}, "1"), c.messages[1]])
        for c, (city, _) in zip(plain, said, strict=False)
    ]

    def verdicts(logs):
        found = api.evaluate_task(api.Assistant(model, tools), turns.conversation_task("a", logs))
        return [item["verdict"] for item in found.items], found.summary["right_turns"]["rate"]

    assert verdicts(labelled + plain[3:]) == (
        ["right", "wrong_arguments", "missed", "needless", "quiet"],
        0.4,
    )
    assert verdicts(plain) == (["explained", "unexplained", "unexplained", "needless", "quiet"], 0.4)


def test_labelled_turns_are_asked_at_once_and_answered_as_one_by_one(chat_base, monkeypatch):
    model, tools = LocalModel(load(chat_base)), [api.as_tool(weather)]
    logs = [chat(*(f"Say {n * turn} to {n}." for turn in range(6))) for n in range(7)]
    alone = [
        model.answer([Request(transcripts.read(each)[0][:n], [tools[0].schema()], 4)])[0].message.content
        for each in logs
        for n in (1, 3, 5)
    ]
    monkeypatch.setattr(model.scheduler, "decode", None)
    items = turns.evaluate(model, tools, turns.ConversationTask("a", logs, True, 4)).items
    assert [(item["conversation"], item["output"]) for item in items] == [
        (n // 3, x) for n, x in enumerate(alone)
    ]
