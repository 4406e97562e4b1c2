"""ACAS Xu beside Marabou, and what compression gains: `python -m benchmarks.verification [part]`."""

import warnings

import numpy as np

from examples import compression as example
from pyomo_icnn import analysis
from tests.corpus import acas_cases

from .report import run_parts, timed, write_table

LIMIT = 30


def marabou(path, lower, upper, A, b):
    with warnings.catch_warnings(action="ignore"):
        from maraboupy import Marabou

    net = Marabou.read_onnx(str(path))
    for variable, low, high in zip(np.ravel(net.inputVars[0]), lower, upper, strict=True):
        net.setLowerBound(variable, low)
        net.setUpperBound(variable, high)
    for row, side in zip(np.array(A, float), b, strict=True):
        net.addInequality(np.ravel(net.outputVars[0])[row != 0], row[row != 0], side)
    options = Marabou.createOptions(timeoutInSeconds=LIMIT, verbosity=0, numWorkers=1)
    return {"sat": "unsafe", "unsat": "safe"}.get(net.solve(options=options, verbose=False)[0], "unknown")


def acas():
    rows, times = [], []
    for path, number, question, published in acas_cases():
        (ours, verdict), (theirs, status) = (
            timed(analysis.verify, path, *question),
            timed(marabou, path, *question),
        )
        assert verdict.status == published
        times.append((ours, min(theirs, LIMIT)))
        remark = "" if status == published else f" ({status})"
        rows.append([path.stem, number, published, f"{ours:.3f}", f"{times[-1][1]:.2f}{remark}"])
    if not rows:
        print("Skipped: set PYOMO_ICNN_DATA to the folder that holds the ACAS Xu networks.")
        return
    ours, theirs = np.sum(times, axis=0)
    total = ["Total", "", "", f"{ours:.2f}", f"{theirs:.0f} (**{theirs / ours:.0f}×**)"]
    write_table("acas", ["Network", "Property", "Verdict", "Ours", "Marabou"], [*rows, total])


def compression():
    write_table("compression", example.HEADER, example.compare())


if __name__ == "__main__":
    run_parts(acas, compression)
