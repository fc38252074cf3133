# PYTHON must be 3.11 or 3.12. TORCH is the release that the project is tested with.
PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
PINS ?=
BIN := $(VENV)/bin
WORKFLOW ?= workflows/hist_csi300.yaml
SIMULATED := .simulated
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
EXAMPLES := tests/docs/test_examples.py

export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: install run test test-docs test-browser test-install test-old lint

install: $(VENV)/installed

$(VENV)/installed: setup.cfg setup.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" $(PINS) --editable ".[dev]"
	touch $@

# The simulated run trains one seed, which is enough to see everything work.
run: install
	@data=$$($(BIN)/python -c "from qlib_ext.data.provider import default_root; print(default_root())") || exit; \
	if [ -f "$$data/calendars/day.txt" ]; then exec $(BIN)/qrun $(WORKFLOW); fi; \
	echo "No Qlib data in $$data, so this runs on a SIMULATED market. \"$(BIN)/qlib-ext data get\" fetches real data."; \
	[ -d $(SIMULATED)/data ] || $(BIN)/qlib-ext data simulate $(SIMULATED)/data || exit; \
	sed 's/n_seeds: .*/n_seeds: 1/' $(WORKFLOW) > $(SIMULATED)/workflow.yaml; \
	QLIB_PROVIDER_URI=$(SIMULATED)/data QLIB_EXT_SIDE_URI= $(BIN)/qrun $(SIMULATED)/workflow.yaml

test: install
	$(PYTEST) --ignore tests/browser --ignore $(EXAMPLES)

test-docs: install
	$(PYTEST) $(EXAMPLES)

# Needs Chromium and ChromeDriver on the PATH.
test-browser: install
	$(BIN)/pip install --quiet --editable ".[browser]"
	$(BIN)/pytest tests/browser

test-install:
	.ci/installs "$(PYTHON)" "$(TORCH)"

# The oldest releases that setup.cfg admits of the libraries that an existing Qlib setup is likely to hold back.
test-old:
	$(MAKE) test VENV=$(VENV)-old PINS="'numpy==1.26.*' 'pandas==2.2.*' 'mlflow==2.22.*'"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
