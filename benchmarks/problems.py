"""Standard non-convex problems, by `replace_constraints` and `refine` and by multistart Ipopt."""

import numpy as np
import pyomo.environ as pyo

from examples.design_problems import OPTIMA
from pyomo_icnn.learn import replace_constraints

from .report import timed, write_table

STARTS = 20


def checked_cost(m, x, tolerance):
    """The objective at x by Pyomo's own evaluation, or infinity where a constraint fails."""
    m.x.set_values(dict(enumerate(map(float, x))), skip_validation=True)
    rows = m.component_data_objects(pyo.Constraint)
    return m.cost() if all(row.slack() >= -tolerance * max(1, abs(row())) for row in rows) else np.inf


def learned(m):
    replacement = replace_constraints(m, m.limits, m.x)
    return replacement, replacement.refine()


def ipopt(m):
    results = pyo.SolverFactory("ipopt").solve(m, load_solutions=False, options={"bound_relax_factor": 0})
    if solved := pyo.check_optimal_termination(results):
        m.solutions.load_from(results)
    return solved


def multistart(problem):
    """From uniform starts. Ipopt has no integers, so they are relaxed, rounded up, and fixed."""
    random, best = np.random.default_rng(0), np.inf
    for _ in range(STARTS):
        m = problem()
        integers = [x for x in m.x.values() if x.is_integer()]
        for x in m.x.values():
            x.domain, x.value = pyo.Reals, random.uniform(*x.bounds)
        solved = ipopt(m)
        for x in integers:
            x.fix(np.ceil(x.value - 1e-6))
        if solved and (not integers or ipopt(m)):
            best = min(best, checked_cost(m, [x.value for x in m.x.values()], 1e-6))
    return best


def main():
    rows = []
    for problem, optimum in OPTIMA.items():
        seconds, (replacement, solution) = timed(learned, problem())
        ipopt_seconds, by_ipopt = timed(multistart, problem)
        m = problem()
        costs = (
            checked_cost(m, solution.x, 1e-9),
            min(checked_cost(m, x, 0) for x in replacement.feasible_samples),
        )
        ours, sampled, theirs = (
            f"{max(cost - optimum, 0) / abs(optimum):.3%}" if cost < np.inf else "infeasible"
            for cost in (*costs, by_ipopt)
        )
        size, labels = len(m.x), f"{len(replacement.labeller):,}"
        rows.append(
            [
                problem.__name__,
                size,
                optimum,
                ours,
                f"{seconds:.1f}",
                labels,
                sampled,
                theirs,
                f"{ipopt_seconds:.1f}",
            ]
        )
    header = ["Problem", "Variables", "Optimum", "Gap", "Seconds", "Labels", "Best sample's gap"]
    write_table(
        "problems", [*header, f"Ipopt's gap, {STARTS} starts", "Ipopt's seconds"], rows, "replacing.md"
    )


if __name__ == "__main__":
    main()
