"""Special ordered sets, against enumeration of their windows."""

import itertools

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.networks import ABS, lp, model_on, optimum


@pytest.mark.parametrize("seed", range(24))
def test_against_every_choice_of_windows(seed):
    rng, unit = np.random.default_rng(seed), 10.0 ** (3 * (seed % 3 - 1))
    lower, upper = rng.choice([0, 0, -2, -1.0], 7), rng.choice([1, 3.0], 7)
    lower[0] += 0.5 * (seed % 5 == 0)
    cost, A, b = rng.normal(size=7), rng.normal(size=(2, 7)), rng.uniform(0, 1, 2)
    sets = [(rng.permutation(7)[: rng.integers(2, 7)].tolist(), int(rng.integers(1, 4))) for _ in range(2)]
    m = model_on(lower * unit, upper * unit)
    m.rows = pyo.Constraint(range(2), rule=lambda m, r: sum(A[r, i] * m.x[i] for i in m.x) <= b[r] * unit)
    m.cost = pyo.Objective(expr=sum(cost[i] * m.x[i] for i in m.x))

    def rule(m, k):  # listed backwards in part, so that only the weights give the order
        members = np.roll(sets[k][0], 1).tolist()
        return [m.x[i] for i in members], [1 + sets[k][0].index(i) for i in members]

    for k, (_, level) in enumerate(sets):
        m.add_component(f"sos{k}", pyo.SOSConstraint([k], rule=rule, sos=level))
    best = np.inf
    for starts in itertools.product(*(range(len(members)) for members, _ in sets)):
        is_zero = np.zeros(7, bool)
        for (members, level), start in zip(sets, starts, strict=True):
            is_zero[members[:start] + members[start + level :]] = True
        if not (lower[is_zero] > 0).any():
            best = min(best, lp(cost, A, b, lower * ~is_zero, upper * ~is_zero))
    results = pyo.SolverFactory("icnn").solve(m, rel_gap=1e-7)
    assert results.problem.upper_bound / unit == pytest.approx(best, abs=1e-5)


def test_the_default_piecewise_with_a_block_and_its_prices():
    m = model_on([0], [4])
    m.y = pyo.Var()
    m.curve = pyo.Piecewise(m.y, m.x[0], pw_pts=[0, 1, 2, 3, 4], f_rule=[0, 3, 1, 4, 0], pw_constr_type="EQ")
    m.net = icnn.NetworkBlock(network=ABS, inputs=[m.x[0] - 2], relation=">=")
    m.least = pyo.Constraint(expr=m.x[0] >= 2.25)
    m.cost = pyo.Objective(expr=m.y + 2 * m.net.outputs[0])
    m.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    assert optimum(m, "icnn") == pytest.approx(1.75 + 0.5)
    assert m.dual[m.least] == pytest.approx(3 + 2)


def test_fixed_members_outputs_and_members_of_nothing_else():
    m = model_on([-1, 0, 0], [3, 5, 5])
    m.net = icnn.NetworkBlock(network=ABS, inputs=[m.x[0] - 1])
    m.either = pyo.SOSConstraint(rule=lambda m: [m.net.outputs[0], m.x[1], m.x[2]], sos=1)
    m.cost = pyo.Objective(expr=m.x[0] + 0.1 * m.x[1], sense=pyo.maximize)
    assert optimum(m, "icnn") == pytest.approx(3) and m.x[2].value == 0
    m.x[2].fix(1)
    assert optimum(m, "icnn") == pytest.approx(1)
    pyo.TransformationFactory("icnn.drop_sides").apply_to(m)
    assert optimum(m, "icnn") == pytest.approx(1)


def test_a_member_needs_bounds_of_its_own_or_from_rows():
    m = model_on([0, 0], [1, None])
    m.either = pyo.SOSConstraint(var=m.x, sos=1)
    m.cost = pyo.Objective(expr=m.x[0] + m.x[1], sense=pyo.maximize)
    with pytest.raises(icnn.Error, match=r"'either' needs bounds on 'x\[1\]'"):
        optimum(m, "icnn")
    m.row = pyo.Constraint(expr=m.x[0] + m.x[1] <= 7)
    assert optimum(m, "icnn") == pytest.approx(7)
