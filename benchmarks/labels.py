"""How many labels a checked solution takes: python -m benchmarks.labels [plants] [designs] [grids]

The figures are counts and gaps, so they do not depend on the machine's speed.
"""

import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import PyNomad
import pyomo.environ as pyo
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, minimize

import pyomo_icnn as icnn
from examples.design_problems import OPTIMA
from examples.grid.case import Grid, read_case
from examples.grid.dispatch import dispatch
from examples.grid.reference import ac_optimum, check
from examples.plants import PLANTS, plan
from pyomo_icnn.learn import replace_constraints
from pyomo_icnn.learn.expressions import Expressions, violations

from .report import geometric_mean, run_parts, write_table

SEEDS = range(100, 110)  # the method was tuned on others
PAGE = "replacing.md"
TRUTH_STARTS = 10
CAP, PEERS_CAP, WITHIN = 300, 1000, 1e-3
TOLERANCE = 1e-6  # of a constraint's spread over the box. The peers get it; our points must have none.


# Plants.


def hours(m):
    return [[*m.x[t, :], *(weather[t] for weather in m.weather)] for t in m.T]


def ipopt(m):
    results = pyo.SolverFactory("ipopt").solve(m, load_solutions=False, options={"bound_relax_factor": 0})
    if solved := pyo.check_optimal_termination(results):
        m.solutions.load_from(results)
    return solved


def true_optimum(plant, day, start=None):
    """By Ipopt on the formulas, from a given schedule or from random ones."""
    m, random, best = plant(day), np.random.default_rng(0), np.inf
    m.physics = pyo.ConstraintList()
    for hour in hours(m):
        for violation in PLANTS[plant](hour, pyo):
            m.physics.add(violation <= 0)
    for _ in range(TRUTH_STARTS if start is None else 1):
        for i, x in enumerate(m.x.values()):
            x.value = random.uniform(*x.bounds) if start is None else start[i]
        best = min(best, m.cost()) if ipopt(m) else best
    return best


def checked_day(plant, day, seed, **options):
    """The replacement, the simulator's calls, the schedule, and its cost if every hour and row holds."""
    m, calls = plant(day), []

    def simulator(point):
        calls.append(point)
        return PLANTS[plant](point)

    replacement, solution = plan(m, simulator, seed=seed, **options)
    replacement.undo()
    holds = solution.feasible and all(max(PLANTS[plant](map(pyo.value, hour))) <= 0 for hour in hours(m))
    holds = holds and all(row.slack() > -1e-7 for row in m.component_data_objects(pyo.Constraint))
    return replacement, len(calls), solution.x, m.cost() if holds else np.inf


def plants(seeds=SEEDS):
    rows = []
    for plant in PLANTS:
        runs = []  # by seed and day: labels, gap
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                replacement, *first = checked_day(plant, seed, seed, max_labels=500)
                replacement.learned.save(path := Path(folder) / "set.onnx")
                context = [24.0] if plant(0).weather else None
                saved = icnn.load(path, context=context)
                _, *second = checked_day(plant, seed + 50, seed, max_labels=100, start=saved)
            runs.append([])
            for day, (labels, x, cost) in (seed, first), (seed + 50, second):
                best = min(
                    true_optimum(plant, day), true_optimum(plant, day, x) if cost < np.inf else cost, cost
                )
                runs[-1].append((labels, (cost - best) / abs(best)))
        for name, (labels, gaps) in zip(
            ("from nothing", "new prices"), np.transpose(runs, (1, 2, 0)), strict=True
        ):
            counts = [
                f"{np.count_nonzero(passed)} of {len(seeds)}" for passed in (gaps < np.inf, gaps <= 5e-3)
            ]
            figures = (
                f"{np.median(gaps):.3%}",
                f"{gaps.max():.3%}",
                f"{np.median(labels):.0f}",
                f"{labels.max():.0f}",
            )
            rows.append([f"{plant.__name__}, {name}", *counts, *figures])
    header = ["Plant", "Feasible", "Within 0.5%", "Median gap", "Worst gap", "Median labels", "Most labels"]
    write_table("plants", header, rows, PAGE)


