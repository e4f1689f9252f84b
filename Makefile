PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

export DO_NOT_TRACK := 1
export PREFECT_SERVER_ANALYTICS_ENABLED := false
# Without bytecode, each command that a test starts compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow test-gpu lint format serve gallery bench bench-scale bench-router

install: $(READY)

# pip would compile on one core. Some packages ship files that are for a newer Python only.
$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt torch
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e ".[torch,dask,mcp,retrievers,dev]"
	$(BIN)/python -W ignore -m compileall -qq -j 0 .venv/lib || true
	touch $@

demo: $(READY)
	$(BIN)/dynamictrf demo

# On two cores, the third worker runs while another waits for a timeout or a retry.
test: $(READY)
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not slow"

# Real workers, a cluster, a browser and the built wheel. Needs Chromium on the PATH.
# In the order of their names, the longest files (tests/deployments) start early.
test-slow: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder -m slow

# Random models: of the published sizes on a GPU, and small without one.
test-gpu: $(READY)
	$(BIN)/pytest -q tests/gpu

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# make serve EXP=acme.toml also deploys that experiment.
serve: $(READY)
	$(BIN)/dynamictrf serve $(EXP)

gallery: $(READY)
	$(BIN)/python -m benchmarks.gallery

bench: $(READY)
	$(BIN)/python -m benchmarks.speed

bench-scale: $(READY)
	$(BIN)/python -m benchmarks.speed.scale

# bench-gpu, bench-pictures, bench-questions, bench-reading and bench-report
bench-%: $(READY)
	$(BIN)/python -m benchmarks.$*

# DATA is a folder of outcome files: see docs/routers.md.
DATA ?= ../shared/data
bench-router: $(READY)
	$(BIN)/python -m benchmarks.routers $(DATA)
