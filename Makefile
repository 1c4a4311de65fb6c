# Needs only python3. `conformance` and `bench` also need redis-server, and `conformance` Node.
PYTHON ?= python3
BIN := .venv/bin
EXTRAS := bullmq,rq,hypothesis,sql,postgres,lint-js,mutmut
# Tests start many interpreters, and each would compile every library again.
unexport PYTHONDONTWRITEBYTECODE
NODE := tests/conformance/node

.PHONY: demo test lint versions coverage conformance mutation matrix bench mutmut

demo: .venv-demo/ready
	@echo "Each bug below is put back into the example, and its tests must go red."
	@echo "For A to E, the same test on an AsyncMock must also stay green."
	.venv-demo/bin/strictmocks mutate $(basename $(notdir $(sort $(wildcard mutation/[a-j]-*.toml))))

test: .venv/ready
	rm -f .coverage .coverage.*
	$(BIN)/coverage run -m pytest -n auto --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The queue tests on older bullmq, and on arq, which cannot share an environment with it.
versions: .venv/ready
	$(BIN)/nox --tags versions

# After `test` and `versions`, which measure it.
coverage: .venv/ready
	$(BIN)/coverage combine --quiet --append
	$(BIN)/coverage report

conformance: .venv/ready $(NODE)/node_modules
	$(BIN)/pytest tests/conformance
	$(BIN)/nox --session arq_conformance

mutation: .venv/ready
	$(BIN)/strictmocks mutate

# The whole suite on each Python and each bullmq, and on the lowest bound of every dependency.
matrix: .venv/ready
	$(BIN)/nox --tags matrix

bench: .venv/ready
	$(BIN)/python -m benchmarks
	$(BIN)/nox --session arq_bench

# A mutant that loses its connection arguments must find no PostgreSQL by default.
mutmut: .venv/ready
	PGHOST=$(CURDIR)/mutants/no-server $(BIN)/strictmocks mutmut --min-score 90

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[$(EXTRAS)]" --group dev
	touch $@

.venv-demo/ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable ".[bullmq]" pytest-asyncio
	touch $@

$(NODE)/node_modules: $(NODE)/package.json
	cd $(NODE) && npm install --silent --no-package-lock --no-audit --no-fund
	touch $@
