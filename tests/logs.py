"""Small chat logs, a tool, and a scripted model, for the tests on conversations."""

import datetime
import json
import runpy
from pathlib import Path

from toolformer_jax.agent.chat import Message, Reply, ToolCall
from toolformer_jax.data.conversations import Conversation

ROOT = Path(__file__).parents[1]
FERRIES = runpy.run_path(str(ROOT / "examples/ferries/make_logs.py"))
FRIDAY = datetime.date(2019, 3, 1)


def chat(*said, date=None):
    roles = ["user", "assistant"] * len(said)
    return Conversation([{"role": r, "content": each} for r, each in zip(roles, said, strict=False)], date)


def logged(name, arguments, result, id="a"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": result, "tool_call_id": id},
    ]


def weather(city: str, day: datetime.date = FRIDAY) -> dict:
    """Gives the weather in a city."""
    return {"degrees": {"Lisbon": 20, "Oslo": 40, "Philadelphia": 60}[city] + day.day, "wind": 317}


class Scripted:
    """A chat model that makes the call which it has for the last message, if any."""

    name = "scripted"

    def __init__(self, calls):
        self.calls, self.requests = calls, []

    def answer(self, requests):
        self.requests += requests
        found = ([c for key, c in self.calls.items() if key in r.messages[-1].content] for r in requests)
        calls = (tuple(ToolCall("id", name, json.dumps(given)) for name, given in each) for each in found)
        return [Reply(Message("assistant", "" if each else "Well.", each), "stop") for each in calls]


def ferries(base, run, *more):
    tools = (f"tools.{name}.timeout=null" for name in ("find_sailing", "booking_status", "harbour_weather"))
    return [
        "--config",
        "ferries",
        f"model.name={base}",
        "model.dtype=float32",
        "model.mesh.fsdp=1",
        f"run_dir={run}",
        *tools,
        *more,
    ]
