"""YAML in which `+12025550100`, `17:30`, `on` and `2025-10-15` are text, as their writer meant."""

import re
from pathlib import Path
from typing import Any

import yaml

from toolformer_jax.errors import UserError

MAX_BYTES = 16 << 20

_PLAIN = {
    "null": r"null|",
    "bool": r"true|false|True|False|TRUE|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?[0-9]+\.[0-9]+",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in _PLAIN.items()]
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} stands twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        super().flatten_mapping(node)
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path}: the file is larger than {MAX_BYTES >> 20} MiB")
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{path}: not UTF-8 text; save the file as UTF-8") from None
