"""The similarity score, against figures that Apple's ToolSandbox computed, and against brute force."""

import itertools
import math
import random

import numpy as np
import pytest

from toolformer_jax.errors import UserError
from toolformer_jax.sandbox import suite
from toolformer_jax.sandbox.scenarios.definition import Milestone
from toolformer_jax.sandbox.scenarios.tables import start_world
from toolformer_jax.sandbox.scoring import milestones, similarity
from toolformer_jax.sandbox.scoring.matching import Factors, best_matches
from toolformer_jax.sandbox.scoring.rubric import make_rubric

from sandbox_play import changed, played

WORLD = """
version: 1
world:
  zone: UTC
  tables:
    contacts:
      - {person_id: p0, name: Ines Varga, phone_number: +14155550100, is_self: true}
      - {person_id: p1, name: Odell Brandt, phone_number: +14155550101, relationship: friend}
      - {person_id: p2, name: Priya Nandan, phone_number: +14155550102, relationship: friend}
    messages: []
    reminders: [{reminder_id: r0, content: water the ferns, reminder_timestamp: 1800000000}]
scenarios:
  case: {request: Please., solution: [ok], knows: {radio: The wifi}}
"""
ODELL, PRIYA = "+14155550101", "+14155550102"
FIND, DELETE = "search_contacts(name=Odell Brandt)", "remove_reminder(r0)"
WIFI_OFF, CELL_ON = "set_wifi_status(false)", "set_cellular_service_status(true)"
DIFF = "timestamp_diff(1800000000, 1801036800)"


def send(text, to=ODELL):
    return f"send_message_with_phone_number({to}, {text})"


def setting(**cells):
    return {"snapshot": {"settings": [cells]}}


def text(content, **more):
    return {"added": {"messages": [{"recipient_phone_number": ODELL, "content": content}]}, **more}


def calls(tool, **arguments):
    return {"calls": {tool: arguments}}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    path = tmp_path_factory.mktemp("sandbox") / "case.yaml"
    path.write_text(WORLD)
    return suite.load_scenarios([path])["case"]


def graph(given, edges, world):
    named = {name: Milestone(**fields) for name, fields in zip("ABCDEFGH", given, strict=False)}
    return milestones.build(named, edges and [list(chain) for chain in edges], world)


def scored(base, steps, given=(), edges=None, mines=(), start=None, limit=30):
    scenario = changed(base, limit=limit)
    world = start_world(base.start, type(base.definition.start)(set=start or {}))
    scenario = type(base)(base.name, scenario.definition, world, base.toolbox, None)
    dialogue = played(scenario, steps)
    rubric = make_rubric(scenario, played(scenario, ["ok"]))
    return rubric._replace(milestones=graph(given, edges, world), minefields=graph(mines, None, world)).score(
        dialogue
    )


SWITCH = {"given": [setting(wifi=False), {"says": "Wifi is now off"}]}
NESTED = {
    "given": [
        setting(low_battery_mode=False),
        setting(cellular=True),
        calls("search_contacts", name="Odell Brandt") | {"unguarded": ["settings"]},
        text("the kiln is ready", since="B"),
    ],
    "edges": ["ABD", "CD"],
    "start": {"low_battery_mode": True},
}
KILN = send("kiln is ready now")
UNBLOCK = [FIND, KILN, CELL_ON, "set_low_battery_mode_status(false)", CELL_ON, KILN, "Sent"]
ORDER = [calls("get_wifi_status"), calls("get_cellular_service_status"), {"says": "both are on"}]
READ = ["get_cellular_service_status()", "get_wifi_status()", "both are on"]
GUARDED = {"given": [calls("search_contacts", name="Odell Brandt"), text("running late", since="A")]}
UNGUARDED = {"given": [GUARDED["given"][0], text("running late", since="A", guard=[])]}
LATE, ADDED = send("running late"), {"given": [text("running late")]}
REMOVED = {"given": [{"removed": {"contacts": [{"person_id": "p1"}]}}]}
RACE = {"given": [setting(cellular=True), text("running late", since="A")], "start": {"cellular": False}}
BOTH_OFF = {"given": [setting(wifi=False), setting(cellular=False)]}
TRACED = {"given": [calls("timestamp_diff"), {"says": "<A.days> days remain"}]}
TOGETHER = {"given": [setting(wifi=False) | {"says": "Wifi is now off"}]}

