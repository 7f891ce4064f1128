# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BUILD_INPUTS := pyproject.toml setup.py $(wildcard src/truecycles/_native/* src/truecycles/include/*)

.PHONY: run test lint benchmarks test-platforms test-sanitized test-package test-wheels peers clean

run: $(VENV)/.with-report
	$(BIN)/truecycles bench -s "import json; d = {str(i): i for i in range(50)}" "json.dumps(d)" "json.dumps(d, ensure_ascii=False)"

test: $(VENV)/.with-test
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.with-lint $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: $(VENV)/.with-test peers
	$(BIN)/python -m benchmarks $(ARGS)

test-platforms: $(VENV)/.with-test
	lab/run $(ARGS)

test-sanitized: $(VENV)/.with-test
	.ci/sanitize $(BIN)/python $(ARGS)

test-package:
	.ci/package $(PYTHON) $(ARGS)

test-wheels:
	.ci/wheels $(ARGS)

peers: $(VENV)/.with-peers

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/truecycles/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$*]"
	@touch $@
