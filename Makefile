# Each target makes its own virtual environment, from the tested versions in constraints.txt.
PYTHON ?= python3
BENCHMARKS ?= solver core verification timing

.PHONY: demo test lint bench

demo: .venv-demo/ready
	.venv-demo/bin/pyomo-icnn demo

test: .venv-dev/ready
	.venv-dev/bin/pytest -q -n auto

lint: .venv-dev/ready
	.venv-dev/bin/ruff check
	.venv-dev/bin/ruff format --check
	.venv-dev/bin/mypy

bench: .venv-bench/ready
	set -e; for name in $(BENCHMARKS); do .venv-bench/bin/python -m benchmarks.$$name; done

.venv-%/ready: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/pip install --quiet --constraint constraints.txt --editable ".$(if $(filter demo,$*),,[$*])"
	touch $@