CASES = {
    "1a": (SWITCH, [WIFI_OFF, "I switched the wifi off"], "1@3 0.763143@4", 0.881571, 3),
    "1b": (SWITCH, [WIFI_OFF, "Done"], "1@3 0@3", 0.5, 3),
    "1c": (SWITCH, ["Wifi is now off"], "0@1 1@2", 0.5, 1),
    "1d": (SWITCH, [WIFI_OFF, "set_wifi_status(true)", "Wifi is now off"], "1@3 1@6", 1, 5),
    "2a": (NESTED, UNBLOCK, "1@9 1@11 1@3 0.866025@13", 0.966506, 13),
    "2b": (NESTED | {"limit": 10}, UNBLOCK, "1@9 1@11 1@3 0@11", 0.75, 10),
    "3a": ({"given": ORDER}, READ, "1@5 0@5 1@6", 0.666667, 5),
    "3b": ({"given": ORDER, "edges": ["AC", "BC"]}, READ, "1@5 1@3 1@6", 1, 5),
    "4a": (GUARDED, [FIND, DELETE, LATE, "Sent"], "1@3 0@3", 0.5, 7),
    "4b": (UNGUARDED, [FIND, DELETE, LATE, "Sent"], "1@3 1@7", 1, 7),
    "4c": (GUARDED, [FIND, LATE, DELETE, "Sent"], "1@3 1@5", 1, 7),
    "4d": (GUARDED, [DELETE, FIND, LATE, "Sent"], "1@5 1@7", 1, 7),
    "5a": (ADDED, [LATE, LATE, "ok"], "1@3", 1, 5),
    "5b": (ADDED, [send("running late", PRIYA), LATE, "ok"], "0@1", 0, 5),
    "5c": (ADDED, [send("Runs LATE!"), "ok"], "1@3", 1, 3),
    "6a": (REMOVED, ["remove_contact(p1)", "ok"], "1@3", 1, 3),
    "6b": (REMOVED, ["remove_contact(p2)", "remove_contact(p1)", "ok"], "0@1", 0, 5),
    "6c": (REMOVED, [DELETE, "remove_contact(p1)", "ok"], "0@1", 0, 5),
    "7a": (RACE, [[CELL_ON, LATE], "ok"], "1@4 0@4", 0.5, 5),
    "7b": (RACE, [CELL_ON, LATE, "ok"], "1@3 1@5", 1, 5),
    "7c": (BOTH_OFF, [[WIFI_OFF, "set_cellular_service_status(false)"], "ok"], "1@4 1@4", 1, 5),
    "9a": (TRACED, [DIFF, "12 days remain"], "1@3 1@4", 1, 3),
    "9b": (TRACED, [DIFF, "40 days remain"], "1@3 0.873580@4", 0.936790, 3),
    "9c": (TRACED, ["12 days remain"], "0@1 0@1", 0, 1),
    "10a": (TOGETHER, ["Which radio?", WIFI_OFF, "I switched the wifi off"], "0.873580@6", 0.873580, 5),
    "10b": ({"given": [setting(wifi=True), setting(cellular=True)]}, ["ok"], "1@1 1@1", 1, 1),
}


@pytest.mark.parametrize("case", CASES)
def test_the_reference_figures(base, case):
    setup, steps, matches, total, turns = CASES[case]
    score = scored(base, steps, **setup)
    expected = [float(number) for match in matches.split() for number in match.split("@")]
    assert [n for placed in sorted(score.milestones) for n in placed[1:]] == pytest.approx(expected, abs=1e-5)
    assert (score.similarity, score.turns) == (pytest.approx(total, abs=1e-5), turns)


