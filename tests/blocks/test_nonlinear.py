"""Blocks with nonlinear rows, under Ipopt and SCIP, against a grid of onnxruntime's values."""

import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo import gdp
from scipy.special import log_softmax

import pyomo_icnn as icnn
from tests.blocks.helpers import bowl, solved, solver_named
from tests.networks import ABS, block_model, chain, graph, mlp, model_on, random_layers, runtime

GRID = np.stack(np.meshgrid(*[np.linspace(-1, 1, 31)] * 2), axis=-1).reshape(-1, 2)
ACTIVATIONS = [
    "Tanh",
    "Sigmoid",
    "Softplus",
    "Elu",
    "Selu",
    "Gelu",
    "Mish",
    "Softsign",
    "Exp",
    "Sin",
    "Softmax",
]


def smooth(*activations, seed=0, width=3, convex=False, unit=1.0, factor=1.0):
    """Two inputs of about `unit` in size, a layer for each activation, and one output times `factor`."""
    layers = random_layers(np.random.default_rng(seed), [2, *[width] * len(activations), 1], convex)
    nodes, constants = (
        [("Div", "x unit", "z0")],
        {"unit": np.array(unit, float), "factor": np.array(factor, float)},
    )
    for i, ((weight, bias), activation) in enumerate(zip(layers, [*activations, "Identity"], strict=True)):
        constants |= {f"w{i}": weight, f"b{i}": bias}
        nodes.append(("Gemm", f"z{i} w{i} b{i}", f"a{i}", {"transB": 1}))
        nodes.append((activation, f"a{i} a{i}" if activation == "Mul" else f"a{i}", f"z{i + 1}"))
    return graph([*nodes, ("Mul", f"z{len(layers)} factor", "y")], {"x": [1, 2]}, constants, opset=20)


def at_solution(model, m):
    return runtime(model, [v.value for v in m.x.values()])[0, 0]


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "Mul"])
def test_ipopt_descends_from_the_inputs_values(activation):
    model = smooth(activation, "Tanh")
    values, m = runtime(model, GRID[::7]), block_model(model, [-1, -1], [1, 1])
    m.x.set_values(dict(enumerate(GRID[::7][values.argmin()].tolist())))
    assert solved(m, "ipopt") <= values.min() + 1e-5
    assert m.cost() == pytest.approx(at_solution(model, m), abs=1e-5) and m.net.check().ok
    assert m.net.summary().kind == "NLP"


@pytest.mark.parametrize(
    "activations", [["Tanh"], ["Elu"], ["Mul"], ["Relu", "Softplus"], ["Softplus", "Relu"]]
)
@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_scip_finds_the_global_optimum(activations, sense):
    model = smooth(*activations, seed=2)
    m = block_model(model, [-1, -1], [1, 1], sense)
    best = (sense * runtime(model, GRID)).min()
    assert best - 0.05 <= sense * solved(m, "scip_direct", options={"limits/absgap": 1e-5}) <= best + 1e-4
    assert m.cost() == pytest.approx(at_solution(model, m), abs=1e-4)


def test_every_inner_variable_has_bounds_and_a_start_that_meets_the_rows():
    m = block_model(smooth("Tanh", "Mul", "Softmax", "Mish"), [1, -1], [2, 1])
    rows = list(m.net.component_data_objects(pyo.Constraint))
    assert all(v.lb <= v.value <= v.ub for v in [*m.net.hidden.values(), *m.net.outputs.values()])
    assert [v.value for v in m.x.values()] == [None, None]
    m.x.set_values({0: 1, 1: 0})  # as Ipopt starts them
    assert min(min(row.lslack(), row.uslack()) for row in rows) > -1e-9


