"""Outside models with many copies: onnxruntime confirms each solution, and no bound passes a known value.

Set PYOMO_ICNN_SUITE to a time limit to run every case, and not only those that are quickly proved.
"""

import os

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.networks import runtime
from tests.suite import suite

LIMIT = os.environ.get("PYOMO_ICNN_SUITE")
PROVED = (
    *("market-10", "market-100", "enrolment-500", "scenarios-121", "water-20"),
    *("tracking-6", "reservoir-10", "hvac-10", "enrolment-logistic-500", "enrolment-boosted-500"),
)
CASES = {
    name: case
    for name, case in suite().items()
    if name in PROVED or (LIMIT and case.family in ("copies", "chains"))
}


@pytest.mark.parametrize("name", CASES)
def test_the_solution_is_true_and_the_bound_is_valid(name):
    m, best = CASES[name].build(), CASES[name].best
    results = pyo.SolverFactory("icnn").solve(m, timelimit=None if name in PROVED else float(LIMIT))
    assert results.problem.lower_bound <= best + 1e-6 * abs(best)
    if name in PROVED:
        assert pyo.check_optimal_termination(results) and m.cost() <= best + 1e-4 * abs(best)

    blocks = [b for b in m.block_data_objects() if isinstance(b.parent_component(), icnn.NetworkBlock)]
    inputs = [[pyo.value(item) for item in block.inputs] for block in blocks]
    outputs = np.array([[pyo.value(y) for y in block.outputs.values()] for block in blocks])
    assert outputs == pytest.approx(runtime(CASES[name].path, inputs), rel=1e-4, abs=1e-4)
    for row in m.component_data_objects(pyo.Constraint, descend_into=False):
        assert min(row.lslack(), row.uslack()) > -1e-4, row.name
