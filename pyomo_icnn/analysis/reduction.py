"""Smaller networks: exactly equal on a box, or nearly equal on data."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike

from ..arguments import numbers, points
from ..errors import Error
from ..formulation import tighten
from ..network import Affine, Array, Bounds, Builder, Network, Node, Sides, without_stable_units
from ..onnx_io.write import save, to_onnx
from ..progress import progress
from .query import Budget, Query, box, input_name, piecewise_linear
from .scales import Coordinates, rebuilt, spread

SAMPLES = 4000  # in which most unstable units are seen both on and off
TOUCH = 1e-9  # of its variation: a pre-activation that crosses 0 by less than this does not cross it
NEW_ROWS = 4  # of the data, added to the pruning MIP in each round


@dataclass(frozen=True, eq=False, repr=False)
class Reduced:
    """A smaller network. It can be given wherever a network can.

    Attributes:
        network: The network itself.
        removed: How many units are gone.
        most_removable: It is proved that no more can go in this way.
        error: The largest change of a logit: 0 on the box after `compress`, and on the data after `prune`.
    """

    network: Network
    removed: int
    most_removable: int
    error: float

    def to_onnx(self) -> onnx.ModelProto:
        """Write the network as ONNX.

        Returns:
            The model, with its metadata.
        """
        return to_onnx(self.network)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, atomically.

        Args:
            path: Where to write it.

        Raises:
            Error: The file cannot be written.
        """
        save(self.to_onnx(), path)

    def __repr__(self) -> str:
        proof = (
            "proved the most"
            if self.removed >= self.most_removable
            else f"at most {self.most_removable} can go"
        )
        total = self.removed + self.network.n_units
        return f"{self.removed} of {total} units removed ({proof}), largest error {self.error:.3g}"


