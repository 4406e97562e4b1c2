"""Learned uncertainty sets: python -m benchmarks.uncertainty [part ...]

The parts are published, paths, whole, trained, portfolio and pictures. The first four need the data of
Goerigk and Kurtz (2023), in the folder that PYOMO_ICNN_DATA names.
"""

import json
import sys
from functools import cache

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from examples.portfolio import SETS, backtest, returns, signals
from pyomo_icnn import robust
from pyomo_icnn.network import Metadata
from pyomo_icnn.onnx_io.write import Graph
from pyomo_icnn.progress import progress
from tests.corpus import DATA

from .report import DOCS, timed, write_table

PAGE = "uncertainty-sets.md"
FOLDER = DATA / "robust" if DATA and (DATA / "robust" / "one_class.npz").is_file() else None
GAP = 1e-3  # as in the paper


@cache
def arrays():
    with np.load(FOLDER / "one_class.npz", allow_pickle=False) as file:
        return dict(file)


def records(kind):
    """The published results of one kind whose networks we have."""
    found = json.loads((FOLDER / "one_class_results.json").read_text())[kind]
    return [record for record in found if f"{record.get('key', 'path')}_W1" in arrays()]


def chain(weights):
    """A ReLU network without biases."""
    graph = Graph()
    z = graph.linear(graph.input("x", weights[0].shape[1]), weights[0])
    for weight in weights[1:]:
        z = graph.linear(graph.relu(z), weight)
    return graph.model({"y": (z, len(weights[-1]))}, Metadata())


def published_set(key, quantile=0.9, norm=2):
    """A published network, with the paper's radius and box."""
    weights = [arrays()[f"{key}_W{layer}"].astype(float) for layer in (1, 2, 3)]
    X, center = arrays()[f"{key}_train"].astype(float), arrays()[f"{key}_center"]
    outputs = ((X @ weights[0].T).clip(0) @ weights[1].T).clip(0) @ weights[2].T
    distances = np.linalg.norm(outputs - center, norm, axis=1)
    radius = np.quantile(distances, quantile)
    inside = X[distances <= radius]
    return robust.OneClassSet(chain(weights), center, radius, inside.min(0), inside.max(0), norm, seen=X)


def linear_model(size, **variables):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(size), **variables)
    m.xi = pyo.Param(range(size), initialize=0.0, mutable=True)
    m.cost = pyo.Objective(expr=sum(m.xi[i] * m.x[i] for i in range(size)))
    return m


def solve(m, region):
    problem = robust.Problem(m, uncertain=m.xi, uncertainty=region, first_stage=m.x)
    if isinstance(region, robust.Polyhedron):
        return robust.static(problem)
    return robust.generate_constraints(problem, gap=GAP if region.size > 2 else 1e-5)


def allocate(region, total):
    """The least worst cost of x in [-1, 1]^n with a given sum."""
    m = linear_model(region.size, bounds=(-1, 1))
    m.total = pyo.Constraint(expr=sum(m.x.values()) == total)
    return solve(m, region)


def route(region, source, target):
    """The path with the least worst travel time."""
    edges = arrays()["path_edges"]
    m = linear_model(len(edges), domain=pyo.Binary)
    m.flow = pyo.ConstraintList()
    for node in np.unique(edges).tolist():
        leaving, entering = (sum(m.x[e] for e in np.flatnonzero(end == node).tolist()) for end in edges.T)
        m.flow.add(leaving - entering == (node == source) - (node == target))
    return solve(m, region)


def difference(ours, theirs):
    return f"{100 * (ours / theirs - 1):+.2f}%"


def compare(name, region, seconds, result, x, record, test, quantile):
    """A row that scores our decision and the published one on the same set and the same test rows."""
    theirs, published_seconds = region.worst_case(x).value, record["net"]["time"]
    quantiles = np.quantile(test @ result.decision, quantile), np.quantile(test @ x, quantile)
    return [
        name,
        f"{result.status}, {result.scope}",
        f"{result.value:.6g}",
        difference(result.value, theirs),
        difference(*quantiles),
        f"{seconds:.2f}",
        f"{published_seconds:.1f}",
        f"{published_seconds / seconds:.0f}×",
    ]


COMPARISON = [
    "instance",
    "status",
    "worst cost",
    "against the published x",
    "test quantile against it",
    "seconds",
    "published seconds",
    "ratio",
]


def published():
    """The published networks: 2-D over the whole set, and 20-D over the seen patterns."""
    rows = []
    for record in records("objective"):
        key, region = record["key"], published_set(record["key"])
        region = region if region.size == 2 else region.seen_only()
        seconds, result = timed(allocate, region, record["p"])
        x, test = np.array(record["net"]["x"]), arrays()[f"{key}_test"]
        rows.append(compare(key, region, seconds, result, x, record, test, 0.9))
    write_table("published", COMPARISON, rows, page=PAGE)


def paths():
    rows = []
    for record in records("path"):
        region, ends = published_set("path", 0.95).seen_only(), (record["source"], record["target"])
        seconds, result = timed(route, region, *ends)
        x = np.isin(np.arange(region.size), record["net"]["edges"]).astype(float)
        name = "{} to {}".format(*ends)
        rows.append(compare(name, region, seconds, result, x, record, arrays()["path_test"], 0.95))
    write_table("paths", COMPARISON, rows, page=PAGE)


