"""The "icnn" solver beside its peers: `python -m benchmarks.solver [part]`."""

import re

import matplotlib.pyplot as plt
import numpy as np

from pyomo_icnn.onnx_io.write import save
from tests.corpus import published

from .contenders import (
    assert_agreement,
    block,
    in_new_process,
    lifted_lp,
    omlt,
    race,
    scip,
    set_blocks,
    warm_up,
)
from .hosts import KINDS, host
from .networks import FOLDER, chain_layers, convex_set, name, plain, regressor
from .report import DOCS, geometric_mean, run_parts, write_table

LIMIT = 30
SETS = [(2, (50,) * 6), (5, (64, 64)), (10, (50,) * 6), (20, (128,) * 3)]
FEW = [(2, (32, 32)), (2, (32, 32, 32)), (3, (48, 48, 48)), (4, (20,) * 5), (5, (24, 24, 24)), (5, (64, 64))]
MANY = [(8, (24, 24)), (12, (20, 20)), (25, (16, 16, 8)), (16, (30, 30)), (30, (24, 24)), (10, (40, 40))]
OUTSIDE = {"few": ("reach_vdp", "rl_cartpole", "sklearn_mlp_scaler"), "many": ()}
PARTS = {
    "lp": "ICNN sets, LP",
    "milp": "ICNN sets, MILP",
    "few": "General, 2-5 inputs",
    "many": "General, 8-30 inputs",
}
PEERS = {"SCIP SOS1": scip("sos"), "SCIP big-M": scip("bigm"), "OMLT": omlt}


def compare(part, cases, ours, plain_block, peers):
    """Once a peer has finished, the others get only its time. Plain HiGHS gets only twice ours."""
    rows, ratios = [], []
    for label, path, problem in cases:
        own = race(ours, path, problem, limit=LIMIT)
        outcomes, limit = {}, LIMIT
        for peer, contender in peers.items():
            outcomes[peer] = race(contender, path, problem, limit=limit)
            limit = min(limit, outcomes[peer].seconds)
        highs = race(plain_block, path, problem, limit=min(LIMIT, 2 * own.seconds))
        assert_agreement([own, highs, *outcomes.values()])
        peer, best = min(
            outcomes.items(),
            key=lambda o: (0, o[1].seconds) if o[1].finished else (1, o[1].value - o[1].bound),
        )
        ratios.append(best.seconds / own.seconds)
        against_highs = f"{highs.seconds:.3g}" if highs.finished else f"over {highs.seconds:.2g}"
        rows.append(
            [label, own, f"{best}, {peer}" if len(peers) > 1 else best, f"{ratios[-1]:.1f}×", against_highs]
        )
        print(*rows[-1], flush=True)
    mean = ["Geometric mean", "", "", f"**{geometric_mean(ratios):.1f}×**", ""]
    write_table(
        f"solver-{part}", ["Case", '"icnn"', "Fastest peer", "Ratio", 'Our block, "highs"'], [*rows, mean]
    )


def sets(part, shapes):
    cases = [
        (
            f"{name(n, hidden)}, {periods} periods, seed {seed}",
            convex_set(n, hidden, seed),
            (n, periods, seed, part == "milp"),
        )
        for n, hidden in SETS
        for seed, periods in enumerate(shapes)
    ]
    compare(part, cases, set_blocks("icnn"), set_blocks("highs"), {"lifted LP": lifted_lp})


def general(part, shapes):
    cases = []
    for seed, (n, hidden) in enumerate(shape for shape in shapes for _ in range(2)):
        path, kind = regressor(n, hidden, seed), KINDS[seed % 3]
        cases.append((f"{name(n, hidden)}, {kind}", path, host(path, kind, seed)))
    for seed, entry in enumerate(entry for entry in published() if entry.name in OUTSIDE[part]):
        path, kind = FOLDER / entry.path.name, KINDS[seed % 3]
        save(plain(chain_layers(entry.path)), path)  # in a form that OMLT reads
        cases.append((f"{entry.name}, {kind}", path, host(path, kind, seed, entry.lower, entry.upper)))
    compare(part, cases, block("icnn"), block("highs"), PEERS)


def lp():
    sets("lp", [24, 24])


def milp():
    sets("milp", [8, 24])


def few():
    general("few", FEW)


def many():
    general("many", MANY)


def _periods(path, case):
    return race(set_blocks("icnn"), path, case, limit=600)


def growth():
    rows = []
    for n, hidden in SETS[:2]:
        for periods in (24, 240, 2400):
            outcome, peak = in_new_process(_periods, convex_set(n, hidden, 0), (n, periods, 0))
            rows.append([name(n, hidden), f"{periods:,}", outcome, f"{peak:.0f}"])
    write_table("solver-growth", ["Network", "Periods", "Seconds", "Peak MiB of the process"], rows)


def chart():
    """Draw the ratios that stand in the page's tables."""
    page, (_, ax) = (
        (DOCS / "benchmarks.md").read_text("utf-8"),
        plt.subplots(figsize=(7, 2.6), layout="constrained"),
    )
    for row, part in enumerate(PARTS):
        table = page.partition(f"<!-- solver-{part} -->")[2].partition("<!--")[0]
        *cases, mean = map(float, re.findall(r"([\d.]+)×\** \|", table))
        ax.plot(cases, np.full(len(cases), row), "o", color="#2a7ab9", alpha=0.45)
        ax.plot(mean, row, "D", color="#d95f02")
        ax.annotate(f"{mean:g}×", (mean, row), (0, 7), textcoords="offset points", ha="center")
    ax.axvline(1, color="grey", linewidth=1)
    ax.set(xscale="log", yticks=range(4), yticklabels=PARTS.values(), ylim=(3.5, -0.7))
    ax.set_xlabel("times faster than the fastest peer: each case, and the geometric mean")
    ax.xaxis.set_major_formatter("{x:g}×")
    plt.savefig(DOCS / "images" / "solver.png", dpi=110)


if __name__ == "__main__":
    run_parts(lp, milp, few, many, growth, chart, before=warm_up)
