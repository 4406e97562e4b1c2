"""A question that is restated in other units has the same answer, and a proof is about what was asked."""

from dataclasses import dataclass, replace

import numpy as np
import pyomo.environ as pyo
import pytest
from pytest import approx

import pyomo_icnn as icnn
from pyomo_icnn import analysis
from tests.networks import chain, random_layers, runtime

seeds = pytest.mark.parametrize("seed", range(4))


@dataclass
class Units:
    """x = centre + width * t, and y = offset + factor * f(t)."""

    centre: np.ndarray
    width: np.ndarray
    offset: np.ndarray
    factor: np.ndarray

    @classmethod
    def draw(cls, rng, n_inputs, n_outputs):
        """With a unit of its own for each input and output, and offsets of up to 1e5 ranges."""
        width, factor = 10 ** rng.uniform(-3, 7, n_inputs), 10 ** rng.uniform(-6, 7, n_outputs)
        centre, offset = (
            a * rng.choice([-1, 0, 1], len(a)) * 10 ** rng.uniform(0, 5) for a in (width, factor)
        )
        return cls(centre, width, offset, factor)

    def x(self, t):
        return self.centre + self.width * np.asarray(t)

    def t(self, x):
        return (x - self.centre) / self.width

    def y(self, f):
        return self.offset + self.factor * f

    def f(self, y):
        return (y - self.offset) / self.factor

    @property
    def box(self):
        return self.x(-1), self.x(1)

    def network(self, layers, **options):
        (W, b), *middle, (V, c) = layers
        first, last = (
            (W / self.width, b - W @ (self.centre / self.width)),
            (V * self.factor[:, None], self.y(c)),
        )
        return chain(first, *middle, last, **options)


def case(seed, n_outputs=1, convex=False):
    """Random layers, their network, other units, and the network in those."""
    rng = np.random.default_rng(seed)
    layers = random_layers(rng, [2 + seed % 2, 8, 5, n_outputs], convex)
    units = Units.draw(rng, 2 + seed % 2, n_outputs)
    return layers, icnn.load(chain(*layers)), units, icnn.load(units.network(layers))


def assert_same_distance(found, expected, unit=1.0):
    assert found.status == expected.status and found.status in ("optimal", "none")
    assert found.radius / unit == approx(expected.radius, rel=1e-4, abs=1e-6)
    assert found.distance / unit == approx(expected.distance, rel=1e-3, abs=1e-6)


@seeds
def test_ranges_and_verdicts(seed):
    _, plain, units, net = case(seed, 2)
    expected, found = analysis.output_range(plain, -1, 1), analysis.output_range(net, *units.box)
    assert found.exact
    assert units.f(found.lower) == approx(expected.lower, abs=1e-5)
    assert units.f(found.upper) == approx(expected.upper, abs=1e-5)
    assert not analysis.output_range(net, *units.box, timelimit=0).exact
    for step, status in ((-1e-4, "safe"), (1e-4, "unsafe")):
        limits = units.y(np.array([expected.lower[0] + step, expected.upper[1] + 1]))
        assert analysis.verify(net, *units.box, np.eye(2), limits).status == status


@seeds
@pytest.mark.parametrize("norm", [0, 1, np.inf])
def test_counterfactuals(seed, norm):
    _, plain, units, net = case(seed)
    t, highest = np.full(plain.n_inputs, 0.2), analysis.output_range(plain, -1, 1).upper[0]
    costs, cost_unit = np.arange(1.0, len(t) + 1), 10.0 ** (3 * (seed % 3 - 1))
    restated = {"norm": norm, "costs": cost_unit * costs / (units.width if norm else 1)}
    for goal in ((plain(t).item() + highest) / 2, highest + 1e-3):
        expected = analysis.counterfactual(plain, t, -1, 1, at_least=goal, norm=norm, costs=costs)
        found = analysis.counterfactual(net, units.x(t), *units.box, at_least=units.y(goal)[0], **restated)
        assert_same_distance(found, expected, cost_unit)
        assert found.point is None or found.outputs >= units.y(goal)


