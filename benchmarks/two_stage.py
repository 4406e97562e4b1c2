"""The tables of docs/two-stage.md: `python -m benchmarks.two_stage PART [--every N] [--jobs N]`.

All parts but "facility" read published instances from PYOMO_ICNN_DATA.
"""

import json
from dataclasses import replace
from functools import partial

import click
import numpy as np
from joblib import Parallel, delayed

from benchmarks.report import timed, write_table
from examples import capital_budgeting, facility_location, knapsack
from pyomo_icnn import robust
from pyomo_icnn.progress import progress
from tests.corpus import DATA

FACILITY_SIZES = (5, 10), (5, 20), (5, 50), (10, 10), (10, 20), (10, 50), (20, 20), (20, 50)
FACILITY_SECONDS = 20
TRAINING_SEED, TRAINING_PROBLEMS = 1000, 320  # generated test instances have lower seeds
RECOURSE_SAMPLE = 40  # HiGHS solves the recourse of one in so many instances
TIE = 2e-6  # two exact scores, each to a relative 1e-6
PAGE = "two-stage.md"


def published(name):
    if DATA is None or not (DATA / "robust").is_dir():
        raise click.ClickException(f"Set PYOMO_ICNN_DATA to a folder that holds robust/{name}.json.")
    return json.loads((DATA / "robust" / f"{name}.json").read_text())


def solved(state, method, instances, jobs):
    """Each instance's result, and the mean seconds, which include stating the problem."""
    task = delayed(partial(timed, lambda instance: method(state(instance))))
    runs = Parallel(jobs, return_as="generator")(map(task, instances))
    seconds, results = zip(*progress(runs, "Instances", len(instances)), strict=True)
    return results, np.mean(seconds)


def guarantees(results):
    return np.array([result.score.guaranteed if result.score else -np.inf for result in results])


def proven_knapsacks(every):
    records = [record for record in published("knapsack") if record["proven_optimal"]]
    return [records[i] for i in np.random.default_rng(0).permutation(len(records))[::every]]


def knapsack_row(name, records, profits, seconds):
    errors = 100 * (1 - profits / np.array([record["best_known"] for record in records]))
    return [name, len(records), f"{np.median(errors):z.2f}%", f"{errors.mean():z.2f}%", f"{seconds:.2f}"]


def write_knapsack(name, first, rows):
    write_table(name, [first, "Instances", "Median error", "Mean error", "Mean seconds"], rows, PAGE)


def measure_knapsack(every, jobs):
    records, seeds = proven_knapsacks(every), TRAINING_SEED + np.arange(TRAINING_PROBLEMS)[::every]
    samples = robust.collect([knapsack.problem(knapsack.generate(seed)) for seed in seeds], n_jobs=jobs)
    guided = partial(robust.neur2ro, network=robust.fit_value_network(samples, concave=True), nodes=20)
    methods = {"`solve`": robust.solve, "`relaxed`": robust.relaxed, "`static`": robust.static}
    methods |= {
        "`neur2ro`": guided,
        "`neur2ro`, then `polish`": lambda problem: robust.polish(guided(problem)),
    }
    rows = []
    for name, method in methods.items():
        results, seconds = solved(knapsack.problem, method, records, jobs)
        rows.append(knapsack_row(name, records, guarantees(results), seconds))
    profits, seconds = np.transpose([(r["neur2ro"]["value"], r["neur2ro"]["time"]) for r in records])
    rows.append(knapsack_row("Neur2RO as published, on other hardware", records, profits, seconds.mean()))
    write_knapsack("knapsack", "Method", rows)


def measure_recourse(every, jobs):
    records, rows = proven_knapsacks(RECOURSE_SAMPLE * every), []
    for name, tailored in (("The hand-written `recourse_solver`", True), ("HiGHS, the default", False)):
        results, seconds = solved(partial(knapsack.problem, tailored=tailored), robust.solve, records, jobs)
        rows.append(knapsack_row(name, records, guarantees(results), seconds))
    write_knapsack("recourse", "Recourse solved by", rows)


def _rescored(record):
    """The published decision's exact score, and the instance in which it is feasible."""
    for allowance in (0, 1e-4):  # a few exceed the budget by a solver's tolerance
        instance = record | {"budget": record["budget"] + allowance}
        score = robust.score(capital_budgeting.problem(instance), record["neur2ro"]["x"])
        if score.feasible:
            break
    return score.value, instance


def measure_capital(every, jobs):
    records, rows = published("capital_budgeting"), []
    for n in range(10, 51, 10):
        chosen = [record for record in records if record["n"] == n][: 50 if n == 10 else 10 : every]
        theirs, chosen = zip(*map(_rescored, chosen), strict=True)
        results, seconds = solved(capital_budgeting.problem, robust.solve, chosen, jobs)
        wins = (guarantees(results) >= np.array(theirs) * (1 - TIE)).sum()
        their_seconds = np.mean([record["neur2ro"]["time"] for record in chosen])
        rows.append([n, f"{wins} of {len(chosen)}", f"{seconds:.1f}", f"{their_seconds:.0f}"])
    header = ["Projects", "At least as good as published", "Mean seconds", "Published seconds"]
    write_table("capital", header, rows, PAGE)


def measure_facility(every, jobs):
    rows, method = [], partial(robust.solve, timelimit=FACILITY_SECONDS)
    for size in FACILITY_SIZES:
        instances = [facility_location.generate(seed, *size) for seed in range(0, 25, every)]
        results, seconds = solved(facility_location.problem, method, instances, jobs)
        saving = np.mean([*map(_proved_gain, results, Parallel(jobs)(map(delayed(_static), instances)))])
        exact = f"{sum(result.score.exact for result in results)} of {len(results)}"
        rows.append([*size, f"{100 * saving:z.1f}%", exact, f"{seconds:.1f}"])
    header = ["Facilities", "Customers", "Mean saving over `static`", "Scored exactly", "Mean seconds"]
    write_table("facility", header, rows, PAGE)


def _static(instance):
    """The static decision, scored at least as far as the default method scores it."""
    problem = facility_location.problem(instance)
    result = robust.static(problem, steps=1, timelimit=FACILITY_SECONDS)
    return replace(result, score=robust.score(problem, result.decision, timelimit=FACILITY_SECONDS / 4))


def _proved_gain(ours, theirs):
    """The share of the cost that our decision is sure to save."""
    same = np.array_equal(ours.decision, theirs.decision)
    return 0.0 if same else 1 - ours.score.guaranteed / theirs.score.bounds[0]


PARTS = {"knapsack": measure_knapsack, "recourse": measure_recourse}
PARTS |= {"capital": measure_capital, "facility": measure_facility}


@click.command()
@click.argument("part", type=click.Choice(list(PARTS)))
@click.option("--every", default=1, type=click.IntRange(1), help="Take only every n-th instance.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="Instances to solve at once.")
def main(part, every, jobs):
    """Measure one table, and write it into the manual."""
    PARTS[part](every, jobs)


if __name__ == "__main__":
    main()
