"""A problem with all its networks joined into one, and their results substituted out."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...backends import Rows
from ...network import Affine, Array, Builder
from ..problem import HostProblem

HOST_INTEGERS = 12  # HiGHS branches better on a host with more
DENSE_ENTRIES = 2_000_000  # in the rows of a pattern's LP


def free_inputs(problem: HostProblem, lower: Array, upper: Array) -> int:
    """How many inputs the composite would have over a box, or 0 if the problem does not suit one.

    It must be small and piecewise linear, with few integers and with bounds on the networks' inputs.
    """
    if not all(group.network.is_piecewise_linear for group in problem.binding):
        return 0
    host = problem.host
    size = sum(len(group) * (group.network.n_units + group.network.n_logits) for group in problem.groups)
    too_large = (size + len(host.rows)) * problem.width > DENSE_ENTRIES
    if (
        too_large
        or (host.integer & (lower < upper)).sum() > HOST_INTEGERS
        or (host.integer & problem.exact).any()
    ):
        return 0
    fed = np.unique(_fed_columns(problem))
    widths = (upper - lower)[fed[~problem.exact[fed]]]
    return int((widths > 0).sum()) if np.isfinite(widths).all() else 0


def _fed_columns(problem: HostProblem) -> Array:
    return np.concatenate([np.zeros(0, int), *(group.inputs.weight.indices for group in problem.binding)])


class Composite:
    """Minimise F[0] subject to F[1:] <= 0 and the `static` rows, over `u` in a box.

    `F(u) = network(u[:n]) + linear @ u`. The entries of `u` are the problem's `columns`: first the n that
    feed a network, then the others that are neither fixed nor substituted.
    """

    def __init__(self, problem: HostProblem, lower: Array, upper: Array) -> None:
        host, exact = problem.host, problem.exact
        free = (lower < upper) & ~exact
        fed = _fed_columns(problem)
        feeds = np.isin(np.arange(problem.width), fed)
        linked = np.array(list(dict.fromkeys(fed[free[fed]].tolist())), dtype=int)
        self.columns = np.append(linked, np.flatnonzero(free & ~feeds))
        self.lower, self.upper = lower[self.columns], upper[self.columns]
        self.integer = host.integer[self.columns]
        self.base = np.where(free | exact, 0.0, lower)
        position = np.zeros(problem.width, int)
        position[self.columns] = np.arange(len(self.columns))

        def placed(mask: Array) -> Affine:
            return (
                Affine.columns(np.arange(problem.width))
                .scaled(mask)
                .renumbered(position, len(self.columns) + 1)
            )

        builder = Builder(int((free & feeds).sum()))
        values = placed(free & feeds).shifted(self.base)  # each column, in the builder's terms
        relations = []  # over the problem's columns, followed by all logits
        logits = []
        for copy in (copy for group in problem.binding for copy in group):
            sides, results = copy.sides, copy.results[0]
            logits.append(builder.embed(copy.network, copy.inputs.of(values)))
            spread = Affine.columns(results).scaled(exact[results]).matrix(problem.width).T
            values = values + logits[-1].mapped(spread)
            end = problem.width + sum(map(len, logits))
            gaps = Affine.columns(results) - Affine.columns(np.arange(end - len(results), end))
            ends = np.where(sides.lower, 0, -np.inf), np.where(sides.upper, 0, np.inf)
            relations.append(Rows.between(ends[0], gaps, ends[1])[~exact[results]])
        touches = host.rows.body.row_max(exact[host.rows.body.weight.indices])
        limits = Rows(Affine.columns(np.arange(problem.width)), host.lower, host.upper)[exact]
        body, ceiling = Rows.stack([host.rows[touches], limits, *relations]).at_most()
        functions = Affine.stack([problem.objective, body.shifted(-ceiling)])
        self.network = builder.finish(functions.of(Affine.stack([values, *logits])))
        nothing = Affine.constant(np.zeros(sum(map(len, logits))))
        self._linear = functions.of(Affine.stack([placed(free & ~feeds), nothing]))
        static = host.rows[~touches]
        self.static = replace(static, body=static.body.of(placed(free).shifted(self.base)))

    @property
    def n(self) -> int:
        return self.network.n_inputs

    @cached_property
    def linear(self) -> Array:
        return self._linear.matrix(len(self.columns)).toarray()

    @cached_property
    def dense_static(self) -> tuple[Array, Array]:
        """The static rows as `slopes @ u + constants <= 0`."""
        body, ceiling = self.static.at_most()
        return body.matrix(len(self.columns)).toarray(), body.bias - ceiling

    def __call__(self, U: Array) -> Array:
        """F at each row of `U`."""
        return self.network.logits(U[:, : self.n]) + U @ self.linear.T

    def point(self, u: Array) -> Array:
        """The problem's columns, before they are settled."""
        point = self.base.copy()
        point[self.columns] = u
        return point
