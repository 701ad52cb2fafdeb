"""Loading scenarios, choosing among them, and proving each by playing its solution."""

import contextlib
import dataclasses
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.recipe.agents import load_tools, run_config
from toolformer_jax.recipe.config import load_recipe
from toolformer_jax.sandbox.dialogue import agents, users
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Role
from toolformer_jax.sandbox.dialogue.play import play
from toolformer_jax.sandbox.scenarios import definition, tables
from toolformer_jax.sandbox.scenarios.scenario import CATEGORIES, Scenario
from toolformer_jax.sandbox.scoring.rubric import Rubric, make_rubric
from toolformer_jax.sandbox.tools.toolbox import Toolbox, built_in
from toolformer_jax.tools import sources
from toolformer_jax.tools.own import as_tool, load_tool
from toolformer_jax.tools.signature import name_of
from toolformer_jax.tools.tool import Tool

BUILT_IN = Path(__file__).with_name("scenarios")

OwnTool = Callable[..., Any] | Tool | str


def load_scenarios(
    paths: Sequence[str | Path] = (),
    tools: Iterable[OwnTool] = (),
    config: str | Path | None = None,
    model: str | None = None,
) -> dict[str, Scenario]:
    """Reads scenarios, and opens the tools that they use.

    Args:
        paths: YAML files, or folders of them, or one run folder for its held-out conversations. By default,
            the built-in scenarios.
        tools: Tools of your own: functions, `Tool`s, or strings as `--tool` takes them.
        config: A recipe or a run folder. Those of its tools that the scenarios name are added.
        model: The agent. If it is a run folder and there is no `config`, it serves as that.

    Returns:
        The scenarios, by name.
    """
    if run := next((path for path in paths if run_config(path)), None):
        if paths[1:]:
            raise UserError(f"{run} is a run, whose conversations are played without other scenarios")
        return _held_out(str(run), list(tools), config)
    read = {path: definition.read_file(path) for path in _yaml_files(paths or [BUILT_IN])}
    named = {
        tool for file in read.values() for given in file.scenarios.values() for tool in given.named_tools
    }
    toolbox, scenarios = Toolbox(_own_tools(list(tools), named, config, model)), dict[str, Scenario]()
    for path, file in read.items():
        with _blamed(f"{path}: world"):
            base = tables.file_world(file.world)
        for name, given in sorted(file.scenarios.items(), key=lambda item: item[1].twin is not None):
            with _blamed(f"{path}: {name}"):
                if name in scenarios:
                    raise UserError("another file has a scenario of this name")
                _check_tools(given.named_tools, toolbox)
                start, twin = tables.start_world(base, given.start), scenarios.get(given.twin or "")
                scenarios[name] = Scenario(name, given, start, toolbox, twin, file.system_prompt)
    return scenarios


def choose(
    scenarios: Mapping[str, Scenario], names: Sequence[str], categories: Sequence[str], sample: int | None
) -> list[Scenario]:
    """Returns the scenarios to play, with their twins. A sample is fixed, and lies within any larger one."""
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


def prove(scenario: Scenario) -> Rubric:
    """Returns how a scenario is scored. Refuses one whose own solution does not get full marks.

    A tool that may have real effects is not run, so a solution with one is checked for its form alone.
    """
    with _blamed(f"scenario {scenario.name}"):
        episode = dataclasses.replace(Episode.begin(scenario), is_rehearsal=True)
        [_] = play([episode], agents.BUILT_IN["solution"], users.BUILT_IN["scripted"].speak)
        dialogue = episode.dialogue
        if episode.outage:
            raise UserError(episode.outage)
        replies = sum(not step.calls for step in scenario.solution)
        if scenario.solution[-1].calls or len(dialogue.said(Role.AGENT)) < replies:
            raise UserError(
                "its solution must end in a reply within the limit, and each earlier reply be answered"
            )
        rubric = make_rubric(scenario, dialogue)
        if scenario.tools_with_effects:
            return rubric
        score = rubric.score(dialogue)
        missed = [f"it misses the milestone {m.name}" for m in score.milestones if m.similarity < 1 - 1e-9]
        if faults := score.faults + score.reading.faults + missed:
            errors = [m.content for m in dialogue.played if m.sender is Role.ENVIRONMENT and not m.trace]
            raise UserError(f"its solution fails: {'; '.join(errors[:1] + faults)}")
        return rubric


