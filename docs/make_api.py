"""Writes api.md from the docstrings of the package's exports: `python docs/make_api.py`."""

import inspect
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docstring_parser

import toolformer_jax as tj

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "Runs": ("recipe", "annotate", "report", "data", "sweep", "plan"),
    "Models and agents": ("model", "export", "agent", "calls"),
    "Tools": ("tools",),
    "Evaluation and the sandbox": ("evaluate", "sandbox"),
    "Memory": ("memory",),
    "Errors": ("errors",),
}
_HEAD = """# API reference

These are the names of `import toolformer_jax as tj`. An editor shows their types.
The page is made from their docstrings.
"""


def _parameters(function: Any) -> str:
    """Returns the signature without its types, and without `self`."""
    given = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in given if p.name != "self"]
    return str(inspect.Signature(plain))


def _described(item: Any) -> Iterator[str]:
    parsed = docstring_parser.parse(inspect.getdoc(item) or "", docstring_parser.DocstringStyle.GOOGLE)
    yield " ".join((parsed.description or "").split())
    lines = [f"- `{each.arg_name}`: {each.description}" for each in parsed.params]
    lines += [f"- Returns: {each.description}" for each in parsed.many_returns]
    if lines:
        yield "\n".join(" ".join(line.split()) for line in lines)


def _entry(name: str) -> Iterator[str]:
    item = getattr(tj, name)
    yield f"### `{name}{_parameters(item) if inspect.isfunction(item) else ''}`"
    yield from _described(item)
    for key, method in vars(item).items() if inspect.isclass(item) else ():
        if inspect.isfunction(method) and method.__doc__ and (key == "__call__" or not key.startswith("_")):
            yield f"**`.{key}{_parameters(method)}`** " + "\n\n".join(_described(method))


def page() -> str:
    """Returns the whole page."""
    parts = {name: getattr(tj, name).__module__.split(".")[1] for name in tj.__all__}
    blocks = [_HEAD.strip()]
    for title, own in SECTIONS.items():
        names = (name for part in own for name in parts if parts[name] == part)
        blocks += [f"## {title}", *itertools.chain.from_iterable(map(_entry, names))]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
