"""A sandbox run: choosing dialogues, playing those that are missing, and scoring them all."""

import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.agent.chat import ChatModel
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.data import claim, files, migration, progress
from toolformer_jax.data.files import Json
from toolformer_jax.data.model_files import model_digest
from toolformer_jax.errors import UserError
from toolformer_jax.memory.edit import EditRetriever
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.memory.method import Remembering
from toolformer_jax.recipe.agents import load_tools, open_chat_model
from toolformer_jax.sandbox import suite
from toolformer_jax.sandbox.dialogue import agents, users
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Dialogue
from toolformer_jax.sandbox.dialogue.play import play
from toolformer_jax.sandbox.results import rates
from toolformer_jax.sandbox.results.folder import Folder, Key
from toolformer_jax.sandbox.results.report import write_sandbox_report
from toolformer_jax.sandbox.scenarios.scenario import Scenario
from toolformer_jax.sandbox.scoring.judge import DEFAULT_JUDGE, add_verdicts, faults, identity
from toolformer_jax.sandbox.scoring.rubric import Rubric
from toolformer_jax.sandbox.settings import SandboxSettings
from toolformer_jax.sandbox.tools.toolbox import VARIANTS, Offer
from toolformer_jax.tools import sources
from toolformer_jax.tools.tool import Tool

_ROUNDS = 4  # A batch of turns is this many times the concurrency, so that a slow reply holds up few.


