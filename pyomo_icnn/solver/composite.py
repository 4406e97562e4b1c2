"""A problem with all its networks joined into one, and their results substituted out."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ..formulation import Rows
from ..network import Affine, Array, Builder
from .problem import Problem


class Composite:
    """Minimise F[0] subject to F[1:] <= 0 and the `static` rows, over `u` in a box.

    `F(u) = network(u[:n]) + linear @ u`. The entries of `u` are the problem's `columns`: first the n that
    feed a network, then the others that are neither fixed nor substituted.
    """

    def __init__(self, problem: Problem, lower: Array, upper: Array) -> None:
        host, exact = problem.host, problem.exact
        used = [i for i in problem.in_order() if np.any(problem.binding[i])]
        free = (lower < upper) & ~exact
        fed = np.concatenate([np.zeros(0, int), *(problem.uses[i].inputs.weight.indices for i in used)])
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
        for index in used:
            use, sides = problem.uses[index], problem.binding[index]
            logits.append(builder.embed(use.network, use.inputs.of(values)))
            spread = Affine.columns(use.results).scaled(exact[use.results]).matrix(problem.width).T
            values = values + logits[-1].mapped(spread)
            end = problem.width + sum(map(len, logits))
            gaps = Affine.columns(use.results) - Affine.columns(np.arange(end - len(use.results), end))
            ends = np.where(sides.lower, 0, -np.inf), np.where(sides.upper, 0, np.inf)
            relations.append(Rows.between(ends[0], gaps, ends[1])[~exact[use.results]])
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
