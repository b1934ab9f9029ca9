PYTHON ?= python3
BIN = .venv/bin
# The version that the tests are run with. On Linux with no GPU, see docs/usage.md for a much smaller CPU build.
TORCH ?= torch==2.13.0
LOWEST ?= .venv/lowest
WEB_RUNTIME = examples/export/node_modules

.PHONY: demo test test-lowest benchmark-tools

demo: .venv/train
	$(BIN)/dpcnn demo

test: .venv/test $(WEB_RUNTIME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

# The tests, with every dependency at the lowest version that pyproject.toml allows. TESTS may name some files.
test-lowest: $(LOWEST)/ready $(WEB_RUNTIME)
	$(LOWEST)/bin/pytest -q $(TESTS)

benchmark-tools: .venv/train
	$(BIN)/pip install -q -e ".[all]" --group benchmark

.venv/train: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q "pip>=25.1"
	$(BIN)/pip install -q "$(TORCH)"
	$(BIN)/pip install -q -e ".[train]"
	touch $@

.venv/test: .venv/train
	$(BIN)/pip install -q -e ".[all]" --group test
	touch $@

$(WEB_RUNTIME): examples/export/package.json
	cd examples/export && npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

$(LOWEST)/ready: pyproject.toml
	$(PYTHON) -m venv $(LOWEST)
	grep -oE '"[][a-z0-9_-]+>=[0-9.]+"' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install -q "pip>=25.1"
	$(LOWEST)/bin/pip install -q --no-compile -c $(LOWEST)/pins.txt -e ".[all]" --group test
	touch $@
