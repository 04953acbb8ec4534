# TTNN=1 gives the set-up with ttnn, which needs Python 3.12 or 3.10. ARGS go to the command.
# SIM=1 also downloads the compiler and ttsim, and runs on that: a short night, unless ARGS choose another.
ifdef SIM
TTNN := 1
endif
ifdef TTNN
VENV ?= .venv-ttnn
EXTRAS := dev,ttnn,wolfpine
VERSIONS := 3.12 3.10
CONSTRAINTS := constraints-ttnn.txt
else
VENV ?= .venv
EXTRAS := dev
VERSIONS := 3.11 3.12 3.13 3.10
CONSTRAINTS := constraints.txt
endif
BIN := $(VENV)/bin
SHORT_NIGHT := --probe se --probe examples/square.py --smallest

# The first wanted version that starts, on PATH or in pyenv.
PYTHON ?= $(shell for v in $(VERSIONS); do \
	for p in python$$v "$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/$$v.*/bin/python; do \
		"$$p" -c "" 2>/dev/null && echo "$$p" && exit; done; done)

.PHONY: run test setup lint test-system test-long test-device lock

run: setup
ifdef SIM
	$(BIN)/tt-sceneseg setup
	$(BIN)/tt-sceneseg run --backend sim $(or $(ARGS),$(SHORT_NIGHT))
else
	$(BIN)/tt-sceneseg run $(ARGS)
endif

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-system test-long: setup
	$(BIN)/pytest -q -n 2 --dist worksteal -m $(@:test-%=%) $(ARGS)

test-device:
	$(MAKE) setup TTNN=1
	$(if $(TTNN),$(BIN),.venv-ttnn/bin)/pytest -q -n 2 --dist worksteal -m wolfpine $(ARGS)

setup: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	@test -n "$(PYTHON)" || { echo "Python $(VERSIONS) not found; name one with PYTHON=..." >&2; exit 2; }
	test -x $(BIN)/pip || "$(PYTHON)" -m venv $(VENV)
	$(BIN)/pip install -q -c $(CONSTRAINTS) -e ".[$(EXTRAS)]"
	touch $@

# ml-dtypes 0.7.0, which onnx imports, would add three seconds to the start of every worker.
LOCK := uv pip compile -q --universal --python-version 3.10 --no-header --no-annotate --extra dev pyproject.toml -
lock:
	echo torch==2.13.0 ml-dtypes==0.5.4 | xargs -n 1 | $(LOCK) -o constraints.txt
	echo torch==2.13.0 ttnn==0.76.0 | xargs -n 1 | $(LOCK) --extra ttnn --extra wolfpine -o constraints-ttnn.txt
