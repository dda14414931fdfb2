# Measurements must never overlap, whatever -j says.
.NOTPARALLEL:
.DEFAULT_GOAL := all

NOTEBOOKS := $(shell ls notebooks | sed -n 's/^[0-9]*_\(.*\)\.ipynb$$/\1/p')
OUT_DIR ?= out

# A given PYTHON, or the active environment of environment.yml, is used as it is.
ifeq ($(notdir $(CONDA_DEFAULT_ENV)),gpu-replication-study)
PYTHON ?= python
endif
ifndef PYTHON
PYTHON := .venv/bin/python
RUNTIME := .venv/.runtime
TOOLS := .venv/.tools
endif

export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))
STUDY = "$(PYTHON)" -m study
RUN = $(STUDY) run --out "$(OUT_DIR)" $(if $(PRESET),--preset "$(PRESET)")
PYTEST = "$(PYTHON)" -m pytest
# Loading the driver probes for functions that it may lack, which would count as errors.
SANITIZE = compute-sanitizer --error-exitcode 1 --report-api-errors no
INSTALL = .venv/bin/python -m pip install --quiet --constraint constraints.txt
CUDA = $(shell python3 study/driver.py)

.PHONY: all $(NOTEBOOKS) bench figures report publish doctor test sanitize lint lab help

all: $(RUNTIME) ## Run every experiment into out/, with a report (PRESET=quick|published|large)
	$(RUN)
	$(STUDY) report --out "$(OUT_DIR)"

$(NOTEBOOKS): $(RUNTIME)
	$(RUN) $@

bench: $(RUNTIME) ## Time the solvers beside their peers, on sizes drawn from SEED= or a fresh one
	$(STUDY) bench --out "$(OUT_DIR)" $(if $(SEED),--seed "$(SEED)")

figures: $(RUNTIME) ## Redraw out/figures from the records; measures nothing
	$(STUDY) figures --out "$(OUT_DIR)"

report: $(RUNTIME) ## Build out/report, a static site of the notebooks; measures nothing
	$(STUDY) report --out "$(OUT_DIR)"

doctor: $(RUNTIME) ## Check the GPU, the packages and the records
	$(STUDY) doctor --out "$(OUT_DIR)"

publish: $(RUNTIME) ## Make out/'s records the reference, and refresh all that quotes them
	$(STUDY) publish --out "$(OUT_DIR)"

test: $(TOOLS) ## Run the tests, the kernels on the simulator, and the notebooks
	$(PYTEST) -n 2 --dist loadfile
	NUMBA_ENABLE_CUDASIM=1 $(PYTEST) -n 2
	$(PYTEST) -n 2 --dist loadscope --nbval-lax --nbval-current-env notebooks

sanitize: $(TOOLS) ## Run the small kernel tests under compute-sanitizer (needs a GPU)
	$(SANITIZE) --tool memcheck $(PYTEST) -m kernels
	$(SANITIZE) --tool racecheck $(PYTEST) -m kernels

lint: $(TOOLS) ## Run ruff on everything and mypy on study/
	"$(PYTHON)" -m ruff check .
	"$(PYTHON)" -m ruff format --check .
	"$(PYTHON)" -m mypy

lab: $(RUNTIME) ## Open the notebooks in JupyterLab
	"$(PYTHON)" -m jupyterlab notebooks

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "%-10s %s\n", $$1, $$2}'
	@echo "One notebook: $(NOTEBOOKS). PYTHON= names an environment to use as it is."

.venv/.runtime: pyproject.toml constraints.txt
	python3 -m venv .venv
	$(INSTALL) --editable ".[peers,dask,opencl,report$(CUDA:%=,%)]" $(if $(CUDA),"jax[$(CUDA:cu%=cuda%)]")
	touch $@

.venv/.tools: .venv/.runtime
	$(INSTALL) --editable ".[test,$(or $(CUDA),compiler)]"
	touch $@