def compress(
    network: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    seed: int = 0,
) -> Reduced:
    """Drop the units that are always off on a box, and merge those that are always on into later layers.

    Args:
        network: Anything that `load` takes.
        lower, upper: A finite box, which is cut to the one saved with the network. By default, that one.
            One number stands for all inputs, and labels are matched to their names.
        timelimit: Seconds. If they run out, the units that are not yet proved stable stay.
        seed: For the samples and the solver.

    Returns:
        A `Reduced` that is equal on the box. The box is saved with it, so that blocks enforce it.

    Raises:
        Error: The network is not piecewise linear, or the box does not fit it.
    """
    budget, net = Budget(timelimit, seed), piecewise_linear(network, "compress")
    low, high = box(net, lower, upper)
    low, high = np.maximum(low, net.domain[0]), np.minimum(high, net.domain[1])
    if (low > high).any():
        raise Error(f"The box of input {input_name(net, low > high)} lies outside the network's saved box.")

    # Bounds prove most stable units stable, and samples, some on the box's faces, refute most others.
    coordinates = Coordinates.of_box(low, high)
    restated, corners = coordinates.network(net, 0.0, 1.0), coordinates.bounds
    bounds = tighten(Bounds(restated, *corners), Sides.of("==", net.n_logits), budget.left / 2)
    count = min(SAMPLES, 1 + 10**7 // net.n_values)
    patterns = restated.pattern(np.random.default_rng(seed).uniform(-1.5, 1.5, (count, len(low))).clip(-1, 1))
    seen_on, seen_off = np.array([patterns.any(axis=0), ~patterns.all(axis=0)])

    # For each of the rest, look for a point at which its pre-activation has the sign not yet seen.
    doubtful = np.flatnonzero(bounds.unstable & ~(seen_on & seen_off))
    for done, unit in enumerate(progress(doubtful, "Compressing")):
        if (seen_on[unit] and seen_off[unit]) or not budget.left:
            continue
        signed = restated.pre_activations[np.array([unit])].scaled(1.0 if seen_on[unit] else -1.0)
        variation = spread(restated.with_output(signed), *corners)
        query = Query(coordinates)
        cost = query.add_network(restated.with_output(signed.scaled(1 / variation)), ">=")
        ends: dict[str, Any] = {"cutoff": 0.0, "target": -TOUCH, "rel_gap": 0.0, "abs_gap": TOUCH / 10}
        answer, x = query.minimize(cost, budget, share=min(4, len(doubtful) - done), **ends)
        if answer.bound >= -TOUCH:
            (bounds.low if seen_on[unit] else bounds.high)[unit] = 0.0
        elif x is not None:
            seen_on, seen_off = seen_on | net.pattern(x[None])[0], seen_off | ~net.pattern(x[None])[0]

    bounds = Bounds(net, low, high, (bounds.low, bounds.high))
    smaller = _without_unused(without_stable_units(bounds).network)
    metadata = replace(net.metadata, lower=tuple(low.tolist()), upper=tuple(high.tolist()), context=None)
    removed = net.n_units - smaller.n_units
    undecided = int((bounds.unstable & ~(seen_on & seen_off)).sum())
    return Reduced(replace(smaller, metadata=metadata), removed, removed + undecided, 0.0)


def _without_unused(network: Network) -> Network:
    return replace(rebuilt(network), head=network.head, metadata=network.metadata)


def prune(
    network: Any, X: ArrayLike, tolerance: float, timelimit: float | None = 60.0, *, seed: int = 0
) -> Reduced:
    """Set the most units to zero such that no logit moves by more than `tolerance` on the rows of `X`.

    A greedy choice comes first. A MIP over more and more of the rows then improves it or proves it best.

    Args:
        network: Anything that `load` takes.
        X: The inputs on which it must stay true, a row each. Labels are matched to the inputs' names.
        tolerance: In the logits' units.
        timelimit: Seconds. If they run out, the result is the best choice found.
        seed: For the solver.

    Returns:
        A `Reduced`.

    Raises:
        Error: The network is not piecewise linear, `X` is empty or does not fit, or `tolerance` is negative.
    """
    budget, net = Budget(timelimit, seed), piecewise_linear(network, "prune")
    rows = points(X, "X", net.n_inputs, net.metadata.input_names)
    if not len(rows) or numbers(tolerance, (), "tolerance") < 0:
        raise Error("Pruning needs at least one row in X, and a tolerance that is not negative.")
    true = net.logits(rows)

    def errors(kept: Array) -> Array:
        values = [rows]
        for layer, span in zip(net.batched, net.unit_spans, strict=True):
            values.append(layer.forward(values)[0] * kept[span])
        return abs(net.batched_output(values) - true).max(axis=1)

    def greedy(kept: Array) -> Array:
        without = (kept & (np.arange(len(kept)) != unit) for unit in range(len(kept)))
        for unit in np.argsort([errors(trial).max() if budget.left else np.inf for trial in without]):
            trial = kept & (np.arange(len(kept)) != unit)
            kept = trial if budget.left and errors(trial).max() <= tolerance else kept
        return kept

    best, fewest = greedy(np.ones(net.n_units, bool)), 0
    switches = Coordinates.of_box(np.zeros(net.n_units), np.ones(net.n_units), integer=True)
    query = Query(switches, integer=True)
    choice, used = np.zeros(net.n_units, bool), np.zeros(len(rows), bool)
    while fewest < best.sum() and budget.left:
        misses = errors(choice)
        if misses.max() <= tolerance:
            best = min(best, choice, key=np.sum)
            break
        worst = [row for row in np.argsort(-misses)[:NEW_ROWS] if misses[row] > tolerance and not used[row]]
        for row in worst:
            switched = _switched(net, rows[row])
            variation = spread(switched, switches.lower, switches.upper)
            changes = query.add_network(switches.network(switched, true[row], variation), "==")
            query.add_rows(-tolerance / variation, changes, tolerance / variation)
        if not worst:  # the solver's tolerance let this choice through
            query.add_rows(1.0, query.t.mapped(1.0 * ~choice[None]), np.inf)
        used[worst] = True
        count = query.t.mapped(np.ones((1, net.n_units)))
        answer, x = query.minimize(count, budget, start=best.astype(float), abs_gap=0.99)
        fewest = max(fewest, int(np.ceil(np.clip(answer.bound, 0, best.sum()) - 1e-6)))
        choice = best if x is None else x > 0.5
    if errors(choice).max() <= tolerance:
        best = min(best, choice, key=np.sum)
    zeroed = Affine.columns(np.arange(net.n_values)).scaled(np.append(np.ones(net.n_inputs, bool), best))
    layers = tuple(layer.of(zeroed) for layer in net.layers)
    smaller = _without_unused(replace(net, layers=layers, output=net.output.of(zeroed)))
    error = float(abs(smaller.logits(rows) - true).max())
    removed = net.n_units - smaller.n_units
    return Reduced(smaller, removed, max(removed, net.n_units - fewest), error)


def _switched(net: Network, x: Array) -> Network:
    """The logits at `x`, as a network whose inputs say which units are kept (1) or zeroed (0).

    For a unit z between low <= 0 and high >= 0, keep * z is max(min(z, keep * high), keep * low). The outer
    maximum is not needed where z is never negative, and neither is where z is constant.
    """
    builder, node = Builder(net.n_units), Node("switch")
    values, off, on = Affine.constant(x), np.zeros(net.n_units), np.ones(net.n_units)
    for layer, span in zip(net.layers, net.unit_spans, strict=True):
        first, second = layer.pieces
        z = builder.maximum(first.of(values), second.of(values), node)
        keep = Affine.columns(np.arange(span.start, span.stop))
        low, high = Bounds(builder.finish(z), off, on).logits()
        signed = z.varies & (second.varies | (second.bias < 0))
        capped = -builder.maximum(-z.scaled(z.varies), -keep.scaled(z.varies * high.clip(0)), node)
        floor = keep.scaled(signed * low.clip(None, 0)) + capped.scaled(~signed)
        values = Affine.stack(
            [values, builder.maximum(capped, floor, node) + keep.scaled(~z.varies * z.bias)]
        )
    return builder.finish(net.output.of(values))
