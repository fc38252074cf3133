# PYTHON must be 3.11 or 3.12. TORCH is the release that the project is tested with.
PYTHON ?= python3
TORCH ?= torch==2.13.0
VENV ?= .venv
BIN := $(VENV)/bin
WORKFLOW ?= workflows/hist_csi300.yaml
SIMULATED := .simulated

export MLFLOW_DISABLE_TELEMETRY := true

.PHONY: install run test test-browser lint

install: $(VENV)/installed

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@

# The simulated run trains one seed for ten epochs, which is enough to see everything work.
run: install
	@data=$$($(BIN)/python -c "from qlib_ext.data.provider import default_root; print(default_root())") || exit; \
	if [ -f "$$data/calendars/day.txt" ]; then exec $(BIN)/qrun $(WORKFLOW); fi; \
	echo "No Qlib data in $$data, so this runs on a SIMULATED market. \"$(BIN)/qlib-ext data get\" fetches real data."; \
	[ -d $(SIMULATED)/data ] || $(BIN)/qlib-ext data simulate $(SIMULATED)/data || exit; \
	sed 's/n_seeds: .*/n_seeds: 1/; s/n_epochs: .*/n_epochs: 10/' $(WORKFLOW) > $(SIMULATED)/workflow.yaml; \
	QLIB_PROVIDER_URI=$(SIMULATED)/data QLIB_EXT_SIDE_URI= $(BIN)/qrun $(SIMULATED)/workflow.yaml

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --ignore tests/browser --numprocesses 2 --dist worksteal

# Needs Chromium and ChromeDriver on the PATH.
test-browser: install
	$(BIN)/pip install --quiet --editable ".[browser]"
	$(BIN)/pytest tests/browser

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
