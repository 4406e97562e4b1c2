"""The time to build tree ensembles, beside OMLT and PySCIPOpt-ML: `python -m benchmarks.trees`.

`benchmarks.suite` times the solves of the same cases.
"""

import gc
from statistics import median

from . import tree_peers
from .families import tree_cases
from .report import timed, write_table

STEPS = {  # what comes before the clock, and what is timed
    'Ours, for "icnn"': (lambda case: [case], lambda case: case.build()),
    "Ours, with Pyomo rows": (lambda case: [case], lambda case: len(case.build().trees.rows)),
    "OMLT": (tree_peers.for_omlt, tree_peers.with_omlt),
    "PySCIPOpt-ML": (tree_peers.for_pyscipopt_ml, tree_peers.with_pyscipopt_ml),
}


def _seconds(case, prepare, build):
    gc.collect()  # so that the file is read again
    return timed(build, *prepare(case))[0]


def main():
    cases = tree_cases()
    gc.freeze()
    rows = [
        [label, *(f"{median(_seconds(case, *steps) for _ in range(3)):.2g}" for steps in STEPS.values())]
        for label, case in cases.items()
    ]
    write_table("tree builds", ["Case", *STEPS], rows, "trees.md")


if __name__ == "__main__":
    main()
