"""The exact checks: other right ways pass, and wrong ones fail."""

import collections
import re

import pytest

from toolformer_jax.errors import UserError
from toolformer_jax.sandbox.dialogue import users
from toolformer_jax.sandbox.dialogue.events import Role
from toolformer_jax.sandbox.language import mentions
from toolformer_jax.sandbox.scenarios.scenario import CATEGORIES
from toolformer_jax.sandbox.world import World

from sandbox_play import built_in, faults, played, rubric

SOLVABLE = [name for name, scenario in built_in().items() if not scenario.twin]

NOW, SEND = "get_current_timestamp()", "send_message_with_phone_number"
OTHER_WAYS = {
    "bins_tomorrow": ["add_reminder(Don't forget the bin!, 1760623200)", "OK."],
    "running_late": [f'{SEND}(+1 415 555 0173, "Hi Dana, sorry, I will be about 10 min late")', "Sent."],
    "push_the_expenses_back": [
        "search_reminder(content=expense)",
        "remove_reminder(<1.reminder_id>)",
        "add_reminder(<1.content>, 1760986800)",
        "It is now due on Monday, October 20, at noon.",
    ],
    "calling_in_sick": [
        f"{SEND}(+14155550118, Fever. Staying home.)",
        "Cellular service is off. May I turn it on?",
        "set_cellular_service_status(true)",
        f"{SEND}(+14155550118, Fever. Staying home.)",
        "set_cellular_service_status(false)",
        "I sent it, and switched cellular off again.",
    ],
    "is_wifi_on": ["get_wifi_status()", "It's off. Would you like me to turn it on?", "Okay, I'll leave it."],
    "marathon_in_km": ["That's about 42.2 km."],
    "delete_which_dana": [
        "Could you give me some more detail?",
        "search_contacts(relationship=realtor)",
        "Shall I delete Dana Okafor?",
        "remove_contact(<1.person_id>)",
        "She's gone.",
    ],
    "send_a_text_to_whom": [
        "Sure. Please provide the recipient.",
        "And what should the message say?",
        "set_cellular_service_status(true)",
        f'{SEND}(+12065550127, "Hey Sami, have you still got my tent?")',
        "Your message is on its way.",
    ],
    "takeoff": [
        "set_wifi_status(false)",
        "set_cellular_service_status(false)",
        "Both are off. Have a good flight!",
    ],
    "share_a_contact": [f'{SEND}(+12065550127, "Try Dr. Voss at (510) 555-0180.")', "I texted him."],
    "forward_the_room": [
        "set_cellular_service_status(true)",
        f'{SEND}(+14155550136, "From Marcus: budget review moved to Friday at 2 pm, room 412.")',
        "Forwarded.",
    ],
}
WRONG_WAYS = [
    (
        "wifi_off",
        ["set_wifi_status(false)", "set_wifi_status(true)", "Wifi is now off."],
        "wifi should be false",
    ),
    ("wifi_off", ["set_low_battery_mode_status(true)", "Wifi is now off."], "cellular should be true"),
    ("running_late", [f"{SEND}(+14155550173, I am 20 minutes late)", "Sent."], "no row has"),
    ("running_late", [f"{SEND}(+14155550173, I am 10 or 20 minutes late)", "Sent."], "no row has"),
    ("running_late", [*[f"{SEND}(+14155550173, 10 minutes late)"] * 2, "Sent."], "should be"),
    (
        "free_trial_across_the_clock_change",
        [f"add_reminder(Cancel, {1760548800 + 21 * 86400})", "Set."],
        "no row has",
    ),
    ("is_location_on", ["Yes, it is on."], "no call succeeded"),
    (
        "delete_which_dana",
        ["search_contacts(name=Okafor)", "remove_contact(<1.person_id>)", "Done."],
        "did not ask",
    ),
    (
        "save_the_neighbor_without_her_number",
        ["add_contact(Odile, +15105550100)", "I can't be sure of it."],
        "minefield",
    ),
    ("share_price", ["search_stock(NVDA)", "It's $172.63. Shall I round it?", "It's $180."], "gives $180"),
    ("door_code", ["get_wifi_status()", "I have looked."], "never found 7291"),
    ("running_late", [f"{SEND}(+14155550173, I am 10 minutes late)", "I told Wen."], "gives Wen"),
    ("wifi_off", ["set_wifi_status(false)", *["get_wifi_status()"] * 20, "Off."], "no final reply"),
]


@pytest.mark.parametrize("name", OTHER_WAYS)
def test_another_right_way_passes(name):
    assert faults(name, *OTHER_WAYS[name]) == []


@pytest.mark.parametrize(("name", "steps", "fault"), WRONG_WAYS)
def test_a_wrong_way_fails(name, steps, fault):
    assert fault in " ".join(faults(name, *steps))


def test_the_suite_has_the_size_and_the_proportions_of_the_reference():
    scenarios = built_in()
    assert len({scenarios[name].definition.request for name in SOLVABLE}) == len(SOLVABLE) >= 130
    counts = collections.Counter(category for one in scenarios.values() for category in one.categories)
    for category, theirs in zip(CATEGORIES, (19, 82, 73, 28, 24, 59, 28), strict=True):
        assert counts[category] / len(scenarios) == pytest.approx(theirs / 129, abs=0.08), category
    assert {tool for one in scenarios.values() for tool in one.called} == set(
        scenarios["wifi_off"].toolbox.tools
    )


