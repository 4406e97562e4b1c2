import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pyomo.environ as pyo
import pytest
import torch

import pyomo_icnn as icnn
from pyomo_icnn.learn import LearnedSet, fit_set

UNITS, ORIGIN = np.array([1e-3, 500.0]), np.array([0.02, -4000.0])


def square(rows, seed=0, width=2):
    return np.random.default_rng(seed).uniform(-1, 1, (rows, width))


def radius(Z, centre=0.0):
    return np.linalg.norm(Z - centre, axis=1)


def blobs(Z):
    return (radius(Z, 0.5) < 0.35) | (radius(Z, -0.5) < 0.35)


def lowest(network, cost, **options):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(cost)))
    m.set = icnn.FeasibleSetBlock(network=network, inputs=m.x, **options)
    m.cost = pyo.Objective(expr=sum(c * m.x[i] for i, c in enumerate(cost)))
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
    assert m.set.check().ok
    return np.array([x.value for x in m.x.values()]), m.set.summary().binaries


@pytest.fixture(scope="module")
def disc():
    Z = square(8000)
    return fit_set(pd.DataFrame(ORIGIN + Z * UNITS, columns=["gap", "force"]), radius(Z) < 0.7)


def test_a_disc_in_unequal_units_and_its_levels_on_fresh_points(disc):
    Z = square(100_000, seed=1)
    X, truth = ORIGIN + Z * UNITS, radius(Z) < 0.7
    assert np.mean(disc.contains(X) != truth) < 0.005
    assert disc.contains(X[~truth], "inner").mean() <= disc.report.inner.rate < 0.01
    assert 1 - disc.contains(X[truth], "outer").mean() <= disc.report.outer.rate < 0.02
    assert disc.levels["inner"] <= 0 <= disc.levels["outer"]
    assert disc.report.looks_convex and "not look convex" not in str(disc)


def test_the_saved_file_runs_in_onnxruntime_and_embeds_as_an_lp(disc, tmp_path):
    disc.save(path := tmp_path / "disc.onnx")
    X = (ORIGIN + square(100, seed=2) * UNITS).astype("f")
    np.testing.assert_allclose(onnxruntime.InferenceSession(path).run(None, {"x": X})[0][:, 0], disc(X), 1e-5)
    metadata = icnn.load(path).metadata
    assert (metadata.input_names, metadata.levels) == (("gap", "force"), disc.levels)
    x, binaries = lowest(path, 1 / UNITS)
    assert binaries == 0
    assert ((x - ORIGIN) / UNITS).sum() == pytest.approx(-0.7 * 2**0.5, abs=0.02)
    script = f"import sys, pyomo_icnn; pyomo_icnn.load({str(path)!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_points_may_be_single_or_in_reordered_columns(disc):
    assert disc.contains(ORIGIN).tolist() == [True]
    assert disc.contains(pd.DataFrame({"force": [-4000, -4000], "gap": [0.02, 0.0209]})).tolist() == [
        True,
        False,
    ]
    with pytest.raises(icnn.Error, match="takes 2 values"):
        disc.contains(np.zeros((4, 3)))
    with pytest.raises(icnn.Error, match='no level "middle"'):
        disc.contains(ORIGIN, "middle")


def test_two_hundred_rows_and_a_constant_column_in_an_enforced_box():
    X, fresh = (np.column_stack([square(rows, rows), np.full(rows, 0.1)]) for rows in (200, 5000))
    learned = fit_set(X, X[:, 0] + X[:, 1] < 0.3, lower=[-1, -1, 0.1], upper=[1, 1, 0.1])
    assert np.mean(learned.contains(fresh) != (fresh[:, 0] + fresh[:, 1] < 0.3)) < 0.03
    np.testing.assert_allclose(lowest(learned, [1, 1, 1])[0], [-1, -1, 0.1])
    assert learned([-2, -2, 0.1]) < 0 and not learned.contains([-2, -2, 0.1])


def test_the_outer_rate_counts_feasible_points_that_the_samples_box_cuts_off():
    X, fresh = square(1500, width=20), square(20_000, seed=1, width=20)
    learned = fit_set(X, X[:, 0] < 0.8, steps=100)
    assert 0.02 < 1 - learned.contains(fresh[fresh[:, 0] < 0.8], "outer").mean() <= learned.report.outer.rate


def test_a_rare_thin_tilted_set():
    X, fresh = square(30_000, width=3), square(300_000, seed=1, width=3)

    def inside(Z):
        return (abs(Z @ [1, -1, 0.5]) < 0.02) & (radius(Z) < 0.7)

    found, truth = fit_set(X, inside(X), steps=600).contains(fresh), inside(fresh)
    assert truth.mean() < 0.01
    assert (found & truth).sum() / (found | truth).sum() > 0.8


