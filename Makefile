PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint bench torture sql

demo: .venv/demo
	$(BIN)/settled demo

test: .venv/dev
	$(BIN)/pytest -q -rs --numprocesses 4

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache >/dev/null || $(BIN)/lint-imports --no-cache

bench: .venv/dev
	$(BIN)/python -m tests.bench $(ARGS)

torture: .venv/dev
	$(BIN)/python -m tests.torture $(ARGS)

sql: .venv/dev
	$(BIN)/python -m daemon.journal.schema > daemon/journal/sql.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo .venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$(@F)]"
	touch $@