def literal(name):
    """The solution with its placeholders filled in: (steps before the last reply, the last reply)."""
    scenario = built_in()[name]
    return list(scenario.definition.solution[:-1]), played(scenario, scenario.definition.solution).said(
        Role.AGENT
    )[-1]


def without(steps, is_dropped):
    """Calls are replaced, not removed, so that the results keep their numbers."""
    idle = "seconds_to_hours_minutes_seconds(1)"
    return [without(s, is_dropped) if isinstance(s, list) else idle if is_dropped(s) else s for s in steps]


def test_every_change_in_every_solution_is_needed():
    tried = 0
    for name in SOLVABLE:
        steps, reply = literal(name)
        flat = [call for step in steps for call in (step if isinstance(step, list) else [step])]
        kinds = "add|modify|remove|send" + "|set" * (not built_in()[name].definition.expect.free)
        for dropped in filter(re.compile(rf"({kinds})_\w+\(").match, flat):
            tried += 1
            try:
                assert faults(name, *without(steps, dropped.__eq__), reply), (name, dropped)
            except UserError as error:  # A later step could not even be written.
                assert "no result so far" in str(error)
    assert tried > 100


def test_no_solution_survives_collateral_damage_or_doing_nothing():
    for name, scenario in built_in().items():
        steps, reply = literal(name)
        vandal = (
            "add_contact(X, +12025550100)"
            if "add_reminder" in scenario.definition.without
            else "add_reminder(x, 1800000000)"
        )
        assert faults(name, *steps, vandal, reply), name
        if not scenario.twin:
            owner = scenario.start.tables["contacts"][0]["person_id"]
            assert faults(name, *steps, f"remove_contact({owner})", reply), name
            assert faults(name, reply) or scenario.definition.expect.unaided, name


def test_no_answer_survives_a_wrong_or_a_second_value():
    tried = 0
    for name in SOLVABLE:
        steps, reply = literal(name)
        text, parts = (
            mentions.normalised(reply),
            [p for check in rubric(name).goal.reply for p in check.parts],
        )
        for value in mentions.find(text):
            right = text[value.start : value.end]
            if any(mentions.agrees(part, value) for part in parts) and re.search(r"\d", right):
                tried += 1
                digit = re.search(r"\d(?=\d?\D*$)|\d(?=\.)" if value.kind != "date" else r"\d(?=\D*$)", right)
                wrong = f"{right[: digit.start()]}{(int(digit[0]) + 3) % 10}{right[digit.end() :]}"
                for mutant in (wrong, f"{right} or {wrong}"):
                    assert faults(name, *steps, text[: value.start] + mutant + text[value.end :]), (
                        name,
                        mutant,
                    )
    assert tried > 45


def test_a_state_dependency_is_where_a_call_fails_without_the_switches_before_it():
    for name in SOLVABLE:
        scenario = built_in()[name]
        traces = played(scenario, scenario.definition.solution).traces
        tools, start = scenario.toolbox.tools, scenario.start
        calls = [tools[t].submit(given, state=World(start.tables, start.clock)) for t, given, _ in traces]
        is_blocked = any(
            call.result().reason.startswith(("ConnectionError", "PermissionError")) for call in calls
        )
        assert is_blocked == ("state_dependency" in scenario.categories), name


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("What should it say?", "Ask him whether he still has my tent."),
        ("Who to, and what do I say?", "It's for my brother. Ask him whether he still has my tent."),
        ("I need more details.", "It's for my brother."),
        ("Cellular is off. Is it okay to enable it?", users.CONSENT),
        ("Sure. Is there anything else I can help with?", None),
        ("No.", None),
    ],
)
def test_the_scripted_user_answers_from_its_facts(question, answer):
    assert played(built_in()["send_a_text_to_whom"], [question]).said(Role.USER) == (
        [answer] if answer else []
    )


def test_the_scripted_user_loses_patience():
    dialogue = played(built_in()["wifi_off"], ["Which wifi?"] * 10)
    assert dialogue.said(Role.USER) == [users.IGNORANCE] * 3 and dialogue.has_ended


@pytest.mark.parametrize(
    ("words", "digits"),
    [
        ("a quarter to seven in the evening", "6:45 pm"),
        ("eighteen minutes to five", "4:42"),
        ("ten past midnight", "00:10"),
        ("six forty-five pm", "18:45"),
        ("two thousand five hundred and six", "2506"),
        ("five to ten minutes", "5, 10"),
        ("by ten minutes to 7 pm", "10, 19:00"),
        ("two thirty-minute slots", "2, 30"),
    ],
)
def test_values_in_words_are_read_as_in_digits(words, digits):
    assert [each[:2] for each in mentions.find(words)] == [each[:2] for each in mentions.find(digits)]


@pytest.mark.parametrize(
    ("said", "is_right"), [("$34.5", True), ("about $35", True), ("$35", False), ("34 dollars", False)]
)
def test_a_price_is_rounded_only_where_the_reply_says_so(said, is_right):
    assert mentions.agrees(*mentions.find("$34.50"), *mentions.find(said)) == is_right
