PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python

.PHONY: run test test-slow lint bench constraints

# Serve on the local models. Pass options with, say, ARGS="--port 9000".
run: .venv/for-run
	@$(BIN)/stayline serve $(ARGS)

test: .venv/for-test lint
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -q -m "not slow" --numprocesses 2 --dist loadfile

# Whole servers, sandboxes, clusters, browsers, sound devices, the docs and the local models.
test-slow: .venv/for-test
	@$(BIN)/python -m compileall -q src
	$(BIN)/stayline download --config tests/models/stayline.toml
	$(BIN)/pytest -q -m alone
	$(BIN)/pytest -q -m "slow and not alone" --numprocesses 2 --dist loadfile

lint: .venv/for-test
	$(BIN)/ruff format --check --quiet
	$(BIN)/ruff check --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports

# A few hours on an idle machine. docs/reference/performance.md says what each one measures.
bench: .venv/for-test
	$(BIN)/python -m bench.density --plot .venv/density.svg
	$(BIN)/python -m bench.history
	$(BIN)/python -m bench.listing
	$(BIN)/python -m bench.stalls
	$(BIN)/python -m bench.churn
	$(BIN)/python -m bench.local
	$(BIN)/python -m bench.restarts
	$(BIN)/python -m bench.workspaces
	$(BIN)/python -m bench.survival
	$(BIN)/python -m bench.turns
	$(BIN)/python -m bench.chats
	$(BIN)/python -m bench.imports

# Pin the versions that are tested, after a change to the dependencies.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Stayline needs Python 3.11 or later. Name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/for-run: pyproject.toml hatch_build.py constraints.txt | $(BIN)/uv
	@echo "Installing Stayline and the local models' runtimes into .venv (about 630 MB)"
	@$(INSTALL) --constraints constraints.txt --editable ".[local]"
	@touch $@

.venv/for-test: .venv/for-run
	$(INSTALL) --constraints constraints.txt --editable ".[local,mic,otel,postgres,s3,workspace]" --group dev
	@touch $@
