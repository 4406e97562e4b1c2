"""Learned convex sets in schedules, beside HiGHS and SCIP: `python -m benchmarks.sets [--full] [part]...`.

Each contender builds the model from its ONNX file and solves it on one thread, to a gap of 0.01%. The peers
get the lifted model, which our blocks write. A peer is stopped after 20 s, or with --full after 120 s, and
once the other has finished it gets only that one's time. The part "suite" needs PYOMO_ICNN_DATA.
"""

import gc
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyomo.environ as pyo
import pyscipopt

from pyomo_icnn.backends.scip import safe_local_solves
from tests.suite import suite as outside_cases

from .contenders import assert_agreement, in_new_process, race, solved
from .networks import name
from .report import geometric_mean, run_parts, write_table
from .schedules import heat, learned_set, losses, plants, storage

FULL = "--full" in sys.argv
PEER_LIMIT, OWN_LIMIT = (120 if FULL else 20), 60
SETS = [(heat, 2, (64, 64)), (losses, 3, (50,) * 6), (losses, 6, (96, 96)), (heat, 8, (50,) * 4)]
SETS += [(losses, 12, (64,) * 3), (heat, 20, (128,) * 3)]
SUITE = "frequency-24", "commitment-5", "commitment-10", "commitment-quadratic", "dispatch-quadratic"
table = partial(write_table, page="schedules.md")


def ours(build, limit):
    return solved(build(), "icnn", limit)


def highs(build, limit):
    return solved(build(), "highs", limit)


def scip(build, limit):
    with tempfile.TemporaryDirectory() as folder:
        build().write(path := str(Path(folder) / "model.nl"))
        m = pyscipopt.Model()
        m.hideOutput()
        m.readProblem(path)
    m.setParams({"limits/time": limit, "limits/gap": 1e-4})
    with safe_local_solves(m):
        m.optimize()
    return (
        m.getStatus() in ("optimal", "gaplimit"),
        m.getObjVal() if m.getNSols() else np.inf,
        m.getDualbound(),
    )


def ipopt(build, limit):
    m = build()
    results = pyo.SolverFactory("ipopt").solve(m, timelimit=limit)
    return pyo.check_optimal_termination(results), m.cost(), -np.inf


def peers_for(m):
    """HiGHS takes no quadratic cost beside integers."""
    has_integers = any(v.is_integer() for v in m.component_data_objects(pyo.Var, descend_into=False))
    return (
        {"SCIP": scip} if has_integers and m.cost.polynomial_degree() > 1 else {"HiGHS": highs, "SCIP": scip}
    )


def compared(label, build, peers=None):
    """A row of a table, and its ratio, which is too low if no peer finished."""
    own, outcomes, limit = race(ours, build, limit=OWN_LIMIT), {}, PEER_LIMIT
    for peer, contender in (peers or peers_for(build())).items():
        outcomes[peer] = race(contender, build, limit=limit)
        limit = min(limit, outcomes[peer].seconds)
    assert_agreement([own, *outcomes.values()])
    finished = [outcome.seconds for outcome in outcomes.values() if outcome.finished]
    ratio = min(finished or [outcome.seconds for outcome in outcomes.values()]) / own.seconds
    shown = "-" if not own.finished else f"{'' if finished else 'over '}{ratio:.1f}×"
    row = [label, own, "; ".join(f"{peer} {outcome}" for peer, outcome in outcomes.items()), shown]
    print(*row, sep="\t", flush=True)
    return row, ratio


def compare(part, cases):
    rows, ratios = zip(*(compared(*case) for case in cases), strict=True)
    is_short = any(row[-1].startswith("over") for row in rows)
    mean = ["Geometric mean", "", "", f"**{'over ' * is_short}{geometric_mean(ratios):.1f}×**"]
    table(f"sets-{part}", ["Case", '"icnn", seconds', "Peers, seconds", "Ratio"], [*rows, mean])


def case(host, index, **options):
    function, n, hidden = SETS[index]
    label = (
        f"{host.__name__}, {function.__name__}, {name(n, hidden)}{', quadratic' * ('quadratic' in options)}"
    )
    return label, partial(host, learned_set(function, n, hidden), n, seed=index, **options)


def suite():
    if not (builders := {label: each.build for label, each in outside_cases().items()}):
        print("The suite is left out, as PYOMO_ICNN_DATA is not set.")
        return
    cases = [(label, builders[label]) for label in SUITE]
    if pyo.SolverFactory("ipopt").available(exception_flag=False):
        cases.append(("softplus-dispatch", builders["softplus-dispatch"], {"Ipopt": ipopt}))
    compare("suite", cases)


def lp():
    compare("lp", [case(storage, index) for index in range(len(SETS))])


def integers():
    compare("integers", [case(plants, 1), case(plants, 2), case(plants, 3), case(plants, 2, quadratic=0.4)])


def early():
    """The point and the bound at short time limits, beside plain HiGHS."""
    cases, rows = [case(plants, 3), case(plants, 5)], []
    if known := outside_cases():
        cases.append(("frequency-24", known["frequency-24"].build))
    for label, build in cases:
        for limit in (0.5, 2):
            outcomes = [race(contender, build, limit=limit) for contender in (ours, highs)]
            assert_agreement(outcomes)
            cells = (f"{each.value:.6g}, bound {each.bound:.6g}" for each in outcomes)
            rows.append([label, limit, *(cell.replace("inf,", "no point,") for cell in cells)])
    table("sets-early", ["Case", "Limit, seconds", '"icnn"', "HiGHS"], rows)


def _timed_storage(path, n, periods):
    return race(ours, partial(storage, path, n, periods), limit=600)


def growth():
    (function, n, hidden), rows = SETS[2], []
    for periods in (24, 240, 2400):
        outcome, peak = in_new_process(_timed_storage, learned_set(function, n, hidden), n, periods)
        rows.append([f"{periods:,}", outcome, f"{peak:.0f}"])
    table("sets-growth", ["Periods", "Seconds", "Peak MiB of the process"], rows)


def warm_up():
    """Run every contender once on a tiny case, so that none is timed while it imports."""
    for contender in (ours, highs, scip):
        contender(case(plants, 0, periods=3)[1], 10)
    gc.freeze()


if __name__ == "__main__":
    sys.argv = [word for word in sys.argv if word != "--full"]
    run_parts(suite, lp, integers, early, growth, before=warm_up)