# Design problems.


class Finished(Exception):
    """The target or the cap is reached."""


class BlackBox:
    """A design problem whose nonlinear constraints cost a label at each new point.

    Attributes:
        reached: The number of the first label that was feasible and within 0.1% of the optimum.
    """

    def __init__(self, problem, tolerance):
        m, self.optimum = problem(), OPTIMA[problem]
        x = list(m.x.values())
        self.lower, self.upper = np.array([variable.bounds for variable in x], float).T
        self.integer = np.array([variable.is_integer() for variable in x])
        self.cost = Expressions([m.cost.expr], x)
        self.limits, self.linear = (
            Expressions([side for row in rows.values() for side in violations(row)], x)
            for rows in (m.limits, m.linear)
        )
        samples = self.point(np.random.default_rng(0).random((200, len(x))))
        self.sizes = [
            np.median(abs(f(samples) - np.median(f(samples), axis=0)), axis=0)
            for f in (self.cost, self.limits, self.linear)
        ]
        self.tolerance, self.seen, self.reached = tolerance, set(), np.inf

    def point(self, u):
        return self.lower + (self.upper - self.lower) * u

    def label(self, x):
        self.seen.add(x.tobytes())
        limits = self.limits(x[None])[0]
        holds = (limits <= self.tolerance * self.sizes[1]).all() and (x == x.round())[self.integer].all()
        holds = holds and (self.linear(x[None])[0] <= max(self.tolerance, 1e-12) * self.sizes[2]).all()
        if holds and self.cost(x[None])[0, 0] <= self.optimum + WITHIN * abs(self.optimum):
            self.reached = min(self.reached, len(self.seen))
        return limits

    def scaled(self, x):
        """The cost and the limits on a common scale, with a large number where they have no value."""
        values = np.r_[self.cost(x[None])[0] / self.sizes[0], self.label(x) / self.sizes[1]]
        return np.nan_to_num(values, nan=1e9, posinf=1e9, neginf=1e9)

    @property
    def is_over(self):
        return self.reached < np.inf or len(self.seen) >= PEERS_CAP


def by_us(problem, seed):
    box, m = BlackBox(problem, 0.0), problem()
    with suppress(icnn.Error):
        replacement = replace_constraints(m, m.limits, m.x, oracle=box.label, max_labels=CAP, seed=seed)
        solution = replacement.refine()
        if solution.feasible and solution.objective <= box.optimum + WITHIN * abs(box.optimum):
            return box.reached, len(box.seen)
    return np.inf, len(box.seen)


def by_cobyqa(problem, seed):
    """From random starts in the unit box. It has no integers, so they are relaxed, rounded up, and fixed."""
    box, random = BlackBox(problem, TOLERANCE), np.random.default_rng(seed)
    n, width = len(box.lower), box.upper - box.lower
    ends = box.linear(box.point(np.eye(n + 1, n))) / box.sizes[2]
    linear = [LinearConstraint((ends[:-1] - ends[-1]).T, -np.inf, -ends[-1])] if ends.size else []

    def solve(start, free):
        @cache
        def evaluate(u):
            if box.is_over:
                raise Finished
            x = box.point(np.array(u))
            return box.scaled(np.where(free, x, x.round()))

        limits = NonlinearConstraint(lambda u: evaluate(whole(u))[1:], -np.inf, 0)

        def whole(u):
            return tuple(np.where(free, u, start))

        rows = [LinearConstraint(r.A * free, -np.inf, r.ub - r.A @ (start * ~free)) for r in linear]
        options = {"initial_tr_radius": 0.2, "final_tr_radius": 1e-5}
        arguments = {
            "bounds": Bounds(np.zeros(n), np.ones(n)),
            "constraints": [limits, *rows],
            "options": options,
        }
        return minimize(lambda u: evaluate(whole(u))[0], start, method="COBYQA", **arguments).x

    with suppress(Finished):
        while True:
            u = solve(random.random(n), np.ones(n, bool))
            if box.integer.any():
                rounded = (np.ceil(box.point(u) - 1e-3) - box.lower) / width
                solve(np.where(box.integer, rounded, u), ~box.integer)
    return box.reached


