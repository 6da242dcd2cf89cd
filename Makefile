PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install run test lint test-browser test-root test-faults test-gpu

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit("xstance needs Python 3.11 or newer: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet '$(TORCH)'
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

run: install
	$(BIN)/xstance sweep lambda --profile quick

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs Chromium on PATH.
test-browser: install
	$(BIN)/pytest -m browser

# Needs root, strace and iproute2.
test-root: install
	$(BIN)/pytest -m root

test-faults: install
	for round in 1 2 3 4 5 6 7 8 9 10; do $(BIN)/pytest tests/end_to_end/test_faults.py || exit 1; done

test-gpu: install
	$(BIN)/pytest -m gpu
	$(BIN)/xstance bench encoder-step
