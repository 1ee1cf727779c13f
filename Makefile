PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: verify test test-slow test-release lint prove race docs mutants variants mutation scoreboard bench typescript

verify: $(VENV)/.base ## verify the reference
	$(BIN)/harnesscheck verify --jobs 2

test: $(VENV)/.dev ## the tests that take minutes at most
	$(BIN)/pytest -n auto -rfEs

test-slow: $(VENV)/.all $(VENV)/gemini/.done ## every mutant, every framework, every planted bug
	$(BIN)/pytest -n auto -rfEs -m slow --durations 10

test-release: $(VENV)/.all ## release 1.0.0's programs, names and files, from git, on this code
	$(BIN)/pytest -n auto -rfEs -m release tests/release

typescript: ## build the TypeScript example, without which its tests are skipped; needs Node 20
	cd examples/typescript && npm ci --no-audit --no-fund && npm run build

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

prove: $(VENV)/.dev
	$(BIN)/harnesscheck prove

race: $(VENV)/.dev ## processes race on a key store under kill -9, on SQLite and PostgreSQL
	scripts/key_races.sh $(BIN)/python $(ARGS)

docs: $(VENV)/.dev ## the pages that are generated from the code
	$(BIN)/python scripts/rules_page.py
	$(BIN)/python scripts/proofs_page.py
	$(BIN)/python scripts/wire_docs.py
	$(BIN)/python -m benchmarks.page

mutants: $(VENV)/.dev ## rules against mutants, by search alone, over 10 seeds
	$(BIN)/python scripts/mutants.py $(ARGS)

variants: $(VENV)/.dev ## correct implementations that must not be accused, over 100 seeds
	$(BIN)/python scripts/variants.py $(ARGS)

mutation: $(VENV)/.mutation ## mutmut's mutants of the reference, with `verify` as the only test
	$(BIN)/python scripts/mutation $(ARGS)

scoreboard: $(VENV)/.all typescript ## frameworks and agent CLIs, each in its own environment
	$(BIN)/python -m scripts.scoreboard $(ARGS)

bench: $(VENV)/.all ## against the peers; JSON=FILE writes the ratios, PAGE=1 docs/benchmarks.md
	$(BIN)/python -m benchmarks $(if $(JSON),--json "$(JSON)") $(if $(PAGE),--page) $(if $(ONLY),--only $(ONLY))

$(VENV)/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(INSTALL) '.[dev,prove,mcp,postgres,score]'
	touch $@

$(VENV)/.mutation: $(VENV)/.base
	$(INSTALL) '.[mutation]'
	touch $@

# Google's SDK needs an older tenacity than the benchmarks do, so it is installed apart.
$(VENV)/gemini/.done: | $(VENV)/.base
	$(PYTHON) -m venv $(VENV)/gemini
	$(VENV)/gemini/bin/python -m pip install --quiet google-genai==3.12.0
	touch $@

$(VENV)/.all: $(VENV)/.dev
	$(INSTALL) '.[dev,prove,mcp,postgres,score,examples,langchain,langgraph,pydantic-ai,openai-agents]'
	touch $@
