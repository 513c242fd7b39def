PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The release that the bundled weights were made and tested with. Python 3.9 gets the newest that it can.
TORCH ?= 'torch==2.13.0; python_version >= "3.10"'

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/mdiff drive

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet $(TORCH) --editable .
	touch $@

$(VENV)/.installed-dev: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet $(TORCH) --editable '.[nuplan,sumo,cuda,dev]'
	touch $@ $(VENV)/.installed
