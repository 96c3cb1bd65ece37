PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PROGRAM_TESTS = $(addprefix tests/,probe story rules slow compare) \
	$(patsubst %,tests/explore/test_explore_%.py,cases explanations real_parts)

.PHONY: demo test test-programs lint

demo: $(VENV)/.product
	$(BIN)/aiowhy run examples/await_order.py
	$(BIN)/aiowhy why "tea started"

# Tests start Python thousands of times, so compile once, even under PYTHONDONTWRITEBYTECODE.
test: $(VENV)/.test
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -q -n auto $(TESTS)

# The tests of recorded programs again, with those programs on an older Python than aiowhy's own.
test-programs: $(VENV)/.test
	$(PROGRAM_PYTHON) -m venv --clear --without-pip $(VENV)/programs
	$(BIN)/python -m pip --python $(VENV)/programs/bin/python install -q --group programs
	$(PROGRAM_PYTHON) -m compileall -q src/aiowhy_probe
	AIOWHY_TEST_PROGRAM_PYTHON=$(abspath $(VENV))/programs/bin/python $(MAKE) test TESTS="$(PROGRAM_TESTS)"

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.test: $(VENV)/.product
	$(BIN)/python -m pip install -q -e '.[perfetto]' --group test
	touch $@

$(VENV)/.lint: $(VENV)/.test
	$(BIN)/python -m pip install -q --group lint
	touch $@
