"""Blocks among the rest of Pyomo, and after the model changes."""

import pickle
import shutil

import highspy
import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.gdp import Disjunct, Disjunction

import pyomo_icnn as icnn
from pyomo_icnn.blocks.inputs import flatten
from pyomo_icnn.network import Metadata
from pyomo_icnn.onnx_io.write import Graph
from tests.blocks.helpers import solver_named
from tests.networks import ABS, PHI, PICNN, block_model, chain, mlp, model_on, optimum, runtime

BOX = [-1, -1], [1, 1]
SOLVERS = pytest.mark.parametrize("solver", ["highs", "icnn"])


@SOLVERS
@pytest.mark.parametrize(
    "inputs",
    [
        lambda m: m.y[1, :],
        lambda m: np.array([m.y[1, 0], m.y[1, 1]]),
        lambda m: (v for v in m.y[1, :]),
        lambda m: [m.y[1, 0], 1],
        lambda m: [m.one, m.y[1, 0]],
        lambda m: [m.y[1, 0], m.y[1, 0]],
        lambda m: [m.half + m.one / 2, (m.y[0, 0] + m.y[0, 1]) / 2],
        lambda m: [1.0, np.float32(1)],
    ],
)
def test_kinds_of_inputs(solver, inputs):
    m = pyo.ConcreteModel()
    m.y = pyo.Var(range(2), range(2), bounds=(-1, 1))
    m.one = pyo.Param(initialize=1, mutable=True)
    m.half = pyo.Expression(expr=m.y[1, 1] / 2)
    m.net = icnn.NetworkBlock(network=PHI, inputs=inputs(m))
    m.cost = pyo.Objective(expr=m.net.outputs[0], sense=pyo.maximize)
    assert optimum(m, solver) == pytest.approx(18.8)
    assert m.net.check().ok


def indexed(model):
    model.T = pyo.Set(initialize=["a", "b"])
    model.limit = pyo.Param(model.T, initialize={"a": 1, "b": 2}, mutable=True)
    model.x = pyo.Var(model.T, [0], bounds=(-3, 3))
    model.set = icnn.FeasibleSetBlock(model.T, network=ABS, inputs=lambda m, t: m.x[t, :], level=model.limit)
    model.net = icnn.NetworkBlock(model.T, [0], network=ABS, inputs=lambda m, t, i: [m.x[t, i]])
    model.last = icnn.NetworkBlock(network=ABS, inputs=lambda m: m.x["b", :])
    model.cost = pyo.Objective(rule=total, sense=pyo.maximize)
    return model


def total(m):
    return m.net["a", 0].outputs[0] + m.net["b", 0].outputs[0] + m.last.outputs[0]


@SOLVERS
def test_abstract_models(solver):
    abstract = indexed(pyo.AbstractModel())
    abstract.idle = icnn.NetworkBlock(network=PHI, inputs=abstract.x)
    assert optimum(abstract.create_instance(), solver) == pytest.approx(5)
    assert optimum(abstract.create_instance({None: {"limit": {"a": 0, "b": 1}}}), solver) == pytest.approx(2)


