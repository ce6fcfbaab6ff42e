PYTHON ?= python3
BIN := .venv/bin
# A file's tests share their servers, so they stay in one process.
PARALLEL ?= -n auto --maxprocesses 6 --dist loadfile

.PHONY: demo test test-newest lint clean

demo: .venv/installed
	$(BIN)/spamfilter demo

test: .venv/installed-dev
	$(BIN)/python -m pytest $(PARALLEL)

# The tests that need no server, on the newest Python. The variable reaches their subprocesses too.
test-newest: .venv-newest/installed
	PYTHONWARNINGS=error::DeprecationWarning .venv-newest/bin/python -m pytest $(PARALLEL) \
		-m 'not server' \
		-W error::DeprecationWarning -W error::PendingDeprecationWarning

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clean:
	rm -rf .venv .venv-newest .pythons dist .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed

.venv-newest/installed: pyproject.toml .ci/newest-python
	sh .ci/newest-python
	.venv-newest/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@
