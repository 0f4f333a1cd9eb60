PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-integration test-slow test-server lint docs peers

demo: $(VENV)/.ready
	$(BIN)/keras-attnmem demo

test: $(VENV)/.ready
	$(BIN)/pytest -q -n 2 --dist loadfile

test-integration: $(VENV)/.ready
	$(BIN)/pytest -q -n 2 -m "integration and not slow"

test-slow: $(VENV)/.ready
	$(BIN)/python -m pip install --quiet --editable '.[torch]'
	$(BIN)/pytest -q -m slow

# Needs Docker.
test-server: $(VENV)/.ready
	$(BIN)/python exported/compare_with_server.py

docs: $(VENV)/.ready
	$(BIN)/mkdocs build --strict

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers of benchmarks/, in an environment of their own.
peers:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet torch==2.13.0 numpy sacrebleu sacremoses \
		sentencepiece subword-nmt matplotlib pyyaml tensorboard plotly pandas tqdm importlib_metadata \
		transformers==5.27.1 onnx onnxruntime
	.venv-peers/bin/python -m pip install --quiet --no-deps dnc==1.1.0 joeynmt==2.3.0

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
