import numpy as np
import onnxruntime
import pytest
from joblib import parallel_config

import pyomo_icnn as icnn
from examples import capital_budgeting, facility_location, knapsack
from pyomo_icnn import robust
from pyomo_icnn.onnx_io.write import to_onnx
from pyomo_icnn.robust.neural.adversaries import by_gradient, by_milp
from pyomo_icnn.robust.neural.surrogate import Surrogate
from pyomo_icnn.robust.neural.value_network import decision_items, features_of, scenario_items
from pyomo_icnn.robust.programs import EXACT
from tests.robust.brute import Line, binaries, knapsack_plans, knapsack_score, transport

WIDTHS = 6, 4, 6, 4
EXACTLY = {"adversary": "milp", "gap": 0, "nodes": None, "iterations": None}


def untrained(problem, seed=0):
    random, (first, second) = np.random.default_rng(seed), features_of(problem).widths
    shapes = [(3, first), (2, 3), (3, 2), (2, 3), (3, second), (2, 3), (3, 2), (2, 3), (4, 4), (1, 4)]
    return robust.ValueNetwork.of([(random.normal(size=shape), random.random(shape[0])) for shape in shapes])


@pytest.fixture(scope="module")
def samples():
    problems = [knapsack.problem(knapsack.generate(seed, 4 + seed % 5)) for seed in range(40)]
    return robust.collect(problems, decisions=6, scenarios=4)


@pytest.fixture(scope="module")
def concave(samples):
    return robust.fit_value_network(samples, concave=True, widths=WIDTHS, steps=300)


def test_labels_are_recourse_values(samples):
    sample = samples[0]
    for x, costs in zip(sample.decisions, sample.costs, strict=True):
        profits, losses = knapsack_plans(knapsack.generate(0, 4), x)
        assert -costs == pytest.approx((profits - sample.scenarios @ losses.T).max(axis=1))


def test_collection_resumes_and_ignores_the_number_of_workers(tmp_path):
    problems, path = (
        [knapsack.problem(knapsack.generate(seed, 4)) for seed in range(3)],
        tmp_path / "costs.npz",
    )
    whole = robust.collect(problems, decisions=2, scenarios=2)
    with parallel_config("threading"):
        robust.collect(problems[:2], decisions=2, scenarios=2, checkpoint=path, n_jobs=2)
    problems[0].recourse_solver = lambda *_: 1 / 0
    resumed = robust.collect(problems, decisions=2, scenarios=2, checkpoint=path)
    assert np.array_equal([s.costs for s in whole], [s.costs for s in resumed])
    with pytest.raises(icnn.Error, match="ZeroDivisionError"):
        robust.collect(problems, decisions=2, scenarios=2, checkpoint=path, seed=1)
    path.write_text("notes")
    with pytest.raises(icnn.Error, match="not a checkpoint"):
        robust.collect(problems, checkpoint=path)
    assert path.read_text() == "notes"


def test_the_network_predicts_at_an_unseen_size(concave):
    problems, errors = [knapsack.problem(knapsack.generate(90 + seed, 10)) for seed in range(6)], []
    for sample in robust.collect(problems, scenarios=2):
        surrogate = Surrogate(sample.problem, concave)
        guesses = [
            [surrogate.cost(x, y) for y in surrogate.outputs(x, sample.scenarios)] for x in sample.decisions
        ]
        errors.append(np.std(guesses - sample.costs) / np.std(sample.costs))
    assert np.median(errors) < 0.7


@pytest.mark.parametrize(
    "problem", [capital_budgeting.problem(capital_budgeting.generate(0, 5)), transport()]
)
def test_the_file_and_both_embeddings_agree(tmp_path, problem):
    untrained(problem).save(tmp_path / "net.onnx")
    surrogate = Surrogate(problem, robust.ValueNetwork.load(tmp_path / "net.onnx"))
    x, scenarios = np.array([1.0, 0, 1, 1, 0, 7][: problem.n_first]), problem.uncertainty.sample(3)
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    items = decision_items(surrogate.features, x[None])[0].astype("f")
    feeds = [
        {"decision": items, "scenario": rows.astype("f")}
        for rows in scenario_items(surrogate.features, scenarios)
    ]
    expected = pytest.approx([session.run(None, feed)[0].item() for feed in feeds], rel=1e-5)
    assert surrogate.outputs(x, scenarios) == expected
    assert surrogate.of_decision(scenarios)(x)[0] == expected
    assert surrogate.of_scenario(x)(scenarios)[:, 0] == expected