@seeds
@pytest.mark.parametrize("norm", [1, np.inf])
def test_adversarial_examples(seed, norm):
    layers, plain, units, _ = case(seed, 3)
    t, width, factor = np.full(plain.n_inputs, 0.2), units.width[0], units.factor[0]
    layers[-1] = layers[-1][0], layers[-1][1] - plain(0 * t)[0]  # all classes meet at 0
    same = Units(
        width * units.centre / units.width, width + 0 * t, units.offset[[0] * 3], units.factor[[0] * 3]
    )
    for change in (None, 0.05):
        expected = analysis.adversarial_example(chain(*layers), t, -1, 1, norm=norm, change=change)
        options = {"norm": norm, "change": change and factor * change}
        found = analysis.adversarial_example(same.network(layers), same.x(t), *same.box, **options)
        assert_same_distance(found, expected, width)


@seeds
@pytest.mark.parametrize("convex", [True, False])
def test_sets(seed, convex):
    layers, plain, units, net = case(seed, convex=convex)
    n, level = plain.n_inputs, plain(np.zeros(plain.n_inputs)).item() + 0.05
    plain_box, box = (
        ((None, None), (None, None)) if convex and seed < 2 else ((-3, 3), (units.x(-3), units.x(3)))
    )
    options = {"level": units.y(level)[0]}
    expected = analysis.bounding_box(plain, *plain_box, level=level)
    found = analysis.bounding_box(net, *box, **options)
    assert found.exact
    assert units.t(found.lower) == approx(expected.lower, rel=1e-4, abs=1e-4)
    assert units.t(found.upper) == approx(expected.upper, rel=1e-4, abs=1e-4)

    box, hull = (units.x(-3), units.x(3)), analysis.bounding_box(plain, -3, 3, level=level)
    for step, status in ((1e-3, "inside"), (-1e-3, "outside")):
        assert (
            analysis.inside_polytope(net, np.eye(n), units.x(hull.upper + step), *box, **options).status
            == status
        )
        other = {"other_level": level + step}
        unscaled = replace(units, offset=np.zeros(1), factor=np.ones(1)).network(layers)
        reaches_level = analysis.output_range(plain, -3, 3).upper[0] > level
        answer = analysis.inside_set(net, unscaled, *box, **options, **other)
        assert answer.status == status or not reaches_level

    width = units.width[0]
    same = replace(units, centre=width * units.centre / units.width, width=np.full(n, width))
    for norm in (1, 2, np.inf):
        far = np.full(n, 4.0)
        expected = analysis.project(plain, far, -3, 3, norm=norm, level=level)
        found = analysis.project(
            same.network(layers), same.x(far), same.x(-3), same.x(3), norm=norm, **options
        )
        assert_same_distance(found, expected, width)


@seeds
def test_regions_compression_and_pruning(seed):
    _, plain, units, net = case(seed)
    patterns = analysis.linear_regions(plain, -1, 1).patterns
    assert sorted(map(tuple, analysis.linear_regions(net, *units.box).patterns)) == sorted(
        map(tuple, patterns)
    )
    t = np.full(plain.n_inputs, 0.2)
    slopes = analysis.region_at(net, units.x(t)).weight * units.width / units.factor
    assert slopes == approx(analysis.region_at(plain, t).weight, abs=1e-7)

    T = np.random.default_rng(seed).uniform(-0.4, 0.4, (12, plain.n_inputs))
    smaller = analysis.compress(net, units.x(-0.4), units.x(0.4))
    assert smaller.removed == smaller.most_removable == analysis.compress(plain, -0.4, 0.4).removed
    assert units.f(smaller.network(units.x(T))) == approx(plain(T), abs=1e-7)
    pruned = analysis.prune(net, units.x(T), 0.05 * units.factor[0])
    assert pruned.removed == pruned.most_removable == analysis.prune(plain, T, 0.05).removed


