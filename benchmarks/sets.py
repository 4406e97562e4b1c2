"""Learned convex sets in schedules, beside HiGHS and SCIP: `python -m benchmarks.sets [part]...`.

Each contender builds the model from its ONNX file. The peers get the lifted model, which our blocks write.
"""

import gc
import tempfile
from pathlib import Path

import pyscipopt

from pyomo_icnn.backends.scip import safe_local_solves
from tests.suite import Case

from .contenders import in_new_process, on_our_block
from .networks import name
from .peers import scip_outcome
from .racing import assert_agreement, compare, measure, race
from .report import run_parts, write_table
from .schedules import heat, learned_set, losses, plants, storage

PAGE, LIMIT = "schedules.md", 20
SETS = [(heat, 2, (64, 64)), (losses, 3, (50,) * 6), (losses, 6, (96, 96)), (heat, 8, (50,) * 4)]
SETS += [(losses, 12, (64,) * 3), (heat, 20, (128,) * 3)]
ours, highs = on_our_block("icnn"), on_our_block("highs")


def scip(case, limit):
    """Through a file, which is faster than Pyomo's own interface."""
    with tempfile.TemporaryDirectory() as folder:
        case.build().write(path := str(Path(folder) / "model.nl"))
        m = pyscipopt.Model()
        m.hideOutput()
        m.readProblem(path)
    with safe_local_solves(m):
        return scip_outcome(m, limit)


def peers_for(case):
    """HiGHS takes no quadratic cost beside integers."""
    return {"SCIP": scip} if "quadratic" in case.build.keywords else {"HiGHS": highs, "SCIP": scip}


def labelled(host, index, **options):
    function, n, hidden = SETS[index]
    label = ", ".join([host.__name__, function.__name__, name(n, hidden), *{"quadratic"} & set(options)])
    return label, Case.of("sets", host, learned_set(function, n, hidden), n, seed=index, **options)


def lp():
    cases = dict(labelled(storage, index) for index in range(len(SETS)))
    compare("sets-lp", PAGE, cases, ours, peers_for, LIMIT)


def integers():
    cases = dict([*(labelled(plants, index) for index in (1, 2, 3)), labelled(plants, 2, quadratic=0.4)])
    compare("sets-integers", PAGE, cases, ours, peers_for, LIMIT)


def early():
    """The point and the bound at short time limits, beside plain HiGHS."""
    rows = []
    for label, case in labelled(plants, 3), labelled(plants, 5):
        for limit in (0.5, 2):
            outcomes = [race(contender, case, limit=limit) for contender in (ours, highs)]
            assert_agreement(outcomes)
            cells = (f"{each.value:.6g}, bound {each.bound:.6g}" for each in outcomes)
            rows.append([label, limit, *(cell.replace("inf,", "no point,") for cell in cells)])
    write_table("sets-early", ["Case", "Limit, seconds", '"icnn"', "HiGHS"], rows, PAGE)


def _timed_storage(path, n, periods):
    return measure(ours, Case.of("sets", storage, path, n, periods), limit=600)


def growth():
    (function, n, hidden), rows = SETS[2], []
    for periods in (24, 240, 2400):
        outcome, peak = in_new_process(_timed_storage, learned_set(function, n, hidden), n, periods)
        rows.append([f"{periods:,}", outcome, f"{peak:.0f}"])
    write_table("sets-growth", ["Periods", "Seconds", "Peak MiB of the process"], rows, PAGE)


def warm_up():
    """Run every contender once on a tiny case, so that none is timed while it imports."""
    for contender in (ours, highs, scip):
        contender(labelled(plants, 0, periods=3)[1], 10)
    gc.freeze()


if __name__ == "__main__":
    run_parts(lp, integers, early, growth, before=warm_up)
