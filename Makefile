PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: serve test test-lowest test-ray lint bench

serve: $(VENV)/.serving
	$(BIN)/undula serve

test: $(VENV)/.developing
	$(BIN)/python -m pytest

# Trains, exports and serves on the lowest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear $(VENV)-lowest
	$(PYTHON) tests/lowest.py > $(VENV)-lowest/constraints.txt
	$(VENV)-lowest/bin/python -m pip install --quiet --constraint $(VENV)-lowest/constraints.txt \
		--editable '.[formats,train]' httpx hypothesis openpyxl pandas pytest
	$(VENV)-lowest/bin/python -m pytest -W ignore tests/test_python.py tests/readers/test_containers.py

test-ray: $(VENV)/.developing
	$(INSTALL) --editable '.[dev,ray]'
	RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 $(BIN)/python -m pytest -W ignore tests/test_ray.py

lint: $(VENV)/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: $(VENV)/.developing
	$(BIN)/python -m benchmarks.speed.servers

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.serving: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.developing: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.serving