def whole():
    """What the seen patterns miss: the published 20-D decisions' worst cases over the whole set."""
    rows = []
    for record in progress(records("objective"), "Instances"):
        region, x = published_set(record["key"]), record["net"]["x"]
        if region.size > 2:
            seen = region.seen_only().worst_case(x).value
            seconds, found = timed(region.worst_case, x, nodes=1000)
            bound = "proved" if found.proved else f"at most {difference(found.bound, seen)}"
            rows.append(
                [record["key"], f"{seen:.6g}", difference(found.value, seen), bound, f"{seconds:.1f}"]
            )
    write_table("whole", ["instance", "seen patterns", "worst found", "bound", "seconds"], rows, page=PAGE)


KINDS = {
    "box": {"kind": "box"},
    "budget": {"kind": "budget"},
    "ellipsoid": {"kind": "ellipsoid"},
    "convex": {"kind": "convex"},
    "union of 2": {"kind": "union"},
    "deep, quantile loss": {"kind": "deep"},
    "deep, mean loss": {"kind": "deep", "loss": "mean"},
}


def trained():
    """Our own sets on the published training rows, of which 5% are outliers by construction."""
    instances = records("objective")
    tests = [arrays()[f"{record['key']}_test"] for record in instances]
    theirs = np.array([np.quantile(Y @ r["net"]["x"], 0.9) for r, Y in zip(instances, tests, strict=True)])
    wide = np.array([test.shape[1] > 2 for test in tests])

    def row(name, quantiles, coverage, *seconds):
        return [
            name,
            f"{quantiles[~wide].mean():.2f}",
            f"{quantiles[wide].mean():.0f}",
            difference((quantiles / theirs).mean(), 1),
            f"{coverage.mean():.1%} ({coverage.min():.1%} to {coverage.max():.1%})",
            *seconds,
        ]

    covered = [published_set(r["key"]).contains(Y).mean() for r, Y in zip(instances, tests, strict=True)]
    published_seconds = np.mean([record["net"]["time"] for record in instances])
    rows = [row("published networks", theirs, np.array(covered), "", f"{published_seconds:.0f}")]
    robust.fit_uncertainty(tests[0][:500], steps=1)  # torch loads parts of itself on first use
    for name, options in KINDS.items():
        measured = []
        for record, test in progress(list(zip(instances, tests, strict=True)), name):
            X = arrays()[f"{record['key']}_train"]
            fitting, region = timed(robust.fit_uncertainty, X, outliers=0.05, **options)
            searched = region.seen_only() if options["kind"] == "deep" and region.size > 2 else region
            solving, result = timed(allocate, searched, record["p"])
            measured.append(
                (np.quantile(test @ result.decision, 0.9), region.contains(test).mean(), fitting, solving)
            )
        quantiles, coverage, *seconds = np.transpose(measured)
        rows.append(row(name, quantiles, coverage, *(f"{part.mean():.2f}" for part in seconds)))
    header = [
        "set",
        "quantile, 2-D",
        "quantile, 20-D",
        "against published",
        "test coverage",
        "s to fit",
        "s to solve",
    ]
    write_table("trained", header, rows, page=PAGE)


def portfolio():
    runs = {
        name: timed(lambda name=name: np.array([backtest(name, seed) for seed in progress(range(10), name)]))
        for name in SETS
    }
    rival = np.min([found[:, 0] for name, (_, found) in runs.items() if not SETS[name][0]], axis=0)
    rows = [
        [
            name,
            f"{found[:, 0].mean():.3f} ± {found[:, 0].std(ddof=1):.3f}",
            f"{found[:, 1].mean():.1%}",
            f"{(found[:, 0] < rival).sum()} of 10" if SETS[name][0] else "",
            f"{seconds / 10:.2f}",
        ]
        for name, (seconds, found) in runs.items()
    ]
    header = ["set", "90% value-at-risk, %", "test coverage", "beats every set without context", "seconds"]
    write_table("portfolio", header, rows, page=PAGE)


def pictures():
    """The images of the page."""
    import matplotlib.pyplot as plt

    random = np.random.default_rng(0)
    angles = random.uniform(0, np.pi, 1000)
    X = 3 * np.column_stack([np.cos(angles), np.sin(angles)]) + 0.25 * random.normal(size=(1000, 2))
    figure, axes = plt.subplots(1, 4, figsize=(12, 3.3), layout="constrained", sharex=True, sharey=True)
    for ax, kind in zip(axes, ("ellipsoid", "convex", "union", "deep"), strict=True):
        region = robust.fit_uncertainty(X, kind, **({"parts": 3} if kind == "union" else {}))
        icnn.plot.uncertainty(region, X, ax=ax).set(title=kind, xlim=(-5, 5), ylim=(-1.5, 5.8))
    figure.savefig(DOCS / "images" / "uncertainty-kinds.png", dpi=80)

    past = signals(1000, random)
    moving = robust.fit_contextual(returns(past, random)[:, :2], past)
    figure, axes = plt.subplots(1, 3, figsize=(9, 3.3), layout="constrained", sharex=True, sharey=True)
    days = {
        "calm, growth favoured": [-1.5, 2, 0],
        "calm, value favoured": [-1.5, -2, 0],
        "stress": [1.5, 0, 0],
    }
    for ax, (title, signal) in zip(axes, days.items(), strict=True):
        X = returns(np.tile(signal, (500, 1)), random)[:, :2]
        icnn.plot.uncertainty(moving.at(signal), X, ax=ax).set(title=title, xlabel="growth", ylabel="value")
    figure.savefig(DOCS / "images" / "uncertainty-context.png", dpi=80)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (published, paths, whole, trained, portfolio, pictures)}
    for name in sys.argv[1:] or list(parts)[:-1]:
        if name not in parts:
            sys.exit(f"There is no part '{name}'. Choose from {list(parts)}.")
        if FOLDER or name in ("portfolio", "pictures"):
            parts[name]()
        else:
            print(f"Skipping {name}: PYOMO_ICNN_DATA does not name a folder with the published data.")
