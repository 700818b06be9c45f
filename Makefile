# Each target does its own set-up in .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --editable .

.PHONY: demo test lint generated

demo: .venv/.run
	$(BIN)/streamcot demo

test: .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrite the files that come from code: the dashboard, the metrics page and the stored scrape.
generated: .venv/.dev
	REGENERATE=1 $(BIN)/pytest --quiet -k is_up_to_date

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.run: pyproject.toml | $(BIN)/uv
	$(INSTALL)
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --requirements pyproject.toml --all-extras --group dev
	@touch $@
