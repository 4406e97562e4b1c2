"""Smaller networks: exactly equal on a box, or nearly equal on data."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
import pyomo.environ as pyo
from numpy.typing import ArrayLike

from ..arguments import numbers
from ..blocks import NetworkBlock
from ..errors import Error
from ..formulation import tighten
from ..network import Affine, Array, Bounds, Builder, Network, Node, Sides, without_stable_units
from ..onnx_io import load
from ..onnx_io.write import save, to_onnx
from ..progress import progress
from .query import Budget, bare, box, model_on

SAMPLES = 4000
NEW_ROWS = 4  # of the data, added to the pruning MIP in each round


@dataclass(frozen=True, eq=False, repr=False)
class Reduced:
    """A smaller `network`. It is proved that no more than `most_removable` units can go in this way.

    `error` is the largest change of a logit: 0 on the box after `compress`, and on the data after `prune`.
    """

    network: Network
    removed: int
    most_removable: int
    error: float

    def to_onnx(self) -> onnx.ModelProto:
        return to_onnx(self.network)

    def save(self, path: str | os.PathLike[str]) -> None:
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

    The box is saved with the result, so that blocks enforce it.
    """
    budget, net = Budget(timelimit, seed), load(network)
    low, high = np.clip(box(net, lower, upper), *net.domain)
    bounds = tighten(Bounds(net, low, high), Sides.of("==", net.n_logits), budget.left / 2)
    count = min(SAMPLES, 1 + 10**7 // net.n_values)
    X = np.random.default_rng(seed).uniform(
        1.25 * low - 0.25 * high, 1.25 * high - 0.25 * low, (count, len(low))
    )
    patterns = net.pattern(X.clip(low, high))
    seen_on, seen_off = np.array([patterns.any(axis=0), ~patterns.all(axis=0)])
    doubtful = np.flatnonzero(bounds.open & ~(seen_on & seen_off))
    gaps, plain = net.pieces[0] - net.pieces[1], bare(net)
    for done, unit in enumerate(progress(doubtful, "Compressing")):
        if (seen_on[unit] and seen_off[unit]) or not budget.left:
            continue
        builder, m = Builder(net.n_inputs), model_on(low, high)
        gap = builder.embed(plain.with_output(gaps[np.array([unit])]), builder.inputs)
        m.gap = NetworkBlock(
            network=builder.finish(gap if seen_on[unit] else -gap), inputs=m.x, relation=">="
        )
        share = min(4, len(doubtful) - done)
        run, x = budget.minimize(
            m, m.gap.outputs[0], share=share, cutoff=0.0, target=-1e-9, rel_gap=0.0, abs_gap=1e-10
        )
        if run.bound >= -1e-9:
            (bounds.low if seen_on[unit] else bounds.high)[unit] = 0.0
        elif x is not None:
            seen_on, seen_off = seen_on | net.pattern(x[None])[0], seen_off | ~net.pattern(x[None])[0]
    smaller = _without_unused(without_stable_units(bounds).network)
    metadata = replace(net.metadata, lower=tuple(low.tolist()), upper=tuple(high.tolist()), context=None)
    removed = net.n_units - smaller.n_units
    undecided = int((bounds.open & ~(seen_on & seen_off)).sum())
    return Reduced(replace(smaller, metadata=metadata), removed, removed + undecided, 0.0)


def _without_unused(network: Network) -> Network:
    builder = Builder(network.n_inputs)
    rebuilt = builder.finish(builder.embed(network, builder.inputs))
    return replace(rebuilt, head=network.head, metadata=network.metadata)


def prune(
    network: Any, X: ArrayLike, tolerance: float, timelimit: float | None = 60.0, *, seed: int = 0
) -> Reduced:
    """Set the most units to zero such that no logit moves by more than `tolerance` on the rows of `X`.

    A greedy choice comes first. A MIP over more and more of the rows then improves it or proves it best.
    """
    budget, net = Budget(timelimit, seed), load(network)
    true = net.logits(X)
    rows = numbers(X, (len(true), net.n_inputs), "X")
    if not len(rows) or numbers(tolerance, (), "tolerance") < 0:
        raise Error("Pruning needs at least one row in X, and a tolerance that is not negative.")

    def errors(kept: Array) -> Array:
        values = [rows]
        for layer, span in zip(net.batched, net.unit_spans, strict=True):
            values.append(np.maximum(*layer.pieces(values)) * kept[span])
        return abs(net.batched_output(values) - true).max(axis=1)

    def greedy(kept: Array) -> Array:
        without = (kept & (np.arange(len(kept)) != unit) for unit in range(len(kept)))
        for unit in np.argsort([errors(trial).max() if budget.left else np.inf for trial in without]):
            trial = kept & (np.arange(len(kept)) != unit)
            kept = trial if budget.left and errors(trial).max() <= tolerance else kept
        return kept

    best, fewest = greedy(np.ones(net.n_units, bool)), 0
    m = model_on(np.zeros(max(net.n_units, 1)), np.ones(max(net.n_units, 1)))
    m.x.domain = pyo.Binary
    choice, used = np.zeros(net.n_units, bool), np.zeros(len(rows), bool)
    while fewest < best.sum() and budget.left:
        misses = errors(choice)
        if misses.max() <= tolerance:
            best = min(best, choice, key=np.sum)
            break
        worst = [row for row in np.argsort(-misses)[:NEW_ROWS] if misses[row] > tolerance and not used[row]]
        for row in worst:
            block = NetworkBlock(network=_switched(net, rows[row]), inputs=m.x)
            m.add_component(f"row{row}", block)
            for output, value in zip(block.outputs.values(), true[row].tolist(), strict=True):
                m.rows.add((value - tolerance, output, value + tolerance))
        if not worst:  # the solver's tolerance let this choice through
            m.rows.add(sum(m.x[int(unit)] for unit in np.flatnonzero(~choice)) >= 1)
        used[worst] = True
        m.x.set_values(dict(enumerate(best.astype(float).tolist())))
        run, x = budget.minimize(m, sum(m.x.values()), abs_gap=0.99)
        fewest = max(fewest, int(np.ceil(max(run.bound, 0) - 1e-6)))
        choice = best if x is None else x > 0.5
    if errors(choice).max() <= tolerance:
        best = min(best, choice, key=np.sum)
    zeroed = Affine.columns(np.arange(net.n_values)).scaled(np.append(np.ones(net.n_inputs, bool), best))
    layers = tuple(
        replace(layer, first=layer.first.of(zeroed), rest=layer.rest.of(zeroed)) for layer in net.layers
    )
    smaller = _without_unused(replace(net, layers=layers, output=net.output.of(zeroed)))
    error = float(abs(smaller.logits(rows) - true).max())
    removed = net.n_units - smaller.n_units
    return Reduced(smaller, removed, max(removed, net.n_units - fewest), error)


def _switched(net: Network, x: Array) -> Network:
    """The logits at `x`, as a network whose inputs say which units are kept (1) or zeroed (0)."""
    builder, node = Builder(net.n_units), Node("switch")
    values, off, on = Affine.constant(x), np.zeros(net.n_units), np.ones(net.n_units)
    for layer, span in zip(net.layers, net.unit_spans, strict=True):
        z = builder.maximum(layer.first.of(values), layer.second.of(values), node)
        keep = Affine.columns(np.arange(span.start, span.stop))
        low, high = Bounds(builder.finish(z), off, on).logits()
        signed = z.varies & (layer.second.varies | (layer.second.bias < 0))
        capped = -builder.maximum(-z.scaled(z.varies), -keep.scaled(z.varies * high.clip(0)), node)
        floor = keep.scaled(signed * low.clip(None, 0)) + capped.scaled(~signed)
        values = Affine.stack(
            [values, builder.maximum(capped, floor, node) + keep.scaled(~z.varies * z.bias)]
        )
    return builder.finish(net.output.of(values))
