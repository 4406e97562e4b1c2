"""Power grids: python -m benchmarks.grid [dispatch] [load] [schedule] [areas] [cluster]"""

import sys
import tempfile
from functools import partial

import numpy as np
import pyomo.environ as pyo
from matplotlib.figure import Figure
from pypower.idx_gen import VG

from examples.grid import ac_model as ac
from examples.grid.areas import TIES, area_case, trade, whole_case
from examples.grid.case import Grid, read_case
from examples.grid.changing_load import Dispatcher, draw_factors, learn_secure_set, scaled_load
from examples.grid.cluster import local_cluster
from examples.grid.dispatch import dispatch, label, settings
from examples.grid.reference import TOLERANCE, ac_optimum, check, dc_optimum
from examples.grid.schedule import daily_factors, learn_for_schedule, schedules, with_storage
from pyomo_icnn.learn import Labeller

from .report import DOCS, timed, write_table

PAGE = "grids.md"
PROFILES = 200


def judge(grid, X, loads):
    """PYPOWER's cost and largest violation for each set point under its load."""
    return np.array(
        [check(grid.with_load(d), **settings(grid, x, d)) for x, d in zip(X, loads, strict=True)]
    ).T


def one_dispatch():
    rows = []
    for name in "case5_pjm", "case14_ieee", "case30_ieee", "case57_ieee", "case118_ieee":
        case = read_case(name)
        seconds, (found, replacement) = timed(dispatch, Grid(case))
        (cost, violation), optimum, (dc_cost, dc_powers) = (
            check(case, **found),
            ac_optimum(case),
            dc_optimum(case),
        )
        ours = [
            f"{round(cost / optimum - 1, 5) + 0:.3%}",
            f"{violation:.5f}",
            f"{len(replacement.labeller):,}",
        ]
        dc = [
            f"{dc_cost / optimum - 1:.1%}",
            *(f"{check(case, dc_powers, vg)[1]:.3f}" for vg in (found["vg"], case["gen"][:, VG])),
        ]
        rows.append([name, replacement.labeller.X.shape[1], f"{optimum:,.0f}", *ours, f"{seconds:.0f}", *dc])
    header = ["Case", "Inputs", "AC optimum, $/h", "Gap", "Violation, p.u.", "Power flows", "Seconds"]
    write_table(
        "dispatch",
        [*header, "DC-OPF's gap", "Its violation, our voltages", "The case's voltages"],
        rows,
        PAGE,
    )


def ipopt_seconds(grid, X, loads):
    """Mean seconds from a flat start, and from the power flow of each set point, with the model built."""
    m, cold, warm = ac.ac_model(grid), [], []
    close = {"mu_init": 1e-5, "bound_push": 1e-7, "bound_frac": 1e-7}
    for x, load in zip(X, loads, strict=True):
        ac.set_load(m, load)
        ac.flat_start(m, grid)
        cold.append(timed(pyo.SolverFactory("ipopt").solve, m)[0])
        starting = timed(ac.warm_start, m, grid, x, load)[0]
        warm.append(starting + timed(pyo.SolverFactory("ipopt").solve, m, options=close)[0])
    return np.mean(cold), np.mean(warm)


def changing_load():
    rows, figure = [], Figure(figsize=(9, 3.2), layout="constrained")
    for name, axes in zip(("case14_ieee", "case30_ieee"), figure.subplots(1, 2), strict=True):
        grid, random, solvable = Grid(read_case(name)), np.random.default_rng(2024), []
        training, secure = timed(learn_secure_set, grid)
        while len(solvable) < PROFILES:
            factors = draw_factors(grid, 1, random)[0]
            seconds, optimum = timed(ac_optimum, grid.with_load(scaled_load(grid, factors)))
            solvable += [(factors, optimum, seconds)] if np.isfinite(optimum) else []
        factors, optima, opf = map(np.array, zip(*solvable, strict=True))
        dispatcher, loads = Dispatcher(grid, secure), scaled_load(grid, factors)
        lp, X = map(np.array, zip(*(timed(dispatcher, row) for row in factors), strict=True))
        costs, violations = judge(grid, X, loads)
        passed, gaps = violations <= TOLERANCE, costs / optima - 1
        times = [f"{1e3 * t:.1f}" for t in (lp.mean(), opf.mean(), *ipopt_seconds(grid, X, loads))]
        speed, payback = opf.mean() / lp.mean(), training / (opf.mean() - lp.mean())
        quality = [f"{passed.mean():.1%}", f"{gaps[passed].mean():.3%}"]
        rows.append([name, *quality, *times, f"{speed:.0f}×", f"{training:.0f}", f"{payback:.0f}"])
        total = loads.real.sum(axis=1) / grid.load.real.sum()
        for chosen, style, text in (passed, "C0.", "AC-feasible"), (~passed, "C3x", "violates a limit"):
            axes.plot(100 * total[chosen], 100 * gaps[chosen], style, label=f"{text}: {chosen.sum()}")
        axes.set(title=name, xlabel="total load, % of the case's", ylabel="cost above AC-OPF, %")
        axes.legend()
    figure.savefig(DOCS / "images" / "grid_load.png", dpi=100)
    header = [
        "Case",
        "AC-feasible",
        "Their mean gap",
        "LP, ms",
        "PYPOWER, ms",
        "Ipopt cold, ms",
        "Ipopt warm, ms",
    ]
    write_table("load", [*header, "Against PYPOWER", "Training, s", "Profiles to pay back"], rows, PAGE)


