PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed

# The tests take only the assembler from this. Its dependencies could clash with torch's.
PTXAS := nvidia-cuda-nvcc==13.5.79.post1

NEWEST ?= python3.14
QUICK := tests/promises tests/test_formats.py $(addprefix tests/training/test_,own_code.py state.py stored_runs.py) \
	tests/envs/adapters tests/agents/test_agents.py

.PHONY: train test test-gpu test-newest test-lowest lint docs install bench protocol baselines soak ladder

train: $(VENV)
	$(BIN)/python -m training.ppo $(ARGS)

test: $(VENV)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal $(ARGS)

# The same as the GPU's part of `make test`, but it fails where that would skip for want of a GPU.
test-gpu: $(VENV)
	FLYFLEA_NEEDS_GPU=1 $(BIN)/python -m pytest --numprocesses 2 tests/gpu -k "not simulated" $(ARGS)

# A quick part of the tests, in an environment of its own: on the newest Python, or on the lowest
# allowed versions.
test-newest: INSTALL := --python $(NEWEST)
test-lowest: INSTALL := --python $(PYTHON)
test-lowest: RESOLUTION := --resolution lowest-direct
test-newest test-lowest: $(VENV)
	$(BIN)/uv venv --quiet --allow-existing $(INSTALL) .venvs/$@
	$(BIN)/uv pip install --quiet --python .venvs/$@ $(RESOLUTION) --requirement pyproject.toml --extra all
	$(BIN)/uv pip install --quiet --python .venvs/$@ pytest pytest-xdist hypothesis httpx
	.venvs/$@/bin/python -m pytest --numprocesses 2 --dist worksteal $(QUICK) $(ARGS)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A warning, such as one about a broken link, fails the build.
docs: $(VENV)
	$(BIN)/pip install --quiet --constraint requirements.txt --requirement docs/requirements.txt
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html
	@echo "The site is in build/docs/index.html"

install: $(VENV)

bench: .venvs/bench/installed
	.venvs/bench/bin/python -m benchmarks.speed $(ARGS)

protocol: $(VENV)
	$(BIN)/python -m benchmarks.baselines protocol $(ARGS)

baselines: $(VENV)
	$(BIN)/python -m benchmarks.baselines tune $(ARGS)
	$(BIN)/python -m benchmarks.baselines run $(ARGS)

soak ladder: $(VENV)
	$(BIN)/python -m benchmarks.$@ $(ARGS)

include recipes.mk notebooks.mk

.venvs/bench/installed: requirements.txt benchmarks/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint requirements.txt --requirement benchmarks/requirements.txt \
		--editable ".[all,cuda]" $(if $(shell command -v nvidia-smi),"jax[cuda13]")
	touch $@

$(VENV): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "flyflea needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable . $(PTXAS)
	touch $@