def test_two_blobs_are_reported_and_then_fitted_by_a_union():
    X, fresh = square(3000), square(20_000, seed=1)
    assert "does not look convex" in str(fit_set(X, blobs(X), steps=200))
    union = fit_set(X, blobs(X), parts=2, steps=400, hidden=(16, 8))
    assert np.mean(union.contains(fresh) != blobs(fresh)) < 0.015
    x, binaries = lowest(union, [1, -1.2])
    assert 1 <= binaries <= 2
    assert x @ [1, -1.2] == pytest.approx(-0.1 - 0.35 * np.hypot(1, 1.2), abs=0.04)


def test_a_general_classifier_fits_a_ring():
    X, fresh = square(3000), square(20_000, seed=1)
    learned = fit_set(X, abs(radius(X) - 0.6) < 0.2, convex=False)
    assert np.mean(learned.contains(fresh) != (abs(radius(fresh) - 0.6) < 0.2)) < 0.03


def test_an_objective_makes_the_set_exact_near_its_optimum():
    X, cost = square(6000), np.array([-1.0, -0.2])
    crescent = (radius(X) < 0.8) & (radius(X, [0.45, 0]) > 0.55)
    best = (X[crescent] @ cost).min()
    plain, aimed = (fit_set(X, crescent, objective=given, steps=400) for given in (None, lambda X: X @ cost))
    assert abs(lowest(aimed, cost)[0] @ cost - best) < 0.5 * abs(lowest(plain, cost)[0] @ cost - best)


def test_weights_settle_conflicting_labels():
    X = np.tile(np.linspace(0, 1, 100), 2)
    feasible = np.repeat([0.3, 0.7], 100) > X
    for weights, expected in (([9, 1], False), ([1, 9], True)):
        assert fit_set(X, feasible, weights=np.repeat(weights, 100), steps=200).contains(0.5) == expected


def test_a_context_moves_and_resizes_the_set():
    X, weather = square(8000), 100 + 10 * square(8000, seed=1, width=1)
    shift = (weather - 100) / 10
    learned = fit_set(X, radius(X, 0.3 * shift) < 0.4 + 0.2 * shift[:, 0] ** 2, context=weather)
    for value, left in ((92, -0.24 - 0.528), (100, -0.4), (108, 0.24 - 0.528)):
        x, binaries = lowest(learned, [1, 0], context=[value])
        assert (x[0], binaries) == (pytest.approx(left, abs=0.04), 0)
        assert learned(x, [value]) == pytest.approx(0, abs=1e-4)
    with pytest.raises(icnn.Error, match="context"):
        learned.contains(X)


def test_violations_find_a_set_that_no_sample_hit():
    X = square(600)
    X = X[radius(X) > 0.1]
    violation = np.column_stack([1000 * X[:, 0], X @ [-1, 1] - 0.06, X @ [-1, -1] - 0.06])  # a small triangle
    violation[radius(X) > 1.2] = np.inf
    learned = fit_set(X, violation=violation)
    assert learned.report.feasible == 0 and set(learned.levels) == {"inner"}
    np.testing.assert_allclose(lowest(learned, [1, 0])[0], [-0.06, 0], atol=0.005)


def test_many_linear_constraints_in_many_dimensions_need_few_steps():
    X, context = square(6000, width=40), square(6000, seed=1, width=3)
    V = X @ square(40, seed=2, width=12) + context @ square(3, seed=3, width=12) - 2.5
    learned = fit_set(X[:1000], violation=V[:1000], context=context[:1000], steps=200, hidden=(16,))
    assert np.mean((learned(X, context) <= 0) != (V <= 0).all(axis=1)) < 0.01


def test_going_on_keeps_the_start_and_never_tests_on_rows_it_saw():
    X = square(2000)
    first = fit_set(X[:1000], radius(X[:1000]) < 0.7, steps=30)
    before = first(X)
    second = fit_set(X, radius(X) < 0.7, steps=200, start=first, seed=5)
    np.testing.assert_array_equal(first(X), before)
    assert second.report.training_error < first.report.training_error
    assert not set(second.split.test) & {*first.split.training, *first.split.validation}
    with pytest.raises(icnn.Error, match="Leave start out"):
        fit_set(X[:, 0], X[:, 0] > 0, start=first)


def test_copies_of_a_row_are_never_on_both_sides_of_the_split():
    X = np.tile(square(300), (3, 1))
    split = fit_set(X, radius(X) < 0.7, epochs=1).split
    assert len(split.test) and not set(split.test % 300) & set(split.training % 300)


