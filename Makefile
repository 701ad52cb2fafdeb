PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: quickstart test test-full lint

quickstart: $(VENV)/.base
	$(BIN)/python -m toolformer_jax.train --config quickstart

test: $(VENV)/.test
	$(BIN)/python -m pytest -n 2 --dist loadfile

# Also the slow checks: the quickstart from a wheel, the tutorial, and the benchmarks at a tiny size.
test-full: $(VENV)/.test $(VENV)/.reference
	$(BIN)/python -m pytest -m ""

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.base: setup.cfg pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.%: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
