"""A block means exactly what it says: optima against enumeration, and the epigraph's hazards."""

from itertools import product

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.networks import (
    ABS,
    PHI,
    block_model,
    chain,
    graph,
    lp,
    mlp,
    model_on,
    optimum,
    random_graph,
    random_layers,
    regions,
    runtime,
)

BOX = [-1, -1], [1, 1]
SOLVERS = pytest.mark.parametrize("solver", ["highs", "icnn"])


def enumerated(pieces, relation, sign, cost):
    """The least of `sign * y + cost @ x` with y *relation* f(x) and |y| <= 50, over all linear regions."""
    values = []
    for A, b, W, c in pieces:
        rows, sides = [np.column_stack([A, np.zeros(len(A))])], [b]
        for side in {"==": (1, -1), ">=": (1,), "<=": (-1,)}[relation]:
            rows.append(side * np.append(W[0], -1)[None])
            sides.append(-side * c)
        values.append(lp([*cost, sign], np.vstack(rows), np.concatenate(sides), [-1, -1, -50], [1, 1, 50]))
    return min(values)


def assert_optima(network, pieces, seed):
    cost = np.random.default_rng(seed).normal(size=2)
    for relation, sign in product(("==", ">=", "<="), (1, -1)):
        expected = enumerated(pieces, relation, sign, cost)
        for solver in ("highs", "icnn"):
            m = block_model(network, *BOX, relation=relation)
            m.range = pyo.Constraint(expr=(-50, m.net.outputs[0], 50))
            m.cost.expr = sign * m.net.outputs[0] + cost[0] * m.x[0] + cost[1] * m.x[1]
            assert optimum(m, solver, options={"mip_rel_gap": 0}) == pytest.approx(expected, abs=2e-5)
            assert m.net.check().ok


def nonempty(pieces):
    return [piece for piece in pieces if lp([0, 0], *piece[:2], *BOX) < np.inf]


@pytest.mark.parametrize("seed", range(6))
def test_chains_against_enumeration(seed):
    layers = random_layers(np.random.default_rng(seed), [2, 3, 3, 1], convex=seed % 2)
    assert_optima(chain(*layers), nonempty(regions(layers, *BOX)), seed)


def graph_regions(model):
    """Enumerate the choices of each maximum in a `random_graph`. An affine map of x is a (3, width) array."""
    from onnx import numpy_helper

    constants = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}

    def lift(value, like):
        return np.vstack([np.zeros((2, like.shape[1])), np.broadcast_to(value, like.shape[1])])

    def choose(a, b, rows, sign):
        for first in product([True, False], repeat=a.shape[1]):
            new = np.vstack([rows, (sign * np.where(first, b - a, a - b)).T])
            if lp([0, 0], new[:, :2], -new[:, 2], *BOX) < np.inf:
                yield np.where(first, a, b), new

    def walk(nodes, known, rows):
        if not nodes:
            yield rows[:, :2], -rows[:, 2], known["y"][:2].T, known["y"][2]
            return
        kind, (a, *rest) = nodes[0].op_type, [known.get(name, constants.get(name)) for name in nodes[0].input]
        if kind == "Concat":
            options = [(np.hstack([a, *rest]), rows)]
        elif kind == "Gemm":
            options = [(a @ rest[0] + lift(rest[1], rest[0]), rows)]
        elif kind == "Mul":
            options = [(a * rest[0], rows)]
        elif kind == "Clip":
            options = [
                o for z, r in choose(a, lift(rest[0], a), rows, 1) for o in choose(z, lift(rest[1], a), r, -1)
            ]
        else:
            options = choose(a, rest[0] if rest else -a * (kind == "Abs"), rows, -1 if kind == "Min" else 1)
        for value, new in options:
            yield from walk(nodes[1:], known | {nodes[0].output[0]: value}, new)

    return list(walk(list(model.graph.node), {"x": np.eye(3, 2)}, np.zeros((0, 3))))


@pytest.mark.parametrize("seed", range(12))
def test_graphs_against_enumeration(seed):
    model = random_graph(seed, positive=seed % 3 == 0)
    assert_optima(model, graph_regions(model), seed)


@SOLVERS
def test_worked_example(solver):
    assert optimum(block_model(PHI, *BOX, pyo.maximize), solver) == pytest.approx(18.8)
    m = block_model(PHI, [None] * 2, [None] * 2, relation=">=")
    assert m.net.summary().binaries == 0
    assert optimum(m, solver) == pytest.approx(0, abs=1e-9)


@SOLVERS
def test_pushing_a_convex_output_up(solver):
    assert optimum(block_model(ABS, [-1], [1], pyo.maximize), solver) == pytest.approx(1)
    m = block_model(ABS, [-1], [0.5])
    m.floor = pyo.Constraint(expr=m.net.outputs[0] >= 1)
    m.cost.expr = -m.x[0]
    assert optimum(m, solver) == pytest.approx(1, abs=1e-5)


@SOLVERS
def test_one_negative_weight(solver):
    m = block_model(chain(([[1], [-1]], [0, 0]), ([[1, -0.5]], [0])), [-1], [1], relation=">=")
    m.right = pyo.Constraint(expr=m.x[0] >= 0)
    assert optimum(m, solver) == pytest.approx(0, abs=1e-5)
    summary = m.net.summary()
    assert summary.binaries == 1
    assert "-0.5 of Gemm 'fc1', from Relu 'relu0'[1] to output[0]" in str(summary)


