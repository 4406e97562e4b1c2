# Each target makes its own virtual environment, from the tested versions in constraints.txt.
# `make floors` runs the core's tests on the oldest versions that setup.cfg allows.
PYTHON ?= python3
BENCHMARKS ?= suite solver sets smooth smooth_blocks trees core verification timing
CORE = backends blocks onnx_io plugin test_arguments.py test_cli.py test_network.py test_operations.py \
	$(addprefix solver/test_,behaviour.py nonlinear.py schedules.py taylor.py unit_search.py)
CORE_TESTS = $(wildcard $(addprefix tests/,$(CORE))) \
	--ignore tests/onnx_io/test_sources.py --ignore tests/onnx_io/test_standard_cases.py

.PHONY: demo test floors lint docs bench

demo: .venv-demo/ready
	.venv-demo/bin/pyomo-icnn demo

test: .venv-dev/ready
	.venv-dev/bin/pytest -q -n auto

floors: .venv-floors/ready
	.venv-floors/bin/pytest -q -n auto $(CORE_TESTS)

lint: .venv-dev/ready
	.venv-dev/bin/ruff check
	.venv-dev/bin/ruff format --check
	.venv-dev/bin/mypy

docs: .venv-dev/ready
	.venv-dev/bin/sphinx-build --quiet --fail-on-warning --fresh-env docs/api build/api

bench: .venv-bench/ready
	set -e; for name in $(BENCHMARKS); do .venv-bench/bin/python -m benchmarks.$$name; done

.venv-floors/ready: setup.cfg constraints-floors.txt
	$(PYTHON) -m venv .venv-floors
	.venv-floors/bin/pip install --quiet --constraint constraints-floors.txt --editable ".[test]"
	touch $@

.venv-%/ready: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet --constraint constraints.txt --editable ".$(if $(filter demo,$*),,[$*])"
	touch $@
