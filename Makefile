PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

# Tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test ready-to-test lint clean

demo: $(VENV)/.has-offerpack
	$(BIN)/offerpack demo

# MESOS_LOCAL=PROGRAM adds the tests on real Mesos, and SLOW=1 the long ones.
test: ready-to-test
	$(BIN)/python -m pytest -n $(or $(WORKERS),auto) --maxprocesses 8 --dist worksteal $(ARGS)

# The packer is compiled once here, or by every worker at the same time.
ready-to-test: $(VENV)/.has-test
	$(BIN)/python -c "from placement.packing.table import load_kernel; load_kernel()"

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