def test_repeated_rows_add_no_confidence():
    X = square(400)
    copies = np.column_stack([X, np.zeros(400)]).repeat(50, axis=0)
    copies[::2, 2] = -0.0
    once, often = (fit_set(Z, radius(Z) < 0.7, steps=50).report for Z in (copies[1::50], copies))
    assert often.tested == once.tested
    assert (often.inner.points, often.inner.rate) == (once.inner.points, once.inner.rate)
    assert (often.outer.points, often.outer.rate) == (once.outer.points, once.outer.rate)


def test_a_copy_with_the_other_label_is_not_tested_on():
    X = square(300)
    split = fit_set(np.vstack([X, X[:19]]), np.arange(319) >= 300, steps=1).split
    assert len(split.test) and split.test.min() >= 19


def test_a_group_is_held_out_whole_and_counts_once():
    X, groups = square(300).repeat(5, axis=0) + 1e-6 * square(1500), np.arange(300).repeat(5)
    split = fit_set(X, radius(X) < 0.7, groups=groups, steps=1).split
    assert 0 < len(split.test) == len(set(groups[split.test]) - set(groups[split.training]))


def test_a_seed_fixes_the_result_and_global_state_is_left_alone():
    X, state = square(300), torch.get_rng_state()
    a, b, c = (fit_set(X, blobs(X), parts=2, steps=10, seed=seed).to_onnx() for seed in (1, 1, 2))
    assert a == b != c
    assert torch.equal(state, torch.get_rng_state())


GOOD = square(50)
HALF = GOOD[:, 0] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"feasible": np.ones(50, bool)}, "Every sample is feasible"),
        ({"weights": ~HALF}, "Every sample is infeasible"),
        ({"feasible": HALF[:49]}, "X has 50 rows but feasible has 49"),
        ({"feasible": HALF * 2}, "holds 2"),
        ({"feasible": None}, "Give feasible"),
        ({"X": GOOD[:5], "feasible": HALF[:5]}, "5 rows, too few"),
        ({"X": np.where(np.arange(100).reshape(50, 2) == 7, np.nan, GOOD)}, "nan in row 3, column 1"),
        ({"X": pd.DataFrame({"a": GOOD[:, 0], "site": "north"})}, "'north' in row 0, column 'site'"),
        ({"X": [[1, 2], [3]]}, "differ in length"),
        ({"X": np.ones((50, 2))}, "Every row of X is the same"),
        ({"violation": GOOD[:, 0]}, "disagree"),
        ({"weights": -np.ones(50)}, "weights must be"),
        ({"lower": [0, 0, 0]}, "lower needs 2 values"),
        ({"lower": 2}, "lower is above upper"),
        ({"names": ["a"]}, "1 names"),
        ({"parts": 0}, "parts must be"),
        ({"holdout": 1}, "holdout"),
        ({"confidence": 95}, "between 0 and 1"),
        ({"steps": 5, "epochs": 5}, "not both"),
        ({"steps": 0}, "must be positive"),
        ({"seed": -1}, "seed must be"),
        ({"device": "abacus"}, "device 'abacus'"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(icnn.Error, match=message):
        fit_set(**{"X": GOOD, "feasible": HALF} | changes)


@pytest.mark.parametrize("unit", [1e-4, 50])
def test_few_rows_give_a_margin_in_the_violations_own_units(unit):
    X, fresh = square(300, width=4), square(20_000, seed=1, width=4)
    learned, truth = fit_set(X, violation=unit * (radius(X) - 1)), unit * (radius(fresh) - 1)
    assert np.median(abs(learned(fresh) - truth)) < 0.03 * unit
    assert -0.3 * unit < learned.levels["inner"] < 0 < learned.levels["outer"] < 0.3 * unit
    assert (
        learned.contains(fresh[truth > 0], "inner").mean() < 1e-3 < learned.contains(fresh[truth > 0]).mean()
    )
    assert "Cross-validation" in str(learned)


@pytest.mark.parametrize("options", [{}, {"parts": 2}, {"context": square(1500, seed=1, width=1)}])
def test_a_file_goes_on_as_the_result_itself_does(options, tmp_path):
    X, context = square(1500), options.get("context")
    first = fit_set(X, blobs(X), steps=20, hidden=(8,), **options)
    first.save(path := tmp_path / "set.onnx")
    loaded = icnn.load(path, context=None if context is None else [0.5])
    expected = first.contains(X, "outer", None if context is None else [0.5])
    assert np.mean(loaded.contains(X, "outer") != expected) < 1e-3 and 0 < expected.mean() < 1
    assert str(LearnedSet.load(path)) == str(first)
    files = [
        fit_set(X, blobs(X), context=context, steps=5, seed=1, start=s).to_onnx()
        for s in (first, loaded, path)
    ]
    assert files[0] == files[1] == files[2]
