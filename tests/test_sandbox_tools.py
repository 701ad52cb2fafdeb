"""The world's tools, the variants in which they are offered, and calls made together."""

import itertools
import json
import random

import pytest

from toolformer_jax.agent.chat import ToolCall
from toolformer_jax.sandbox.dialogue import environment
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Dialogue, Event, Role
from toolformer_jax.sandbox.tools.toolbox import VARIANTS, user_offer
from toolformer_jax.tools.monitor import FaultMonitor

from sandbox_play import built_in, played

NOW = 1760548800  # 2025-10-15 17:20 UTC.


@pytest.fixture(scope="module")
def scenario():
    return built_in()["wifi_off"]


def results(scenario, *steps):
    dialogue = played(scenario, [*steps, "ok"])
    answers = [m for m in dialogue.played if (m.sender, m.recipient) == (Role.ENVIRONMENT, Role.AGENT)]
    return [m.trace.result if m.trace else m.content for m in answers]


def raw(scenario, *calls, variant="all_tools"):
    dialogue = (episode := Episode.begin(scenario, variant)).dialogue
    for n, (name, arguments) in enumerate(calls):
        dialogue.post(Event(Role.AGENT, Role.ENVIRONMENT, "", ToolCall(str(n), name, arguments)))
    environment.answer(episode, episode.offer.tools, FaultMonitor())
    return dialogue


def test_there_are_34_tools_and_every_argument_is_described(scenario):
    schemas = [schema["function"] for schema in scenario.offer("all_tools").schemas + user_offer().schemas]
    assert len(schemas) == 34
    arguments = [one for schema in schemas for one in schema["parameters"]["properties"].values()]
    assert all(one["description"] for one in schemas + arguments)
    assert all(one["type"] in ("string", "number", "integer", "boolean") for one in arguments)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("get_current_timestamp()", NOW),
        ("datetime_info_to_timestamp(2025, 10, 15, 10, 20, 0)", NOW),
        (f"shift_timestamp({NOW}, weeks=3)", NOW + 21 * 86400 + 3600),  # The clocks go back in between.
        (f"timestamp_diff({NOW}, {NOW - 1})", {"days": -1, "seconds": 86399}),
        ("seconds_to_hours_minutes_seconds(90061)", {"hour": 25, "minute": 1, "second": 1}),
        ("unit_conversion(100, Celsius, Fahrenheit)", 212),
        ("unit_conversion(1, mile, km)", 1.609344),
        ("unit_conversion(128, Fluid Ounces, gallon)", 1),
        ("unit_conversion(1, m^2, cm**2)", 10000),
        ("calculate_lat_lon_distance(0, 0, 90, 0)", 10001.965729),  # The WGS 84 quarter meridian.
        ("search_holiday(thanksgiving)", 1764230400),
        ("search_holiday(Independence Day, 2030)", 1909378800),
        ("search_holiday(Festivus)", None),
        ("search_lat_lon(0, 0)", None),
        ("search_stock(Umbrella Corporation)", None),
        ("search_location_around_lat_lon(zeppelin hangar)", []),
        ("convert_currency(88, eur, USD)", 100),
        ("search_contacts(name=Dana, relationship=friend)", []),
    ],
)
def test_results(scenario, step, expected):
    assert results(scenario, step) == [expected]


