import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from examples import capital_budgeting, facility_location, knapsack
from pyomo_icnn import robust
from pyomo_icnn.robust.adversary.recourse import best_point
from tests.robust.brute import knapsack_score, published


@pytest.mark.parametrize("example", [knapsack, capital_budgeting])
@settings(max_examples=12)
@given(st.integers(0, 10_000))
def test_fast_recourse_matches_highs(example, seed):
    problem, random = example.problem(example.generate(seed, 12)), np.random.default_rng(seed)
    x, scenario = 1.0 * (random.random(12) < random.random()), problem.uncertainty.sample(1, seed)[0]
    fast = best_point(problem, x, scenario)
    problem.recourse_solver = None
    slow, cost = best_point(problem, x, scenario), problem.cost.at(scenario)
    assert fast is None if slow is None else cost(fast) == pytest.approx(cost(slow))


@pytest.mark.parametrize("seed", range(6))
def test_a_core_of_orders_gives_the_best_recourse(seed):
    instance, scenario = knapsack.generate(seed, 45), np.random.default_rng(seed).uniform(-1, 1, 45).clip(0)
    problems = [knapsack.problem(instance, tailored) for tailored in (True, False)]
    fast, slow = (
        problem.cost.at(scenario)(best_point(problem, np.ones(45), scenario)) for problem in problems
    )
    assert fast == pytest.approx(slow, rel=1e-9)


def test_published_knapsack_scores():
    for record in list(published("knapsack").values())[::50]:
        found = robust.score(knapsack.problem(record), record["neur2ro"]["x"])
        assert found.value == pytest.approx(record["neur2ro"]["value"], rel=1e-4)


def test_published_knapsack_optimum():
    record = published("knapsack")["RKP_UN_n20_R1000_H100_h80_dev0.2_d1"]
    assert robust.solve(knapsack.problem(record)).value == pytest.approx(record["best_known"], rel=1e-5)


def test_published_capital_budgeting():
    records = list(published("capital_budgeting").values())
    for record in records[:5]:
        found = robust.score(capital_budgeting.problem(record), record["neur2ro"]["x"])
        assert found.value == pytest.approx(record["neur2ro"]["exact_value"], rel=1e-4)
    result = robust.ccg(capital_budgeting.problem(records[0]))
    assert result.value == pytest.approx(records[0]["exact_optimum"]["value"], rel=2e-4)


@pytest.mark.parametrize("seed", range(2))
def test_facilities_serve_every_sampled_scenario(seed):
    problem = facility_location.problem(facility_location.generate(seed, 4, 6))
    result = robust.solve(problem)
    assert result.value <= robust.static(problem).value
    for scenario in problem.uncertainty.sample(5):
        assert (
            problem.cost.at(scenario)(best_point(problem, result.decision, scenario)) <= result.value + 1e-6
        )


def run(tmp_path, records):
    (tmp_path / "in.json").write_text(records if isinstance(records, str) else json.dumps(records))
    return CliRunner().invoke(
        knapsack.main, [str(tmp_path / "in.json"), "--json", str(tmp_path / "out.json")]
    )


def test_the_command_writes_exact_scores_in_order(tmp_path):
    records = [knapsack.generate(seed, 5) for seed in range(4)]
    records[1] |= {"capacity": 0}
    records[2] |= {"gamma": 0}
    records[3] |= {"c": [weight + 0.5 for weight in records[3]["c"]]}
    assert run(tmp_path, records).exit_code == 0
    for record, answer in zip(records, json.loads((tmp_path / "out.json").read_text()), strict=True):
        assert list(answer) == ["name", "x", "value", "seconds"] and answer["name"] == record["name"]
        assert answer["value"] == pytest.approx(knapsack_score(record, answer["x"]), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ("[", "as JSON"),
        ({}, "list of records"),
        ([{"name": "a"}], "'n' is missing"),
        ([knapsack.generate(0, 3) | {"t": [1]}], "lists of n numbers"),
        ([knapsack.generate(0, 3) | {"gamma": -1}], "not negative"),
    ],
)
def test_the_command_refuses_bad_files(tmp_path, records, message):
    result = run(tmp_path, records)
    assert result.exit_code == 1 and message in result.output
    assert not (tmp_path / "out.json").exists()
