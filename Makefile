# Python 3.11 or newer, and on Linux apt as root or through sudo, are all that these targets need.
BIN := .venv/bin
BIOME := .venv/node/node_modules/.bin/biome
PAGES := portal/web/html evaluator/ranking/html evaluator/card/html
export PYTHON ?= python3
# Hospital networks often have a certificate authority of their own.
export UV_SYSTEM_CERTS ?= 1

# uv reads none of pip's settings, and a local CPU build of torch spares gigabytes.
ifdef PIP_FIND_LINKS
export UV_FIND_LINKS ?= $(PIP_FIND_LINKS)
endif

.PHONY: run test test-quick test-heavy lint format setup setup-tests pins

run: setup
	$(BIN)/medvqa demo $(ARGS)

test: setup-tests
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m "not heavy" $(ARGS)

test-quick: setup-tests
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow" $(ARGS)

test-heavy: setup-tests
	$(BIN)/pytest -m heavy $(ARGS)

lint: setup-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for folder in templates/*/; do MYPYPATH=evaluator/running/guest/site $(BIN)/mypy $$folder*.py || exit 1; done
	$(BIN)/lint-imports
	$(BIN)/djlint $(PAGES) --check --lint --quiet
	! grep -rnE '.{161}' $(PAGES)
	$(BIOME) ci --error-on-warnings

format: setup-tests
	$(BIN)/ruff format .
	$(BIN)/djlint $(PAGES) --reformat --quiet --warn
	$(BIOME) format --write

setup: .venv/installed
	@scripts/system-packages $$(cat packages.txt)

setup-tests: setup .venv/installed-tests $(BIOME)
	@# The tests start hundreds of processes, and a container may forbid each to keep its bytecode.
	@$(BIN)/python -m compileall -q evaluator portal
	@scripts/system-packages git chromium-headless-shell firefox-esr munge openssl slurmctld slurmd slurm-client
	@# Debian has no Apptainer. Without it, its tests are skipped.
	@command -v apptainer >/dev/null || [ -d .venv/apptainer ] || ! command -v micromamba >/dev/null \
		|| micromamba create -q -y -p $(CURDIR)/.venv/apptainer -c conda-forge apptainer

.venv/installed: requirements.txt pyproject.toml
	scripts/make-venv
	$(BIN)/uv pip install -q --compile-bytecode --python .venv -r requirements.txt -e .
	touch $@

.venv/installed-tests: requirements-dev.txt .venv/installed
	$(BIN)/uv pip install -q --compile-bytecode --python .venv -r requirements-dev.txt
	$(BIN)/uv pip install -q --compile-bytecode --python .venv -c requirements.txt torch==2.13.0 "transformers[serving]==5.27.*" peft
	$(BIN)/uv pip install -q --python .venv --no-deps torch-fidelity==0.4.0 bert-score==0.3.13
	touch $@

$(BIOME): | .venv/installed
	@scripts/system-packages npm
	npm install --silent --no-save --no-package-lock --prefix .venv/node @biomejs/biome@2.6.12 axe-core@4.14.1

COMPILE := $(BIN)/uv pip compile -q --no-header --no-annotate --universal --python-version 3.11
pins:
	$(COMPILE) pyproject.toml --group space -o requirements.txt
	$(COMPILE) --group dev -c requirements.txt -o requirements-dev.txt
