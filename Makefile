# Every target sets up .venv first. `make test PYTHON=python3.9 VENV=.venv39` uses another interpreter.
PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?=
# `make test COVERAGE=1` also prints the share of the package's lines that the tests ran.
COVERAGE ?=
# `make test ALL=1` also runs the variants of slow tests that are marked exhaustive.
ALL ?=

# Without cached bytecode, each of the tests' thousands of processes would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(abspath $(VENV))/bin
RUN := PATH="$(BIN):$$PATH"
PIP := "$(BIN)/python" -m pip --quiet --disable-pip-version-check

.PHONY: demo test lint bench fuzz soak

demo: $(VENV)/.base
	$(RUN) python examples/demo.py

test: $(VENV)/.test
	$(RUN) python -m $(if $(COVERAGE),coverage run -m) pytest -q -n auto --dist worksteal $(if $(ALL),-m "") $(PYTEST_ARGS)
	$(if $(COVERAGE),$(RUN) coverage combine -q && $(RUN) coverage report)

lint: $(VENV)/.lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) radon cc --min D --show-complexity pinguard | awk '{ print } END { exit NR > 0 }'

bench: $(VENV)/.base
	$(RUN) python benchmarks/bench.py $(ROWS)

# Every exhaustive variant, the model-based test with two seeds for STEPS steps each, and more random projects.
soak: $(VENV)/.test
	$(RUN) python -m pytest -q -n auto --dist worksteal -m exhaustive
	$(RUN) PINGUARD_TEST_STEPS=$(or $(STEPS),1000) PINGUARD_TEST_SEEDS="$(or $(SEEDS),11 12)" \
		python -m pytest -q -n 2 -rP -m exhaustive tests/scenarios/test_model.py
	$(RUN) PINGUARD_TEST_PROJECTS=$(or $(PROJECTS),30) python -m pytest -q -n 2 -m "" tests/scenarios/test_random_projects.py

fuzz: $(VENV)/.fuzz
	$(RUN) python tests/fuzz.py -runs=1000000

# CMake and Ninja come from PyPI where they are missing, or where CMake predates multi-config Ninja (3.17).
# PyPI's `cmake` is a Python script, which is slow and obeys PYTHONHOME, so a link to the real program replaces it.
$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv "$(VENV)"
	$(PIP) install --upgrade pip
	$(PIP) install --editable .
	cmake --help 2>/dev/null | grep -q Multi-Config || { $(PIP) install cmake && \
		ln -sf "$$("$(BIN)/python" -Ic 'import cmake; print(cmake.CMAKE_BIN_DIR)')/cmake" "$(BIN)"; }
	command -v ninja >/dev/null || $(PIP) install ninja
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.fuzz: $(VENV)/.%: $(VENV)/.base
	$(PIP) install --editable ".[$*]"
	touch $@
