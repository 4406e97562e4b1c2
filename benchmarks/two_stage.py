"""The tables of docs/two-stage.md: `python -m benchmarks.two_stage PROBLEM [METHOD]...`.

The knapsack and capital budgeting read published instances from PYOMO_ICNN_DATA.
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
TRAINING_SEED = 1000  # generated test instances have lower seeds
PUBLISHED = "Neur2RO as published, other hardware"
TIE = 2e-6  # two exact scores, each to a relative 1e-6
METHODS = {
    "default": robust.solve,
    "static": robust.static,
    "relaxed": robust.relaxed,
    "2-adaptable": partial(robust.k_adaptable, gap=1e-3, iterations=20, timelimit=10),
    "neur2ro": partial(robust.neur2ro, nodes=20),
    "neur2ro-plain": partial(robust.neur2ro, nodes=20),
    "neur2ro-max": partial(robust.neur2ro, nodes=20, main="max"),
}


def published(name):
    if DATA is None or not (DATA / "robust").is_dir():
        raise click.ClickException(f"Set PYOMO_ICNN_DATA to a folder that holds robust/{name}.json.")
    return json.loads((DATA / "robust" / f"{name}.json").read_text())


def trained(example, count, concave=False, sizes=((),), **grid):
    """A network for generated instances."""
    instances = [example.generate(TRAINING_SEED + i, *sizes[i % len(sizes)]) for i in range(count)]
    samples = robust.collect(list(map(example.problem, instances)), **grid)
    return robust.fit_value_network(samples, concave=concave)


def prepared(names, train):
    """The named methods, each with its network if it needs one, and the seconds that training took."""
    methods, offline = {name: METHODS[name] for name in names}, {}
    for name in names:
        if name.startswith("neur2ro"):
            offline[name], network = timed(train, name)
            methods[name] = partial(methods[name], network=network)
    return methods, offline


def attempt(state, methods, limits, instance):
    """Each method's result and seconds, without and with polish. The seconds include stating the problem."""
    stating, problem = timed(state, instance)
    found = {}
    for name, method in methods.items():
        seconds, result = timed(method, problem, **limits)
        found[name] = result, stating + seconds
        if name != "default":
            more, result = timed(robust.polish, result, **limits)
            found[f"{name} + polish"] = result, stating + seconds + more
    return found


def attempts(example, methods, instances, jobs, **limits):
    """For each method, its result and seconds on each instance."""
    task = delayed(partial(attempt, example.problem, methods, limits))
    runs = Parallel(jobs, return_as="generator")(map(task, instances))
    runs = list(progress(runs, "Instances", len(instances)))
    return {name: [run[name] for run in runs] for name in runs[0]}


def profits(column):
    """The guaranteed profits, and the seconds."""
    return np.transpose([(r.score.guaranteed if r.score else -np.inf, seconds) for r, seconds in column])


def write(name, header, cells, counts, offline):
    rows = [
        [method, counts, f"{offline[method]:.0f}" if method in offline else "", *row]
        for method, row in cells.items()
    ]
    write_table(name, ["method", "instances", "training s", *header], rows, "two-stage.md", keep_others=True)


def measure_knapsack(names, every, jobs):
    records = published("knapsack")
    records = [records[i] for i in np.random.default_rng(0).permutation(len(records))[::every]]
    methods, offline = prepared(names, lambda name: trained(knapsack, 320, concave=name != "neur2ro-plain"))
    columns = {name: profits(column) for name, column in attempts(knapsack, methods, records, jobs).items()}
    if every == 1:
        columns[PUBLISHED] = np.transpose([(r["neur2ro"]["value"], r["neur2ro"]["time"]) for r in records])
    best, proven = (np.array([record[key] for record in records]) for key in ("best_known", "proven_optimal"))
    cells = {}
    for method, (values, seconds) in columns.items():
        errors = 100 * (1 - values / best)
        cells[method] = [
            f"{np.median(errors[at]):z.3f} / {errors[at].mean():z.3f} / {seconds[at].mean():.2f}"
            for at in (best > 0, proven)
        ]
    write("knapsack", ["all", "proven optima"], cells, len(records), offline)


