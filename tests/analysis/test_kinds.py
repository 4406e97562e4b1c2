"""Questions about smooth networks, trees and pairs of convex sets, against grids and other solvers."""

import numpy as np
import pyomo.environ as pyo
import pytest
from onnx import helper

import pyomo_icnn as icnn
from pyomo_icnn import analysis
from pyomo_icnn.network import Affine
from tests.networks import chain, graph, mlp, model_on, random_layers, runtime

AXIS = np.linspace(-1, 1, 301)
GRID = np.stack(np.meshgrid(AXIS, AXIS), axis=-1).reshape(-1, 2)
STEP = AXIS[1] - AXIS[0]


def smooth(seed, operator, convex=False):
    layers = random_layers(np.random.default_rng(seed), [2, 6, 4, 1], convex)
    model = chain((3 * layers[0][0], layers[0][1]), *layers[1:])
    for node in model.graph.node:
        node.op_type = operator if node.op_type == "Relu" else node.op_type
    return model


@pytest.mark.parametrize(("seed", "operator"), [(0, "Tanh"), (1, "Sigmoid"), (2, "Softplus")])
def test_range_verdict_and_nearest_point_of_a_smooth_network(seed, operator):
    model = smooth(seed, operator)
    y = icnn.load(model)(GRID)[:, 0]
    span, slack = analysis.output_range(model, -1, 1), 1e-3 * np.ptp(y)
    assert (
        span.exact
        and span.lower <= y.min() <= span.lower + slack
        and span.upper - slack <= y.max() <= span.upper
    )
    assert analysis.verify(model, -1, 1, [[1]], y.min() - 2 * slack).status == "safe"
    assert analysis.verify(model, -1, 1, [[1]], y.min() + slack).status == "unsafe"
    goal = np.quantile(y, 0.9)
    found = analysis.counterfactual(model, GRID[y.argmin()], -1, 1, at_least=goal)
    nearest = abs(GRID[y >= goal] - GRID[y.argmin()]).sum(axis=1).min()
    assert found.status == "optimal" and nearest - 2 * STEP <= found.radius <= nearest
    assert icnn.load(model)(found.point) >= goal


@pytest.mark.parametrize(("operator", "convex"), [("Softplus", True), ("Tanh", False)])
def test_a_smooth_set(operator, convex):
    model = smooth(3, operator, convex)
    y = icnn.load(model)(GRID)[:, 0]
    level = np.quantile(y, 0.1)
    inside, far = GRID[y <= level], GRID[y.argmax()]
    hull = analysis.bounding_box(model, -1, 1, level=level)
    assert hull.exact
    assert [*hull.lower, *hull.upper] == pytest.approx([*inside.min(0), *inside.max(0)], abs=3 * STEP)
    nearest = analysis.project(model, far, -1, 1, level=level)
    assert nearest.status == "optimal"
    assert nearest.distance == pytest.approx(np.linalg.norm(inside - far, axis=1).min(), abs=STEP)
    for room, status in ((0.05, "inside"), (-0.05, "outside")):
        most = inside.sum(axis=1).max() + room
        assert analysis.inside_polytope(model, [[1, 1]], [most], -1, 1, level=level).status == status
        other = level + room * (level - y.min())
        assert analysis.inside_set(model, model, -1, 1, level=level, other_level=other).status == status


def test_a_box_on_which_the_network_is_undefined():
    logarithm = graph([("Log", "x", "y")], {"x": [1, 1]})
    span = analysis.output_range(logarithm, 1, 5)
    assert [*span.lower, *span.upper] == pytest.approx([0, np.log(5)], abs=1e-5)
    assert analysis.counterfactual(logarithm, [1], 0.1, 9, at_least=2).point == pytest.approx(
        np.exp(2), rel=1e-4
    )
    with pytest.raises(icnn.Error, match="undefined"):
        analysis.output_range(logarithm, -1, 5)


def test_a_limit_on_a_probability():
    model = mlp(1, 2, 5, 1, head="Sigmoid")
    p = icnn.load(model)(GRID)[:, 0]
    goal, start = np.quantile(p, 0.8), GRID[p.argmin()]
    found = analysis.counterfactual(model, start, -1, 1, at_least=goal)
    assert found.distance == pytest.approx(abs(GRID[p >= goal] - start).sum(axis=1).min(), abs=2 * STEP)
    assert analysis.counterfactual(model, start, -1, 1, at_least=1.5).status == "none"


def boosted(seed):
    """A fitted ensemble on inputs of unlike sizes, as ONNX, with a point in each cell of its box."""
    ensemble, skl2onnx = pytest.importorskip("sklearn.ensemble"), pytest.importorskip("skl2onnx")
    random, size = np.random.default_rng(seed), np.array([1e-3, 1.0, 1e4])
    X = random.uniform(0, 1, (200, 3))
    fitted = ensemble.GradientBoostingRegressor(n_estimators=8, max_depth=3, random_state=seed)
    fitted.fit(X * size, np.sin(5 * X) @ random.normal(size=3) + X[:, 0] * X[:, 1])
    trees = [tree.tree_ for tree in fitted.estimators_[:, 0]]
    cuts = [np.concatenate([tree.threshold[tree.feature == i] for tree in trees]) for i in range(3)]
    return fitted, skl2onnx.to_onnx(fitted, X[:1].astype(np.float32)), size, cuts


