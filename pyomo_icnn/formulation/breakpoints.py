"""A piecewise-linear network with one free input, written from its exact breakpoints.

Between the breakpoints t[0] < ... < t[m], where the logits are v[0], ..., v[m], a share of each segment is
filled (the incremental model of Markowitz and Manne, 1957):

    x = t[0] + sum of fill[i] (t[i + 1] - t[i]),      y = v[0] + sum of fill[i] (v[i + 1] - v[i])

A binary at a breakpoint lets no segment of the next run start until those of the run before are full. Only a
breakpoint that bends against a needed side has one: across the others, a wrong order gains nothing.
The relaxation is the convex hull of the graph.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..backends import Program, Rows
from ..backends.scaling import power_of_two
from ..network import Array, Network, Sides
from ..network.operations import Draft
from .formulate import Formulation
from .scales import Scales, logit_scales

MAX_BREAKPOINTS = 1000
LOOSE = 100.0  # a box this much wider than its breakpoints' span stands for no bounds, and suits big-M better
ROUNDING = 1e-11


def breakpoints(network: Network, start: Array, end: Array) -> Array | None:
    """The shares of the way between two points at which a unit bends, with 0 and 1. None if too many.

    Between the breakpoints of the earlier layers a pre-activation is linear, so its zeros are exact.
    """
    shares = np.array([0.0, 1.0])
    for layer in network.layers:
        values = np.hstack(network.forward(start + shares[:, None] * (end - start))[0])
        a = values @ layer.pre_activation.matrix(network.n_values).T + layer.pre_activation.bias
        segment, unit = np.nonzero(np.sign(a[:-1]) * np.sign(a[1:]) < 0)
        left, right = a[segment, unit], a[segment + 1, unit]
        shares = np.union1d(shares, shares[segment] + np.diff(shares)[segment] * left / (left - right))
        shares = shares[np.append(True, np.diff(shares) > ROUNDING)]
        shares[-1] = 1.0
        if len(shares) > MAX_BREAKPOINTS:
            return None
    return shares


def by_breakpoints(network: Network, sides: Sides, lower: Array, upper: Array) -> Formulation | None:
    """The formulation over a box, or None if it does not apply or big-M rows do as well."""
    free = np.flatnonzero(lower < upper)
    if len(free) != 1 or not network.is_piecewise_linear or np.isinf(upper - lower).any():
        return None
    if (shares := breakpoints(network, lower, upper)) is None:
        return None
    values = network.logits(lower + shares[:, None] * (upper - lower))
    bends = np.diff(np.diff(values, axis=0) / np.diff(shares)[:, None], axis=0)
    # How far each breakpoint lies off the line between its neighbours says whether its bend is real.
    lengths = np.diff(shares)
    offsets = abs(bends) * (lengths[:-1] * lengths[1:] / (lengths[:-1] + lengths[1:]))[:, None]
    is_real = offsets > 1e-4 * ROUNDING * abs(values).max(axis=0)
    is_against = (is_real & np.where(bends < 0, sides.lower, sides.upper)).any(axis=1)
    kept = np.concatenate([[True], (is_real & (sides.lower | sides.upper)).any(axis=1), [True]])
    if is_against.sum() < 2 or LOOSE * np.ptp(shares[kept][1:-1]) < 1:
        return None
    return _incremental(
        network, sides, (lower, upper), free[0], shares[kept], values[kept], is_against[kept[1:-1]]
    )


def _incremental(
    network: Network,
    sides: Sides,
    box: tuple[Array, Array],
    free: int,
    shares: Array,
    values: Array,
    has_binary: Array,
) -> Formulation:
    draft, n = Draft(relaxed=False), network.n_inputs
    lengths, rises = np.diff(shares), np.diff(values, axis=0)
    start, width = box[0][free], box[1][free] - box[0][free]
    x = draft.add_columns("inputs", np.ones(n, bool), *box)[np.array([free])]
    y = draft.add_columns("logits", np.ones(network.n_logits, bool), -np.inf, np.inf)

    past, every = partial(_past, free, start, width, shares[:-1]), np.ones(len(lengths), bool)
    fills = draft.add_columns("fills", every, 0, 1, partial(_filled, past, lengths))
    binaries = draft.add_columns("binaries", np.append(False, has_binary), 0, 1, past, integer=True)
    binaries, run = binaries[np.append(False, has_binary)], np.append(0, has_binary.cumsum())
    draft.add_rows("full", 0, fills[run < run[-1]] - binaries[run[run < run[-1]]], np.inf)
    draft.add_rows("empty", -np.inf, fills[run > 0] - binaries[run[run > 0] - 1], 0)

    scale = power_of_two(np.array([width]))
    draft.add_rows("input", 0, (x.shifted(-start) - fills.mapped(width * lengths[None])).scaled(1 / scale), 0)
    magnitude = np.nan_to_num(np.maximum(-draft.lower, draft.upper), posinf=abs(values).max())
    logits = fills.mapped(rises.T).shifted(values[0])
    logit_scale = logit_scales(logits, magnitude)
    ends = np.where(sides.lower, 0, -np.inf), np.where(sides.upper, 0, np.inf)
    draft.add_rows("logits", ends[0], (y - logits).scaled(1 / logit_scale), ends[1])

    rows = Rows.stack([Rows.between(lower, body, upper) for body, lower, upper in draft.rows])
    program = Program(rows.representable(magnitude), draft.lower, draft.upper, draft.integer)
    groups = draft.column_groups | {"inner": np.arange(n + network.n_logits, program.width)}
    # How far a logit moves per fraction of a binary.
    leak = float((abs(rises) / lengths[:, None]).max() * lengths.max())
    unused = Scales.for_all_inputs(network, np.ones(n))  # no unit has a column
    return Formulation(
        network,
        program,
        [],
        groups,
        draft.row_groups,
        draft.kinks,
        logits.scaled(1 / logit_scale),
        logit_scale,
        leak,
        unused,
        np.zeros(network.n_values, bool),
        draft.definitions,
    )


def _past(free: int, start: float, width: float, shares: Array, point: Array) -> Array:
    """How far a point lies past each breakpoint. It is no closure, so that a model can be pickled."""
    return (point[free] - start) / width - shares


def _filled(past: Callable[[Array], Array], lengths: Array, point: Array) -> Array:
    return (past(point) / lengths).clip(0, 1)