def line(factor=1.0, offset=0.0, **options):
    return chain(([[1], [-1]], [0, 0]), ([[factor, -factor]], [offset]), **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("factor", "upper", "asked", "point"),
    [
        (1, 5, {"at_least": 3, "integer": [0]}, 3),
        (1, 3, {"at_least": 3, "integer": [0]}, 3),
        (1, 3, {"at_least": 3}, 3),
        (1, 3, {"at_least": 3, "norm": 0}, 3),
        (1, 5, {"at_least": 3, "constraints": lambda x: x[0] <= 3}, 3),
        (1, 2, {"at_least": 1, "at_most": 1}, 1),
        (1, 2, {"at_least": 1, "at_most": 1 + 1e-6}, 1),
        (-1, 2, {"at_most": 0}, 0),
        (1e-4, 1, {"at_least": 5e-5}, 0.5),
        (1, 1e-8, {"at_least": 5e-9}, 5e-9),
        (1, 1e9, {"at_least": 0.5}, 0.5),
        (1, np.inf, {"at_least": 3e7}, 3e7),
    ],
)
def test_counterfactuals_answer_the_question_asked(factor, upper, asked, point, dtype):
    found = analysis.counterfactual(line(factor, dtype=dtype), [0], 0, upper, **asked)
    assert found.status == "optimal"
    assert found.point == approx([point], rel=2e-4, abs=1e-6 * (point == 0))


def test_a_goal_that_is_just_missed_is_not_met():
    assert analysis.counterfactual(line(), [0], 0, 5, at_least=3 + 1e-7, integer=[0]).point == [4]
    assert analysis.counterfactual(line(), [0], 0, 3, at_least=3.001).status == "none"
    assert analysis.counterfactual(line(), [0], 0, 3, at_least=2, at_most=1).status == "none"


def test_a_tie_is_no_win_but_ends_the_certified_radius():
    found = analysis.counterfactual(line(offset=-3), [0], 0, 5, target=1, integer=[0])
    assert (found.status, found.point) == ("optimal", [4])
    flat = chain(([[-1], [1]], [1, -2]), ([[-1, 1]], [0]))  # 0 from 1 to 2
    attack = analysis.adversarial_example(flat, [0], 0, 5)
    assert (attack.radius, attack.distance) == approx((1, 2), abs=1e-3)


@seeds
@pytest.mark.parametrize("factor", [1e2, 1e5])
def test_points_meet_their_goals_in_float32(seed, factor):
    layers, plain, *_ = case(seed)
    t, n = np.zeros(plain.n_inputs), plain.n_inputs
    units = Units(np.full(n, 2e3), np.full(n, 1e3), np.array([3e5]), np.array([factor]))
    model, span = units.network(layers, dtype=np.float32), analysis.output_range(plain, -1, 1)
    for share in (0.3, 0.6, 0.9):
        goal = units.y(plain(t).item() + share * (span.upper[0] - plain(t).item()))[0]
        assert (
            runtime(model, analysis.counterfactual(model, units.x(t), *units.box, at_least=goal).point)
            >= goal
        )
        assert runtime(model, analysis.verify(model, *units.box, [[-1]], [-goal]).counterexample) >= goal


@pytest.mark.parametrize("size", [1e-7, 1.0, 1e7])
@pytest.mark.parametrize("far", [np.inf, 1e10])
def test_a_set_whose_units_are_not_normalised(size, far):
    """|x - 5 size| + 2 |y| <= size, without a box or in one that is far too large."""
    box = -far * size, far * size
    diamond = chain(
        ([[1, 0], [-1, 0], [0, 1], [0, -1]], size * np.array([-5, 5, 0, 0])), ([[1, 1, 2, 2]], [-size])
    )
    assert analysis.bounding_box(diamond, *box).upper / size == approx([6, 0.5])
    assert analysis.inside_polytope(diamond, [[0, 1]], [0.5 * size], *box).status == "inside"
    assert analysis.inside_polytope(diamond, [[0, 1]], [0.499 * size], *box).status == "outside"
    assert analysis.project(diamond, [0, 0], *box).distance / size == approx(4)


