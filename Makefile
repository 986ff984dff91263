# Every target first makes .venv if it must. `make test VENV=` uses the active environment instead.
VENV ?= .venv
PYTHON ?= $(if $(VENV),python$(shell cat .python-version),python3)
PY := $(if $(VENV),$(VENV)/bin/python,$(PYTHON))
READY := $(if $(VENV),$(VENV)/.ready)
BENCH := -m pytest benchmarks -q --benchmark-max-time=0.5 --benchmark-quiet
TREE := build/tree

.PHONY: run test test-thorough lint bench gpu-check gnuradio-check tree

run: $(READY)
	$(PY) -c "import pathlib, skimage.data, skimage.io; pathlib.Path('runs').mkdir(exist_ok=True); \
		skimage.io.imsave('runs/coffee.png', skimage.data.coffee())"
	$(PY) -m stjscc send runs/coffee.png --out runs/received.png --compare runs/compared.png
	$(PY) training/run.py --minutes 2

test: $(READY)
	OMP_NUM_THREADS=1 $(PY) -m pytest -q -n auto --maxprocesses 4 --dist worksteal

test-thorough: $(READY)
	HYPOTHESIS_PROFILE=thorough $(PY) -m pytest -q conformance/physical

lint: $(READY) tree
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	PYTHONPATH=$(TREE) $(PY) -c "from importlinter.cli import lint_imports_command as c; c()" --no-cache

bench: $(READY)
	$(PY) $(BENCH)

gpu-check: export PYTHONPATH := $(CURDIR)/$(TREE)$(if $(PYTHONPATH),:$(PYTHONPATH))
gpu-check: $(READY) tree
	$(PY) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'torch sees no GPU')"
	$(PY) -m pytest -q -k cuda
	$(PY) $(BENCH) -k cuda

# GNU Radio comes with a Python of its own: Debian's, or name another with GNURADIO_PYTHON=.
gnuradio-check: export GNURADIO_PYTHON ?= /usr/bin/python3
gnuradio-check: $(READY)
	@"$$GNURADIO_PYTHON" -I -c "import gnuradio.channels" 2>/dev/null || { echo "$$GNURADIO_PYTHON" \
		"has no GNU Radio: apt install gnuradio, or name its Python with GNURADIO_PYTHON="; exit 1; }
	$(PY) -m pytest -q conformance/radio/check_gnuradio.py

# The package laid out as it installs: for the checkers, and for machines where it is not installed.
tree:
	@rm -rf $(TREE) && mkdir -p $(TREE)/stjscc
	@cd $(TREE)/stjscc && ln -s ../../../src/stjscc/*.* $(addprefix ../../../,reference fast training) .

$(VENV)/.ready: pyproject.toml requirements-dev.txt .python-version
	$(if $(shell $(PYTHON) -V 2>/dev/null),,$(error $(PYTHON) is missing: install it, or name it with PYTHON=))
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet -r requirements-dev.txt -e .
	touch $@
