PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# Tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint clean

demo: $(VENV)/.has-offerpack
	$(BIN)/offerpack demo

# MESOS_LOCAL=PROGRAM adds the tests on real Mesos, and SLOW=1 the long ones.
test: $(VENV)/.has-test
	@# Compiled once here, or by every worker at the same time.
	$(BIN)/python -c "from placement.packing.table import load_kernel; load_kernel()"
	$(BIN)/python -m pytest -n $(or $(WORKERS),auto) --maxprocesses 8 --dist worksteal $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

clean:
	rm -rf $(VENV) .venv-pymesos .venv-snakemake build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-offerpack: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e .
	@touch $@

$(VENV)/.has-test $(VENV)/.has-lint: $(VENV)/.has-%: setup.cfg | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[$*,postgres]'
	@touch $@
