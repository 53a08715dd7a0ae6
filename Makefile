PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test setup lint bench

run: .venv/.app
	$(BIN)/lrviz $(ARGS)

# The browser tests get the machine to themselves: they wait on a page, and load slows it down.
test: setup
	$(BIN)/pytest -n 2 --dist loadfile --ignore tests/browser
	$(BIN)/pytest tests/browser

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Some parts only: make bench ARGS="edit drag"
bench: setup
	$(BIN)/python -m tests.benchmarks $(ARGS)

setup: .venv/.tools

.venv/.app: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lrviz needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt
	$(BIN)/pip install --no-deps -e .
	touch $@

.venv/.tools: .venv/.app requirements-dev.txt
	$(BIN)/pip install -r requirements-dev.txt
	touch $@
