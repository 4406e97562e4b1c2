"""The three figures of Duchesne, Louveaux and Wehenkel (2021), by their recipe and by `fit_set`.

The paper does not give its regions, objectives or exact weighting rule, so these are our own.
Run: python -m examples.paper_figures [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyomo.environ as pyo
import torch

import pyomo_icnn as icnn
from pyomo_icnn.learn import ICNN, fit_set

LEVELS = (-4, -2, 0, 2, 4)
COSTS = {"x[0] + 0.3 x[1]": np.array([1.0, 0.3]), "0.3 x[0] - x[1]": np.array([0.3, -1.0])}


def distance(X, x, y):
    return np.hypot(X[:, 0] - x, X[:, 1] - y)


REGIONS = {
    "disc": lambda X: distance(X, 0, 0) <= 3,
    "crescent": lambda X: (distance(X, 0, 0) <= 3.8) & (distance(X, 2.2, 0) >= 2.8),
    "star": lambda X: distance(X, 0, 0) <= 3.1 + 1.1 * np.cos(5 * np.arctan2(X[:, 0], X[:, 1])),
    "two blobs": lambda X: (distance(X, -2, -1.5) <= 2.1) | (distance(X, 2.3, 2) <= 1.7),
}


def published_recipe(X, feasible, weights=None, epochs=100, seed=0):
    """Six layers of 50 ReLUs and two logits, fed (x, -x) scaled to [0, 1], trained by Adam at 1e-3."""
    lower, width = X.min(axis=0), np.ptp(X, axis=0)
    matrix = np.vstack([np.diag(1 / width), np.diag(-1 / width)])
    inputs = torch.tensor((X - lower) @ matrix.T, dtype=torch.float32)
    labels = torch.tensor(~feasible).long()
    weights = torch.ones(len(X)) if weights is None else torch.tensor(weights, dtype=torch.float32)
    network = ICNN(len(matrix), [50] * 6, classifier=True, seed=seed)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3, fused=True)
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        for batch in torch.randperm(len(X), generator=generator).split(256):
            optimiser.zero_grad()
            losses = torch.nn.functional.cross_entropy(
                network(inputs[batch]), labels[batch], reduction="none"
            )
            (losses * weights[batch]).mean().backward()
            optimiser.step()
            network.project()
    network.double().fold(matrix, -matrix @ lower)
    return network


def paper(X, feasible, cost=None, **options):
    rows = slice(len(X) * 4 // 5)
    weights = None if cost is None else np.where(cost <= np.quantile(cost[feasible], 0.1), 1.0, 0.2)[rows]
    return published_recipe(X[rows], feasible[rows], weights, **options)


def ours(X, feasible, cost=None, **options):
    return fit_set(X, feasible, objective=cost, **options)


def minimise(network, cost):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(2), bounds=(-5, 5))
    m.region = icnn.FeasibleSetBlock(network=network, inputs=m.x)
    m.cost = pyo.Objective(expr=cost[0] * m.x[0] + cost[1] * m.x[1])
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
    return np.array([m.x[0].value, m.x[1].value])


def panels(columns):
    figure, axes = plt.subplots(
        2, columns, figsize=(3 * columns + 0.6, 6.4), layout="constrained", squeeze=False
    )
    return figure, zip(("published recipe", "fit_set"), (paper, ours), axes, strict=True)


def main(folder=".", samples=20_000, **options):
    """Write paper-{regions,levels,objectives}.png. Returns each recipe's error on each region."""
    X, fresh = np.random.default_rng(0).uniform(-5, 5, (2, samples, 2))
    star, fitted, errors, figures = REGIONS["star"](X), {}, {}, {}

    figures["regions"], rows = panels(len(REGIONS))
    for recipe, fit, axes in rows:
        for ax, (name, inside) in zip(axes, REGIONS.items(), strict=True):
            network = fitted[recipe, name] = fit(X, inside(X), **options)
            g = icnn.load(network)(fresh) @ ([1] if fit is ours else [-1, 1])
            errors[recipe, name] = np.mean((g <= 0) != inside(fresh))
            icnn.plot.region(network, X, inside(X), ax=ax, legend=ax is axes[0])
            ax.set_title(f"{recipe}: {errors[recipe, name]:.2%} wrong", fontsize=10)

    figures["levels"], axes = plt.subplots(1, 2, figsize=(9, 4.6), layout="constrained")
    for ax, recipe in zip(axes, ("published recipe", "fit_set"), strict=True):
        icnn.plot.region(fitted[recipe, "star"], X, star, levels=LEVELS, ax=ax).set_title(recipe)

    figures["objectives"], rows = panels(len(COSTS))
    for recipe, fit, axes in rows:
        for ax, (name, cost) in zip(axes, COSTS.items(), strict=True):
            network = fit(X, star, X @ cost, **options)
            best, found = X[star][np.argmin(X[star] @ cost)], minimise(network, cost)
            icnn.plot.region(network, X, star, ax=ax, legend=False)
            ax.plot(*-4.8 * np.sign(cost), "ks", label="free minimum")
            ax.plot(*best, "k*", markersize=12, label="best sample")
            ax.plot(*found, "o", color="crimson", markersize=5, label="LP")
            ax.set_title(
                f"{recipe}\nmin {name}\nLP {found @ cost:.2f}, best sample {best @ cost:.2f}", fontsize=10
            )
    figures["objectives"].legend(handles=ax.lines[-3:], loc="outside lower center", ncols=3)

    for name, figure in figures.items():
        figure.savefig(Path(folder) / f"paper-{name}.png", dpi=90)
        plt.close(figure)
    return errors


if __name__ == "__main__":
    for (recipe, region), error in main(*sys.argv[1:2]).items():
        print(f"{recipe:<17} {region:<10} {error:.2%} of fresh points wrong")
