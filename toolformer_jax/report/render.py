"""Pages that need no other file, and in which all data stays text."""

from pathlib import Path
from typing import Any

import jinja2

from toolformer_jax.data import files


def write_page(path: Path, template: str, **values: Any) -> Path:
    """Fills in a template of the package. One that extends `report/base.html` needs a `name`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parents[1]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    with files.atomic_text(path) as file:
        file.writelines(environment.get_template(template).generate(**values))
    return path
