"""What a network can output on a box."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..backends import Status
from ..errors import Error
from ..network import Affine, Array, Network, before_head, largest_logit, logit_sources
from ..network.jumps import Jumps, clear_of_thresholds
from ..onnx_io import load
from ..progress import progress
from .query import TOLERANCE, Budget, Query, bare, box, brief, inequalities
from .scales import Coordinates, rounding_error, spread

MARGIN = 1e-7  # of its variation over the box: by how much a condition is proved to fail
SAMPLE_VALUES = 500_000  # values of units spent on looking for a counterexample by chance


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The answer of `verify`.

    Attributes:
        status: "safe" (proved), "unsafe" or "unknown".
        counterexample: If unsafe, an input that meets the conditions, checked by a forward pass.
        outputs: The network's outputs there.
    """

    status: str
    counterexample: Array | None = None
    outputs: Array | None = None

    def __repr__(self) -> str:
        if self.counterexample is not None and self.outputs is not None:
            return f"unsafe: the input {brief(self.counterexample)} gives {brief(self.outputs)}"
        if self.status == "safe":
            return "safe: it is proved that no input in the box meets the conditions"
        return "unknown: time ran out, or the conditions are met or missed only within rounding"


def verify(
    network: Any,
    lower: ArrayLike,
    upper: ArrayLike,
    A: ArrayLike,
    b: ArrayLike,
    timelimit: float | None = None,
    *,
    logits: bool = False,
    seed: int = 0,
) -> Verdict:
    """Decide whether some x in a box has `A @ f(x) <= b`.

    Args:
        network: Anything that `load` takes.
        lower, upper: A finite box. One number stands for all inputs, and labels are matched to their names.
        A, b: The conditions on the outputs, which must all hold at once.
        timelimit: Seconds.
        logits: Whether f stops before the network's head.
        seed: For the samples and the solver.

    Returns:
        A `Verdict`, which is "safe" if there is no such x.

    Raises:
        Error: An argument does not fit the network, a condition is not linear in the logits, or trees are
            mixed with other functions of the inputs.
    """
    budget, net = Budget(timelimit, seed), load(network)
    low, high = box(net, lower, upper)
    if net.has_jumps and not _is_stepwise(net, low, high):  # the slivers around thresholds would matter
        raise Error(
            "verify takes trees only if they split on single inputs, and no input passes them by. "
            "Use output_range."
        )
    f = bare(net) if logits or net.head is None else net
    matrix, sides = inequalities(A, b, f.n_outputs, "outputs")
    on_logits, limits = before_head(f, matrix, sides)
    conditions, coordinates = bare(f, f.output.mapped(on_logits)), Coordinates.of_box(low, high)
    units = spread(conditions, low, high, limits)
    violation = largest_logit(coordinates.network(conditions, limits, units))  # at most 0 where all hold

    def witness(x: Array) -> Verdict | None:
        x = clear_of_thresholds(net, x, low, high)
        for point in (x.astype(np.float32).astype(float), x):  # if it can, one that survives float32
            outputs = f(point[None])[0]
            if (low <= point).all() and (point <= high).all() and (matrix @ outputs <= sides).all():
                return Verdict("unsafe", point, outputs)
        return None

    count = int(np.clip(SAMPLE_VALUES // violation.n_values, 8, 2000))
    T = np.random.default_rng(seed).uniform(-1, 1, (count, len(low)))
    start = coordinates.point(T[violation(T).argmin()])

    def search(start: Array, target: float, budget: Budget) -> tuple[float, Verdict | None]:
        query = Query(coordinates)
        ends: dict[str, Any] = {"cutoff": MARGIN, "target": target, "rel_gap": 0.0, "abs_gap": MARGIN / 1000}
        answer, x = query.minimize(query.add_network(violation, ">="), budget, start=start, **ends)
        return answer.bound, None if x is None else witness(x)

    bound, verdict = (-np.inf, found) if (found := witness(start)) else search(start, -MARGIN, budget)
    if verdict is None or (x := verdict.counterexample) is None:
        return Verdict("safe" if bound >= MARGIN else "unknown")

    # The network's own rounding could undo a narrow counterexample, so look briefly for a clearer one.
    used = np.flatnonzero(on_logits.any(axis=0))
    rounding = abs(on_logits[:, used]) @ rounding_error(f, x, used)
    if (conditions(x[None])[0] + rounding > limits).any():
        briefly = Budget(min(budget.left, max(budget.elapsed, 1.0)), seed)
        return search(x, -MARGIN - (rounding / units).max(), briefly)[1] or verdict
    return verdict


def _is_stepwise(net: Network, lower: Array, upper: Array) -> bool:
    """Whether a network with trees is constant on each cell between its thresholds."""
    follows = np.append(lower < upper, np.zeros(net.n_units, bool))
    for layer, span in zip(net.layers, net.spans, strict=True):
        fed = np.any([rows.row_max(follows[rows.weight.indices]) for rows in layer.arguments], axis=0)
        follows[span] = layer.across_groups(fed) & (not layer.operation.has_jumps)
    return not follows[net.output.weight.indices].any() and Jumps(net, lower, upper).is_complete


@dataclass(frozen=True, eq=False, repr=False)
class Range:
    """The range of each of some quantities.

    Attributes:
        lower, upper: It is proved that each lies between these.
        least, most: The extremes that were seen, or NaN where no point was found.
        least_at, most_at: The inputs at which they were, a row for each quantity.
        exact: Whether the proved ends are reached, to 1e-5 of each quantity's scale.
    """

    lower: Array
    upper: Array
    least: Array
    most: Array
    least_at: Array
    most_at: Array
    exact: bool

    def __repr__(self) -> str:
        lines = [
            f"{i}: [{low:.6g}, {high:.6g}]"
            for i, (low, high) in enumerate(zip(self.lower, self.upper, strict=True))
        ]
        if self.exact:
            return "\n".join(["exact range", *lines])
        seen = (
            f"{line}, seen [{a:.6g}, {b:.6g}]"
            for line, a, b in zip(lines, self.least, self.most, strict=True)
        )
        return "\n".join(["proved bounds, not shown to be reached", *seen])


def extremes(query: Query, quantities: Affine, origin: Array, unit: Array, budget: Budget) -> Range:
    """The range of `origin + unit * quantities`, for quantities that vary by about 1."""
    count = len(quantities)
    proved, seen = np.empty((2, count)), np.full((2, count), np.nan)
    points = np.full((2, count, len(query.t)), np.nan)
    for done in progress(range(2 * count), "Ranges"):
        index, end = divmod(done, 2)
        sign = 1.0 - 2 * end
        answer, x = query.minimize(quantities[np.array([index])].scaled(sign), budget, share=2 * count - done)
        proved[end, index] = sign * (-np.inf if answer.status == Status.UNBOUNDED else answer.bound)
        if x is not None:
            seen[end, index], points[end, index] = sign * answer.value, x
        elif answer.status in (Status.UNBOUNDED, Status.INFEASIBLE):
            seen[end, index] = proved[end, index]
    exact = bool(np.isclose(proved, seen, 10 * TOLERANCE, 10 * TOLERANCE).all())
    (lower, upper), (least, most) = origin + unit * proved, origin + unit * seen
    return Range(lower, upper, least, most, points[0], points[1], exact)


def output_range(
    network: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    logits: bool = False,
    seed: int = 0,
) -> Range:
    """Find the exact range of each output over a box.

    Args:
        network: Anything that `load` takes.
        lower, upper: A finite box. By default, the one saved with the network. One number stands for all
            inputs, and labels are matched to their names.
        timelimit: Seconds. If they run out, the result holds proved bounds.
        logits: Whether to give the range of the logits, before the network's head.
        seed: For the solver.

    Returns:
        A `Range` with an entry for each output.

    Raises:
        Error: The box does not fit the network, or the head is a Softmax and `logits` is not set.
    """
    budget, net = Budget(timelimit, seed), load(network)
    head = None if logits else net.head
    if head is not None and any(layer.operation.monotonicity <= 0 for layer in head.layers):
        raise Error(f"The outputs of a {head.name} head each depend on several logits. Pass logits=True.")
    coordinates = Coordinates.of_box(*box(net, lower, upper))
    unit, origin = spread(net, coordinates.lower, coordinates.upper), net.logits(coordinates.centre[None])[0]
    query = Query(coordinates)
    results = query.add_network(coordinates.network(bare(net), origin, unit), "==")
    found = extremes(query, results, origin, unit, budget)
    for point in (*found.least_at, *found.most_at):
        point[:] = clear_of_thresholds(net, point, coordinates.lower, coordinates.upper)
    if head is None:
        return found
    # Each output of the head rises or falls with one logit, and so has its extremes where that one does.
    pairs = [head(np.array(pair)) for pair in ((found.lower, found.upper), (found.least, found.most))]
    pairs.append(np.array([found.least_at, found.most_at])[:, logit_sources(head)])
    falls = head.output.weight.data < 0
    for pair in pairs:
        pair[:, falls] = pair[::-1, falls]
    (low, high), (least, most), (least_at, most_at) = pairs
    return Range(low, high, least, most, least_at, most_at, found.exact)
