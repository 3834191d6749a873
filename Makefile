# h5py has no build for Python 3.15.
VERSIONS := 3.14 3.13 3.12 3.11
# Brain-Score runs on these only, so what needs it gets an environment of its own.
BRAINSCORE_VERSIONS := 3.11 3.12
find_python = $(shell /bin/sh scripts/find_python.sh $(1))
PYTHON ?= $(call find_python,$(VERSIONS))
VENV ?= .venv
BIN := $(VENV)/bin
BRAINSCORE_PYTHON ?= $(call find_python,$(BRAINSCORE_VERSIONS))
WITH_BRAINSCORE = $(MAKE) --no-print-directory VENV=.venv-brainscore PYTHON="$(BRAINSCORE_PYTHON)" \
	VERSIONS="$(BRAINSCORE_VERSIONS)"
CREATE_VENV = /bin/sh scripts/create_venv.sh

.PHONY: demo test test-brainscore test-slow test-gpu pytest docs lint speed timings results install brainscore

demo: install
	@$(BIN)/striate demo

test: lint
	$(MAKE) --no-print-directory pytest MARKS="not slow and not brainscore"
	$(if $(BRAINSCORE_PYTHON),$(MAKE) --no-print-directory test-brainscore,@echo "The tests against Brain-Score were skipped: they need Python 3.11 or 3.12.")

test-brainscore:
	$(WITH_BRAINSCORE) pytest MARKS="not slow and brainscore"

test-slow:
	$(WITH_BRAINSCORE) pytest MARKS=slow

pytest: install
	$(BIN)/python -m pytest --numprocesses 2 --random-order -m "$(MARKS)"

test-gpu: install
	$(BIN)/python -c "from striate.model_zoo.utils.devices import select_device; exit('There is no CUDA or MPS device.' if select_device(None).type == 'cpu' else 0)"
	$(BIN)/python -m pytest tests/integration/test_devices.py tests/integration/test_device_placement.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.package $(BIN)/lint-imports --no-cache

# `make speed ONLY="metric startup"` runs some. Use an idle machine.
speed:
	$(WITH_BRAINSCORE) timings

timings: install .venv-ikpls/.installed .venv-thingsvision/.installed
	$(BIN)/python -m scripts.speed $(ONLY)

docs: install
	$(BIN)/python -m scripts references
	$(BIN)/mkdocs build --strict

# Clean test images, in a folder or zip with a folder for each class.
CIFAR10 ?= $(STRIATE_DATA)/cifar10-test.zip
IMAGENET ?= $(STRIATE_DATA)/imagenet-val-1300
results: install
	$(BIN)/python -m scripts results "$(CIFAR10)" "$(IMAGENET)"

install: $(VENV)/.installed

brainscore:
	$(WITH_BRAINSCORE) install

$(VENV)/.installed: setup.cfg
	@$(CREATE_VENV) $(VENV) "$(PYTHON)" $(VERSIONS)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The peers ikpls and thingsvision need other versions than Brain-Score allows.
.venv-%/.installed:
	@$(CREATE_VENV) .venv-$* "$(PYTHON)" $(VERSIONS)
	.venv-$*/bin/pip install --quiet $*
	touch $@