def _rescored(record):
    """The published decision's exact score, and the instance in which it is feasible."""
    for allowance in (0, 1e-4):  # a few exceed the budget by a solver's tolerance
        instance = record | {"budget": record["budget"] + allowance}
        score = robust.score(capital_budgeting.problem(instance), record["neur2ro"]["x"])
        if score.feasible:
            break
    return score.value, instance


def measure_capital(names, every, jobs):
    records, sizes, cells, count = published("capital_budgeting"), range(10, 51, 10), {}, 0
    methods, offline = prepared(names, lambda _: trained(capital_budgeting, 200))
    for n in sizes:
        chosen = [record for record in records if record["n"] == n][: 50 if n == 10 else 10 : every]
        theirs, chosen = zip(*map(_rescored, chosen), strict=True)
        theirs, count = np.array(theirs), count + len(chosen)
        runs = attempts(capital_budgeting, methods, chosen, jobs)
        columns = {name: profits(column) for name, column in runs.items()}
        if every == 1:
            columns[PUBLISHED] = theirs, np.array([record["neur2ro"]["time"] for record in chosen])
        best = np.array([record["exact_optimum"]["value"] for record in chosen]) if n == 10 else theirs
        for method, (values, seconds) in columns.items():
            wins = f"{(values >= theirs * (1 - TIE)).sum()} of {len(chosen)}"
            cell = f"{np.median(100 * (1 - values / best)):z.2f} / {wins} / {seconds.mean():.1f}"
            cells.setdefault(method, []).append(cell)
    write("capital", [f"n = {n}" for n in sizes], cells, count, offline)


def measure_facility(names, every, jobs):
    train = partial(trained, facility_location, 40, sizes=FACILITY_SIZES[:5], decisions=4, scenarios=4)
    (methods, offline), cells = prepared(names, lambda _: train()), {}
    for size in FACILITY_SIZES:
        instances = [facility_location.generate(seed, *size) for seed in range(0, 25, every)]
        runs = attempts(facility_location, methods, instances, jobs, timelimit=FACILITY_SECONDS)
        static = [result for result, _ in runs.get("static", ())]
        static = static or Parallel(jobs)(map(delayed(_static), instances))
        for method, column in runs.items():
            pairs = [(ours, theirs) for (ours, _), theirs in zip(column, static, strict=True) if ours.score]
            gains = np.array([_proved_gain(*pair) for pair in pairs])
            exact, seconds = sum(ours.score.exact for ours, _ in pairs), np.mean([s for _, s in column])
            counts = f"{len(pairs)} / {exact} / {(gains >= -TIE).sum()}"
            saving = f"{100 * gains.mean():z.1f}" if pairs else "-"
            cells.setdefault(method, []).append(f"{counts} / {saving} / {seconds:.1f}")
    write("facility", FACILITY_SIZES, cells, f"{len(instances)} each", offline)


def _static(instance):
    """The static decision, scored at least as far as the default method scores it."""
    problem = facility_location.problem(instance)
    result = robust.static(problem, steps=1, timelimit=FACILITY_SECONDS)
    return replace(result, score=robust.score(problem, result.decision, timelimit=FACILITY_SECONDS / 4))


def _proved_gain(ours, theirs):
    """The share of the cost that our decision is sure to save."""
    same = np.array_equal(ours.decision, theirs.decision)
    return 0.0 if same else 1 - ours.score.guaranteed / theirs.score.bounds[0]


PROBLEMS = {"knapsack": measure_knapsack, "capital": measure_capital, "facility": measure_facility}


@click.command()
@click.argument("problem", type=click.Choice(list(PROBLEMS)))
@click.argument("methods", nargs=-1, type=click.Choice(list(METHODS)))
@click.option("--every", default=1, type=click.IntRange(1), help="Take only every n-th instance.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="Instances to solve at once.")
def main(problem, methods, every, jobs):
    """Measure the named methods, or the default one, and update their rows of the problem's table."""
    PROBLEMS[problem](methods or ["default"], every, jobs)


if __name__ == "__main__":
    main()
