"""Pictures of learned sets, linear regions, level sweeps and training. Needs the 'plot' extra."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from .arguments import Names, column, numbers, points
from .errors import Error, needs_extra
from .network import margin
from .onnx_io import load

with needs_extra("plot"):
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.collections import PolyCollection
    from matplotlib.lines import Line2D

if TYPE_CHECKING:
    from .analysis import Regions
    from .learn import History, LearnedFunction, LearnedSet, Sweep
    from .robust import ScenarioSet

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
        X: A row per sample. Its labels, and those of `at`, `lower` and `upper`, are matched by name.
        feasible: True or False for each row.
        levels: Numbers, "inner" or "outer".
        inputs: The two inputs to draw, by position or name.
        at: With more inputs, a point that the slice passes through; by default, the mean of the
            feasible samples, or the middle of the box. Only the samples nearest the slice are shown.
        lower, upper: The window; by default, the network's box or the range of `X`.
        legend: Whether to draw one.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The axes.

    Raises:
        Error: If an argument does not suit the network, or there is no window.
    """
    net = load(network, context=context)
    width, saved, names = net.n_inputs, net.metadata.levels, net.metadata.input_names
    titles = _titles(names, "x", width)
    i, j = _pair(inputs, titles)
    if not len(levels) or any(isinstance(level, str) and level not in saved for level in levels):
        raise Error(f"levels must be numbers or saved levels {list(saved)}, not {levels!r}.")
    if isinstance(X, np.ndarray) and X.shape[1:] != (width,):
        raise Error(f"X must have {width} columns: {', '.join(titles)}.")
    samples = np.empty((0, width)) if X is None else points(X, "X", width, names)
    good = (
        np.zeros(len(samples), bool) if feasible is None else column(feasible, "feasible", len(samples)) != 0
    )

    box = net.domain if net.metadata.lower or X is None else (samples.min(axis=0), samples.max(axis=0))
    low, high = (
        numbers(box[0] if lower is None else lower, (width,), "lower", finite=False, names=names),
        numbers(box[1] if upper is None else upper, (width,), "upper", finite=False, names=names),
    )
    if not np.isfinite([low, high]).all() or low[i] >= high[i] or low[j] >= high[j]:
        raise Error("There is no window to draw. Give X, or lower and upper that differ in both inputs.")
    if at is None:
        at = samples[good].mean(axis=0) if good.any() else (low + high) / 2
    centre = numbers(at, (width,), "at", names=names)
    grid = _slice(centre, low, high, i, j)
    g = margin(net, feasible_class)(grid.reshape(-1, width)).reshape(GRID, GRID)

    ax = ax or plt.subplots(layout="constrained")[1]
    away = np.linalg.norm(
        np.delete((samples - centre) / np.maximum(high - low, 1e-300), [i, j], axis=1), axis=1
    )
    shown = np.argsort(away, kind="stable")[: min(MOST_DOTS, len(samples) // (10 if width > 2 else 1))]
    handles = []
    for rows, colour, label in (
        (~good, GREY, "samples" if feasible is None else "infeasible"),
        (good, BLUE, "feasible"),
    ):
        if rows[shown].any():
            handles += ax.plot(
                *samples[shown[rows[shown]]].T[[i, j]], ".", ms=3, c=colour, label=label, zorder=1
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
    ax.set(xlim=(low[i], high[i]), ylim=(low[j], high[j]), xlabel=titles[i], ylabel=titles[j], box_aspect=1)
    if legend:
        ax.legend(handles=handles, loc="upper left", fontsize="small", markerscale=3, framealpha=0.9)
    return ax


def linear_regions(regions: "Regions", *, ax: Axes | None = None) -> Axes:
    """Draw a network's linear regions, coloured by its first logit.

    Args:
        regions: The result of `analysis.linear_regions`.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The axes.

    Raises:
        Error: Unless the network has two inputs.
    """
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
    across, up = _titles(regions.network.metadata.input_names, "x", 2)
    ax.set(xlim=(left, right), ylim=(bottom, top), xlabel=across, ylabel=up, title=str(regions), box_aspect=1)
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
    scenario_set: "ScenarioSet",
    X: ArrayLike,
    *,
    inputs: tuple[int | str, int | str] = (0, 1),
    at: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a learned uncertainty set over some scenarios, coloured by whether it holds them.

    Args:
        scenario_set: The set. For a contextual one, give its `at(context)`.
        X: A row per scenario. Its labels, and those of `at`, are matched by name.
        inputs: The two entries to draw, by position or name.
        at: With more entries, a point that the slice passes through; by default, the most central scenario.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The axes.

    Raises:
        Error: If an argument does not suit the set.
    """
    if not hasattr(scenario_set, "distance"):
        raise Error("Give a learned uncertainty set. For a contextual one, give its at(context).")
    width, names = scenario_set.size, scenario_set.names
    titles, samples = _titles(names, "ξ", width), points(X, "X", width, names)
    i, j = _pair(inputs, titles)
    if not len(samples):
        raise Error("X has no rows. Give some scenarios.")
    distances = scenario_set.distance(samples)
    low, high = np.minimum(samples.min(0), scenario_set.lower), np.maximum(samples.max(0), scenario_set.upper)
    room = 0.04 * np.where(high > low, high - low, 1.0)
    centre = samples[distances.argmin()] if at is None else numbers(at, (width,), "at", names=names)
    grid = _slice(centre, low - room, high + room, i, j)
    inside = scenario_set.contains(grid.reshape(-1, width)).reshape(GRID, GRID)

    ax = ax or plt.subplots(layout="constrained")[1]
    held = scenario_set.contains(samples)
    for rows, colour, label in ((held, BLUE, "inside"), (~held, GREY, "outside")):
        shown = samples[rows][:: 1 + len(samples) // MOST_DOTS]
        ax.plot(*shown.T[[i, j]], ".", ms=3, c=colour, label=f"{label}, {rows.mean():.0%}", zorder=1)
    if inside.any():
        ax.contourf(grid[..., i], grid[..., j], inside, [0.5, 1], colors=[ORANGE], alpha=0.2)
        ax.contour(grid[..., i], grid[..., j], inside, [0.5], colors=[ORANGE])
    ax.set(xlabel=titles[i], ylabel=titles[j], box_aspect=1)
    ax.legend(loc="upper left", fontsize="small", markerscale=3, framealpha=0.9)
    return ax


def sweep(result: "Sweep", *, ax: Axes | None = None) -> Axes:
    """Draw a sweep's optimal value against its level, marking the solutions that were checked feasible.

    Args:
        result: The result of `Replacement.sweep`.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The axes.
    """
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


def training(result: "LearnedSet | LearnedFunction | History", *, ax: Axes | None = None) -> Axes:
    """Draw the losses during training.

    Args:
        result: A result of `fit_set`, `fit_function` or `train`.
        ax: Where to draw; by default, on a new figure.

    Returns:
        The axes.
    """
    history: Any = getattr(result, "history", result)
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.plot(history.steps, history.training, color=BLUE, label="training")
    if history.validation:
        ax.plot(history.steps, history.validation, color=ORANGE, label="validation")
    ax.axvline(history.kept, color=GREY, linestyle=":", label="weights kept")
    ax.set(xlabel="step", ylabel="loss", yscale="log" if min(history.training) > 0 else "linear")
    ax.legend()
    return ax


def _titles(names: Names, symbol: str, width: int) -> list[str]:
    return list(names or (f"{symbol}[{i}]" for i in range(width)))


def _pair(inputs: Sequence[int | str], titles: list[str]) -> tuple[int, int]:
    """The positions of two inputs that are given by position or name."""
    pair = [titles.index(i) if isinstance(i, str) and i in titles else i for i in inputs]
    if len(pair) != 2 or len(set(pair) & set(range(len(titles)))) != 2:
        raise Error(f"inputs must be two different inputs, by position or from {titles}, not {inputs!r}.")
    return int(pair[0]), int(pair[1])


def _slice(centre: np.ndarray, low: np.ndarray, high: np.ndarray, i: int, j: int) -> np.ndarray:
    """A grid of points through `centre` along the inputs i and j."""
    grid = np.tile(centre, (GRID, GRID, 1))
    grid[..., i], grid[..., j] = np.meshgrid(*np.linspace(low, high, GRID).T[[i, j]])
    return grid
