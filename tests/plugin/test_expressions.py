"""The reader of expressions, against Pyomo's own evaluation."""

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_icnn.blocks.expressions import Linear, UnreadableExpression, quadratic_terms


def symbols():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(3), initialize=1.0)
    m.k = pyo.Var(range(2), initialize=1.0)
    m.k.fix()
    m.p = pyo.Param(range(2), initialize=2.0, mutable=True)
    m.named = pyo.Expression(pyo.Any)
    return m


def random_fixed(m, rng):
    k, p = m.k[rng.integers(2)], m.p[rng.integers(2)]
    return [1.5, np.float64(2), 3, p, k, k * p + 1, pyo.exp(k), k**2, abs(p), pyo.Expr_if(k >= p, k, 2)][
        rng.integers(10)
    ]


def random_linear(m, rng, depth):
    if not depth:
        return m.x[rng.integers(3)]
    a, b, c = random_linear(m, rng, depth - 1), random_linear(m, rng, depth - 1), random_fixed(m, rng)
    name = len(m.named)
    m.named[name] = a
    choices = [a + b, a - b + c, -a, c * a, a * c, a / c, a**1, m.named[name] + b, m.k[0] + b]
    choices.append(pyo.Expr_if(m.k[0] >= m.p[1], a, b))
    return choices[rng.integers(len(choices))]


def evaluated(linear):
    pairs = zip(linear.coefficients, linear.variables, strict=True)
    return linear.constant + sum(c * v.value for c, v in pairs)


@pytest.mark.parametrize("seed", range(60))
def test_a_reading_is_right_for_as_long_as_it_says_so(seed):
    m, rng = symbols(), np.random.default_rng(seed)
    expression = random_linear(m, rng, 4)
    linear = Linear(expression)
    for _ in range(8):
        assert linear.is_current() and not linear.nonlinear
        edited = [*m.p.values(), *m.k.values(), m.named[rng.integers(len(m.named))]][rng.integers(5)]
        edited.set_value(rng.uniform(0.5, 3) * (m.x[0] if edited.ctype is pyo.Expression else 1))
        if not linear.is_current():
            linear = Linear(expression)
        m.x.set_values(dict(enumerate(rng.normal(size=3))))
        assert evaluated(linear) == pytest.approx(pyo.value(expression))


@pytest.mark.parametrize("seed", range(30))
def test_quadratic_terms(seed):
    m, rng = symbols(), np.random.default_rng(seed)
    a, b, c = (random_linear(m, rng, 2) for _ in range(3))
    expression = m.p[0] * (a * b - c) + (c + 1) ** 2 / m.k[1]
    terms = quadratic_terms(expression)
    m.x.set_values(dict(enumerate(rng.normal(size=3))))
    total = sum(number * np.prod([v.value for v in factors]) for number, factors in terms)
    assert total == pytest.approx(pyo.value(expression))
    assert not any(v.fixed for _, factors in terms for v in factors)
    assert quadratic_terms(m.x[0] * m.x[1] * m.x[2]) is None and quadratic_terms(pyo.sin(m.x[0])) is None


def test_freeing_a_factor_makes_a_product_nonlinear():
    m = symbols()
    product = m.k[0] * m.x[0]
    linear = Linear(product)
    m.k[0].unfix()
    assert not linear.is_current() and Linear(product).nonlinear


def test_terms_keep_their_order_and_their_zeros():
    m = symbols()
    m.p[0] = 0
    linear = Linear(2 * (m.x[2] + m.x[1]) + (m.p[0] * m.x[0]) * m.k[0])
    assert [v.index() for v in linear.variables] == [2, 1, 0] and linear.coefficients == [2, 2, 0]


def test_a_tree_deeper_than_the_recursion_limit():
    m, state = symbols(), 0
    for _ in range(3000):
        state = 0.5 * state + m.x[0]
    assert sum(Linear(state).coefficients) == pytest.approx(2)


@pytest.mark.parametrize(
    "expression",
    [
        lambda m: m.x[0] / (m.k[0] - 1),
        lambda m: m.x[0] / (m.p[0] - 2),
        lambda m: pyo.log(-m.k[0]) * m.x[0],
        lambda m: (-m.p[0]) ** 0.5 * m.x[0],
        lambda m: m.blank * m.x[0],
        lambda m: m.empty + m.x[0],
    ],
)
def test_parts_without_a_value(expression):
    m = symbols()
    m.blank, m.empty = pyo.Param(mutable=True), pyo.Expression()
    with pytest.raises(UnreadableExpression):
        Linear(expression(m))