@pytest.mark.parametrize(("seed", "norm"), [(0, 0), (1, 1), (2, np.inf)])
def test_range_and_counterfactual_of_trees(seed, norm):
    fitted, model, size, cuts = boosted(seed)
    x = 0.4 * size
    axes = [[x[i], *np.unique(np.outer(cuts[i], [1 - 1e-6, 1 + 1e-6]))] for i in range(3)]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    y = fitted.predict(points)
    span = analysis.output_range(model, 0, size)
    assert span.exact and [*span.lower, *span.upper] == pytest.approx([y.min(), y.max()], abs=1e-5)
    assert fitted.predict(span.most_at) == pytest.approx(y.max())

    goal = 0.3 * fitted.predict([x]).item() + 0.7 * y.max()
    found = analysis.counterfactual(model, x, 0, size, at_least=goal, costs=1 / size, norm=norm)
    steps = (points[y >= goal] - x) / size
    least = ((steps != 0) @ (1 / size) if norm == 0 else np.linalg.norm(steps, norm, axis=1)).min()
    assert found.status == "optimal" and found.radius <= least * (1 + 1e-9)
    assert found.distance == pytest.approx(least, rel=1e-3)
    assert fitted.predict([found.point]) >= goal
    assert analysis.counterfactual(model, x, 0, size, at_least=y.max() + 0.01).status == "none"


def stumps(*thresholds):
    """The sum of one tree per input, which is 0 under its threshold and else 1."""
    n = len(thresholds)
    nodes = {"treeids": np.arange(n).repeat(3).tolist(), "nodeids": [0, 1, 2] * n}
    nodes |= {"featureids": nodes["treeids"], "modes": ["BRANCH_LT", "LEAF", "LEAF"] * n}
    nodes |= {"values": np.repeat(thresholds, 3).tolist(), "truenodeids": [1, 0, 0] * n}
    nodes |= {"falsenodeids": [2, 0, 0] * n}
    leaves = {"treeids": np.arange(n).repeat(2).tolist(), "nodeids": [1, 2] * n, "ids": [0] * 2 * n}
    attributes = {f"nodes_{key}": value for key, value in nodes.items()} | {"n_targets": 1}
    attributes |= {f"target_{key}": value for key, value in (leaves | {"weights": [0.0, 1.0] * n}).items()}
    model = graph([("ai.onnx.ml.TreeEnsembleRegressor", "x", "y", attributes)], {"x": [1, n]})
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, [1, 1]))
    return model


@pytest.mark.parametrize("norm", [0, 1])
@pytest.mark.parametrize("first", [0.375, 0.375 + 1e-7])
def test_a_feature_on_a_threshold_need_not_change(first, norm):
    model = stumps(0.375, 0.625)
    found = analysis.counterfactual(model, [first, 0.25], 0, 1, at_least=2, norm=norm)
    assert found.status == "optimal" and found.point[0] == first
    assert found.radius <= (0.375 if norm else 1) <= found.distance + 1e-7
    assert runtime(model, found.point[None]) == 2
    barely = analysis.counterfactual(model, [0.375 - 1e-6, 0.25], 0, 1, at_least=1, norm=norm)
    assert barely.radius <= (1e-6 if norm else 1) and runtime(model, barely.point[None]) >= 1


def test_a_verdict_on_trees_counts_the_edge_of_the_box():
    model = stumps(0.375, 0.625)
    assert analysis.verify(model, 0, [0.375, 0.62], [[-1]], [-0.5]).status == "unsafe"
    assert analysis.verify(model, 0, [0.374, 0.62], [[-1]], [-0.5]).status == "safe"
    net = icnn.load(model)
    with pytest.raises(icnn.Error, match="passes them by"):
        analysis.verify(net.with_output(net.output + Affine.columns([0])), 0, 1, [[1]], [0])


def test_the_rest_refuse_by_name():
    for model, name in ((smooth(0, "Tanh"), "Tanh"), (stumps(0.5, 0.5), "Trees")):
        for question, arguments in (
            (analysis.compress, (-1, 1)),
            (analysis.prune, ([[0, 0]], 0.1)),
            (analysis.linear_regions, (-1, 1)),
            (analysis.region_at, ([0, 0],)),
            (analysis.region_bound, ()),
            (icnn.robust.OneClassSet, ([0], 1, -1, 1)),
            (icnn.robust.ConvexSet, (1, -1, 1)),
        ):
            with pytest.raises(icnn.Error, match=f"piecewise-linear network.*{name}"):
                question(model, *arguments)
    for question, arguments in (
        (analysis.bounding_box, ()),
        (analysis.project, ([0, 0],)),
        (analysis.inside_polytope, ([[1, 1]], [1])),
        (analysis.inside_set, (model,)),
    ):
        with pytest.raises(icnn.Error, match=f"{question.__name__} does not take tree"):
            question(model, *arguments)


@pytest.mark.parametrize(("seed", "n"), [(0, 2), (1, 3), (2, 4), (3, 5)])
def test_vertices_agree_with_the_solver(seed, n):
    """The level at which one convex set just holds another comes from a MIP on blocks."""
    inner, outer = (icnn.load(mlp(10 * seed + k, n, 10, 4, 1, convex=True)) for k in (0, 1))
    level = np.quantile(inner(np.random.default_rng(0).uniform(-1, 1, (999, n))), 0.2)
    m = model_on(-np.ones(n), np.ones(n))
    m.inner = icnn.FeasibleSetBlock(network=inner, inputs=m.x, level=level)
    m.outer = icnn.NetworkBlock(network=outer, inputs=m.x)
    m.most = pyo.Objective(expr=m.outer.outputs[0], sense=pyo.maximize)
    pyo.SolverFactory("highs").solve(m, options={"mip_rel_gap": 1e-7})
    above, below = (
        analysis.inside_set(inner, outer, -1, 1, level=level, other_level=m.most() + room)
        for room in (1e-4, -1e-4)
    )
    assert (above.status, below.status) == ("inside", "outside")
    assert inner(below.witness) <= level + 1e-9 and outer(below.witness) > m.most() - 1e-4
