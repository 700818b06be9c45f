# Each target does its own set-up in .venv, and needs only Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --editable .
LOWEST := .venv/lowest

# Without bytecode, each of the many processes that the tests start would compile its libraries again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint bench generated

demo: .venv/.run
	$(BIN)/streamcot demo

# Each worker starts a Kafka broker of its own.
test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 2 --dist worksteal

# The tests that lean hardest on libraries, on the lowest versions that pyproject.toml allows.
test-lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest --numprocesses auto --maxprocesses 2 --dist loadfile -k "not is_up_to_date" \
		tests/api tests/cli/test_commands.py tests/connectors/files tests/connectors/kafka/test_client.py tests/events \
		tests/learning/test_methods.py tests/settings/test_loading.py tests/state/test_stored.py tests/telemetry/test_metrics.py

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python benchmarks/all.py

# Rewrite the files that come from code: the dashboard, the reference pages and the stored scrape.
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

# The test tools are the newest that leave those versions as they are.
$(LOWEST)/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) pyproject.toml --all-extras --resolution lowest-direct \
		--only-binary :all: --output-file $(LOWEST)/versions.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --editable . --requirements $(LOWEST)/versions.txt --group test
	@touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) --group bench
	@touch $@
