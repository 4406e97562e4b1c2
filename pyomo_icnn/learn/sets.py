"""Learning a feasible set from labelled points."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto
from scipy.cluster.vq import kmeans, vq

from ..errors import Error
from ..network.metadata import Metadata
from ..onnx_io.write import Graph
from .data import Dataset, Split, require_same_row_order
from .labels import Labels, Objective, best_threshold, set_loss
from .learned import Learned, Schedule
from .levels import Level, inner_level, margins, outer_level, widened
from .modules import ICNN, Module, Union, make_network
from .report import SetReport, looks_convex
from .scaling import Whitening

SPARSITY = 5.0  # the price of a weight on an input, in units of one row's loss
FEW_ROWS, FOLDS = 1000, 4  # with fewer distinct rows, the levels are widened by cross-validation
FOLD_STEPS = 200


@dataclass(repr=False, eq=False)
class LearnedSet(Learned):
    """The nested sets { x in the box : g(x) <= level }. Calling it gives g, one value per row.

    Attributes:
        report: The errors, and the levels with their claims.
        input_names, context_names: The names of the columns that it learned from, or None.
        lower, upper: The box.
        history: The losses during training.
        labels: From `replace_constraints`, the oracle's points and answers, which a file keeps too.
    """

    units: np.ndarray
    labels: tuple[np.ndarray, np.ndarray] | None = None
    report: SetReport = field(init=False)

    @property
    def levels(self) -> dict[str, float]:
        """The "inner" and "outer" levels, where held-out rows back them."""
        claims = {"inner": self.report.inner, "outer": self.report.outer}
        return {name: claim.value for name, claim in claims.items() if claim}

    @property
    def metadata(self) -> Metadata:
        """What a saved file says about itself, the levels included."""
        return replace(super().metadata, levels=self.levels, feasible_class=0)

    def __call__(self, X: ArrayLike, context: ArrayLike | None = None) -> np.ndarray:
        """Evaluate g.

        Args:
            X, context: As for `contains`.

        Returns:
            A value per row.

        Raises:
            Error: If `X` or `context` does not suit the network.
        """
        return self._evaluate(X, context).max(axis=1)

    def contains(self, X: ArrayLike, level: float | str = 0, context: ArrayLike | None = None) -> np.ndarray:
        """Test points against the set.

        Args:
            X: One point, or a row per point. Labels are matched to the inputs' names.
            level: A number, "inner" or "outer".
            context: One for all rows or one per row, if the set has a context. Labels are matched too.

        Returns:
            For each row, whether it is in the box and g <= level.

        Raises:
            Error: If there is no such level, or `X` or `context` does not suit the network.
        """
        level, points = self.metadata.level(level), self._points(X)
        return (self(points, context) <= level) & _within(points, self.lower, self.upper)

    def __repr__(self) -> str:
        kind = f"union of {len(self.module.parts)} sets" if isinstance(self.module, Union) else "set"
        return f"{self._describe(kind)}\n{self.report}"

    def _state(self) -> dict[str, Any]:
        state = super()._state()
        state["fields"] |= {"units": self.units, "labels": self.labels}
        return state | {"results": asdict(self.report)}

    def _with_results(self, results: dict[str, Any]) -> Self:
        claims: dict[str, Any] = {key: results[key] and Level(**results[key]) for key in ("inner", "outer")}
        self.report = SetReport(**results | claims)
        return self

    def _write(self, graph: Graph) -> dict[str, tuple[str, int]]:
        g, width = super()._write(graph)["y"]
        if width > 1:
            g = graph.node("ReduceMax", g, graph.node("Cast", [1], to=TensorProto.INT64))
        return {"g": (g, 1)}


def fit_set(
    X: ArrayLike,
    feasible: ArrayLike | None = None,
    *,
    violation: ArrayLike | None = None,
    objective: Objective | None = None,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    context: ArrayLike | None = None,
    parts: int = 1,
    convex: bool = True,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    names: Sequence[str] | None = None,
    error_rate: float = 1e-3,
    confidence: float = 0.99,
    holdout: float = 0.2,
    hidden: Sequence[int] | None = None,
    activation: str | None = None,
    steps: int | None = None,
    epochs: float | None = None,
    batch_size: int = 256,
    rate: float | None = None,
    start: Any = None,
    seed: int = 0,
    device: str = "cpu",
) -> LearnedSet:
    """Learn a convex set that holds the feasible rows of `X` and not the others.

    Args:
        X: One row per sample, in any units: an array, a data frame or a dict of columns.
        feasible: True or False for each row. It may be left out where `violation` is given.
        violation: By how much each row fails: negative where feasible, infinite where unknown.
            g and the levels are then in its units. With one column per constraint, each is learned and
            g is the largest.
        objective: Each row's cost, or a function from `X` to that. The set is then most exact
            near the cheapest feasible rows.
        weights: How much each row counts in training.
        groups: A number for each row. Rows with the same number are not independent, as those of one
            run are not. Like copies of a row, they are held out together and count once in a claim.
        context: One row per sample of what the set depends on but the model does not decide.
        parts: Fit a union of this many convex sets.
        convex: False fits a general ReLU classifier.
        lower, upper: The box that was sampled; by default, the range of `X`.
        names: The inputs' names; by default, the columns of a data frame.
        error_rate, confidence: What the inner and outer levels are to claim.
        holdout: The share of rows kept from training: a quarter of them to stop it early, and
            the rest for the test error and the levels.
        hidden, steps, epochs, batch_size, rate: The layers' widths, the length of training (in
            steps or in epochs), and its peak learning rate. The defaults follow the data's size.
        activation: "relu" by default, which embeds as an LP. "softplus" and "celu" give a smooth set.
        start: An earlier result, loaded or as a path, to go on from. It sets the network's shape.
        seed: For the split, the first weights and the batches.
        device: Where torch trains.

    Returns:
        The set, which any block takes as `network=`. Print it for its errors and levels.

    Raises:
        Error: If the data or a setting is unusable, or training diverges.
    """
    if not (0 < error_rate < 1 and 0 < confidence < 1):
        raise Error(f"error_rate and confidence must lie between 0 and 1, not {error_rate} and {confidence}.")
    require_same_row_order(X, feasible=feasible, violation=violation, objective=objective, groups=groups)
    data = Dataset.of(X, context, weights, lower, upper, names)
    labels = Labels.of(feasible, violation, data.weights)
    share = data.weights if objective is None else data.weights * labels.nearness(objective, data.X)
    start = None if start is None else LearnedSet.load(start)
    data, earlier = LearnedSet._aligned(data, start)
    split = Split.of(data, labels.feasible, holdout, seed, earlier, groups)
    rows, n_outputs = split.training, max(1, labels.violation.shape[1])
    units = start.units if start and len(start.units) == labels.violation.shape[1] else labels.units(rows)

    def trained(split: Split, schedule: Schedule) -> tuple[LearnedSet, np.ndarray]:
        """The set from the training rows of a split, and its g on all rows."""
        if start is None:
            shape = hidden, n_outputs, parts, convex, seed, activation
            module, scaling = _untrained(data, labels, units, split.training, *shape)
        else:
            module, scaling = start._resume(data, n_outputs, activation)
        fields = data.lower, data.upper, data.names, data.context_names, split, units
        result = LearnedSet(module, scaling, labels.gains(units), np.zeros(1), *fields)
        return result, _train(result, data, labels, share, schedule)

    schedule = Schedule(steps, epochs, batch_size, rate, seed, device)
    result, g = trained(split, schedule)
    module, scaling = result.module, result.scaling
    is_convex = None
    if module.convex and labels.feasible[rows].any():
        scaled = None if module.n_context else scaling(data.X[rows], data.context[rows])[0]
        is_convex = looks_convex(scaled, g[rows], labels.feasible[rows], share[rows])
    # A box taken from the data cuts off some new points, as the other rows' box does test rows.
    others = data.X[split.untested]
    in_box = _within(
        data.X,
        others.min(axis=0) if lower is None else data.lower,
        others.max(axis=0) if upper is None else data.upper,
    )
    result.report = _assess(g, labels.feasible, in_box, split, error_rate, confidence, is_convex)

    keys = data.keys(groups)
    if len(split.test) and len(np.unique(keys[data.weights > 0])) < FEW_ROWS:
        # Each training row is predicted by a briefly trained set that has not seen it.
        fold, unseen = (keys >> np.uint64(8)) % np.uint64(FOLDS), np.ones(len(g), bool)
        brief = replace(schedule, steps=min(result.history.steps[-1], FOLD_STEPS), epochs=None)
        for number in range(FOLDS):
            left_out, kept = rows[fold[rows] == number], rows[fold[rows] != number]
            if labels.core(kept, 1).sum() >= max(parts, 1) and len(left_out):
                g[left_out] = trained(replace(split, training=kept), brief)[1][left_out]
            else:
                unseen[left_out] = False
        unseen &= (data.weights > 0) & ~np.isin(
            keys >> np.uint64(32), [] if earlier is None else earlier.seen
        )
        truth = (labels.violation * result.gain / units).max(axis=1)[unseen] if len(units) else None
        inner, outer = margins(g[unseen], labels.feasible[unseen], truth)
        result.report = _widened(result, inner, outer, g, labels.feasible, unseen)
    return result


def _untrained(
    data: Dataset, labels: Labels, units: np.ndarray, rows: np.ndarray, *shape: Any
) -> tuple[Module, Whitening]:
    """A network of the shape that `_around` takes, started near the labels of `rows`, and its scaling."""
    X, context, core = data.X[rows], data.context[rows], labels.core(rows, 10 * data.X.shape[1])
    scaling = Whitening.of(X, context, core)
    module = _around(scaling(X[core], context[core])[0], context.shape[1], *shape)
    if (
        isinstance(module, ICNN)
        and module.convex
        and labels.known[rows].any(axis=0).sum() == module.n_outputs
    ):
        wanted = labels.scaled(units)[rows]
        module.regress(*scaling(X, context), wanted, labels.known[rows] / (1 + wanted**2))
    return module, scaling


def _train(
    result: LearnedSet, data: Dataset, labels: Labels, share: np.ndarray, schedule: Schedule
) -> np.ndarray:
    """Train a set in place, and return its g on all rows."""
    rows, units = result.split.training, result.units
    result._fit(
        data,
        set_loss,
        labels.targets(units),
        labels.balanced(share),
        schedule,
        sparsity=0.0 if len(units) else SPARSITY / (len(rows) + 1000),
        cap=np.inf if len(units) else 1.0,
    )
    g = result._outputs(data.X, data.context).max(axis=1)
    if not len(units):  # balancing the classes moved the boundary
        result.offset -= best_threshold(g[rows], labels.feasible[rows], share[rows])
        g += result.offset
    return g


def _widened(
    result: LearnedSet, inner: float, outer: float, g: np.ndarray, feasible: np.ndarray, unseen: np.ndarray
) -> SetReport:
    """The report with the levels and the error that cross-validation gave. `g` is out of fold."""
    report, test = result.report, result.split.test
    claim, good = widened(report.inner, inner), test[feasible[test]]
    return replace(
        report,
        inner=claim,
        outer=widened(report.outer, outer),
        inner_holds=float((g[good] <= claim.value).mean()) if claim and len(good) else None,
        folded_error=float(((g <= 0) != feasible)[unseen].mean()),
    )


def _around(
    z: np.ndarray,
    n_context: int,
    hidden: Sequence[int] | None,
    n_outputs: int,
    parts: int,
    convex: bool,
    seed: int,
    activation: str | None,
) -> Module:
    """A new network whose parts start as balls around clusters of the points `z`."""
    if not isinstance(parts, int | np.integer) or not 1 <= parts <= len(z):
        raise Error(f"parts must be a whole number from 1 to the {len(z)} feasible rows, not {parts!r}.")
    if parts > 1 and n_outputs > 1:
        raise Error("A union learns one violation per row. Give the largest of the columns.")
    cluster = vq(z, kmeans(z, parts, iter=5, seed=seed)[0])[0] if parts > 1 else np.zeros(len(z))
    networks = [
        make_network(z[cluster == label], n_context, hidden, n_outputs, convex, seed + 2 * index, activation)
        for index, label in enumerate(np.unique(cluster))
    ]
    return Union(networks) if len(networks) > 1 else networks[0]


def _assess(
    g: np.ndarray,
    feasible: np.ndarray,
    in_box: np.ndarray,
    split: Split,
    rate: float,
    confidence: float,
    is_convex: bool | None,
) -> SetReport:
    """The errors, and the levels from the test rows. `in_box` is false for rows that the box cuts off."""
    wrong, test = (g <= 0) != feasible, split.test
    good, bad = test[feasible[test]], test[~feasible[test]]
    inner = inner_level(g[bad], rate, confidence)
    return SetReport(
        rows=len(g),
        feasible=int(feasible.sum()),
        tested=len(test),
        training_error=float(wrong[split.training].mean()),
        test_error=float(wrong[test].mean()) if len(test) else None,
        inner=inner,
        outer=outer_level(np.where(in_box[good], g[good], np.inf), rate, confidence),
        inner_holds=float((g[good] <= inner.value).mean()) if inner and len(good) else None,
        looks_convex=is_convex,
    )


def _within(points: np.ndarray, lower: np.ndarray | float, upper: np.ndarray | float) -> np.ndarray:
    return np.asarray(((points >= lower) & (points <= upper)).all(axis=1))
