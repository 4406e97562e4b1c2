"""What a network can output on a box."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..blocks import NetworkBlock
from ..errors import Error
from ..network import Array, Network, largest_logit
from ..onnx_io import load
from ..progress import progress
from .query import TOLERANCE, Budget, bare, box, brief, inequalities, model_on

SAMPLE_VALUES = 500_000  # values of units spent on looking for a counterexample by chance


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """`status` is "safe" (proved), "unsafe" (with a checked `counterexample`) or "unknown"."""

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
    """Is there an x in the box with `A @ f(x) <= b`? With `logits`, f stops before the network's head."""
    budget, net = Budget(timelimit, seed), load(network)
    low, high = box(net, lower, upper)
    f = bare(net) if logits or net.head is None else net
    matrix, sides = inequalities(A, b, f.n_outputs, "outputs")
    on_logits, limits = _before_head(f, matrix, sides)
    worst = largest_logit(bare(f).with_output(f.output.mapped(on_logits).shifted(-limits)))

    def witness(x: Array) -> Verdict | None:
        for point in (x.astype(np.float32).astype(float), x):  # if it can, one that survives float32
            if (low <= point).all() and (point <= high).all() and (matrix @ f(point)[0] <= sides).all():
                return Verdict("unsafe", point, f(point)[0])
        return None

    count = int(np.clip(SAMPLE_VALUES // worst.n_values, 8, 2000))
    X = np.random.default_rng(seed).uniform(low, high, (count, len(low)))
    start = X[worst(X).argmin()]
    if verdict := witness(start):
        return verdict
    m = model_on(low, high)
    m.x.set_values(dict(enumerate(start.tolist())))
    m.worst = NetworkBlock(network=worst, inputs=m.x, relation=">=")
    margin = TOLERANCE / 10  # above the solver's tolerances
    run, x = budget.minimize(m, m.worst.outputs[0], cutoff=margin, target=-margin, rel_gap=0.0, abs_gap=1e-10)
    if x is not None and (verdict := witness(x)):
        return verdict
    return Verdict("safe" if run.bound >= margin else "unknown")


def _before_head(net: Network, A: Array, b: Array) -> tuple[Array, Array]:
    """The same conditions on the logits, where they are linear in them."""
    head = net.head
    if head is None:
        return A, b
    rows, sides = np.zeros((len(A), net.n_logits)), b - A @ head.shift
    np.add.at(rows.T, head.source, (A * head.scale).T)
    for index, (row, side) in enumerate(zip(rows, sides, strict=True)):
        used = np.flatnonzero(row)
        touched = [(kind, table) for kind, table in head.groups if np.isin(used, table).any()]
        if not touched:
            continue
        kind, table = touched[0]
        alone = len(touched) == 1 and np.isin(used, table).all()
        together = alone and (kind == "Sigmoid" or np.isin(table, used).any(axis=1).sum() == 1)
        cancels = together and row.sum() == 0
        if cancels and (kind == "LogSoftmax" or (len(used) == 2 and side == 0)):
            continue  # a comparison of two outputs is one of their logits
        if not (
            alone and len(used) == 1 and kind != "LogSoftmax" and (kind == "Sigmoid" or table.shape[1] == 2)
        ):
            raise Error(
                f"Row {index} of A is not linear in the logits before the {head.name} head. "
                "Compare two outputs, or state the conditions on the logits and pass logits=True."
            )
        p, sign = side / row[used[0]], np.sign(row[used[0]])
        row[:] = 0
        if not 0 < p < 1:  # always or never true, for a probability
            sides[index] = sign * (1 if p >= 1 else -1)
            continue
        if kind == "Softmax":
            row[table[(table == used[0]).any(axis=1)][0]] = -sign
        row[used[0]], sides[index] = sign, sign * np.log(p / (1 - p))
    return rows, sides


@dataclass(frozen=True, eq=False, repr=False)
class Range:
    """Each quantity is proved to lie in [`lower`, `upper`], and was seen at `least` and `most`.

    `least_at` and `most_at` hold the inputs where it was, a row each; NaN where no point was found.
    """

    lower: Array
    upper: Array
    least: Array
    most: Array
    least_at: Array
    most_at: Array

    @property
    def exact(self) -> bool:
        """Whether the proved ends are reached, to a tolerance."""
        ends, reached = np.array([self.lower, self.upper]), np.array([self.least, self.most])
        return bool((np.isclose(ends, reached, 10 * TOLERANCE, 10 * TOLERANCE)).all())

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


def extremes(m: Any, quantities: list[Any], budget: Budget) -> Range:
    """The range of each of a model's expressions."""
    count = len(quantities)
    proved, seen = np.empty((2, count)), np.full((2, count), np.nan)
    points = np.full((2, count, len(m.x)), np.nan)
    for done in progress(range(2 * count), "Ranges"):
        index, end = divmod(done, 2)
        sign = 1 - 2 * end
        run, x = budget.minimize(m, sign * quantities[index], share=2 * count - done)
        proved[end, index] = sign * (run.bound)
        if x is not None:
            seen[end, index], points[end, index] = sign * run.value, x
        elif run.status in ("unbounded", "infeasible"):  # unbounded or empty
            seen[end, index] = proved[end, index]
    return Range(*proved, *seen, *points)


def output_range(
    network: Any,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    timelimit: float | None = None,
    *,
    logits: bool = False,
    seed: int = 0,
) -> Range:
    """The exact range of each output, or with `logits` of each logit, over a box."""
    budget, net = Budget(timelimit, seed), load(network)
    head = None if logits else net.head
    if head is not None and head.name != "Sigmoid":
        raise Error(f"The outputs of a {head.name} head are not piecewise linear. Pass logits=True.")
    m = model_on(*box(net, lower, upper))
    m.net = NetworkBlock(network=bare(net), inputs=m.x)
    found = extremes(m, m.net.results, budget)
    if head is None:
        return found
    pairs = [head(np.array(pair)) for pair in ((found.lower, found.upper), (found.least, found.most))]
    pairs.append(np.array([found.least_at, found.most_at])[:, head.source])
    for pair in pairs:
        pair[:, head.scale < 0] = pair[::-1, head.scale < 0]
    return Range(*pairs[0], *pairs[1], *pairs[2])
