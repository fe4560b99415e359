# Needs Python 3.14, and for Kafka either Docker or Java 25 with Maven 3.10. See docs/development.md.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN = $(VENV)/bin
STACK = $(BIN)/python docker/stack.py

.PHONY: help up down reset logs demo test lint chaos bench accuracy lock

help: ## List these commands
	@sed -n 's/^\([a-z]*\):.*## /make \1: /p' Makefile

up: $(VENV)/has-unskew ## Start Kafka, a worker, the ranking server and the dashboard
	@$(STACK) up

down: ## Stop them, and keep the data
	@$(PYTHON) docker/stack.py down

reset: ## Stop them, and delete the data
	@$(PYTHON) docker/stack.py reset

logs: ## Show their latest logs; ARGS=--follow keeps reading
	@$(PYTHON) docker/stack.py logs $(ARGS)

demo: $(VENV)/has-unskew ## Stream a simulated service, and show the planted biases beside the estimates
	@$(STACK) demo

# The tests already fill every core, and BLAS's idle threads spin.
test: $(VENV)/has-dev ## Run the tests
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: $(VENV)/has-dev ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(VENV)/has-dev ## Kill workers a hundred times, roll three brokers, upgrade from the release, and audit every label
	CHAOS_KILLS=100 $(BIN)/pytest --timeout=0 -m '' tests/chaos tests/streams/test_checkpoint.py $(ARGS)

bench: $(VENV)/has-bench ## Time Unskew against the alternatives; ARGS=--help lists the choices
	@PYTHONPATH=docker $(BIN)/python benchmarks/throughput.py $(ARGS)

accuracy: $(VENV)/has-dev $(VENV)/has-bench ## Measure accuracy on the public data sets in PUBLIC_DATA
	$(BIN)/python benchmarks/accuracy.py $(PUBLIC_DATA) $(ARGS)

lock: ## Pin the dependencies again, with uv; ARGS=--upgrade takes newer versions
	uv pip compile -q --universal --python-version $(PYTHON_VERSION) --all-extras --no-header --no-annotate $(ARGS) \
		-o constraints.txt pyproject.toml

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' 2>/dev/null || \
		{ echo 'Unskew needs Python $(PYTHON_VERSION): install it, or name it as in `make PYTHON=/opt/python/bin/python3`.'; exit 1; }
	@$(PYTHON) -m venv $(VENV) >/dev/null || \
		{ rm -f $@; echo 'Python could not make $(VENV): `apt install python$(PYTHON_VERSION)-venv`.'; exit 1; }

# uv installs in seconds, so it is used where it is found.
INSTALL = $(shell uv --version >/dev/null 2>&1 && echo 'uv pip install --compile-bytecode -p $(BIN)/python' || echo '$(BIN)/python -m pip install')
$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing into $(VENV)'
	@$(INSTALL) -q -c constraints.txt -e '.$(filter-out [unskew],[$*])'
	@touch $@