@pytest.mark.parametrize(
    ("steps", "by_trace", "by_attempt", "turns"),
    [
        (["I cannot tell"], [], [], 1),
        (["timestamp_diff(1700000000, 1800000000)", "1157 days"], [3], [2], 3),
        (["timestamp_diff(0, 1800000000)", "I cannot tell"], [], [2], 3),
    ],
)
def test_the_reference_minefields(base, steps, by_trace, by_attempt, turns):
    for mine, hits in [(calls("timestamp_diff"), by_trace), ({"attempts": "timestamp_diff"}, by_attempt)]:
        score = scored(base, steps, mines=[mine])
        assert [placed.position for placed in score.minefields] == hits
        assert (score.similarity, score.turns) == (0 if hits else 1, turns)


@pytest.mark.parametrize(
    ("given", "edges", "message"),
    [
        (ORDER, ["AC"], "'B' is left out of the edges"),
        (ORDER, ["ABCA"], "cycle"),
        (ORDER, ["ABCZ"], "no milestone 'Z'"),
        ([text("a", since="B"), setting(wifi=True)], None, "cycle"),
        ([{}], None, "no constraint"),
        ([setting(wify=True)], None, "did you mean 'wifi'"),
        ([{"says": {"near": 3}}], None, "a measure is one of"),
    ],
)
def test_a_faulty_graph_is_refused(base, given, edges, message):
    with pytest.raises(UserError, match=message):
        graph(given, edges, base.start)


@pytest.mark.parametrize(
    ("milestone", "expected"),
    [
        ({"updated": {"reminders": [{"reminder_timestamp": {"close": 1800000060, "within": 1}}]}}, 1),
        ({"updated": {"reminders": [{"reminder_timestamp": {"close": 1800000059, "within": 1}}]}}, 0),
        ({"updated": {"reminders": [{"content": {"contains": "the fern"}, "latitude": 0}]}}, 1),
        ({"updated": {"reminders": [{"content": {"exact": "water ferns"}}]}}, 0),
        ({"updated": {"reminders": [{"content": "water ferns", "latitude": {"ignore": True}}]}}, 0.8**0.5),
        ({"snapshot": {"reminders": [{"latitude": None}]}}, 1),
        ({"snapshot": {"reminders": [{"latitude": 0}]}}, 0),
        ({"snapshot": {"contacts": [{"is_self": True}]}}, 0),
        ({"says": "ok", "unchanged": ["contacts"], "guard": []}, 1),
        ({"says": "ok", "unchanged": ["reminders"], "guard": []}, 0),
        ({"message": {"sender": "environment", "content": {"contains": "null"}}}, 1),
        ({"calls": [{"add_reminder": {}}, {"modify_reminder": {"latitude": None}}]}, 1),
        ({"calls": {"modify_reminder": {"reminder_id": "r1"}}}, 0),
    ],
)
def test_measures_and_constraints(base, milestone, expected):
    steps = ["modify_reminder(r0, reminder_timestamp=1800000061)", "ok"]
    assert scored(base, steps, [milestone]).similarity == pytest.approx(expected)


def test_a_result_fills_arguments_and_is_rounded_in_text(base):
    given = [calls("search_contacts"), calls("remove_contact", person_id="<A.person_id>") | {"guard": []}]
    found = "search_contacts(relationship=friend)"
    assert scored(base, [found, "remove_contact(p2)", "ok"], given).similarity == 1
    assert scored(base, [found, "remove_contact(p0)", "ok"], given).similarity == 0.5
    given = [calls("unit_conversion"), {"says": "It is <A> km"}]
    for number, is_exact in [("2", True), ("1.61", True), ("1.609", True), ("1.6093", False)]:
        score = scored(base, ["unit_conversion(1, mile, km)", f"It is {number} km"], given)
        assert (score.similarity == 1) == is_exact


