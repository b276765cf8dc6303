# The first installed Python of version 3.14 or later, preferring 3.14, which has builds of ONNX
# Runtime and Ray. The search is repeated in / because pyenv's shims fail in this directory when
# the version in .python-version is not installed. Override with `make PYTHON=/path/to/python`.
PRINT_IF_SUPPORTED := import sys; assert sys.version_info >= (3, 14); print(sys.executable)
PYTHON ?= $(shell for name in python3.14 python3 python3.15; do for directory in . /; do \
	(cd $$directory && $$name -c '$(PRINT_IF_SUPPORTED)') 2>/dev/null && exit; done; done)
BIN := .venv/bin

.PHONY: demo test lint docs hosts

demo: .venv/installed
	$(BIN)/skillwinnow demo

test: .venv/installed-dev hosts
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate_api_reference.py | diff docs/api.md -
	$(BIN)/mypy

docs: .venv/installed-dev
	$(BIN)/python scripts/generate_api_reference.py > docs/api.md

# The latest releases of Claude Code and Codex, which tests/hosts runs.
hosts: tests/hosts/node_modules/installed

tests/hosts/node_modules/installed: tests/hosts/package.json
	cd tests/hosts && npm install --no-package-lock --no-audit --no-fund --engine-strict
	touch $@

# --clear replaces an environment that an unsupported Python created.
.venv/created: .python-version
	"$(or $(PYTHON),$(error Python 3.14 or later is required; install it or set PYTHON))" -m venv --clear .venv
	touch $@

.venv/installed: pyproject.toml .venv/created
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml .venv/created
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/installed
