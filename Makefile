PYTHON ?= python3
VENV ?= .venv
IMAGE ?= src/striate/images/samples/astronaut.jpg
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# ruff, on the path, lays out the reference's signatures.
MKDOCS := PATH="$(abspath $(BIN)):$$PATH" NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs

.PHONY: demo docs figures test test-lowest test-wheel benchmark-setup

demo: $(VENV)/core.installed
	$(BIN)/striate encode "$(IMAGE)" -o demo
	name=$$(basename "$(IMAGE)"); $(BIN)/striate show "demo/$${name%.*}.npz" -o "demo/$${name%.*}-picture.png"

docs: $(VENV)/docs.installed
	$(MKDOCS) build

figures: $(VENV)/test.installed
	$(BIN)/pytest tests/test_manual.py --update-figures

test: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MKDOCS) build
	$(BIN)/pytest

test-lowest:
	PYTHON=$(PYTHON) tools/check_lowest.sh

test-wheel:
	PYTHON=$(PYTHON) tools/check_install.sh

benchmark-setup: $(VENV)/benchmark.installed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/%.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
