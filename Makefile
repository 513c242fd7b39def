PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
# Without a bound, pip goes back to an old torch in order to take the newest CUDA toolkit.
TORCH ?= 'torch>=2.16'

# Diffusion Planner's own code, which the importer is tested against, imports these two. They are installed without
# their requirements, which would replace torch and bring a second OpenCV and a NumPy that breaks the devkit.
PEER := timm mmengine
PEER_IMPORTS := addict rich termcolor yapf

CUDA_OF_TORCH := import torch; print((torch.version.cuda or "").partition(".")[0])

.PHONY: demo test lint gpu

demo: $(VENV)/.installed
	$(BIN)/mdiff drive

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu: $(VENV)/.installed-gpu
	$(BIN)/python -m benchmarks.gpu

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet $(TORCH) --editable .
	touch $@

$(VENV)/.installed-gpu: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable ".[cuda$$($(BIN)/python -c '$(CUDA_OF_TORCH)')]"
	touch $@

$(VENV)/.installed-dev: setup.cfg Makefile | $(BIN)/pip
	$(BIN)/pip install --quiet $(TORCH) $(PEER_IMPORTS) --editable '.[nuplan,sumo,cuda,dev]'
	$(BIN)/pip install --quiet --no-deps $(PEER)
	touch $@ $(VENV)/.installed
