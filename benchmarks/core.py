"""Blocks beside OMLT, both under the plain "highs" solver: `python -m benchmarks.core [part]`."""

import tempfile
from pathlib import Path

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io.write import save
from tests.networks import mlp

from .contenders import block, in_new_process, omlt, omlt_load, omlt_model, solved, warm_up
from .hosts import KINDS, Host, host
from .networks import chain_layers, convex_set, name, plain, regressor, wells
from .racing import assert_agreement, measure
from .report import geometric_mean, median_timed, run_parts, timed, write_table

LIMIT = 30
GENERAL = [
    (2, (25, 25)),
    (2, (32, 32)),
    (2, (32, 32, 32)),
    (3, (48, 48, 48)),
    (4, (20,) * 5),
    (5, (24, 24, 24)),
]


def written_set(path, problem):
    """A model with the block, and with its rows written out as any other solver needs them."""
    m = problem.pyomo()
    m.set = icnn.FeasibleSetBlock(network=path, inputs=m.x)
    assert len(m.set.rows)
    return m


def solve_set(path, problem, limit):
    return solved(problem.finish(written_set(path, problem), 0.0), "highs", limit)


def convex():
    rows, ratios = [], []
    for seed in range(3):
        path = convex_set(2, (50,) * 6, seed)
        as_chain = path.with_suffix(".chain.onnx")
        save(plain(chain_layers(path)), as_chain)
        ends, cost = np.ones(2), np.random.default_rng(seed).normal(size=2)
        problem, bounded = (
            Host(-ends, ends, cost, 0.0, np.zeros((0, 2)), np.zeros(0), y) for y in (None, 0.0)
        )
        ours, theirs = (
            measure(solve_set, path, problem, limit=LIMIT),
            measure(omlt, as_chain, bounded, limit=LIMIT),
        )
        as_mip = measure(block("highs"), as_chain, bounded, limit=LIMIT)
        assert_agreement([ours, theirs, as_mip])
        builds = [
            median_timed(written_set, icnn.load(path), problem)[0],
            median_timed(omlt_model, omlt_load(as_chain, problem), problem)[0],
        ]
        ratios.append((theirs.seconds / ours.seconds, theirs.seconds / as_mip.seconds, builds[1] / builds[0]))
        cells = zip((ours, as_mip, f"{builds[0]:.3g}"), ratios[-1], strict=True)
        lp, mip, build = (f"{cell} ({ratio:.1f}×)" for cell, ratio in cells)
        rows.append([seed, theirs, lp, mip, f"{builds[1]:.3g}", build])
    lp, mip, build = (f"**{geometric_mean(column):.1f}×**" for column in zip(*ratios, strict=True))
    header = ["Seed", "OMLT's MIP", "Our LP", "Our MIP", "Build: OMLT", "Build: our LP"]
    write_table("core-convex", header, [*rows, ["Geometric mean", "", lp, mip, "", build]])


def general():
    rows, ratios = [], []
    contenders = omlt, block("highs"), block("highs", drop_sides=True)
    for seed, (n, hidden) in enumerate(GENERAL):
        path, kind = regressor(n, hidden, seed, wells), KINDS[seed % 3]
        problem = host(path, kind, seed)
        theirs, *ours = (measure(contender, path, problem, limit=LIMIT) for contender in contenders)
        assert_agreement([theirs, *ours])
        ratios.append([theirs.seconds / outcome.seconds for outcome in ours])
        cells = (f"{outcome} ({ratio:.1f}×)" for outcome, ratio in zip(ours, ratios[-1], strict=True))
        rows.append([name(n, hidden), kind, theirs, *cells])
    means = [f"**{geometric_mean(column):.1f}×**" for column in zip(*ratios, strict=True)]
    header = ["Network", "Host", "OMLT", "Ours", "Ours, after `icnn.drop_sides`"]
    write_table("core-general", header, [*rows, ["Geometric mean", "", "", *means]])


def _build_lp(path):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(20))
    m.net = icnn.NetworkBlock(network=path, inputs=m.x, relation=">=")
    return sum(row.body.nargs() for row in m.net.rows.values())


def size():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for depth in (2, 5, 17):
            path = Path(folder) / "large.onnx"
            save(mlp(0, 20, *[500] * depth, 1, convex=True, dtype=np.float32), path)
            runs = sorted(in_new_process(timed, _build_lp, path) for _ in range(3))
            (seconds, terms), peak = runs[1]
            rows.append([f"{terms:,}", f"{seconds:.2f}", f"{peak:.0f}"])
    write_table("core-size", ["Weights", "Seconds to load and build", "Peak MiB of the process"], rows)


if __name__ == "__main__":
    run_parts(convex, general, size, before=warm_up)
