"""The manual agrees with the code, and with itself."""

import ast
import re
import runpy
import shlex
from pathlib import Path

import pytest

import toolformer_jax as api
from toolformer_jax.cli import make_parser

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def test_the_api_reference_is_that_of_the_docstrings():
    page = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert page == (ROOT / "docs" / "api.md").read_text(), "run python docs/make_api.py"
    assert sorted(re.findall(r"^### `(\w+)", page, re.MULTILINE)) == sorted(api.__all__)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_python_names_exports(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
    for code in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        ast.parse(code)
        assert " as tf" not in code
        assert set(re.findall(r"\btj\.(\w+)", code)) <= set(api.__all__)


def test_every_command_in_the_manual_is_accepted():
    text = "".join(page.read_text() for page in PAGES).replace("\\\n", "")
    shell = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    commands = re.findall(r"(?:^|\| )toolformer (.*?)(?: +# .*)?$", shell, re.MULTILINE)
    assert len(commands) > 40
    for command in commands:
        assert make_parser().parse_args(shlex.split(command)).run, command
