"""Verification, nearest points and regions, against enumeration of small networks."""

from itertools import combinations, product

import numpy as np
import pytest

import pyomo_icnn as icnn
from pyomo_icnn import analysis
from tests.corpus import acas_cases
from tests.networks import ABS, PHI, chain, lp, mlp, random_graph, random_layers, regions, runtime

BOX = [-1, -1], [1, 1]
GRID = np.array(list(product(np.linspace(-1, 1, 201), repeat=2)))
seeds = pytest.mark.parametrize("seed", range(5))


def small(seed, outputs):
    layers = random_layers(np.random.default_rng(seed), [2, 4, 3, outputs])
    layers[-1] = (
        layers[-1][0],
        layers[-1][1] - icnn.load(chain(*layers))(GRID).mean(axis=0),
    )  # all classes occur
    pieces = [p for p in regions(layers, *BOX) if lp([0, 0], p[0], p[1] - 1e-6, *BOX) < np.inf]
    return chain(*layers), pieces


@seeds
def test_ranges_and_verdicts(seed):
    model, pieces = small(seed, 2)
    found = analysis.output_range(model, *BOX)
    for i in range(2):
        least = min(lp(W[i], A, b, *BOX) + c[i] for A, b, W, c in pieces)
        most = max(-lp(-W[i], A, b, *BOX) + c[i] for A, b, W, c in pieces)
        assert (found.lower[i], found.upper[i]) == pytest.approx((least, most), abs=1e-5)
        assert runtime(model, found.most_at[i])[0, i] == pytest.approx(most, abs=1e-5)
    assert found.exact and "exact" in str(found)
    rows = np.array([[1.0, 0.5], [-0.3, 1.0]])
    edge = min(
        lp(
            [0, 0, 1],
            np.block([[A, 0 * b[:, None]], [rows @ W, -np.ones((2, 1))]]),
            np.append(b, -rows @ c),
            [-1, -1, None],
            [1, 1, None],
        )
        for A, b, W, c in pieces
    )
    assert analysis.verify(model, *BOX, rows, [edge - 1e-4] * 2).status == "safe"
    verdict = analysis.verify(model, *BOX, rows, [edge + 1e-4] * 2)
    assert (
        verdict.status == "unsafe" and (rows @ runtime(model, verdict.counterexample)[0] <= edge + 1e-4).all()
    )


def test_no_time_proves_nothing():
    model = mlp(0, 10, 40, 40, 1)
    assert analysis.verify(model, -1, 1, [[1]], [-3], timelimit=0).status == "unknown"
    assert not analysis.output_range(model, -1, 1, timelimit=0).exact
    assert analysis.adversarial_example(model, np.zeros(10), timelimit=0, change=1).status == "unknown"
    assert not analysis.linear_regions(model, -1, 1, timelimit=0).complete