def run_sandbox(
    agent: str | ChatModel,
    output: str | Path,
    *,
    user: str | ChatModel = "scripted",
    judge: str | ChatModel | None = None,
    scenarios: Sequence[str | Path] = (),
    tools: Sequence[suite.OwnTool] = (),
    config: str | Path | None = None,
    memory: Memory | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Plays the dialogues that a folder lacks, and scores all that were chosen.

    Args:
        agent: A chat model, the name of one, or `solution`, `refuse`, `false_claim` or `random`.
        output: A local folder. The same call resumes in it.
        user: A chat model, the name of one, `scripted` or `human`.
        judge: What reads the replies: a chat model, the name of one or of an entailment model, or `none`.
            By default an entailment model, or `none` for the agent `solution`.
        scenarios: YAML files, or folders of them, or one run folder for its held-out conversations. By
            default, the built-in scenarios.
        tools: Tools of your own: functions, `Tool`s, or strings as `--tool` takes them.
        config: A recipe or a run folder whose tools the scenarios may name. By default, the agent's run.
        memory: Feedback that is added to what the agent's model reads.
        **options: Fields of `SandboxSettings`, such as `variants=["plain"]` or `trials=4`.

    Returns:
        What `results.json` holds. If its `unfinished` is not 0, there was an outage.
    """
    if files.is_url(output):
        raise UserError(f"{output}: a sandbox run needs a local folder")
    settings = files.validate(SandboxSettings, options, "sandbox")
    folder = Folder(files.user_path(output))
    if (tools or config) and not scenarios:
        raise UserError("tools of your own go with scenarios of your own")
    suite.check_known("variant", settings.variants, VARIANTS)
    model = agent if isinstance(agent, str) and agent not in agents.BUILT_IN else None
    loaded = suite.load_scenarios(scenarios, tools, config, model)
    chosen = suite.choose(loaded, settings.only, settings.categories, settings.sample)
    rubrics = {scenario.name: suite.prove(scenario) for scenario in chosen}
    offers = _planned(chosen, settings)
    judge = judge or ("none" if agent == "solution" else DEFAULT_JUDGE)

    calling = settings.decode_changes
    decode = load_tools(model, config=config, **calling)[1] if model and (calling or config) else None
    agent = _opened(agent, agents.BUILT_IN, settings, settings.key_variable, decode)
    user = _opened(user, users.BUILT_IN, settings, settings.user_key_variable)
    names = [_name(agent), _name(user)]
    players = dict(zip(("agent", "user"), names, strict=True))
    memory = memory and _as_played(memory, folder)
    fixed = {name: getattr(settings, name) for name in ("max_tokens", "temperature", "dtype")} | calling
    fixed |= {"weights": [model_digest(name) for name in names], "memory": memory and _contents(memory)}
    if memory:
        if isinstance(agent, str):
            raise UserError(f"a memory steers a model, and {agent} is none")
        agent = Remembering(agent, memory)
        players["agent"] += " with a memory"

    with folder.claimed(players | fixed, functools.partial(_reconcile, folder, names)) as save:
        scores = {
            key: _score(record, loaded[key.scenario], rubrics[key.scenario])
            for record in folder.dialogues()
            if (key := Key.of(record)) in offers
        }
        waiting, outages = {key[:3]: key for key in offers if key not in scores}, []
        planned = ((loaded[key.scenario], key, offers[key]) for key in waiting.values())
        with progress.bar("sandbox", len(offers), "dialogue", len(scores)) as bar:
            for episode in _played(planned, agent, user, settings):
                key = waiting[episode.scenario.name, episode.variant, episode.trial]
                if episode.outage:
                    outages.append(episode.outage)
                    if len(outages) == 1:
                        progress.say(f"{key.scenario} is unfinished: {episode.outage}")
                else:
                    save(record := _record(key, episode))
                    scores[key] = _score(record, episode.scenario, rubrics[key.scenario])
                bar.update()

        done = _judged({key: scores[key] for key in offers if key in scores}, judge, folder, settings)
        summary = players | {"judge": _name(judge)} | _summary(done, len(offers), outages, settings.trials)
        files.write_stored_lines(folder / "scores.jsonl", done)
        files.write_stored(folder / "results.json", summary)
        write_sandbox_report([folder.root], folder / "report.html")
    return summary


def _judged(
    scores: dict[Key, Json], judge: str | ChatModel, folder: Folder, settings: SandboxSettings
) -> list[Json]:
    """Returns the final scores. The judge reads only the dialogues that pass every exact check."""
    questions = {key: score.pop("questions") for key, score in scores.items()}
    if judge != "none":
        passed = [Key.of(score) for score in rates.paired(list(scores.values())) if score["strict"]]
        with folder.verdicts(identity(judge, settings.judge_key_variable)) as verdicts:
            asked = (question for key in passed for question in questions[key])
            add_verdicts(verdicts, asked, judge, settings.judge_key_variable)
        scores = scores | {key: scores[key] | {"faults": faults(questions[key], verdicts)} for key in passed}
    return rates.paired(list(scores.values()))


def _summary(done: Sequence[Json], planned: int, outages: list[str], trials: int) -> Json:
    rejections = [score["rejection"] for score in done if score["rejection"]]
    return rates.summary(done) | {
        "trials": trials,
        "rejected": len(rejections),
        "outages": len(outages),
        "unfinished": planned - len(done),
        "error": next(iter(outages + rejections), None),
    }


def _planned(chosen: Sequence[Scenario], settings: SandboxSettings) -> dict[Key, Offer]:
    """Returns the dialogues variant by variant, so that those played together share most of their prompt."""
    code = [_code(tool) for tool in chosen[0].toolbox.own]
    planned = []
    for scenario in chosen:
        given, start = scenario.definition, scenario.start
        script: list[object] = [scenario.system_prompt, given.history, given.request]
        script += [given.goal, given.knows, given.then, given.limit, *["logged"] * given.logged]
        setting = files.digest_of(
            [script, given.solution, start.tables, start.clock.now, start.clock.zone.key, code]
        )
        usual = VARIANTS if scenario.toolbox.has_phone else ["plain"]  # A run has no other tools to add.
        for variant in dict.fromkeys(settings.variants or usual):
            offer = scenario.offer(variant)
            planned.append((scenario.name, variant, files.digest_of([setting, offer.schemas]), offer))
    planned.sort(key=lambda entry: list(VARIANTS).index(entry[1]))
    return {
        Key(name, variant, trial, digest): offer
        for trial in range(settings.trials)
        for name, variant, digest, offer in planned
    }


def _code(tool: Tool) -> str:
    """Returns a digest that changes when a tool is edited, and not when this package is upgraded."""
    module = sources.module_of(tool.function)
    is_ours = module and module.__name__.startswith("toolformer_jax.")
    return tool.source if is_ours else sources.module_digest(module)


def _played(
    planned: Iterable[tuple[Scenario, Key, Offer]],
    agent: str | ChatModel,
    user: str | ChatModel,
    settings: SandboxSettings,
) -> Iterator[Episode]:
    acting = (
        agents.BUILT_IN[agent] if isinstance(agent, str) else agents.model_agent(agent, settings.max_tokens)
    )
    asking = users.BUILT_IN[user] if isinstance(user, str) else users.model_user(user, settings.max_tokens)
    episodes = (
        Episode.begin(scenario, key.variant, key.trial, asking.briefing(scenario.definition), offer)
        for scenario, key, offer in planned
    )
    return play(episodes, acting, asking.speak, 1 if user == "human" else _ROUNDS * settings.concurrency)


def _opened(
    player: str | ChatModel,
    built_in: Collection[str],
    settings: SandboxSettings,
    key_variable: str | None,
    decode: DecodeSettings | None = None,
) -> str | ChatModel:
    if not isinstance(player, str) or player in built_in:
        return player
    endpoint: dict[str, Any] = {"concurrency": settings.concurrency, "key_variable": key_variable}
    return open_chat_model(
        player, settings.dtype, decode=decode, temperature=settings.temperature, **endpoint
    )


def _name(player: str | ChatModel) -> str:
    return player if isinstance(player, str) else player.name


def _reconcile(folder: Folder, names: Sequence[str], stored: Json, now: Json) -> Json:
    """Refuses other players or settings. The first release knew weights by their sizes and times."""
    if stored["weights"] == [migration.sandbox_weights(name) for name in names]:
        stored = stored | {"weights": now["weights"]}
    return claim.unchanged(folder.root, stored, now)


def _contents(memory: Memory) -> str:
    return files.digest_of([memory.store.entries(), type(memory.retriever).__name__, memory.threshold])


def _as_played(memory: Memory, folder: Folder) -> Memory:
    """Returns the memory with the first release's default retriever, if the folder was played with that."""
    released, marker = Memory(memory.store, EditRetriever()), folder / "players.json"
    is_default = _contents(memory) == _contents(Memory(memory.store))
    is_released = marker.exists() and files.read_stored(marker).get("memory") == _contents(released)
    return released if is_default and is_released else memory


def _record(key: Key, episode: Episode) -> Json:
    dialogue = episode.dialogue
    return key._asdict() | {
        "rejection": episode.rejection,
        "opening": dialogue.opening,
        "messages": dialogue.to_json(),
    }


def _score(record: Json, scenario: Scenario, rubric: Rubric) -> Json:
    """Scores a dialogue from its saved form alone, so that it scores the same whenever it is read."""
    score = rubric.score(Dialogue.from_json(record["messages"], record["opening"], scenario.start.tables))
    exact = score.faults + [f"the model would not answer: {record['rejection']}"] * bool(record["rejection"])
    return Key.of(record)._asdict() | {
        "categories": scenario.categories,
        "twin": scenario.definition.twin,
        "zone": scenario.start.clock.zone.key,
        "rejection": record["rejection"],
        "state_and_calls": not exact,
        "faults": exact + score.reading.faults,
        "questions": score.reading.questions,
        "similarity": score.similarity,
        "turns": score.turns,
        "milestones": [placed._asdict() for placed in score.milestones],
        "minefields": [placed._asdict() for placed in score.minefields],
    }