def test_wrong_networks_are_refused(tmp_path, concave):
    problem = transport()
    (tmp_path / "text.onnx").write_text("notes")
    (tmp_path / "plain.onnx").write_bytes(
        to_onnx(Surrogate(problem, untrained(problem)).of_scenario(np.ones(6))).SerializeToString()
    )
    for network, message in [
        (tmp_path / "none.onnx", "Cannot read"),
        (tmp_path / "text.onnx", "not a network saved"),
        (tmp_path / "plain.onnx", "not a network saved"),
        (concave, "features that the network was trained with"),
    ]:
        with pytest.raises(icnn.Error, match=message):
            robust.neur2ro(problem, network)


def test_the_adversaries_find_the_maximum(concave):
    problem = knapsack.problem(knapsack.generate(0, 6))
    for network in (concave, untrained(problem)):
        function, budget = Surrogate(problem, network).of_scenario(np.ones(6)), problem.uncertainty
        exact, climbed = (
            by_milp(function, budget, EXACT),
            by_gradient(function, budget, np.random.default_rng(0)),
        )
        assert budget.contains(exact) and budget.contains(climbed)
        values = function(budget.sample(100))
        assert function(exact) >= max(values.max(), function(climbed).item()) - 1e-7
        assert function(exact) - function(climbed) <= 0.1 * np.ptp(values) + 1e-9
    assert Surrogate(problem, concave).of_scenario(np.ones(6)).curvature() == ["concave"]


@pytest.mark.parametrize("main", ["argmax", "max"])
def test_the_guarantee(main, trained_on_one):
    """If the network is within α of the truth, the score is within 2α + ε of the optimum."""
    instance, surrogate, alpha = trained_on_one
    scores = [knapsack_score(instance, x) for x in binaries(3)]
    result = robust.neur2ro(surrogate.problem, surrogate.network, main=main, tolerance=1e-4, **EXACTLY)
    slack = 2 * alpha + 1e-4 * abs(result.history[-1].prediction)
    assert sum(score < max(scores) - slack for score in scores) >= 3  # so the test can fail
    assert result.value >= max(scores) - slack
    assert result.value == pytest.approx(knapsack_score(instance, result.decision))
    assert result.bound >= max(scores) - 1e-6


@pytest.fixture(scope="module")
def trained_on_one():
    instance = knapsack.generate(3, 3) | {"gamma": 1.0}
    problem = knapsack.problem(instance)
    problem.features = None
    samples = robust.collect([problem], decisions=40, scenarios=24)
    surrogate = Surrogate(problem, robust.fit_value_network(samples, widths=(8, 6, 10, 10), steps=500))
    grid = np.array([point for point in np.ndindex(21, 21, 21) if sum(point) <= 20]) / 20
    alpha = 0
    for x in binaries(3):
        profits, losses = knapsack_plans(instance, x)
        guesses = np.array([surrogate.cost(x, output) for output in surrogate.outputs(x, grid)])
        alpha = max(alpha, abs((profits - grid @ losses.T).max(axis=1) + guesses).max())
    return instance, surrogate, alpha


@pytest.mark.parametrize("seed", range(8))
def test_any_network_gives_a_feasible_decision_and_a_true_bound(seed):
    line = Line(seed)
    best, network = line.best_cost(), untrained(line.problem, seed)
    for main in ("argmax", "max"):
        result = robust.neur2ro(line.problem, network, main=main, tolerance=0, **EXACTLY)
        assert line.sense * result.bound <= best + 1e-3
        if best == np.inf:
            assert result.status == "infeasible"
        else:
            assert result.value == pytest.approx(line.sense * line.worst_cost(result.decision), abs=1e-3)


def test_a_loop_that_ends_infeasible_falls_back_on_static():
    problem = facility_location.problem(facility_location.generate(1))
    result = robust.neur2ro(problem, untrained(problem), iterations=1)
    assert result.history[0].score.feasible is False
    assert (result.method, result.value) == ("static", pytest.approx(robust.static(problem).value))
