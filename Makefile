PYTHON ?= python3
BIN := .venv/bin
PYTEST = $(BIN)/python -m pytest $(PYTEST_FLAGS)

.PHONY: demo test test-slow lint bench schema clean

demo: .venv/installed
	$(BIN)/buildcheck demo

test: .venv/installed-dev
	$(PYTEST) -m quick --numprocesses auto --maxprocesses 8
	$(PYTEST) -m smoke

# A file stays on one worker, so its tests run in order and share its venv, sshd or Docker engine.
test-slow: .venv/installed-dev
	$(PYTEST) -m 'not (quick or smoke or timed)' --numprocesses 3 --dist loadfile
	$(PYTEST) -m timed

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(SUITES)

schema: .venv/installed
	$(BIN)/python -m buildcheck.render.schemas

clean:
	rm -rf .venv *.egg-info .pytest_cache .mypy_cache .ruff_cache benchmarks/results

.venv/installed: setup.cfg pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("buildcheck needs Python 3.10 or newer; name one, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@