def schedule():
    grid = Grid(with_storage(read_case("case5_pjm"), 2))
    factors = daily_factors(grid, 24, np.random.default_rng(0))
    loads, rows = scaled_load(grid, factors), []
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    columns = figure.subplots(2, 3, sharex=True, sharey="row", height_ratios=(3, 1)).T
    found = schedules(grid, factors, learn_for_schedule(grid))
    for (name, (start_ups, X)), (top, bottom) in zip(found.items(), columns, strict=True):
        costs, violations = judge(grid, X, loads)
        hours = f"{(violations <= TOLERANCE).sum()} of {len(X)}"
        rows.append([name, hours, f"{violations.max():.3f}", f"{costs.sum() + start_ups:,.0f}"])
        powers = np.array([settings(grid, x, load)["pg"] for x, load in zip(X, loads, strict=True)]).T
        names = [f"unit {g + 1}" for g in range(len(powers) - 1)] + ["battery"]
        for power, below, text in zip(powers, powers.cumsum(axis=0) - powers, names, strict=True):
            top.bar(range(len(X)), power, bottom=np.where(power < 0, 0, below), label=text)
        top.set(title=f"{name}\n{hours} hours AC-feasible", ylabel="MW")
        top.use_sticky_edges = False
        bottom.bar(range(len(X)), violations, color="black")
        bottom.set(xlabel="hour", ylabel="violation, p.u.", yscale="log", ylim=(TOLERANCE, 1))
    figure.legend(*top.get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(DOCS / "images" / "grid_schedule.png", dpi=100)
    write_table(
        "schedule", ["Network model", "AC-feasible hours", "Largest violation, p.u.", "Cost, $"], rows, PAGE
    )


def areas():
    cases = [area_case(name, tie, number) for number, (name, tie) in enumerate(TIES.items())]
    whole = whole_case(cases)
    with tempfile.TemporaryDirectory() as folder:
        seconds, (exchanges, found) = timed(trade, cases, folder)
    (cost, violation), optimum = check(whole, **found), ac_optimum(whole)
    alone = sum(ac_optimum(read_case(name)) for name in TIES)
    exports = ", ".join(f"{whole['baseMVA'] * exchange[0]:.0f}" for exchange in exchanges)
    row = [
        exports,
        *(f"{c:,.0f}" for c in (cost, optimum, alone)),
        f"{cost / optimum - 1:.2%}",
        f"{violation:.5f}",
    ]
    header = [
        "Exports, MW",
        "Cost, $/h",
        "Central AC-OPF",
        "Without trade",
        "Gap",
        "Violation, p.u.",
        "Seconds",
    ]
    write_table("areas", header, [[*row, f"{seconds:.0f}"]], PAGE)


def by_pypower(grid, x):
    return check(grid.case, **grid.table(grid.powers(x[None])[0], x[len(grid.dispatched) :]))[1]


def cluster():
    grid, rows = Grid(read_case("case118_ieee")), []
    points = np.random.default_rng(0).uniform(grid.lower, grid.upper, (20_000, len(grid.lower)))
    for name, oracle, batched, X in (
        ("PYPOWER's power flow", partial(by_pypower, grid), False, points[:1000]),
        ("The batched power flow", partial(label, grid), True, points),
    ):
        runs = []
        for workers in 1, 2:
            with local_cluster(workers) as client:
                client.run(label, grid, X[:1])  # every worker imports what it needs
                runs.append(timed(Labeller(oracle, batched=batched), X))
        (one, first), (two, second) = runs
        same = "yes" if np.array_equal(first, second, equal_nan=True) else "no"
        rows.append([name, f"{len(X):,}", f"{one:.1f}", f"{two:.1f}", same])
    write_table("cluster", ["Oracle", "Points", "1 worker, s", "2 workers, s", "Same labels"], rows, PAGE)


PARTS = {
    "dispatch": one_dispatch,
    "load": changing_load,
    "schedule": schedule,
    "areas": areas,
    "cluster": cluster,
}

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(PARTS):
        sys.exit(__doc__)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
