PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: quickstart test test-full lint gpu-check

quickstart: $(VENV)/.base
	$(BIN)/python -m toolformer_jax.train --config quickstart

# The tests' models are so small that compiling them takes longer than running them.
test: $(VENV)/.test
	JAX_DISABLE_MOST_OPTIMIZATIONS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

# Also the slow checks: the quickstart from a wheel, the tutorial, and the benchmarks at a tiny size.
test-full: $(VENV)/.test $(VENV)/.reference
	$(BIN)/python -m pytest -m ""

# Parity with transformers, then the benchmark's rows that download nothing, on one 80 GB card. It uses
# $(PYTHON) as it is, which needs JAX and PyTorch for CUDA. On a CPU: make gpu-check MODEL=gptj-tiny TRAINED=gptj-tiny SCALE=0.1
MODEL ?= gptj-6b
TRAINED ?= gptj-3b
SCALE ?= 8
gpu-check:
	$(PYTHON) -m benchmarks.parity
	$(PYTHON) -m benchmarks --only filter evaluate finetune --model $(MODEL) --trained $(TRAINED) \
		--scale $(SCALE) --lengths 900 --rounds 1 --no-compile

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
