"""Writes the built-in chat logs, from model-written wordings. The look-ups behind them are left out."""

import datetime
import json
import random
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
LOGS = ROOT / "toolformer_jax/data/ferry_logs.jsonl"
TOOLS = runpy.run_path(str(ROOT / "configs/ferries.py"))

WORDINGS = {
    "sailing": [
        "Is there a ferry from {origin} to {destination} on {when}?",
        "I need to get to {destination} from {origin} on {when}.",
        "When does the boat from {origin} to {destination} leave on {when}?",
        "{origin} to {destination} on {when}, please.",
        "On {when} I'm travelling from {origin} to {destination}. What have you got?",
        "How much is a crossing to {destination} from {origin} on {when}?",
    ],
    "no day": [
        "I'd like a ferry from {origin} to {destination}.",
        "Can I sail to {destination} from {origin}?",
    ],
    "which day": ["Which day would you like to travel?", "Of course. On what date?"],
    "day": ["On {when}.", "{when}, please.", "Let's say {when}."],
    "departure": [
        "There is a sailing at {departs}, and the fare is £{fare}.",
        "The ferry leaves at {departs}. A ticket costs £{fare}.",
        "You can take the {departs} boat, for £{fare}.",
    ],
    "booking": [
        "Could you check booking {reference}?",
        "What's the status of {reference}?",
        "My reference is {reference}. Has it gone through?",
        "Hi, any news on my booking {reference}?",
    ],
    "no reference": ["Can you check my booking?", "I'd like to know if my reservation is all right."],
    "which reference": ["Certainly. What is the reference?", "Could you give me its reference?"],
    "reference": ["It's {reference}.", "{reference}", "The email says {reference}."],
    "status": [
        "That booking is {status}.",
        "I have it here as {status}.",
        "Booking {reference} is {status}.",
    ],
    "weather": [
        "What's the weather like in {port}?",
        "Is it windy at {port}?",
        "How are conditions at {port} harbour?",
        "Will I need a coat in {port}?",
    ],
    "forecast": [
        "The wind at {port} is {knots} knots, and it is {degrees} degrees.",
        "It's {degrees} degrees there, with a wind of {knots} knots.",
    ],
}
NO_LOOK_UP = [
    ("Can I bring my dog?", "Yes, dogs are welcome on the open deck."),
    ("Do you take bicycles?", "We do, and they travel free."),
    ("Is there a café on board?", "There is one on every boat."),
    ("Hello!", "Hello! How can I help?"),
    ("Is the boat accessible by wheelchair?", "Yes, there is a ramp and a lift."),
    ("Do I need to print my ticket?", "No, you can show it on your phone."),
    ("Can I pay by card?", "Yes, we take all the usual cards."),
]
ENDINGS = [
    ("Thanks!", "You're welcome."),
    ("Great, that's all.", "Have a good trip."),
    ("Thank you.", "Any time."),
]

Exchange = tuple[str, dict[str, Any] | None, str]  # The user's words, the look-up if any, and the reply.


def request(rng: random.Random, today: datetime.date) -> Iterator[Exchange]:
    """Yields the exchanges in which the staff deal with one request."""
    origin, destination = rng.sample(TOOLS["PORTS"], 2)
    day, reference = today + datetime.timedelta(rng.randint(1, 60)), f"FB{rng.randint(1000, 9999)}"
    values = {"origin": origin, "destination": destination, "port": origin, "reference": reference}
    values["when"] = rng.choice([f"{day:%B} {day.day}", f"{day.day} {day:%B}"])
    values |= TOOLS["find_sailing"](origin, destination, day) | TOOLS["harbour_weather"](origin)
    values["status"] = TOOLS["booking_status"](reference)

    def say(kind: str) -> str:
        return rng.choice(WORDINGS[kind]).format(**values)

    kind, is_whole = (
        rng.choices(["sailing", "booking", "weather", "other"], [4, 3, 2, 2])[0],
        rng.random() < 0.7,
    )
    if kind == "sailing":
        call = {"find_sailing": {"origin": origin, "destination": destination, "day": str(day)}}
        yield from [] if is_whole else [(say("no day"), None, say("which day"))]
        yield say("sailing" if is_whole else "day"), call, say("departure")
    elif kind == "booking":
        yield from [] if is_whole else [(say("no reference"), None, say("which reference"))]
        yield (
            say("booking" if is_whole else "reference"),
            {"booking_status": {"reference": reference}},
            say("status"),
        )
    elif kind == "weather":
        yield say("weather"), {"harbour_weather": {"port": origin}}, say("forecast")
    else:
        question, answer = rng.choice(NO_LOOK_UP)
        yield question, None, answer


def conversations(count: int = 200) -> Iterator[tuple[datetime.date, list[Exchange]]]:
    """Yields the date and the exchanges of each conversation."""
    rng = random.Random(0)
    for _ in range(count):
        today = datetime.date(2024, 1, 1) + datetime.timedelta(rng.randrange(3 * 365))
        exchanges = [each for _ in range(rng.choice([1, 1, 2])) for each in request(rng, today)]
        thanks, farewell = rng.choice(ENDINGS)
        yield today, exchanges + [(thanks, None, farewell)] * (rng.random() < 0.3)


def lines() -> Iterator[str]:
    """Yields the lines of the logs."""
    for today, exchanges in conversations():
        said = (pair for asked, _, reply in exchanges for pair in (("user", asked), ("assistant", reply)))
        messages = [{"role": role, "content": content} for role, content in said]
        yield json.dumps({"date": str(today), "messages": messages}) + "\n"


if __name__ == "__main__":
    LOGS.write_text("".join(lines()))
