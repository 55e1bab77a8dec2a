PYTHON ?= python3
BIN := .venv/bin

.PHONY: install quickstart test test-all

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

quickstart: install
	$(BIN)/bootvit study quickstart --out out/quickstart

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-all: test
	$(BIN)/pytest -n 2 --dist worksteal -m slow
