"""A sweep's `results.json`, and from it the page, the plots and the text for the terminal."""

import functools
import statistics
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.data import files, storage
from toolformer_jax.evaluate import problems
from toolformer_jax.evaluate.tasks import BENCHMARKS
from toolformer_jax.report import paper, render, summary, text
from toolformer_jax.report.charts import Point
from toolformer_jax.sweep import estimates, plots
from toolformer_jax.sweep.estimates import PowerLaw
from toolformer_jax.sweep.settings import Sweep

OUTPUTS = ("results.json", "report.html", "plots")

Models = Mapping[str, Mapping[str, Any]]  # Each model's results, by its name.

_GROUPS = {problems.MATH: "math", problems.LAMA: "lama", problems.QA: "qa"}
_TITLES = {"math": "Math", "lama": "LAMA", "qa": "QA"}
# For each law: the size in a model's results, its symbol, and its axis's label and unit.
_LAWS = {
    "parameters": ("block_parameters", "N", "parameters outside the embedding and the head, millions", 1e6),
    "compute": ("flops", "C", "training compute, petaFLOP", 1e15),
}


class Panel(NamedTuple):
    """A table of the report, and the plots below it."""

    title: str
    rows: list[list[str]]  # The first is the header.
    plots: Mapping[str, Callable[[], str]]  # What draws each plot, by the name of its file.


def write(root: Path, sweep: Sweep, models: Models) -> None:
    """Writes the results, the plots and the page for the models that have finished."""
    found = {"groups": _groups(models)} if sweep.kind == "tools" else {"laws": _laws(models)}
    waiting = [name for name in sweep.models if name not in models]
    results = {"kind": sweep.kind, "waiting": waiting, "models": models, **found}
    sections = list(_sections(results))
    files.write_stored(root / "results.json", results)
    storage.remove(root / "plots")
    drawn = {name: draw() for section in sections for name, draw in section.plots.items()}
    for name, svg in drawn.items():
        with files.atomic_text(root / "plots" / f"{name}.svg") as file:
            file.write(svg)
    values = results | {"name": root.resolve().name, "sections": sections, "drawn": drawn}
    render.write_page(root / "report.html", "sweep/report.html", **values)


def describe_sweep(root: str | Path) -> str:
    """Describes a sweep that has run.

    Args:
        root: The sweep's folder, which `run_sweep` returns.

    Returns:
        Its tables as text, and where its report is.
    """
    root = files.user_path(root)
    sections = _sections(files.read_stored(root / "results.json"))
    tables = [f"{section.title}\n{text.table(section.rows)}" for section in sections]
    return "\n\n".join([*tables, f"Report: {root / 'report.html'}"])


def _groups(models: Models) -> dict[str, Any]:
    """Averages over the paper's three groups of tasks. Any other task is a group by itself."""
    members: dict[str, list[str]] = {}
    for task in next(iter(models.values()))["tasks"]:
        group = _GROUPS.get(BENCHMARKS[task].protocol, task) if task in BENCHMARKS else task
        members.setdefault(group, []).append(task)
    return {
        group: {"tasks": tasks, "models": {name: _means(m, tasks) for name, m in models.items()}}
        for group, tasks in members.items()
    }


def _means(model: Mapping[str, Any], tasks: list[str]) -> dict[str, Any]:
    """Returns the mean accuracy in each condition, and the mean `gain` over the model before, if any."""
    results, gains = model["tasks"], [model["gains"].get(task) for task in tasks]
    means = {key: estimates.mean([results[task][key] for task in tasks]) for key in results[tasks[0]]}
    return means | {"gain": estimates.mean(gains, "difference") if all(gains) else None}


def _laws(models: Models) -> dict[str, Any]:
    losses = [model["loss"] for model in models.values()]
    laws = {
        name: estimates.fit_power_law([model[size] for model in models.values()], losses)
        for name, (size, *_) in _LAWS.items()
    }
    return {name: law._asdict() for name, law in laws.items() if law}


def _sections(results: Mapping[str, Any]) -> Iterator[Panel]:
    if results["kind"] == "tools":
        yield from (_of_group(name, group, results["models"]) for name, group in results["groups"].items())
        return
    laws = {name: PowerLaw(**fields) for name, fields in results["laws"].items()}
    yield _of_losses(results["models"], laws)
    rows = [
        [
            name,
            f"{law.coefficient:.4g} * {_LAWS[name][1]}^{-law.exponent:.4f}",
            f"{law.exponent:.4f} ({law.interval[0]:.4f} to {law.interval[1]:.4f})",
        ]
        for name, law in laws.items()
    ]
    if rows:
        yield Panel("Power laws", [["against", "loss", "exponent (95% interval)"], *rows], {})


def _of_group(name: str, group: Mapping[str, Any], models: Models) -> Panel:
    title, means = _TITLES.get(name, name), group["models"]
    conditions = [key for key in summary.CONDITIONS if any(key in each for each in means.values())]
    rows = [
        [
            model,
            f"{models[model]['parameters']:,}",
            *(_percent(by.get(key)) for key in conditions),
            summary.change(by["gain"]),
        ]
        for model, by in means.items()
    ]

    def points(key: str) -> list[Point]:
        return [
            Point(
                models[model]["parameters"] / 1e6,
                100 * by[key]["accuracy"],
                [100 * bound for bound in by[key]["interval"]],
            )
            for model, by in means.items()
        ]

    published = paper.compare(next(iter(models.values()))["tasks"])
    gpt3: list[Any] = [published[task].scores["gpt3"] for task in group["tasks"]]
    reference = None if None in gpt3 else statistics.fmean(gpt3)
    return Panel(
        f"{title}: mean accuracy on {', '.join(group['tasks'])}, % (95% interval)",
        [
            ["", "parameters", *map(summary.CONDITIONS.__getitem__, conditions), "gain over the row above"],
            *rows,
        ],
        {
            name: functools.partial(
                plots.accuracy, f"{title}: accuracy, %", points("calls_on"), points("calls_off"), reference
            )
        },
    )


def _percent(mean: Mapping[str, Any] | None) -> str:
    return _estimate(mean["accuracy"], mean["interval"], 100, 1) if mean else "-"


def _estimate(value: float, interval: list[float] | None, scale: int, digits: int) -> str:
    bounds = "-".join(f"{scale * bound:z.{digits}f}" for bound in interval or [])
    return f"{scale * value:.{digits}f} ({bounds or 'no interval'})"


def _of_losses(models: Models, laws: Mapping[str, PowerLaw]) -> Panel:
    header = ["", "parameters", "N, in blocks", "tokens", "passes", "C, FLOP", "loss (95% interval)"]
    rows = [
        [
            name,
            *(f"{model[key]:,}" for key in ("parameters", "block_parameters", "tokens")),
            f"{model['passes']:.2f}",
            f"{model['flops']:.2e}",
            _estimate(model["loss"], model["interval"], 1, 3),
        ]
        for name, model in models.items()
    ]
    drawn = {}
    for against, (size, _, label, unit) in _LAWS.items():
        points = [Point(m[size], m["loss"], m["interval"]) for m in models.values()]
        drawn[f"loss_{against}"] = functools.partial(plots.loss, label, unit, points, laws.get(against))
    return Panel("Held-out loss, nats a token", [header, *rows], drawn)
