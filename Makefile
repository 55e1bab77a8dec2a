VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: install quickstart test test-all

install: .venv/installed

# Where that Python is missing, uv downloads it.
.venv/python$(VERSION):
	$(PYTHON) -m venv --clear .venv || (python3 -m venv build/uv && build/uv/bin/pip install --quiet uv && \
		build/uv/bin/uv venv --clear --seed --python $(VERSION) .venv)
	touch $@

.venv/installed: pyproject.toml .venv/python$(VERSION)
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