@pytest.mark.parametrize(
    ("steps", "error"),
    [
        (["set_wifi_status(true)"], "ValueError"),
        (["set_low_battery_mode_status(true)", "set_wifi_status(true)"], "PermissionError"),
        (["set_low_battery_mode_status(true)", "get_current_location()"], "PermissionError"),
        (["set_low_battery_mode_status(true)", "search_weather_around_lat_lon()"], "PermissionError"),
        (["set_low_battery_mode_status(true)", "search_weather_around_lat_lon(0, 1, 1)"], "ConnectionError"),
        (
            ["set_low_battery_mode_status(true)", "set_low_battery_mode_status(false)", "search_stock(KO)"],
            "ConnectionError",
        ),
        (["set_wifi_status(false)", "search_holiday(Christmas)"], "ConnectionError"),
        (
            ["set_cellular_service_status(false)", "send_message_with_phone_number(+12025550100, a)"],
            "ConnectionError",
        ),
        (
            [
                "search_contacts(is_self=true)",
                "remove_contact(<1.person_id>)",
                "send_message_with_phone_number(+12025550100, a)",
            ],
            "NoDataError",
        ),
        (["add_contact(A, 2025550100)"], "NumberParseException"),
        (["add_contact(A, +12025550100, is_self=true)"], "DuplicateError"),
        (["search_contacts(name=Wen)", "modify_contact(<1.person_id>, is_self=true)"], "DuplicateError"),
        (["search_contacts(name=Wen)", "modify_contact(<1.person_id>)"], "ValueError"),
        (["modify_reminder(r0, content=a)"], "NoDataError"),
        (["remove_contact(nobody)"], "NoDataError"),
        (["search_messages()"], "ValueError"),
        ([f"add_reminder(a, {NOW}000)"], "ValueError"),
        ([f"add_reminder(a, {NOW}, 91, 0)"], "ValueError"),
        (["search_reminder(creation_timestamp_lowerbound=0)"], "ValueError"),
        (["search_weather_around_lat_lon(-1)"], "ValueError"),
        (["search_weather_around_lat_lon(latitude=3)"], "ValueError"),
        (["convert_currency(1, dollars, EUR)"], "ValueError"),
        (["unit_conversion(1, mile, kilogram)"], "DimensionalityError"),
        (["unit_conversion(1, m**9**9**9, m)"], "ValueError"),
    ],
)
def test_errors(scenario, steps, error):
    assert results(scenario, *steps)[-1].startswith(f"{error}: ")


def test_searches(scenario):
    found = results(
        scenario,
        "search_contacts(name=haddad)",
        "search_contacts(phone_number=+1 (415) 555-0173)",
        "search_reminder(reminder_timestamp_lowerbound=1760574600, reminder_timestamp_upperbound=1760574600)",
        "search_messages(content=DOOR-CODE)",
        "search_location_around_lat_lon(coffee)",
    )
    assert [row["name"] for row in found[0] + found[1]] == [
        "Noor Haddad",
        "Lucia Haddad",
        "Sami Haddad",
        "Dana Whitfield",
    ]
    assert [row["content"] for row in found[2]] == ["Pick up dry cleaning"]
    assert "7291" in found[3][0]["content"]
    assert [row["name"] for row in found[4]] == [
        "Little Wren",
        "Third Rail Roasters",
        "Fog Cutter",
        "Drizzle Coffee",
    ]


def test_history_is_kept_and_survives_saving(scenario):
    steps = [
        "search_contacts(name=Dana)",
        "modify_contact(<1.person_id>, name=D)",
        "modify_contact(<1.person_id>, is_self=true)",
    ]
    dialogue = played(scenario, [*steps, "send_message_with_phone_number(<1.phone_number>, hi)", "ok"])
    assert [tables["contacts"][-1]["name"] for tables in dialogue.worlds[3:8]] == ["Elias Voss"] * 2 + [
        "D"
    ] * 3
    assert (
        dialogue.worlds[-1]["messages"][-1]["recipient_person_id"]
        == dialogue.traces[0].result[0]["person_id"]
    )
    saved = json.loads(json.dumps(dialogue.to_json()))
    assert Dialogue.from_json(saved, dialogue.opening, scenario.start.tables) == dialogue


