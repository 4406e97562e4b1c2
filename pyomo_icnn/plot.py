"""Pictures of learned sets, linear regions, level sweeps and training. Needs the 'plot' extra.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arguments import numbers
from .errors import Error, needs_extra
from .network import margin
from .onnx_io import load

with needs_extra("plot"):
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.collections import PolyCollection
    from matplotlib.lines import Line2D

GRID = 250  # points per side
MOST_DOTS = 3000
BLUE, GREY, ORANGE = "#2a7ab9", "#c4c4c4", "#d95f02"


def region(
    network: Any,
    X: ArrayLike | None = None,
    feasible: ArrayLike | None = None,
    *,
    levels: Sequence[float | str] = (0,),
    inputs: tuple[int | str, int | str] = (0, 1),
    at: ArrayLike | None = None,
    context: Any = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    feasible_class: int | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the sets g <= level over the samples `X`, coloured by `feasible`.

    Args:
        network, context, feasible_class: As for `FeasibleSetBlock`.
        levels: Numbers, "inner" or "outer".
        inputs: The two inputs to draw, by position or name.
        at: With more inputs, a point that the slice passes through; by default, the mean of the
            feasible samples, or the middle of the box. Only the samples nearest the slice are shown.
        lower, upper: The window; by default, the network's box or the range of `X`.
    """
    net = load(network, context=context)
    width, saved = net.n_inputs, net.metadata.levels
    names = list(net.metadata.input_names or (f"x[{i}]" for i in range(width)))
    pair = [names.index(i) if i in names else i for i in inputs]  # type: ignore[arg-type]
    if len(set(pair)) != 2 or not set(pair) <= set(range(width)):
        raise Error(f"inputs must be two different positions or names out of {names}, not {inputs!r}.")
    i, j = map(int, pair)
    if not len(levels) or any(isinstance(level, str) and level not in saved for level in levels):
        raise Error(f"levels must be numbers or saved levels {list(saved)}, not {levels!r}.")
    points = np.empty((0, width)) if X is None else np.asarray(X, dtype=float)
    good = np.zeros(len(points), bool) if feasible is None else np.asarray(feasible, dtype=bool)
    if points.shape[1:] != (width,) or good.shape != points.shape[:1]:
        raise Error(f"X must have {width} columns, and feasible one value for each of its rows.")

    box = net.domain if net.metadata.lower or X is None else (points.min(axis=0), points.max(axis=0))
    low, high = (
        numbers(box[0] if lower is None else lower, (width,), "lower", finite=False),
        numbers(box[1] if upper is None else upper, (width,), "upper", finite=False),
    )
    if not np.isfinite([low, high]).all() or low[i] >= high[i] or low[j] >= high[j]:
        raise Error("There is no window to draw. Give X, or lower and upper that differ in both inputs.")
    if at is None:
        at = points[good].mean(axis=0) if good.any() else (low + high) / 2
    centre = numbers(at, (width,), "at")
    grid = _slice(centre, low, high, i, j)
    g = margin(net, feasible_class)(grid.reshape(-1, width)).reshape(GRID, GRID)

    ax = ax or plt.subplots(layout="constrained")[1]
    away = np.linalg.norm(
        np.delete((points - centre) / np.maximum(high - low, 1e-300), [i, j], axis=1), axis=1
    )
    shown = np.argsort(away, kind="stable")[: min(MOST_DOTS, len(points) // (10 if width > 2 else 1))]
    handles = []
    for rows, colour, label in (
        (~good, GREY, "samples" if feasible is None else "infeasible"),
        (good, BLUE, "feasible"),
    ):
        if rows[shown].any():
            handles += ax.plot(
                *points[shown[rows[shown]]].T[[i, j]], ".", ms=3, c=colour, label=label, zorder=1
            )
    values = sorted((saved[level], level) if isinstance(level, str) else (level, "") for level in levels)
    colours = plt.colormaps["inferno"](np.linspace(0.1, 0.75, len(values))) if len(values) > 1 else [ORANGE]
    for (value, name), colour in zip(values, colours, strict=True):
        label = f"g ≤ {value:.3g}" + (f" ({name})" if name else "") + (", empty" if g.min() >= value else "")
        handles.append(Line2D([], [], color=colour, label=label))
        if g.min() < value:
            ax.contourf(
                grid[..., i], grid[..., j], g, [g.min(), value], colors=[colour], alpha=0.2 / len(values)
            )
            ax.contour(grid[..., i], grid[..., j], g, [value], colors=[colour], linestyles="solid")
    ax.set(xlim=(low[i], high[i]), ylim=(low[j], high[j]), xlabel=names[i], ylabel=names[j], box_aspect=1)
    if legend:
        ax.legend(handles=handles, loc="upper left", fontsize="small", markerscale=3, framealpha=0.9)
    return ax


def linear_regions(regions: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `analysis.linear_regions` for two inputs, coloured by the first logit."""
    if len(regions.lower) != 2:
        raise Error(f"Regions can be drawn for 2 inputs, but the network has {len(regions.lower)}.")
    (left, bottom), (right, top) = regions.lower, regions.upper
    polygons, heights = [], []
    for cell in regions:
        corners = np.array([(left, bottom), (right, bottom), (right, top), (left, top)])
        walls = np.column_stack([-cell.A, cell.b])
        while len(walls):  # cut with the wall that removes most corners, and forget those that remove none
            room = walls[:, :2] @ corners.T + walls[:, 2:]
            cutting = np.argsort((room >= 0).sum(axis=1))[: (room < 0).any(axis=1).sum()]
            corners = _clipped(corners, room[cutting[0]]) if len(cutting) else corners
            walls = walls[cutting[1:]]
        if len(corners):
            polygons.append(corners)
            heights.append(cell.weight[0] @ corners.mean(axis=0) + cell.bias[0])
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.add_collection(PolyCollection(polygons, array=heights, edgecolors="white", linewidths=0.4))
    ax.set(
        xlim=(left, right), ylim=(bottom, top), xlabel="x[0]", ylabel="x[1]", title=str(regions), box_aspect=1
    )
    return ax


def _clipped(corners: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The part of a convex polygon where a linear function, given at its corners, is not negative."""
    kept = []
    for i in range(len(corners)):
        if (room[i - 1] >= 0) != (room[i] >= 0):
            kept.append(corners[i] + room[i] / (room[i] - room[i - 1]) * (corners[i - 1] - corners[i]))
        if room[i] >= 0:
            kept.append(corners[i])
    return np.reshape(kept, (-1, 2))


def uncertainty(
    scenario_set: Any,
    X: ArrayLike,
    *,
    inputs: tuple[int, int] = (0, 1),
    at: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a learned uncertainty set over the scenarios `X`, coloured by whether it holds them.

    With more than two entries, this is the slice along `inputs` through `at`. By default, that is the
    most central of the scenarios.
    """
    if not hasattr(scenario_set, "distance"):
        raise Error("Give a learned uncertainty set. For a contextual one, give its at(context).")
    width, distances = scenario_set.size, scenario_set.distance(X)
    if len(inputs) != 2 or len(set(inputs) & set(range(width))) != 2 or not len(distances):
        raise Error(f"Give some scenarios, and two different inputs below {width}, not {inputs!r}.")
    points, (i, j) = np.asarray(X, dtype=float).reshape(-1, width), inputs
    low, high = np.minimum(points.min(0), scenario_set.lower), np.maximum(points.max(0), scenario_set.upper)
    room = 0.04 * np.where(high > low, high - low, 1.0)
    centre = points[distances.argmin()] if at is None else numbers(at, (width,), "at")
    grid = _slice(centre, low - room, high + room, i, j)
    inside = scenario_set.contains(grid.reshape(-1, width)).reshape(GRID, GRID)

    ax = ax or plt.subplots(layout="constrained")[1]
    held = scenario_set.contains(points)
    for rows, colour, label in ((held, BLUE, "inside"), (~held, GREY, "outside")):
        shown = points[rows][:: 1 + len(points) // MOST_DOTS]
        ax.plot(*shown.T[[i, j]], ".", ms=3, c=colour, label=f"{label}, {rows.mean():.0%}", zorder=1)
    if inside.any():
        ax.contourf(grid[..., i], grid[..., j], inside, [0.5, 1], colors=[ORANGE], alpha=0.2)
        ax.contour(grid[..., i], grid[..., j], inside, [0.5], colors=[ORANGE])
    ax.set(xlabel=f"ξ[{i}]", ylabel=f"ξ[{j}]", box_aspect=1)
    ax.legend(loc="upper left", fontsize="small", markerscale=3, framealpha=0.9)
    return ax


def sweep(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a sweep's optimal value against its level, marking the solutions that were checked feasible."""
    ax = ax or plt.subplots(layout="constrained")[1]
    order = np.argsort(result.levels)
    levels, objectives, met = result.levels[order], result.objectives[order], result.feasible[order]
    ax.plot(levels, objectives, color=GREY)
    ax.plot(levels[met], objectives[met], "o", color=BLUE, label="true constraints met")
    ax.plot(levels[~met], objectives[~met], "x", color=ORANGE, label="true constraints violated")
    if result.best is not None:
        ax.axhline(result.best, color=BLUE, linestyle=":", label="best checked objective")
    ax.set(xlabel="level", ylabel="optimal value")
    ax.legend()
    return ax


def training(result: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the losses of a result of `fit_set` or `fit_function`, or of a `History`."""
    history = getattr(result, "history", result)
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.plot(history.steps, history.training, color=BLUE, label="training")
    if history.validation:
        ax.plot(history.steps, history.validation, color=ORANGE, label="validation")
    ax.axvline(history.kept, color=GREY, linestyle=":", label="weights kept")
    ax.set(xlabel="step", ylabel="loss", yscale="log" if min(history.training) > 0 else "linear")
    ax.legend()
    return ax


def _slice(centre: np.ndarray, low: np.ndarray, high: np.ndarray, i: int, j: int) -> np.ndarray:
    grid = np.tile(centre, (GRID, GRID, 1))
    grid[..., i], grid[..., j] = np.meshgrid(*np.linspace(low, high, GRID).T[[i, j]])
    return grid
