"""`fit_set` with its defaults beside the published recipe: python -m benchmarks.training

Both get the same 20,000 rows and train on 80% of them, on one thread. Errors are on fresh points.
"""

import numpy as np
import torch

from examples.paper_figures import paper
from pyomo_icnn.learn import fit_set

from .report import geometric_mean, timed, write_table

ROWS, FRESH, FEASIBLE_SHARE = 20_000, 500_000, 0.35
SETS = [
    ("ball", 2),
    ("polytope", 2),
    ("cross-polytope", 5),
    ("ellipsoid", 5),
    ("polytope", 10),
    ("ellipsoid", 10),
    ("polytope", 20),
    ("ball", 20),
]


def labelled_points(kind, dimension, rows, seed):
    """Uniform points in a box whose sides run from 0.02 to 2,000, and whether each is in the set."""
    random = np.random.default_rng([seed, dimension])
    units = 10 ** np.linspace(-2, 3, dimension)
    origin = 3 * units * random.normal(size=dimension)
    axes, facets = (
        random.normal(size=(dimension, dimension)),
        random.normal(size=(dimension, 2 * dimension + 2)),
    )
    z = random.uniform(-1, 1, (rows, dimension))
    size = {
        "ball": lambda: np.linalg.norm(z, axis=1),
        "ellipsoid": lambda: np.linalg.norm(z @ axes, axis=1),
        "cross-polytope": lambda: np.abs(z - 0.1).sum(axis=1),
        "polytope": lambda: (z @ (facets / np.linalg.norm(facets, axis=0))).max(axis=1),
    }[kind]()
    return origin + z * units, size <= np.quantile(size, FEASIBLE_SHARE)


def compare(kind, dimension, seed=1):
    points, labels = labelled_points(kind, dimension, ROWS + FRESH, seed)
    (X, fresh), (feasible, truth) = np.split(points, [ROWS]), np.split(labels, [ROWS])
    their_seconds, network = timed(paper, X, feasible)
    our_seconds, learned = timed(fit_set, X, feasible)
    with torch.no_grad():
        theirs = torch.cat([network(part).argmin(dim=1) for part in torch.tensor(fresh).split(4096)]).numpy()
    figures = their_seconds, our_seconds, np.mean(theirs != truth), np.mean(learned.contains(fresh) != truth)
    inside, outside = learned.contains(fresh[~truth], "inner"), ~learned.contains(fresh[truth], "outer")
    return figures, (learned.report.inner.rate, inside.mean(), learned.report.outer.rate, outside.mean())


def speed_row(name, their_seconds, our_seconds, their_error, our_error):
    times = f"{their_seconds:.1f}", f"{our_seconds:.2f}", f"{their_seconds / our_seconds:.1f}×"
    return [name, *times, f"{their_error:.2%}", f"{our_error:.2%}"]


def main():
    torch.set_num_threads(1)
    fit_set(*labelled_points("ball", 2, 100, 0), steps=10)  # torch's first step imports much
    results = {f"{kind}, {dimension}-D": compare(kind, dimension) for kind, dimension in SETS}
    means = map(geometric_mean, zip(*(figures for figures, _ in results.values()), strict=True))
    write_table(
        "training",
        ["Set", "Published, s", "`fit_set`, s", "Speed-up", "Published error", "`fit_set` error"],
        [
            *(speed_row(name, *figures) for name, (figures, _) in results.items()),
            speed_row("geometric mean", *means),
        ],
        page="learning.md",
    )
    write_table(
        "levels",
        ["Set", "Infeasible inside inner: stated", "measured", "Feasible outside outer: stated", "measured"],
        [[name, *(f"{rate:.3%}" for rate in rates)] for name, (_, rates) in results.items()],
        page="learning.md",
    )


if __name__ == "__main__":
    main()