@pytest.mark.parametrize(("head", "outputs"), [("Sigmoid", 1), ("Softmax", 2)])
def test_conditions_on_probabilities(head, outputs):
    model = mlp(1, 2, 5, outputs, head=head)
    p, first = icnn.load(model)(GRID)[:, 0], np.eye(outputs)[:1]
    for sign, end in ((1, p.min()), (-1, p.max())):
        assert analysis.verify(model, *BOX, sign * first, [sign * end - 0.01]).status == "safe"
        assert analysis.verify(model, *BOX, sign * first, [sign * end + 1e-6]).status == "unsafe"
    if head == "Sigmoid":
        assert analysis.output_range(model, *BOX).upper == pytest.approx([p.max()], abs=2e-3)
    with pytest.raises(icnn.Error, match="logits=True"):
        analysis.verify(mlp(1, 2, 5, 3, head="Softmax"), *BOX, [[1, 0, 0]], [0.5])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [1, 1], [[1]], [0]), "lower needs 2"),
        (([2, 0], [1, 1], [[1]], [0]), "empty"),
        ((0, np.inf, [[1]], [0]), "finite"),
        ((0, 1, [[1, 2]], [0]), "1 outputs"),
        ((0, 1, [[1]], [0, 0]), "b needs 1"),
        ((0, 1, [[np.nan]], [0]), "A holds NaN"),
        ((0, 1, [[1]], [0], -1), "timelimit"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(icnn.Error, match=message):
        analysis.verify(PHI, *arguments)


@pytest.mark.parametrize(("path", "number", "question", "published"), list(acas_cases()))
def test_acas_xu(path, number, question, published):
    verdict = analysis.verify(path, *question)
    assert verdict.status == published
    assert (
        published == "safe" or (question[2] @ runtime(path, verdict.counterexample)[0] <= question[3]).all()
    )


def nearest_by_enumeration(pieces, goals, x, norm, costs=(1, 1), lower=(-1, -1), upper=(1, 1)):
    """Over columns (point, steps): each goal is a pair (rows, sides) on the outputs."""
    steps = np.eye(2) if norm == 1 else np.ones((2, 1))
    moves = np.block([[np.diag(costs), -steps], [-np.diag(costs), -steps]])
    best, count = np.inf, steps.shape[1]
    for (A, b, W, c), (rows, sides) in product(pieces, goals):
        matrix = np.vstack([np.pad(np.vstack([A, rows @ W]), [(0, 0), (0, count)]), moves])
        limits = np.concatenate([b, sides - rows @ c, costs * x, -(costs * x)])
        best = min(
            best, lp([0, 0] + [1] * count, matrix, limits, [*lower] + [0] * count, [*upper] + [None] * count)
        )
    return best


@seeds
@pytest.mark.parametrize("norm", [1, np.inf])
def test_adversarial_examples(seed, norm):
    (model, pieces), x = small(seed, 3), np.array([0.3, -0.2])
    y, unit = runtime(model, x)[0], np.eye(3)
    rivals = [((unit[y.argmax()] - unit[j])[None], 0) for j in range(3) if j != y.argmax()]
    found = analysis.adversarial_example(model, x, *BOX, norm=norm)
    expected = nearest_by_enumeration(pieces, rivals, x, norm)
    assert found.radius == pytest.approx(expected, abs=1e-5)
    assert found.distance == pytest.approx(expected, abs=2e-3)
    assert runtime(model, found.point).argmax() != y.argmax()
    moved = [(sign * unit[1:2], sign * y[1] - 0.1) for sign in (1, -1)]
    found = analysis.adversarial_example(model, x, *BOX, norm=norm, change=0.1, output=1)
    assert found.radius == pytest.approx(nearest_by_enumeration(pieces, moved, x, norm), abs=1e-5)
    assert found.status == "none" or abs(runtime(model, found.point)[0, 1] - y[1]) >= 0.1


def test_radius_without_a_box():
    found = analysis.adversarial_example(ABS, [0.0], change=50)
    assert (found.status, found.radius) == ("optimal", pytest.approx(50))
    assert analysis.adversarial_example(ABS, [0.0], -1, 1, change=50).status == "none"


@seeds
def test_counterfactuals(seed):
    (model, pieces), x, costs = small(seed, 2), np.array([0.3, -0.2]), np.array([1, 3])
    target = int(runtime(model, x).argmin())
    goal = [(np.array([[1, -1]]) * (1 if target else -1), -1e-5)]
    found = analysis.counterfactual(model, x, *BOX, target=target, costs=costs)
    assert found.distance == pytest.approx(nearest_by_enumeration(pieces, goal, x, 1, costs), abs=1e-5)
    expected = nearest_by_enumeration(pieces, goal, x, 1, costs, (0.3, -1), (0.3, 1))
    for limit in ({"frozen": [0]}, {"constraints": lambda z: z[0] == 0.3}):
        assert analysis.counterfactual(
            model, x, *BOX, target=target, costs=costs, **limit
        ).distance == pytest.approx(expected, abs=1e-5)


@seeds
@pytest.mark.parametrize("norm", [0, 1])
def test_discrete_counterfactuals(seed, norm):
    model, x, costs = mlp(seed, 5, 6, 1), np.array([1, 1, 1, 0, 0]), np.array([1, 2, 1.5, 1, 0.7])
    options = np.array([[a, b, *hot] for a, b, hot in product(range(4), range(4), np.eye(3))])
    y = runtime(model, options)[:, 0]
    goal = np.mean(np.unique(y)[-4:-2])
    moves = abs(options - x)[y >= goal]
    features = {"integer": [0, 1], "one_hot": [[2, 3, 4]], "costs": costs}
    found = analysis.counterfactual(model, x, 0, 3, at_least=goal, norm=norm, **features)
    assert found.status == "optimal"
    assert found.distance == pytest.approx(((moves if norm else moves > 0) @ costs).min())


@seeds
def test_region_counts(seed):
    model, pieces = small(seed, 1)
    found = analysis.linear_regions(model, *BOX)
    assert found.complete and found.count == len(pieces) <= analysis.region_bound(model)


@seeds
def test_regions_tile_the_box(seed):
    model, X = random_graph(seed, width=3), np.random.default_rng(seed).uniform(-1, 1, (100, 2))
    hits, values = np.zeros(len(X)), np.zeros(len(X))
    for region in analysis.linear_regions(model, *BOX):
        inside = (region.b + 1e-9 >= X @ region.A.T).all(axis=1)
        hits, values = hits + inside, values + inside * (X @ region.weight[0] + region.bias[0])
    assert (hits == 1).all()
    np.testing.assert_allclose(values, runtime(model, X)[:, 0], atol=1e-8)


def test_the_worked_example_and_the_bound():
    assert analysis.linear_regions(PHI, *BOX).count == 4
    assert analysis.region_at(PHI, [1, 1]).weight[0] == pytest.approx([9.9, 8.9])
    assert analysis.region_bound(mlp(0, 2, 5, 1)) == 16  # five lines in general position
    assert analysis.linear_regions(mlp(0, 2, 5, 1), -1e3, 1e3).count == 16
    assert analysis.region_bound(mlp(0, 2, 2, 3, 1)) == 7 + 2 * 4 + 1


DIAMOND = chain(([[1, 0], [-1, 0], [0, 1], [0, -1]], [0] * 4), ([[1, 1, 2, 2]], [-1]))  # |x| + 2|y| <= 1


def test_bounding_box():
    found = analysis.bounding_box(DIAMOND)
    assert found.exact and np.array([found.lower, found.upper]) == pytest.approx(
        np.array([[-1, -0.5], [1, 0.5]])
    )
    assert analysis.bounding_box(PHI).lower.tolist() == [-np.inf, -np.inf]
    empty = analysis.bounding_box(DIAMOND, level=-2)
    assert (empty.lower > empty.upper).all()


@pytest.mark.parametrize(("norm", "distance"), [(1, 1), (2, 2 / 5**0.5), (np.inf, 2 / 3)])
def test_projection(norm, distance):
    found = analysis.project(DIAMOND, [1, 1], norm=norm)
    assert (found.status, found.distance) == ("optimal", pytest.approx(distance, abs=1e-4))
    assert runtime(DIAMOND, found.point)[0, 0] <= 1e-6
    assert analysis.project(DIAMOND, [0.1, 0.1], norm=norm).distance == pytest.approx(0, abs=1e-9)
    assert analysis.project(DIAMOND, [1, 1], -3, 3, norm=norm, level=-2).status == "none"


def test_inclusion():
    assert analysis.inside_polytope(DIAMOND, [[1, 1], [0, -1]], [1, 0.5]).status == "inside"
    assert analysis.inside_polytope(DIAMOND, [[1, 1], [0, -1]], [1, 0.49]).witness[1] < -0.49
    assert analysis.inside_polytope(PHI, [[-1, 0]], [100]).witness[0] < -100
    other = mlp(0, 2, 6, 6, 1)
    highest = runtime(other, GRID[abs(GRID) @ [1, 2] <= 1][::7]).max()
    assert analysis.inside_set(DIAMOND, other, other_level=highest + 0.05).status == "inside"
    witness = analysis.inside_set(DIAMOND, other, other_level=highest - 1e-3).witness
    assert runtime(other, witness) > highest - 1e-3 and runtime(DIAMOND, witness) <= 1e-6
    assert analysis.inside_set(DIAMOND, DIAMOND).status == "inside"


@seeds
def test_compression(seed, tmp_path):
    model, X = mlp(seed, 2, 10, 10, 10, 2, convex=seed % 2, head="Softmax" if seed == 2 else None), 0.3 * GRID
    found = analysis.compress(model, -0.3, 0.3)
    found.save(tmp_path / "small.onnx")
    np.testing.assert_allclose(
        runtime(tmp_path / "small.onnx", X[::401]), runtime(model, X[::401]), atol=1e-5
    )
    patterns = analysis.linear_regions(model, -0.3, 0.3).patterns
    assert found.most_removable == found.removed >= (patterns == patterns[0]).all(axis=0).sum() > 0
    again = icnn.load(tmp_path / "small.onnx")
    assert again.metadata.upper == (0.3, 0.3)
    assert not seed % 2 or set(again.curvature()) <= {"convex", "affine"}


@seeds
def test_pruning(seed):
    rng = np.random.default_rng(seed)
    (w0, b0), (w1, b1), (w2, b2) = layers = random_layers(rng, [2, 5, 4, 1])
    X = rng.uniform(-1, 1, (30, 2))

    def outputs(gone):
        kept = ~np.isin(np.arange(9), gone)
        return ((((X @ w0.T + b0).clip(0) * kept[:5]) @ w1.T + b1).clip(0) * kept[5:]) @ w2.T + b2

    tolerance = 0.3 * np.ptp(outputs([]))
    most = max(
        k
        for k in range(10)
        for gone in combinations(range(9), k)
        if abs(outputs(gone) - outputs([])).max() <= tolerance
    )
    found = analysis.prune(chain(*layers), X, tolerance)
    assert found.removed == found.most_removable == most
    assert abs(runtime(found.to_onnx(), X) - outputs([])).max() <= tolerance + 1e-6