def by_nomad(problem, seed, cap=PEERS_CAP):
    """From random starts, with the progressive barrier, integers as such, and otherwise its defaults."""
    box, random = BlackBox(problem, TOLERANCE), np.random.default_rng(seed)

    def evaluate(point):
        x = np.array([point.get_coord(i) for i in range(point.size())])
        values = np.r_[box.scaled(x), box.linear(x[None])[0] / box.sizes[2]]
        point.setBBO(" ".join(map(repr, values.tolist())).encode())
        return 1

    kinds = " ".join("I" if integer else "R" for integer in box.integer)
    outputs = "OBJ" + " PB" * (len(box.sizes[1]) + len(box.sizes[2]))
    while box.reached == np.inf and len(box.seen) < cap:
        start = box.point(random.random(len(box.lower)))
        settings = [f"BB_INPUT_TYPE ({kinds})", f"BB_OUTPUT_TYPE {outputs}", "DISPLAY_DEGREE 0"]
        settings += [f"MAX_BB_EVAL {cap - len(box.seen)}", f"SEED {random.integers(10**4)}"]
        start = np.where(box.integer, start.round(), start)
        PyNomad.optimize(evaluate, start.tolist(), box.lower.tolist(), box.upper.tolist(), settings)
    return box.reached


def designs(seeds=SEEDS):
    """NOMAD is slow, so it gets only as many labels as could make it the better peer."""
    rows, ratios = [], []
    for problem in OPTIMA:
        ours, spent = np.transpose([by_us(problem, seed) for seed in seeds])
        cobyqa = np.median([min(by_cobyqa(problem, seed), PEERS_CAP) for seed in seeds])
        cap = int(min(cobyqa, CAP))
        nomad = np.median([by_nomad(problem, seed, cap) for seed in seeds])
        ratios.append(np.median(ours) / min(cobyqa, nomad, cap))
        peers = (
            f"{cobyqa:.0f}" if cobyqa < PEERS_CAP else f"over {PEERS_CAP}",
            f"{nomad:.0f}" if nomad < np.inf else f"over {cap}",
        )
        reached = f"{np.count_nonzero(ours < np.inf)} of {len(seeds)}"
        rows.append(
            [
                problem.__name__,
                reached,
                f"{np.median(ours):.0f}",
                f"{np.median(spent):.0f}",
                *peers,
                f"{ratios[-1]:.2f}",
            ]
        )
        print(rows[-1], flush=True)
    rows.append(["geometric mean", *[""] * 5, f"{geometric_mean(ratios):.2f}"])
    header = ["Problem", "Within 0.1%", "Labels to get there", "Labels in all", "COBYQA", "NOMAD", "Ratio"]
    write_table("designs", header, rows, PAGE)


# Power grids.


def grids(seeds=SEEDS):
    rows = []
    for name in "case14_ieee", "case30_ieee", "case57_ieee":
        case, runs = read_case(name), []
        for seed in seeds:
            settings, replacement = dispatch(Grid(case), seed)
            runs.append((*check(case, **settings), replacement.labeller.asked))
        costs, violation, flows = np.transpose(runs)
        gaps = costs / ac_optimum(case) - 1
        figures = [f"{round(gap, 6) + 0:.4%}" for gap in (np.median(gaps), gaps.max())]
        rows.append(
            [name, *figures, f"{violation.max():.5f}", f"{np.median(flows):.0f}", f"{flows.max():.0f}"]
        )
    header = ["Case", "Median gap", "Worst gap", "Violation, p.u.", "Median power flows", "Most power flows"]
    write_table("grids", header, rows, PAGE)


if __name__ == "__main__":
    run_parts(plants, designs, grids)