def test_check_reports_the_forward_pass():
    m = block_model(ABS, [-1], [1], relation=">=")
    m.x[0].value, m.net.outputs[0].value = 0.2, 0.59
    assert m.net.check().ok is True
    assert m.net.check().outputs == pytest.approx([0.2])
    m.net.outputs[0].value = 0.1
    assert m.net.check().ok is False
    assert m.net.check().error == pytest.approx(0.1)


def test_summary_suggests_a_relation_and_counts_stable_units():
    assert 'relation=">="' in str(block_model(PHI, *BOX).net.summary())
    summary = block_model(mlp(0, 2, 10, 10, 1), [0.3, 0.3], [0.3001, 0.3001]).net.summary()
    assert (summary.kind, summary.binaries, summary.fixed_units) == ("LP", 0, 20)


def test_lp_tightening_removes_binaries():
    model = mlp(1, 2, 16, 16, 16, 1)
    loose, tight = (block_model(model, *BOX, tighten_seconds=s).net.summary() for s in (0, 60))
    assert tight.binaries < loose.binaries


@pytest.mark.parametrize("seed", range(4))
def test_initialize_satisfies_every_row(seed):
    m = model_on(*BOX)
    m.net = icnn.NetworkBlock(network=random_graph(seed), inputs=[m.x[0], 0.5 * m.x[1] + 0.2])
    m.x.set_values({0: 0.4, 1: -0.7})
    m.net.initialize()
    assert min(min(row.lslack(), row.uslack()) for row in m.component_data_objects(pyo.Constraint)) > -1e-9
    assert all(v.value in (0, 1) for v in m.component_data_objects(pyo.Var) if v.is_binary())


@SOLVERS
@pytest.mark.parametrize(
    ("outputs", "head", "feasible_class"),
    [
        (1, None, None),
        (1, None, 1),
        (1, "Sigmoid", 0),
        (1, "Sigmoid", 1),
        (2, "Softmax", 1),
        (2, None, 0),
        (4, "LogSoftmax", 2),
    ],
)
def test_sets_against_a_grid(solver, outputs, head, feasible_class):
    layers = random_layers(np.random.default_rng(outputs), [1, 6, outputs])
    grid = np.linspace(-2, 2, 4001)
    logits = np.maximum(grid[:, None] @ layers[0][0].T + layers[0][1], 0) @ layers[1][0].T + layers[1][1]
    if outputs == 1:
        g = logits[:, 0] * (-1 if feasible_class else 1)
    else:
        g = np.delete(logits, feasible_class, axis=1).max(axis=1) - logits[:, feasible_class]
    level = np.quantile(g, 0.4)
    for sense in (1, -1):
        m = model_on([-2], [2])
        m.set = icnn.FeasibleSetBlock(
            network=chain(*layers, head=head), inputs=m.x, level=level, feasible_class=feasible_class
        )
        m.cost = pyo.Objective(expr=sense * m.x[0])
        assert optimum(m, solver) == pytest.approx((sense * grid[g <= level]).min(), abs=2e-3)
        assert m.set.check().ok


def test_a_logit_difference_can_be_convex_alone():
    model = chain(([[1], [-1]], [0, 0]), ([[-3, 1], [-2, 2]], [1, 0]))
    m = model_on([None], [None])
    m.set = icnn.FeasibleSetBlock(network=model, inputs=m.x)
    m.cost = pyo.Objective(expr=m.x[0])
    assert icnn.load(model).curvature() == ["unknown", "unknown"]
    assert optimum(m) == pytest.approx(-1)


@pytest.mark.parametrize("head", ["Sigmoid", "Softmax", "LogSoftmax"])
def test_outputs_after_a_head(head):
    model = mlp(0, 2, 4, 3, head=head)
    m = block_model(model, *BOX)
    optimum(m)
    expected = runtime(model, [m.x[0].value, m.x[1].value])[0]
    assert [pyo.value(y) for y in m.net.outputs.values()] == pytest.approx(expected, abs=1e-5)


def test_an_output_may_feed_a_later_layer():
    nodes = [("Relu", "x", "a"), ("Sub", "one a", "b"), ("Abs", "b", "y")]
    m = block_model(graph(nodes, {"x": [1]}, {"one": 1.0}, outputs=("a", "y")), [-1], [3], pyo.maximize)
    assert (optimum(m), m.net.outputs[1].value) == pytest.approx((3, 2))


@SOLVERS
def test_the_end_of_a_box_is_not_rounded_away(solver):
    m = block_model(chain(([[0.7]], [0.1]), ([[1]], [0]), dtype=np.float32), [0], [1000.1])
    m.end = pyo.Constraint(expr=m.x[0] == 1000.1)
    assert optimum(m, solver) == pytest.approx(700.17)


def test_leftover_weights_do_not_spoil_the_scaling():
    """Weight decay leaves such weights. Rows scaled up to keep them made HiGHS call bounded LPs unbounded."""
    m = block_model(chain(([[1e-13, 1], [1, 1]], [0, 0]), ([[1, 1]], [0])), *BOX, relation=">=")
    assert set(abs(m.net.embedding.formulation.program.rows.body.weight.data)) == {1}
