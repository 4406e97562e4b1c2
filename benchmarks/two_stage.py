"""The tables of docs/two-stage.md: `python -m benchmarks.two_stage [PART]...`.

The knapsack and capital budgeting parts read published instances from PYOMO_ICNN_DATA.
"""

import json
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
FACILITY_LIMITS = {"steps": 30, "timelimit": 8}
TRAINING_SEED = 1000  # generated test instances have lower seeds


def published(name):
    if DATA is None or not (DATA / "robust").is_dir():
        raise click.ClickException(f"Set PYOMO_ICNN_DATA to a folder that holds robust/{name}.json.")
    return json.loads((DATA / "robust" / f"{name}.json").read_text())


def trained(example, count, concave=False, sizes=((),), **grid):
    """A network for generated instances, and a note of its offline cost."""

    def train():
        instances = [example.generate(TRAINING_SEED + i, *sizes[i % len(sizes)]) for i in range(count)]
        return robust.fit_value_network(
            robust.collect(list(map(example.problem, instances)), **grid), concave=concave
        )

    seconds, network = timed(train)
    return network, f"trained in {seconds:.0f} s"


def attempt(example, instance, methods, **limits):
    """Each method's score and seconds, without and with polish. The seconds include stating the problem."""
    stating, problem = timed(example.problem, instance)
    found = {}
    for name, method in methods.items():
        seconds, result = timed(method, problem)
        found[name] = result.score, stating + seconds
        if name != "default":
            more, result = timed(robust.polish, result, **limits)
            found[f"{name} + polish"] = result.score, stating + seconds + more
    return found


def attempts(function, instances, jobs):
    runs = Parallel(jobs, return_as="generator")(map(delayed(function), instances))
    return list(progress(runs, "Instances", len(instances)))


def _knapsack_attempt(methods, record):
    return attempt(knapsack, record, methods)


def knapsack_table(name, methods, every, jobs, with_published=False):
    records = published("knapsack")
    records = [records[i] for i in np.random.default_rng(0).permutation(len(records))[::every]]
    runs = attempts(partial(_knapsack_attempt, methods), records, jobs)
    columns = {method: [(run[method][0].guaranteed, run[method][1]) for run in runs] for method in runs[0]}
    if with_published:
        columns["Neur2RO as published, other hardware"] = [
            (r["neur2ro"]["value"], r["neur2ro"]["time"]) for r in records
        ]
    best, proven = (np.array([record[key] for record in records]) for key in ("best_known", "proven_optimal"))
    rows = []
    for method, column in columns.items():
        values, seconds = np.transpose(column)
        errors = 100 * (1 - values / best)
        cells = [
            f"{np.median(errors[at]):z.3f} / {errors[at].mean():z.3f} / {seconds[at].mean():.2f}"
            for at in (best > 0, proven)
        ]
        rows.append([method, *cells])
    write_table(
        name, ["method", f"all {len(records)}", f"{proven.sum()} proven optima"], rows, page="two-stage.md"
    )


def knapsack_default(every, jobs):
    knapsack_table("knapsack", {"relaxed recourse": robust.relaxed}, every, jobs, with_published=True)


def knapsack_neural(every, jobs):
    network, note = trained(knapsack, 320, concave=True)
    method = partial(robust.neur2ro, network=network, damping=0.5, nodes=20)
    knapsack_table("knapsack-neural", {f"Neur2RO, concave, damping 0.5 ({note})": method}, every, jobs)


def knapsack_static(every, jobs):
    knapsack_table("knapsack-static", {"static": robust.static}, every, jobs)


def knapsack_variants(every, jobs):
    (concave, _), (plain, note) = trained(knapsack, 320, concave=True), trained(knapsack, 320)
    neural = partial(robust.neur2ro, nodes=20)
    methods = {
        "Neur2RO, concave, undamped": partial(neural, network=concave),
        "Neur2RO, concave, max form": partial(neural, network=concave, main="max"),
        f"Neur2RO, plain network ({note}), gradient, undamped": partial(neural, network=plain),
    }
    knapsack_table("knapsack-variants", methods, every, jobs, with_published=True)


def _capital_attempt(methods, record):
    for allowance in (0, 1e-4):  # a few published decisions exceed the budget by a solver's tolerance
        problem = capital_budgeting.problem(record | {"budget": record["budget"] + allowance})
        reference = robust.score(problem, record["neur2ro"]["x"]), record["neur2ro"]["time"]
        if reference[0].feasible:
            break
    return attempt(capital_budgeting, record, methods) | {"published Neur2RO, other hardware": reference}