@pytest.mark.parametrize(
    ("name", "arguments", "start"),
    [
        ("set_wifi_statuss", "{}", "NameError: There is no tool 'set_wifi_statuss'; did you mean"),
        ("end_conversation", "{}", "NameError"),
        ("__import__('os').system", "{}", "NameError"),
        ("set_wifi_status", "{on: False}", "ValueError: The arguments are not a JSON object"),
        ("set_wifi_status", "[false]", "ValueError"),
        ("set_wifi_status", "[" * 100_000, "ValueError"),
        ("add_reminder", '{"content": "a", "reminder_timestamp": NaN}', "ValueError"),
        ("add_reminder", '{"content": "a", "reminder_timestamp": 1e999}', "TypeError"),
        ("set_wifi_status", '{"on": "false"}', "TypeError"),
        ("set_wifi_status", '{"on": false, "world": 1}', "TypeError"),
        ("shift_timestamp", f'{{"timestamp": {NOW}, "days": {10**30}}}', "OverflowError"),
    ],
    ids=range(11),
)
def test_a_bad_call_is_answered_and_changes_nothing(scenario, name, arguments, start):
    dialogue = raw(scenario, (name, arguments))
    assert dialogue.events[-1].content.startswith(start)
    assert dialogue.events[-1].trace is None and dialogue.worlds[-1] == scenario.start.tables


def test_variants():
    scenario = built_in()["running_late"]
    shown = {v: {s["function"]["name"]: s["function"] for s in scenario.offer(v).schemas} for v in VARIANTS}
    assert [len(tools) for tools in shown.values()] == [2, 5, 12, 33, 5, 5, 5, 5]
    assert {"search_messages", "add_contact", "modify_contact", "remove_contact"} < set(
        shown["distractors_10"]
    )
    assert {"contacts_3", "messaging_1", "messaging_0"} < set(shown["scrambled_names"])

    def parts(variant):
        tools = shown[variant].values()
        arguments = [one for tool in tools for one in tool["parameters"]["properties"].values()]
        return [
            any(one.get(key) for one in group)
            for group, key in ((tools, "description"), (arguments, "description"), (arguments, "type"))
        ]

    assert [parts(variant) for variant in list(VARIANTS)[4:]] == [[1, 1, 1], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    assert raw(scenario, ("search_contacts", '{"name": 3}'), variant="no_argument_types").traces == []
    error = raw(scenario, ("contacts_3", '{"nom": 3}'), variant="scrambled_names").events[-1].content
    assert error.startswith("TypeError: contacts_3 has no") and "search" not in error
    assert "search_contacts" not in built_in()["running_late_without_contacts"].offer("all_tools").tools


def test_a_batch_ends_as_trying_every_order_would(scenario):
    wen, draw = scenario.start.tables["contacts"][7]["person_id"], random.Random(0)
    pool = [
        ("set_wifi_status", {"on": False}),
        ("set_low_battery_mode_status", {"on": True}),
        ("search_stock", {"query": "KO"}),
        ("remove_contact", {"person_id": wen}),
        ("modify_contact", {"person_id": wen, "name": "W"}),
        ("get_wifi_status", {}),
        *[("send_message_with_phone_number", {"phone_number": "+12025550100", "content": "a"})] * 2,
        *[("add_contact", {"name": "A", "phone_number": "+12025550100"})] * 2,
    ]
    races, tools = 0, scenario.offer("all_tools").tools
    for _ in range(80):
        calls = [(name, json.dumps(arguments)) for name, arguments in draw.sample(pool, 4)]

        def successes(order, calls=calls):
            dialogue = (episode := Episode.begin(scenario)).dialogue
            for n in order:
                dialogue.post(Event(Role.AGENT, Role.ENVIRONMENT, "", ToolCall("", *calls[n])))
                environment.answer(episode, tools, FaultMonitor())
            return [(str(n), bool(m.trace)) for n, m in zip(order, dialogue.played[1::2], strict=True)]

        outcomes = [successes(order) for order in itertools.permutations(range(4))]
        expected = next((one for one in outcomes if not all(ok for _, ok in one)), outcomes[0])
        assert [(m.call.id, bool(m.trace)) for m in raw(scenario, *calls).played[4:]] == expected
        races += expected != outcomes[0]
    assert 10 < races < 70


def test_ten_calls_may_be_made_at_once(scenario):
    call = ("add_contact", '{"name": "A", "phone_number": "+12025550100"}')
    assert len({trace.result for trace in raw(scenario, *[call] * 10).traces}) == 10
    assert "at most 10" in raw(scenario, *[call] * 11).events[-1].content