def _held_out(run: str, changes: Sequence[OwnTool], config: str | Path | None) -> dict[str, Scenario]:
    """Returns the scenarios of a run's held-out conversations, with those of its tools that are read-only."""
    from toolformer_jax.sandbox import held_out  # It needs JAX.

    if not all(isinstance(change, str) and "=" in change for change in changes):
        raise UserError(f"{run} is played with its own tools; only their settings change, as NAME.timeout=5")
    tools, _ = load_tools(run, map(str, changes), config, top_k=None)
    with sources.only_known(run):
        recipe = load_recipe(str(run_config(run)), [f"tools.{change}" for change in changes])
    proved, errors = {}, []
    with _blamed(run):
        for scenario in held_out.scenarios(recipe, [tool for tool in tools if tool.settings.read_only]):
            try:
                _check_tools(scenario.definition.named_tools, scenario.toolbox)
                prove(scenario)
                proved[scenario.name] = scenario
            except UserError as error:
                errors.append(str(error))
        reason = errors[0] if errors else "no read-only tool explains their first reply"
        if not proved:
            raise UserError(f"no held-out conversation can be played: {reason}")
    if left := recipe.corpus.held_out - len(proved):
        progress.say(f"{left} of the held-out conversations cannot be played: {reason}")
    return proved


def _own_tools(
    given: Sequence[OwnTool], named: Set[str], config: str | Path | None, model: str | None
) -> list[Tool]:
    """Returns the tools that were given, and then those of the recipe or run that the scenarios name."""
    changes = [each for each in given if isinstance(each, str)]
    # A bare function stays in this process, as it may be a closure over the caller's own objects.
    tools = [
        as_tool(each) if isinstance(each, Tool) else as_tool(each, timeout=None)
        for each in given
        if not isinstance(each, str)
    ]
    missing = named - {*built_in(), *(tool.name for tool in tools)}
    if not (changes or missing):
        return tools
    opened, _ = load_tools(model, changes, config)
    for change in changes:
        function = load_tool(change).function if ":" in change and "=" not in change else None
        name = re.split("[.=]", change)[0]
        tools += [
            t for t in opened if t not in tools and (t.function is function if function else t.name == name)
        ]
    return tools + [tool for tool in opened if tool.name in missing and tool not in tools]


def _check_tools(names: Sequence[str], toolbox: Toolbox) -> None:
    renamed = {name_of(tool.function): tool.name for tool in toolbox.own}
    for name in names:
        if name in renamed and name not in toolbox.tools:
            raise UserError(
                f"the function {name} is the tool {renamed[name]}, here as in a run; write that name"
            )
    check_known("tool", names, toolbox.tools)


def _yaml_files(paths: Sequence[str | Path]) -> Iterator[Path]:
    for path in map(files.user_path, paths):
        found = sorted([*path.glob("[!.]*.yaml"), *path.glob("[!.]*.yml")]) if path.is_dir() else [path]
        if not found or not found[0].is_file():
            raise UserError(f"{path}: neither a YAML file nor a folder with one")
        yield from found


def check_known(what: str, names: Iterable[str], known: Iterable[str]) -> None:
    """Raises UserError, with a suggestion, for the first name that is not known."""
    for name in names:
        if name not in known:
            raise UserError(f"unknown {what} {name!r}; {suggestion(name, known)}")


@contextlib.contextmanager
def _blamed(where: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