def capital_table(name, methods, every, jobs):
    records, table = published("capital_budgeting"), {}
    header = ["method"]
    for n in range(10, 51, 10):
        chosen = [record for record in records if record["n"] == n][: 50 if n == 10 else 10 : every]
        runs = attempts(partial(_capital_attempt, methods), chosen, jobs)
        theirs = np.array([run["published Neur2RO, other hardware"][0].value for run in runs])
        best = np.array([record["exact_optimum"]["value"] for record in chosen]) if n == 10 else theirs
        header.append(f"n = {n} ({len(chosen)})")
        for method in runs[0]:
            values, seconds = np.transpose([(run[method][0].guaranteed, run[method][1]) for run in runs])
            wins = (values >= theirs * (1 - 2e-6)).sum()
            table.setdefault(method, []).append(
                f"{np.median(100 * (1 - values / best)):z.2f} / {wins} / {seconds.mean():.1f}"
            )
    write_table(name, header, [[method, *cells] for method, cells in table.items()], page="two-stage.md")


def capital_default(every, jobs):
    capital_table("capital", {"default": robust.solve}, every, jobs)


def capital_others(every, jobs):
    network, note = trained(capital_budgeting, 200)
    methods = {
        "static": robust.static,
        "relaxed recourse": robust.relaxed,
        "2-adaptable, 20 nodes": partial(robust.k_adaptable, gap=1e-3, iterations=20, timelimit=20),
        f"Neur2RO ({note})": partial(robust.neur2ro, network=network, nodes=20, iterations=6),
    }
    capital_table("capital-others", methods, every, jobs)


def _facility_attempt(methods, instance):
    return attempt(facility_location, instance, methods, budget=20, **FACILITY_LIMITS)


def facility_table(name, methods, every, jobs):
    rows = []
    for size in FACILITY_SIZES:
        instances = [facility_location.generate(seed, *size) for seed in range(0, 25, every)]
        limited = {name: partial(method, **FACILITY_LIMITS) for name, method in methods.items()}
        runs = attempts(partial(_facility_attempt, limited), instances, jobs)
        for method in runs[0]:
            pairs = [
                (run[method][0], run["static"][0]) for run in runs if run[method][0] and run["static"][0]
            ]
            feasible = sum(run[method][0] is not None for run in runs)
            worse = sum(ours.guaranteed > theirs.guaranteed * (1 + 2e-6) for ours, theirs in pairs)
            gain = np.mean(
                [100 * (1 - ours.guaranteed / theirs.guaranteed) for ours, theirs in pairs] or np.nan
            )
            exact, seconds = sum(ours.exact for ours, _ in pairs), np.mean([run[method][1] for run in runs])
            rows.append(
                [size, method, f"{feasible} of {len(runs)}", exact, worse, f"{gain:z.2f}", f"{seconds:.1f}"]
            )
    header = [
        "size",
        "method",
        "proved feasible",
        "scored exactly",
        "worse than static",
        "mean gain %",
        "seconds",
    ]
    write_table(name, header, rows, page="two-stage.md")


def facility_default(every, jobs):
    facility_table(
        "facility", {"static": robust.static, "default": partial(robust.solve, budget=20)}, every, jobs
    )


def facility_neural(every, jobs):
    network, note = trained(
        facility_location, 40, sizes=[(5, 10), (5, 20), (10, 10)], decisions=4, scenarios=4
    )
    method = partial(robust.neur2ro, network=network, nodes=20, iterations=6)
    facility_table("facility-neural", {"static": robust.static, f"Neur2RO ({note})": method}, every, jobs)


PARTS = {
    "knapsack": knapsack_default,
    "knapsack-neural": knapsack_neural,
    "knapsack-static": knapsack_static,
    "knapsack-variants": knapsack_variants,
    "capital": capital_default,
    "capital-others": capital_others,
    "facility": facility_default,
    "facility-neural": facility_neural,
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--every", default=1, type=click.IntRange(1), help="Take only every n-th instance.")
@click.option("--jobs", default=1, type=click.IntRange(1), help="Instances to solve at once.")
def main(parts, every, jobs):
    """Measure the named parts, or all. Each table says how many instances it covers."""
    for part in parts or PARTS:
        PARTS[part](every, jobs)


if __name__ == "__main__":
    main()