@SOLVERS
@pytest.mark.parametrize("copy", [lambda m: m.clone(), lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize("solved_first", [False, True])
def test_copies_are_independent(solver, copy, solved_first):
    m = indexed(pyo.ConcreteModel())
    assert m.net["a", 0].embedding is m.net["b", 0].embedding
    if solved_first:
        optimum(m)
    twin = copy(m)
    twin.limit["b"] = 3
    assert (optimum(twin, solver), optimum(m, solver)) == pytest.approx((7, 5))
    assert twin.set["b"].check().ok


@pytest.mark.parametrize("suffix", ["lp", "mps", "nl", "gms", "bar"])
def test_writers(tmp_path, suffix):
    path = tmp_path / f"model.{suffix}"
    block_model(PHI, *BOX, pyo.maximize).write(str(path), io_options={"symbolic_solver_labels": True})
    assert "4.2" in path.read_text().replace("4.2000000000000002", "4.2")
    if suffix in ("lp", "mps", "nl"):
        scip = pytest.importorskip("pyscipopt").Model()
        scip.hideOutput()
        scip.readProblem(str(path))
        scip.optimize()
        assert scip.getObjVal() == pytest.approx(18.8)


def test_appsi_with_a_start():
    m = block_model(PHI, *BOX, pyo.maximize)
    m.x.set_values({0: 0.5, 1: 0.5})
    m.net.initialize()
    assert optimum(m, "appsi_highs", warmstart=True) == pytest.approx(18.8)


@SOLVERS
@pytest.mark.parametrize("method", ["gdp.bigm", "gdp.hull"])
def test_disjuncts(solver, method):
    m = model_on([-5], [5])
    m.left, m.right = Disjunct(), Disjunct()
    m.left.set = icnn.FeasibleSetBlock(network=ABS, inputs=[m.x[0] + 3], level=1)
    m.right.net = icnn.NetworkBlock(network=ABS, inputs=[m.x[0] - 3])
    m.right.ring = pyo.Constraint(expr=m.right.net.outputs[0] == 0.5)
    m.either = Disjunction(expr=[m.left, m.right])
    m.cost = pyo.Objective(expr=m.x[0])
    pyo.TransformationFactory(method).apply_to(m)
    assert optimum(m, solver) == pytest.approx(-4)
    m.cut = pyo.Constraint(expr=m.x[0] >= -1)
    assert optimum(m, solver) == pytest.approx(2.5)
    with pytest.raises(icnn.Error, match="transformed"):
        m.right.net.rebuild()


@pytest.mark.skipif(not shutil.which("ipopt"), reason="needs Ipopt")
def test_beside_nonlinear_constraints():
    m = model_on(*BOX)
    m.set = icnn.FeasibleSetBlock(network=ABS, inputs=[m.x[0]], level=0.6)
    m.disc = pyo.Constraint(expr=m.x[0] ** 2 + m.x[1] ** 2 <= 1)
    m.cost = pyo.Objective(expr=-m.x[0] - m.x[1])
    assert optimum(m, "ipopt") == pytest.approx(-1.4, abs=1e-6)


@SOLVERS
def test_a_scaled_model(solver):
    m = block_model(PHI, *BOX, pyo.maximize)
    m.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    m.scaling_factor[m.x] = 100
    scaled = pyo.TransformationFactory("core.scale_model").create_using(m, rename=False)
    assert optimum(scaled, solver) == pytest.approx(18.8)


@pytest.mark.parametrize("solver", ["highs", "appsi_highs"])
def test_widened_bounds_fail_loudly_until_rebuilt(solver, tmp_path):
    m = pyo.ConcreteModel()
    m.top = pyo.Param(initialize=2, mutable=True)
    m.x = pyo.Var(bounds=(-1, m.top))
    m.net = icnn.NetworkBlock(network=ABS, inputs=m.x)
    m.cost = pyo.Objective(expr=m.net.outputs[0], sense=pyo.maximize)
    persistent = pyo.SolverFactory(solver)
    persistent.solve(m)
    m.top = 5
    assert not m.net.check().ok
    for attempt in (
        persistent.solve,
        pyo.SolverFactory(solver).solve,
        lambda m: m.write(str(tmp_path / "m.lp")),
    ):
        with pytest.raises(icnn.Error, match=r"built for x in \[-1, 2\].*rebuild"):
            attempt(m)
    m.pprint()
    m.net.rebuild()
    assert optimum(m, solver) == pytest.approx(5)
    m.top = 1.5
    assert optimum(m, solver) == pytest.approx(1.5)


def test_a_persistent_solver_follows_a_rebuild():
    m, solver = block_model(ABS, [-1], [2], pyo.maximize), pyo.SolverFactory("highs")
    solver.solve(m)
    m.net.outputs[0].setub(4)
    m.x[0].setub(5)
    m.net.rebuild()
    solver.solve(m)
    assert m.x[0].value == pytest.approx(4)  # the user's own bound on the output is kept


@SOLVERS
def test_an_lp_follows_wider_bounds_by_itself(solver):
    m = block_model(ABS, [2], [3], relation=">=")
    m.x[0].setlb(-1)
    assert optimum(m, solver) == pytest.approx(0)


@SOLVERS
def test_a_fixed_variable_may_be_unfixed(solver):
    m = model_on([-3], [2])
    m.x[0].fix(1)
    m.net = icnn.NetworkBlock(network=ABS, inputs=[2 * m.x[0]])
    m.cost = pyo.Objective(expr=m.net.outputs[0], sense=pyo.maximize)
    assert optimum(m, solver) == pytest.approx(2)
    m.x[0].unfix()
    assert optimum(m, solver) == pytest.approx(6)


def test_only_inputs_that_reach_a_binary_need_bounds():
    m = block_model(chain(([[1, 0], [0, 1]], [0, 0]), ([[-1, 1]], [0])), [-1, None], [1, None], relation=">=")
    assert optimum(m) == pytest.approx(-1)


@SOLVERS
def test_context(solver):
    m = model_on([None] * 2, [None] * 2)
    m.u = pyo.Param(initialize=0, mutable=True)
    m.set = icnn.FeasibleSetBlock(network=PICNN, inputs=m.x, level=2, context={"u": m.u})
    m.cost = pyo.Objective(expr=m.x[0], sense=pyo.maximize)
    assert optimum(m, solver) == pytest.approx(2)
    m.u = 3
    if solver == "highs":
        with pytest.raises(icnn.Error, match="context"):
            optimum(m)
        m.set.rebuild()
    assert optimum(m, solver) == pytest.approx(3.2)
    with pytest.raises(icnn.Error, match="takes 1 values"):
        m.set.set_context([1, 2])
    assert optimum(m, solver) == pytest.approx(3.2)
    m = pickle.loads(pickle.dumps(m))
    m.set.set_context([-1])
    assert optimum(m, solver) == pytest.approx(0, abs=1e-9)


@SOLVERS
def test_saved_box_and_levels(solver):
    builder = Graph()
    y = builder.node("Abs", builder.input("x", 1))
    model = builder.model({"y": (y, 1)}, Metadata(lower=(-2,), upper=(3,), levels={"inner": 1, "outer": 9}))
    for level, expected in [("inner", 1), ("outer", 3)]:
        m = model_on([None], [None])
        m.set = icnn.FeasibleSetBlock(network=model, inputs=m.x, level=level)
        m.cost = pyo.Objective(expr=m.x[0], sense=pyo.maximize)
        assert optimum(m, solver) == pytest.approx(expected)
    assert optimum(block_model(model, [None], [None], pyo.maximize), solver) == pytest.approx(3)


def test_chained_blocks_take_bounds_from_outputs():
    model = mlp(2, 1, 5, 1)
    m = block_model(model, [-2], [2])
    m.second = icnn.NetworkBlock(network=model, inputs=m.net.outputs)
    m.cost.expr = m.second.outputs[0]
    grid = np.linspace(-2, 2, 801)[:, None]
    assert optimum(m) == pytest.approx(runtime(model, runtime(model, grid)).min(), abs=2e-3)


@pytest.mark.parametrize("solver", [None, "icnn"])
def test_our_solves_leave_the_thread_count_free(solver):
    highspy.Highs.resetGlobalScheduler(True)
    m = block_model(mlp(0, 2, 6, 6, 1), *BOX)
    assert optimum(m, solver) if solver else m.net.summary()
    try:
        assert np.isfinite(optimum(m, options={"threads": 3}))
    finally:
        highspy.Highs.resetGlobalScheduler(True)


HUGE = chain(([[1.0, 1.0]], [0]), ([[1e32]], [0]))
FAINT = chain(([[1e-17, 1.0]], [0]), ([[1.0]], [0]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda m: icnn.NetworkBlock(network="nowhere.onnx", inputs=m.x), "nowhere.onnx"),
        (lambda m: icnn.NetworkBlock(network=3, inputs=m.x), "int"),
        (lambda m: icnn.NetworkBlock(network=ABS, inputs=m.x), "takes 1 inputs, but 2"),
        (lambda m: icnn.NetworkBlock(network=PHI, inputs=[m.x[0], m.loose]), 'loose needs.*relation=">="'),
        (lambda m: icnn.NetworkBlock(network=PHI, inputs=[m.x[0], m.x[0] * m.x[1]]), "Input 1.*nonlinear"),
        (lambda m: icnn.NetworkBlock(network=PHI, inputs=[m.x[0], "x"]), "str"),
        (lambda m: icnn.NetworkBlock(network=PHI, inputs=[m.x[0], np.nan]), "finite"),
        (lambda m: icnn.NetworkBlock(network=PHI, inputs=m.x, relation="="), "relation"),
        (lambda m: icnn.NetworkBlock(network=PHI, inputs=m.x, context=[1]), "no input 'context'"),
        (
            lambda m: icnn.NetworkBlock([0, 1], network=ABS, inputs=lambda m, i: [[m.x[0], m.loose][i]]),
            "loose",
        ),
        (lambda m: icnn.NetworkBlock(network=HUGE, inputs=m.x, relation=">="), "coefficient"),
        (lambda m: icnn.NetworkBlock(network=PHI, inputs=[m.x[0], m.wide]), "coefficient"),
        (
            lambda m: icnn.NetworkBlock(network=chain(([[1e7]], [0.5]), ([[1]], [0])), inputs=[m.x[0] / 1e7]),
            "tolerance",
        ),
        (lambda m: icnn.NetworkBlock(network=FAINT, inputs=[m.wide, m.x[0]], relation=">="), "coefficient"),
        (
            lambda m: icnn.NetworkBlock(network=mlp(0, 2, 3, 2, head="Softmax"), inputs=m.x, relation=">="),
            "Softmax",
        ),
        (lambda m: icnn.FeasibleSetBlock(network=mlp(0, 2, 8, 2), inputs=m.x), "feasible_class"),
        (
            lambda m: icnn.FeasibleSetBlock(network=mlp(0, 2, 8, 1, head="Sigmoid"), inputs=m.x),
            "feasible_class",
        ),
        (lambda m: icnn.FeasibleSetBlock(network=mlp(0, 2, 8, 3), inputs=m.x, feasible_class=3), "0 to 2"),
        (lambda m: icnn.FeasibleSetBlock(network=PHI, inputs=m.x, level="inner"), 'no level "inner"'),
        (lambda m: icnn.FeasibleSetBlock(network=PHI, inputs=m.x, level=m.loose), "loose"),
    ],
)
def test_bad_input_leaves_the_model_untouched(build, message):
    m = model_on(*BOX)
    m.loose, m.wide = pyo.Var(bounds=(-1, None)), pyo.Var(bounds=(-1e17, 1e17))
    before = [component.name for component in m.component_objects()]
    with pytest.raises(icnn.Error, match=message):
        m.net = build(m)
    assert [component.name for component in m.component_objects()] == before
    assert not hasattr(m, "net")


def test_check_before_a_solve():
    with pytest.raises(icnn.Error, match=r"x\[0\].*Solve"):
        block_model(PHI, *BOX).net.check()


def test_rules_get_the_slices_that_pyomo_gives():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(["b", "a"], [(2, "u"), (1, "u"), (1, "v")], bounds=(0, 1))
    rules = [
        lambda m, site: m.x[site, :, "u"],
        lambda m, site: [m.x[:, 1, "v"]],
        lambda m, site: (m.x[site, 2, :], m.x[site, ..., "v"]),
    ]
    for rule in rules:
        m.del_component("net")
        m.net = icnn.NetworkBlock(["a", "b"], network=PHI, inputs=rule)
        for site, block in m.net.items():
            assert list(map(id, block.inputs)) == list(map(id, flatten(rule(m, site), "inputs")))


@pytest.mark.parametrize("name", ["scip_direct", "scip_persistent"])
def test_scip_solves_a_block_and_is_refused_an_outdated_one(name):
    solver_named(name)
    m, solver = block_model(PHI, [-1, -1], [1, 1], sense=pyo.maximize), pyo.SolverFactory(name)
    solver.solve(m)
    assert m.cost() == pytest.approx(18.8)
    m.x[0].setub(2)
    for model in (m, m.clone(), pickle.loads(pickle.dumps(m))):
        with pytest.raises(icnn.Error, match="rebuild"):
            (solver if model is m else pyo.SolverFactory(name)).solve(model)
    m.net.rebuild()
    solver.solve(m)
    assert m.cost() == pytest.approx(28.7)