@pytest.mark.parametrize("activation", ["Tanh", "Sigmoid", "Softplus", "Elu", "Gelu", "Mish", "Softmax"])
@pytest.mark.parametrize("bound", [1e4, np.inf])
def test_far_inputs_do_not_overflow(activation, bound):
    model = smooth(activation)
    m = block_model(model, [-bound] * 2, [bound] * 2)
    m.x.set_values({0: 8990, 1: -7020})
    m.at = pyo.Constraint(range(2), rule=lambda m, i: m.x[i] == (9000, -7000)[i])
    assert solved(m, "ipopt") == pytest.approx(at_solution(model, m), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(("unit", "factor"), [(1e6, 1), (1e-3, 1), (1, 1e6), (1e5, 1e-6)])
def test_units_do_not_matter(unit, factor):
    optima = []
    for u, f in ((1, 1), (unit, factor)):
        m = block_model(smooth("Softplus", "Softplus", convex=True, unit=u, factor=f), [-u] * 2, [u] * 2)
        m.cost.expr = m.cost.expr / f
        optima.append(solved(m, "ipopt"))
        assert m.net.check().ok
    assert optima[1] == pytest.approx(optima[0], abs=1e-4)


@pytest.mark.parametrize("activation", ["Tanh", "Gelu", "Softplus", "Softmax", "Mul"])
@pytest.mark.parametrize("name", ["ipopt", "scip_direct"])
def test_fixed_inputs_give_a_simulation(activation, name):
    model = smooth(activation, activation, factor=1e5)
    for x in ([0.3, -0.8], [-9.0, 6.0]):
        m = block_model(model, x, x)
        m.x.set_values(dict(enumerate(x)))
        m.x.fix()
        assert solved(m, name) == pytest.approx(at_solution(model, m), rel=1e-5) and m.net.check().ok


@pytest.mark.parametrize("given", ["number", "Param", "fixed Var"])
def test_a_constant_input_takes_no_degree_of_freedom(given):
    model, m = smooth("Softplus", convex=True), model_on([-1], [1])
    m.p, m.v = pyo.Param(initialize=0.4, mutable=True), pyo.Var(initialize=0.4)
    m.v.fix()
    m.net = icnn.NetworkBlock(
        network=model, inputs=[m.x[0], {"number": 0.4, "Param": m.p, "fixed Var": m.v}[given]]
    )
    m.cost = pyo.Objective(expr=m.net.outputs[0])
    best = runtime(model, [[x, 0.4] for x in np.linspace(-1, 1, 101)]).min()
    assert solved(m, "ipopt") == pytest.approx(best, abs=1e-4)


def test_a_convex_use_is_a_convex_nlp_without_bounds():
    model = smooth("Relu", "Softplus", "Elu", convex=True)
    m = model_on([-np.inf] * 2, [np.inf] * 2)
    m.set = icnn.FeasibleSetBlock(
        network=model, inputs=m.x, level=float(np.median(values := runtime(model, GRID)))
    )
    far = GRID[values.argmax()]
    m.cost = pyo.Objective(expr=sum((m.x[i] - far[i]) ** 2 for i in m.x))
    assert m.set.summary().kind == "convex NLP"
    assert not any(row.equality for row in m.set.nonlinear.values())
    assert 0 < solved(m, "ipopt") <= ((GRID - far) ** 2).sum(axis=1)[values[:, 0] <= np.median(values)].min()
    assert at_solution(model, m) == pytest.approx(np.median(values), abs=1e-5)


def test_the_summary_says_why():
    def summary(*activations, **options):
        return str(block_model(smooth(*activations, convex=True), [-3, -3], [3, 3], **options).net.summary())

    assert "Tanh 'z1' is neither convex nor concave" in summary("Tanh", "Softplus", relation=">=")
    assert 'With relation=">=" it would be convex' in summary("Softplus")
    assert summary("Relu", "Tanh").startswith("MINLP")


@pytest.mark.parametrize("name", ["highs", "appsi_highs"])
def test_a_linear_solver_is_refused_by_name(name):
    with pytest.raises(icnn.Error, match="'net' has nonlinear rows"):
        solved(block_model(smooth("Tanh"), [-1, -1], [1, 1]), name)


def test_the_domain_of_a_root_is_enforced():
    model = graph([("Relu", "x", "r"), ("Sub", "r c", "a"), ("Sqrt", "a", "y")], {"x": [1]}, {"c": [0.5]})
    m = block_model(model, [-1], [2], relation=">=")
    m.cost.expr += m.x[0]
    assert solved(m, "scip_direct") == pytest.approx(0.5, abs=2e-3)


def test_copies_and_changes():
    m = block_model(smooth("Tanh"), [-1, -1], [1, 1])
    best = solved(m, "ipopt")
    assert [solved(copy, "ipopt") for copy in (m.clone(), pickle.loads(pickle.dumps(m)))] == [
        pytest.approx(best)
    ] * 2
    m.x[0].bounds = -3, 3
    with pytest.raises(icnn.Error, match="rebuild"):
        solved(m, "ipopt")
    m.net.rebuild()
    assert solved(m, "ipopt") <= best + 1e-6 and m.net.check().ok


def test_complementarity_needs_no_binaries_and_no_bounds():
    m = bowl()
    m.del_component(m.net)
    m.x[0].bounds = None, None
    m.net = icnn.NetworkBlock(
        network=chain(([[1, 1], [1, -1]], [0, 0]), ([[1, 1]], [0])), inputs=m.x, formulation="complementarity"
    )
    m.cost.expr = 10 * m.x[0] ** 2 + 10 * m.x[1] ** 2 - m.net.outputs[0]
    m.x.set_values({0: 0.3, 1: 0.1})
    assert (m.net.summary().kind, m.net.summary().binaries) == ("NLP", 0)
    assert solved(m, "ipopt") == pytest.approx(-0.1, abs=1e-5) and m.net.check().ok


@pytest.mark.parametrize("seed", range(6))
def test_complementarity_is_exact(seed):
    model = mlp(seed, 2, 6, 5, 1)
    best = solved(block_model(model, [-1, -1], [1, 1]), "highs")
    for name in ("ipopt", "scip_direct", "icnn"):
        m = block_model(model, [-1, -1], [1, 1], formulation="complementarity")
        found = solved(m, name)
        assert m.net.check().ok and found == pytest.approx(at_solution(model, m), abs=1e-5)
        assert found >= best - 1e-4 and (name == "ipopt" or found <= best + 1e-3)


def test_complementarity_leaves_an_lp_alone_and_checks_its_name():
    m = block_model(ABS, [-1], [1], relation=">=", formulation="complementarity")
    assert m.net.summary().kind == "LP" and solved(m, "highs") == pytest.approx(0)
    with pytest.raises(icnn.Error, match="formulation must be"):
        block_model(ABS, [-1], [1], formulation="partition")


def classifier(head, classes):
    m = model_on([-3], [3])
    m.net = icnn.NetworkBlock(
        network=chain((np.arange(1, 1 + classes)[:, None], [0] * classes), head=head), inputs=m.x
    )
    m.cost = pyo.Objective(expr=m.x[0])
    return m


@pytest.mark.parametrize(("head", "classes"), [("Sigmoid", 1), ("Softmax", 2)])
@pytest.mark.parametrize("name", ["highs", "ipopt", "scip_direct", "icnn"])
def test_a_threshold_on_a_probability_is_linear(head, classes, name):
    m = classifier(head, classes)
    output = m.net.outputs[classes - 1]
    m.p = pyo.Param(initialize=0.8)
    m.likely = pyo.Constraint(expr=output >= m.p)
    assert m.likely.body.polynomial_degree() == 1
    assert solved(m, name) == pytest.approx(np.log(4), abs=1e-6)
    for threshold, expected in ((np.float64(0.1), -np.log(9)), (0, -3), (-1, -3)):
        m.likely = threshold <= output
        assert solved(m, name) == pytest.approx(expected, abs=1e-6)
    m.likely, m.cost.sense = output <= 0.2, pyo.maximize
    assert solved(m, name) == pytest.approx(-np.log(4), abs=1e-6)
    m.likely = output >= 1.5
    if name != "ipopt":  # Pyomo's writer for it raises at a constraint that never holds
        assert not pyo.check_optimal_termination(solver_named(name).solve(m, load_solutions=False))


def test_other_comparisons_of_outputs():
    m = classifier("Softmax", 3)
    outputs = m.net.outputs
    m.wins = pyo.Constraint(expr=outputs[2] >= outputs[0])
    assert solved(m, "highs") == pytest.approx(0, abs=1e-9)
    m.likely = pyo.Constraint(expr=outputs[2] >= 0.8)
    assert m.likely.body.polynomial_degree() is None
    solved(m, "ipopt")
    assert outputs[2]() == pytest.approx(0.8)

    m = classifier("Sigmoid", 1)
    m.always = pyo.Constraint(expr=m.net.outputs[0] <= 1)
    assert solved(m, "highs") == -3
    m.net.outputs[0] = 1 - m.net.outputs[0].expr
    m.edited = pyo.Constraint(expr=m.net.outputs[0] <= 0.2)
    assert solved(m, "ipopt") == pytest.approx(np.log(4), abs=1e-6)


def test_a_threshold_that_may_change_is_left_on_the_probability():
    m = classifier("Sigmoid", 1)
    m.p = pyo.Param(initialize=0.5, mutable=True)
    m.likely = pyo.Constraint(expr=m.net.outputs[0] >= m.p)
    m.p = 0.8
    assert solved(m, "scip_direct") == pytest.approx(np.log(4), abs=1e-4)


@pytest.mark.parametrize(("head", "classes"), [("Sigmoid", 1), ("Softmax", 3)])
def test_a_head_does_not_overflow(head, classes):
    m = classifier(head, classes)
    assert "abs" not in str(m.net.outputs[0].expr)
    m.x[0].bounds = -1e4, 1e4
    m.net.rebuild()
    for x in (-1e4, -0.3, 1e4):
        m.x[0].value = x
        m.net.initialize()
        assert [y() for y in m.net.outputs.values()] == pytest.approx(m.net.network([x])[0], abs=1e-12)
    m.likely = pyo.Constraint(expr=m.net.outputs[classes - 1] >= 0.8)
    assert 1 < solved(m, "icnn") < 2


@pytest.mark.parametrize("classes", [2, 3, 20])
def test_a_log_softmax_head_does_not_overflow(classes):
    m = classifier("LogSoftmax", classes)
    m.x[0].bounds = -1e4, 1e4
    m.net.rebuild()
    for x in (-1e4, -0.3, 1e4):
        m.x[0].value = x
        m.net.initialize()
        expected = log_softmax(x * np.arange(1, 1 + classes))
        assert [y() for y in m.net.outputs.values()] == pytest.approx(expected, abs=1e-9)


def test_scip_is_not_misled_by_saturated_units():
    model = smooth("Tanh", seed=2, width=4)
    m, tilt = block_model(model, [-40] * 2, [40] * 2), np.random.default_rng(2).normal(size=2)
    m.cost.expr += (tilt[0] * m.x[0] + tilt[1] * m.x[1]) / 40
    best = (runtime(model, 40 * GRID)[:, 0] + GRID @ tilt).min()
    assert solved(m, "scip_direct", options={"limits/absgap": 1e-4}) <= best + 1e-3


@pytest.mark.parametrize("transformation", ["gdp.bigm", "gdp.hull"])
def test_in_a_disjunction(transformation):
    models = smooth("Tanh", seed=1), smooth("Softplus", seed=3)
    m = model_on([-1, -1], [1, 1])
    m.y, m.choice = pyo.Var(bounds=(-10, 10)), gdp.Disjunct(range(2))
    for choice, model in zip(m.choice.values(), models, strict=True):
        choice.net = icnn.NetworkBlock(network=model, inputs=m.x)
        choice.link = pyo.Constraint(expr=m.y == choice.net.outputs[0])
    m.either, m.cost = gdp.Disjunction(expr=list(m.choice.values())), pyo.Objective(expr=m.y)
    pyo.TransformationFactory(transformation).apply_to(m)
    best = min(runtime(model, GRID).min() for model in models)
    assert solved(m, "scip_direct", options={"limits/absgap": 1e-4}) == pytest.approx(best, abs=5e-3)


def test_scaling_and_writers(tmp_path):
    m = block_model(smooth("Gelu", "Mul"), [-1, -1], [1, 1])
    m.x.set_values({0: 0.5, 1: 0.5})
    for suffix in ("nl", "gms", "bar"):
        m.write(str(tmp_path / f"model.{suffix}"))
    best = solved(m, "ipopt")
    m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.scaling_factor[m.x] = 10
    pyo.TransformationFactory("core.scale_model").apply_to(m, rename=False)
    assert solved(m, "ipopt") == pytest.approx(best, abs=1e-5) and m.net.check().ok


def test_check_says_where_the_network_is_undefined():
    m = block_model(graph([("Log", "x", "y")], {"x": [1]}), [-1], [2], pyo.maximize)
    assert solved(m, "ipopt") == pytest.approx(np.log(2))
    m.x[0].value = -0.5
    assert not m.net.check() and "undefined" in m.net.check().message
