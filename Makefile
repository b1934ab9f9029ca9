PYTHON ?= python3
BIN = .venv/bin
# The version that the tests are run with. On Linux with no GPU, see the README for a much smaller CPU build.
TORCH ?= torch==2.13.0

.PHONY: demo test benchmark-tools

demo: .venv/train
	$(BIN)/dpcnn demo

test: .venv/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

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
