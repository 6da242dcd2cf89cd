PYTHON ?= python3
TORCH ?= torch==2.13.0
ROUNDS ?= 10
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
FROM_CONDA_FORGE := --yes --quiet --prefix "$(CURDIR)/.services" --channel conda-forge
# A network namespace with no route out, for tests that start a cluster. No process outlives it.
ISOLATED := unshare --net --pid --fork --mount-proc --kill-child sh -c 'ip link set lo up && "$$@"' sh

.PHONY: install run docs test lint test-slow test-browser test-latex test-root test-faults test-gpu test-encoders
.PHONY: test-install services test-s3 test-services test-cluster test-deployment bench bench-cluster

install: .venv/installed

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("xstance needs Python 3.11 or newer: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) '$(TORCH)'
	$(PIP_INSTALL) --editable '.[cluster,team,dev]'
	touch $@

run: install
	$(BIN)/xstance sweep lambda --profile quick
	$(BIN)/xstance report lambda --profile quick
	@echo "To ask the same of real data: $(BIN)/xstance sweep lambda --profile cpu"

# Writes the reference pages from the code, and then the manual as a site in site/.
# To read it with its search, run .venv/bin/zensical serve.
docs: install
	$(BIN)/python -m docs.generate
	$(BIN)/zensical build --strict

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-slow: install
	$(BIN)/pytest -m slow

# Needs Chromium on PATH.
test-browser: install
	$(BIN)/pytest -m browser

# Needs pdflatex with booktabs, and pdftotext.
test-latex: install
	$(BIN)/pytest -m latex

# Needs root, strace and iproute2.
test-root: install
	$(BIN)/pytest -m root

test-faults: install
	for round in $$(seq $(ROUNDS)); do $(BIN)/pytest -m 'not root' tests/end_to_end/test_faults.py || exit 1; done

# Downloads 5 GB from the Hugging Face Hub.
test-encoders: install
	$(BIN)/pytest -m hub

# Downloads the dependencies again, and a 90 MB encoder. What it installs from git is HEAD.
test-install: install
	$(BIN)/pytest -m install

# Needs a GPU, a C compiler, Captum and pytest.
# Installs nothing and downloads nothing, so it also runs in a bare checkout, with no Ray or MLflow.
test-gpu: PYTHON := $(or $(wildcard $(BIN)/python),$(PYTHON))
test-gpu:
	$(PYTHON) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch sees no GPU")'
	status=0; \
	$(PYTHON) -m pytest -m gpu $$(grep -rl --include='*.py' mark.gpu tests) || status=1; \
	for name in encoder-step lstm-epoch trial shared-gpu analyses priors plugin-penalty attributions lora-step audit naopc; do \
		$(PYTHON) -m workloads.benchmarks $$name || status=1; \
	done; \
	exit $$status

# Measures what docs/performance.md gives for a CPU. Needs SST and VAST, 17 GB, and an idle machine.
bench: install
	for name in encoder-step lstm-epoch 'analyses --repeats 15' attributions lora-step audit naopc \
		'maw-prior --repeats 20' 'priors --repeats 2' 'plugin-penalty --repeats 9' sweep-overhead sweep; do \
		$(BIN)/xstance bench $$name || exit 1; \
	done
	$(BIN)/python -m tests.measurements.scale
	$(BIN)/python -m tests.measurements.rounding

# Needs micromamba; and root, if PostgreSQL is not installed yet.
services: .services/bin/weed
	ls /usr/lib/postgresql/*/bin/postgres >/dev/null 2>&1 || apt-get install --yes postgresql

.services/bin/weed:
	micromamba create $(FROM_CONDA_FORGE) seaweedfs

.services/bin/docker-compose: | .services/bin/weed
	micromamba install $(FROM_CONDA_FORGE) docker-compose

# Needs micromamba, but neither root nor PostgreSQL.
test-s3: install .services/bin/weed
	$(BIN)/pytest -m s3

test-services: install services
	$(BIN)/pytest -m services

# These need root and iproute2.
test-cluster: install services
	$(ISOLATED) $(BIN)/pytest -m cluster --ignore tests/deployment

bench-cluster: install services
	$(ISOLATED) $(BIN)/python -m tests.cluster.scaling

# Needs root, iproute2, npm, and Debian's shellcheck and slurm-wlm.
test-deployment: install services .services/bin/docker-compose
	npm install --silent --no-save --prefix .services dockerfile-utils@0.16
	$(ISOLATED) $(BIN)/pytest -m cluster tests/deployment
