# Needs Python 3.11 to 3.14. Everything else goes into .venv on first use.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: prove lemmas verify test test-live test-full conform mutants spec-mutants lint traces vectors docs notebooks reproduce engines bench install

verify: $(READY)  ## check the quick models, replay their traces, audit a real ledger
	@$(BIN)/eovkit verify --all

lemmas: $(READY)  ## TLC checks the proofs' conjuncts as plain invariants
	$(BIN)/eovkit check judging overtaking overtaking-key-policies deferring deferring-cases following any-sender eight-slots raft-invariant any-raft-invariant

prove: $(READY)  ## the proofs, and Apalache's checks if it is there. CVC5=100 has cvc5 confirm every obligation
	$(BIN)/eovkit check --checker smt --cvc5 $(or $(CVC5),0)
	@if command -v "$${EOVKIT_APALACHE:-apalache-mc}" > /dev/null || [ -n "$$EOVKIT_APALACHE" ]; then \
	  $(BIN)/eovkit check --checker apalache; \
	else \
	  echo "Skipped, as Apalache is not installed: the checks of types and bounded runs that \`eovkit models\` marks."; \
	fi

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile

test-live: $(READY)  ## a fault run, Fabric's own client (needs npm), the notebooks, and all that needs Chromium, a database or the engines
	$(BIN)/pytest -m "live and not long" -rsP

test-full: $(READY)  ## adds all seeds, many more examples, and the deep models
	$(BIN)/pytest -m "long or not long" -n 2 --dist loadfile --hypothesis-profile=full

conform: $(READY)  ## the suite on its seeded faults, and on real implementations (needs Go)
	$(BIN)/eovkit conform --faults
	$(MAKE) -C conformance/adapters lint conform

mutants: $(READY)  ## the suite and the tests on generated mutants of the core
	$(BIN)/pip install --quiet --constraint .ci/constraints.txt --editable '.[mutation]'
	$(BIN)/python experiments/benchmarks/mutants.py

spec-mutants: $(READY)  ## the quick models on generated mutants of the specs
	$(BIN)/python experiments/benchmarks/spec_mutants.py $(OPTIONS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

traces: $(READY)  ## write the shipped traces again, after a change to the specs
	rm -f traces/itf/*.itf.json
	$(BIN)/eovkit traces --out traces/itf --count 1

vectors: $(READY)  ## write the shipped vectors again
	$(BIN)/python -m eovkit.areas.authoring

docs: $(READY)  ## write docs/generated again. RESULTS=... first records a run of `eovkit reproduce`
	$(BIN)/python docs/generate.py $(RESULTS)

notebooks: docs  ## run the notebooks on the recorded results, and keep their outputs
	$(BIN)/python experiments/notebooks/refresh.py

reproduce: $(READY)  ## the papers' experiments
	$(BIN)/eovkit reproduce

engines: $(READY)  ## Kafka, Redis, CometBFT, MongoDB and geth, for the hybrids (needs Go, Maven and micromamba)
	$(MAKE) -C experiments/engines $(if $(EOVKIT_ENGINES),EOVKIT_ENGINES=$(abspath $(EOVKIT_ENGINES)))

bench: $(READY)  ## LEDGER=... measures a ledger of yours
	$(BIN)/pytest experiments/benchmarks/test_parts.py --benchmark-enable --benchmark-columns=median,iqr,rounds
	$(BIN)/python experiments/benchmarks/audit.py speed $(LEDGER)
	$(BIN)/python experiments/benchmarks/audit.py growth
	$(BIN)/python experiments/benchmarks/peer.py $(LEDGER)
	$(BIN)/python experiments/benchmarks/check_log.py
	$(BIN)/python experiments/benchmarks/sparse_share.py

install: $(READY)

$(READY): pyproject.toml .ci/constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info[:2] <= (3, 14) else \
	  "eovkit needs Python 3.11 to 3.14. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint .ci/constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q refimpl/eovkit conformance/eovkit experiments/eovkit
	@touch $@
