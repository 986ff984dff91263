# Every target first makes .venv if it must. `make test VENV=` uses the active environment instead.
PYTHON ?= python3
VENV ?= .venv
PY := $(if $(VENV),$(VENV)/bin/python,$(PYTHON))
READY := $(if $(VENV),$(VENV)/.ready)
BENCH := -m pytest benchmarks -q --benchmark-max-time=0.5 --benchmark-quiet

.PHONY: run test test-thorough lint bench gpu-check

run: $(READY)
	$(PY) -c "import pathlib, skimage.data, skimage.io; pathlib.Path('runs').mkdir(exist_ok=True); \
		skimage.io.imsave('runs/coffee.png', skimage.data.coffee())"
	$(PY) -m stjscc send runs/coffee.png --out runs/received.png --compare runs/compared.png
	$(PY) training/run.py --minutes 2

test: $(READY)
	$(PY) -m pytest -q

test-thorough: $(READY)
	HYPOTHESIS_PROFILE=thorough $(PY) -m pytest -q conformance/physical

lint: $(READY)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy

bench: $(READY)
	$(PY) $(BENCH)

gpu-check: $(READY)
	$(PY) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU')"
	$(PY) -m pytest -q -k cuda
	$(PY) $(BENCH) -k cuda

# Sionna is only compared with, and imports without the ray tracer that it would pull in.
$(VENV)/.ready: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet -r requirements-dev.txt -e .
	$(PY) -m pip install --quiet --no-deps sionna==2.2.0
	touch $@
