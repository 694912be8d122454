# Every target sets up .venv first. `make test PYTHON=python3.9 VENV=.venv39` uses another interpreter.
PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?=

BIN := $(abspath $(VENV))/bin
RUN := PATH="$(BIN):$$PATH"
PIP := "$(BIN)/python" -m pip --quiet --disable-pip-version-check

.PHONY: demo test lint bench fuzz

demo: $(VENV)/.base
	$(RUN) python examples/demo.py

test: $(VENV)/.test
	$(RUN) python -m pytest -q -n auto $(PYTEST_ARGS)

lint: $(VENV)/.lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: $(VENV)/.base
	$(RUN) python benchmarks/bench.py $(ROWS)

fuzz: $(VENV)/.fuzz
	$(RUN) python tests/fuzz.py -runs=1000000

# CMake and Ninja come from PyPI where they are missing, or where CMake predates multi-config Ninja (3.17).
$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	$(PIP) install --upgrade pip
	$(PIP) install --editable .
	cmake --help 2>/dev/null | grep -q Multi-Config || $(PIP) install cmake
	command -v ninja >/dev/null || $(PIP) install ninja
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.fuzz: $(VENV)/.%: $(VENV)/.base
	$(PIP) install --editable ".[$*]"
	touch $@
