# `make notebooks` runs every notebook from the top and saves its outputs, in an environment of its own under .venvs/.
# `make notebook-tour` runs one.
PYTHON ?= python3

NOTEBOOKS := $(patsubst notebooks/%.ipynb,notebook-%,$(sort $(wildcard notebooks/*.ipynb)))
.PHONY: notebooks $(NOTEBOOKS)

notebooks: $(NOTEBOOKS)

# Cells get no time stamps, which keeps the files' diffs small.
$(NOTEBOOKS): notebook-%: .venvs/notebooks/installed
	$(<D)/bin/python -m nbconvert --execute --inplace --ExecutePreprocessor.record_timing=False notebooks/$*.ipynb
	$(<D)/bin/python notebooks/tidy.py notebooks/$*.ipynb

# torch comes first, so that no other package chooses another build of it.
.venvs/notebooks/installed: notebooks/requirements.txt requirements.txt pyproject.toml
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet $(shell grep '^torch==' requirements.txt)
	$(@D)/bin/pip install --quiet --constraint requirements.txt --requirement $< --editable ".[train,pictures]"
	touch $@
