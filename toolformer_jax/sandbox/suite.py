"""Loading scenarios, choosing among them, and proving each by playing its solution."""

import contextlib
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.data import files
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.sandbox import agents, definition, scoring, tables, users
from toolformer_jax.sandbox.bus import Role
from toolformer_jax.sandbox.play import play
from toolformer_jax.sandbox.scenario import CATEGORIES, Episode, Scenario
from toolformer_jax.sandbox.toolbox import Toolbox

BUILT_IN = Path(__file__).with_name("scenarios")


def load_scenarios(
    paths: Sequence[str | Path] = (), tools: Iterable[Callable[..., Any]] = ()
) -> dict[str, Scenario]:
    """The scenarios of YAML files or folders of them. By default, the built-in ones."""
    toolbox, scenarios = Toolbox(tools), dict[str, Scenario]()
    for path in _yaml_files(paths or [BUILT_IN]):
        file = definition.read_file(path)
        with _blamed(f"{path}: world"):
            base = tables.file_world(file.world)
        for name, given in sorted(file.scenarios.items(), key=lambda item: item[1].twin is not None):
            with _blamed(f"{path}: {name}"):
                if name in scenarios:
                    raise UserError("another file has a scenario of this name")
                twin = scenarios[given.twin] if given.twin else None
                scenarios[name] = Scenario(name, given, tables.start_world(base, given.start), toolbox, twin)
                check_known("tool", [*scenarios[name].allowed, *given.without, *given.avoid], toolbox.tools)
    return scenarios


def choose(
    scenarios: Mapping[str, Scenario], names: Sequence[str], categories: Sequence[str], sample: int | None
) -> list[Scenario]:
    """A sample is the same every time, and lies within every larger one. A twin always comes along."""
    check_known("scenario", names, scenarios)
    check_known("category", categories, CATEGORIES)
    wanted = [
        scenario
        for scenario in scenarios.values()
        if (not names or scenario.name in names)
        and (not categories or {*categories} & {*scenario.categories})
    ]
    if not wanted:
        raise UserError("no scenario is chosen")
    drawn = sorted(wanted, key=lambda scenario: random.Random(scenario.name).random())[:sample]
    chosen = {one for scenario in drawn for one in (scenario, scenario.twin)}
    return [scenario for scenario in scenarios.values() if scenario in chosen]


def prove(scenario: Scenario) -> scoring.Rubric:
    """How a scenario is scored. Refuses one whose own solution does not get full marks."""
    with _blamed(f"scenario {scenario.name}"):
        episode = Episode(scenario, "plain", 0, scenario.offer("plain"), scenario.opening([]))
        [_] = play([episode], agents.BUILT_IN["solution"], users.BUILT_IN["scripted"].speak)
        dialogue = episode.dialogue
        replies = sum(not step.calls for step in scenario.solution)
        if scenario.solution[-1].calls or len(dialogue.said(Role.AGENT)) < replies:
            raise UserError(
                "its solution must end in a reply within the limit, and each earlier reply be answered"
            )
        rubric = scoring.rubric(scenario, dialogue)
        score = rubric.score(dialogue)
        missed = [f"it misses the milestone {m.name}" for m in score.milestones if m.similarity < 1 - 1e-9]
        if faults := score.faults + missed:
            errors = [m.content for m in dialogue.played if m.sender is Role.ENVIRONMENT and not m.trace]
            raise UserError(f"its solution fails: {'; '.join(errors[:1] + faults)}")
        return rubric


def _yaml_files(paths: Sequence[str | Path]) -> Iterator[Path]:
    for path in map(files.user_path, paths):
        found = sorted([*path.glob("[!.]*.yaml"), *path.glob("[!.]*.yml")]) if path.is_dir() else [path]
        if not found or not found[0].is_file():
            raise UserError(f"{path}: neither a YAML file nor a folder with one")
        yield from found


def check_known(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise UserError(f"unknown {what} {name!r}; {suggestion(name, known)}")


@contextlib.contextmanager
def _blamed(where: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