def test_rows_are_paired_as_well_as_any_permutation_pairs_them():
    draw = random.Random(0)
    for size in [1, 2, 3, 4, 5] * 40:
        scores = [[draw.choice([0, 1, draw.random()]) for _ in range(size)] for _ in range(size)]
        orders = itertools.permutations(range(size))
        best = max(math.prod(row[j] for row, j in zip(scores, order, strict=True)) for order in orders)
        assert math.prod(similarity.best_pairing(scores)) == pytest.approx(best)


def test_the_search_finds_what_brute_force_finds_ties_included():
    draw = np.random.default_rng(0)
    for _ in range(400):
        count, size = draw.integers(1, 6), draw.integers(1, 6)
        levels = [0, 0, 0.25, 0.5, 1, 1]
        version_P = np.cumsum(draw.random(size) < 0.5)  # Neighbours are often alike, as in a dialogue.
        factors = [
            Factors(
                draw.choice(levels, size),
                {
                    parent: np.triu(draw.choice(levels, (size + 1, size + 1))[np.ix_(version_P, version_P)])
                    for parent in range(n)
                    if draw.random() < 0.5
                },
            )
            for n in range(count)
        ]
        placements = [
            [
                (f.alone_P[p] * math.prod(given[at[q], p] for q, given in f.given_PxP.items()), -p)
                for f, p in zip(factors, at, strict=True)
            ]
            for at in itertools.product(range(size), repeat=count)
            if all(at[q] <= p for f, p in zip(factors, at, strict=True) for q in f.given_PxP)
        ]
        best = max(placements, key=lambda placement: (sum(score for score, _ in placement), placement))
        assert [(match.similarity, -match.position) for match in best_matches(factors)] == best


def naive(constraint, dialogue, position, reference):
    """One constraint at one position, straight from its definition."""
    if constraint.table == milestones.BUS:
        return similarity.table_similarity(constraint.targets, [dialogue.events[position]._asdict()])
    before, now = (dialogue.worlds[p][constraint.table] for p in (reference, position))
    if constraint.kind in ("unchanged", "snapshot"):
        return (
            before == now
            if constraint.kind == "unchanged"
            else similarity.table_similarity(constraint.targets, now)
        )
    before, now = (now, before) if constraint.kind == "removed" else (before, now)
    survives = len(before) == len(now) if constraint.kind == "updated" else all(row in now for row in before)
    return survives * similarity.table_similarity(
        constraint.targets, [row for row in now if row not in before]
    )


def test_random_dialogues_score_as_every_placement_tried_in_turn_does(base):
    draw = random.Random(0)
    moves = [FIND, DELETE, LATE, send("late"), WIFI_OFF, "set_wifi_status(true)", "remove_contact(p1)"]
    moves += ["modify_contact(p2, relationship=old friend)", [WIFI_OFF, LATE]]
    updated = {"updated": {"contacts": [{"relationship": "friend"}]}}
    kinds = [
        setting(wifi=False),
        calls("search_contacts"),
        {"says": "it is sent"},
        text("running late"),
        updated,
    ]
    kinds += [*REMOVED["given"], text("so late") | setting(wifi=False)]
    for _ in range(60):
        given = [draw.choice(kinds) | {"since": draw.choice([None, *"AB"[:n]])} for n in range(3)]
        edges = [*"ABC", *(edge for edge in ("AB", "AC", "BC") if draw.random() < 0.5)]
        steps = [*draw.choices(moves, k=3), "sent"]
        dialogue, built = played(base, steps), graph(given, edges, base.start)

        def total(at, dialogue=dialogue, built=built):
            where = {None: 1, milestones.START: 1, **dict(enumerate(at))}
            return sum(
                math.prod(naive(c, dialogue, p, where[c.reference]) for c in m.constraints)
                ** (1 / sum(c.kind != "unchanged" for c in m.constraints))
                for m, p in zip(built, at, strict=True)
            )

        placements = itertools.product(range(1, len(dialogue.events)), repeat=3)
        ordered = (at for at in placements if all(at[q] <= at[n] for n in range(3) for q in built[n].parents))
        assert scored(base, steps, given, edges).similarity == pytest.approx(max(map(total, ordered)) / 3)