def test_an_unbounded_set_that_lies_wholly_outside():
    assert analysis.inside_polytope(chain(([[-1]], [0])), [[1]], [-100]).status == "outside"


def described(model, **facts):
    network = icnn.load(model)
    return replace(network, metadata=replace(network.metadata, **facts))


def test_a_box_outside_the_saved_one():
    net = described(line(), lower=(0.0,), upper=(1.0,))
    empty = analysis.bounding_box(net, 2, 3, level=5)
    assert empty.lower > empty.upper
    assert analysis.project(net, [0], 2, 3, level=5).status == "none"
    with pytest.raises(icnn.Error, match="outside"):
        analysis.compress(net, 2, 3)


def test_inputs_are_matched_by_name():
    pd = pytest.importorskip("pandas")
    layers = ([[1, 0], [0, 1]], [0, 0]), ([[1, 10]], [0])
    net = described(chain(*layers), input_names=("price", "size"))
    x, upper = pd.Series({"size": 0, "price": 1}), {"size": 2, "price": 30}
    assert analysis.output_range(net, 0, upper).upper == approx([50])
    assert analysis.verify(net, 0, upper, [[-1]], [-51]).status == "safe"
    assert analysis.region_at(net, x).weight[0] == approx([1, 0])
    assert analysis.compress(net, x, upper).network.metadata.upper == (30, 2)
    assert analysis.adversarial_example(net, x, 0, upper, change=5, norm=1).point == approx(
        [1, 0.5], abs=1e-4
    )
    assert analysis.prune(net, pd.DataFrame([x]), 0).network([1, 1]) == [[1]]
    for how in ({"frozen": ["size"]}, {"costs": {"size": 20, "price": 1}}):
        found = analysis.counterfactual(net, x, 0, upper, at_least=5.5, integer=["price"], **how)
        assert found.point == approx([6, 0])
    assert analysis.project(net, x, 0, upper, level=5).distance == 0
    for A in (pd.DataFrame({"size": [1, 0], "price": [0, 1]}), {"size": [1, 0], "price": [0, 1]}):
        assert analysis.inside_polytope(net, A, [0.5, 5], 0, upper, level=5).status == "inside"
    swapped = described(chain(layers[0], ([[10, 1]], [0])), input_names=("size", "price"))
    assert analysis.inside_set(net, swapped, 0, upper, level=5, other_level=5).status == "inside"
    with pytest.raises(icnn.Error, match="Missing: 'size'"):
        analysis.output_range(net, 0, {"price": 1, "weight": 2})
    with pytest.raises(icnn.Error, match="no feature 'weight'"):
        analysis.counterfactual(net, x, at_least=5, frozen=["weight"])


def test_nothing_said_of_a_counterfactual_is_ignored():
    net, options = chain(([[1, 0, 0], [0, 1, 0], [0, 0, 1]], [0] * 3), ([[0, 2, 3]], [0])), {"at_least": 1}
    found = analysis.counterfactual(
        net, [1, 0, 0], 0, [1, 0, 1], one_hot=[[0, 1, 2]], costs=[1, 1, 5], **options
    )
    assert found.point.tolist() == [0, 0, 1]

    def in_whole_boxes(x):
        x.model().boxes = pyo.Var(within=pyo.NonNegativeIntegers)
        x[2].setub(0)
        return [x[1] == 0.3 * x.model().boxes]

    assert analysis.counterfactual(net, [0, 0, 0], constraints=in_whole_boxes, **options).point == approx(
        [0, 0.6, 0]
    )
    with pytest.raises(icnn.Error, match="not as a mask"):
        analysis.counterfactual(net, [0, 0, 0], frozen=[False, False, True], **options)
