PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed

.PHONY: train test lint install bench soak ladder

train: $(VENV)
	$(BIN)/python -m training.ppo $(ARGS)

test: $(VENV)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)

bench: .venvs/bench/installed
	.venvs/bench/bin/python -m benchmarks.speed $(ARGS)

soak ladder: $(VENV)
	$(BIN)/python -m benchmarks.$@ $(ARGS)

include recipes.mk notebooks.mk

.venvs/bench/installed: requirements.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint requirements.txt --requirement benchmarks/requirements.txt --editable ".[all]"
	touch $@

$(VENV): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "flyflea needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
