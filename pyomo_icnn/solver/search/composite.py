"""A problem with all its networks joined into one, and their results substituted out."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ...backends import Rows
from ...network import Affine, Array, Builder, Layer, Network
from ..problem import HostProblem
from ..run import Run

HOST_INTEGERS = 12  # a MIP solver branches better on a host with more
DENSE_ENTRIES = 2_000_000  # in the rows of a pattern's LP


def is_small(problem: HostProblem, lower: Array, upper: Array) -> bool:
    """Whether a problem has few enough rows, units and integers for a composite."""
    host = problem.host
    size = sum(len(group) * (group.network.n_units + group.network.n_logits) for group in problem.groups)
    return bool(
        (size + len(host.rows)) * problem.width <= DENSE_ENTRIES
        and (host.integer & (lower < upper)).sum() <= HOST_INTEGERS
        and not (host.integer & problem.exact).any()
    )


def bounded_inputs(problem: HostProblem, lower: Array, upper: Array) -> int:
    """How many inputs the composite has over a box, or 0 if one of them lacks a bound."""
    fed = np.unique(_fed_columns(problem))
    widths = (upper - lower)[fed[~problem.exact[fed]]]
    return int((widths > 0).sum()) if np.isfinite(widths).all() else 0


def free_inputs(problem: HostProblem, lower: Array, upper: Array) -> int:
    """The same for a small piecewise-linear problem, and 0 for any other."""
    suits = all(group.network.is_piecewise_linear for group in problem.binding)
    return bounded_inputs(problem, lower, upper) if suits and is_small(problem, lower, upper) else 0


def _fed_columns(problem: HostProblem) -> Array:
    """The columns on which some unit depends, directly or through copies that have no units."""
    fed = np.zeros(problem.width, bool)
    parts = [np.zeros(0, int)]
    for group in reversed(problem.binding):
        matters = np.asarray(fed[group.results].any(axis=1) | bool(group.network.layers))
        parts.append(group.inputs.weight.indices[matters[group.entry_copies]])
        fed[parts[-1]] = True
    return np.concatenate(parts[::-1])


class Composite:
    """Minimise F[0] subject to F[1:] <= 0 and the `static` rows, over `u` in a box.

    `F(u) = network(u[:n]) + linear @ u`. The entries of `u` are the problem's `columns`: first the n that
    feed a unit, then the others that are neither fixed nor substituted.

    Attributes:
        equalities, inequalities: Places among F followed by `dense_static`. An equality is two opposite rows
            there, of which only the first is listed.
    """

    def __init__(self, problem: HostProblem, lower: Array, upper: Array) -> None:
        self.problem, host, exact = problem, problem.host, problem.exact
        free, fed = (lower < upper) & ~exact, _fed_columns(problem)
        feeds = np.isin(np.arange(problem.width), fed)
        inputs = np.array(list(dict.fromkeys(fed[free[fed]].tolist())), dtype=int)
        self.columns = np.append(inputs, np.flatnonzero(free & ~feeds))
        self.lower, self.upper = lower[self.columns], upper[self.columns]
        self.integer = host.integer[self.columns]
        self.base = np.where(free | exact, 0.0, lower)

        # Each column as a function of u and of the units. The other entries of u pass for units meanwhile.
        n, width = len(inputs), len(self.columns)
        builder, place = Builder(n), np.full(problem.width, -1)
        place[self.columns] = np.arange(width)
        builder.n_values = width
        of_u = Affine.columns(place.clip(0)).scaled(free).shifted(self.base)
        # The stack holds the columns and then all logits. A column that is substituted points to its logit.
        stack, source, relations = of_u, np.arange(problem.width), []
        for group in problem.binding:
            results, copies = group.results.ravel(), side_by_side(group.network, len(group))
            logits, is_exact = len(stack) + np.arange(len(results)), exact[results]
            first_batch = len(builder.batches)
            found = builder.embed(copies, group.inputs.renumbered(source, len(stack)).of(stack))
            stack, source[results[is_exact]] = Affine.stack([stack, found]), logits[is_exact]
            if not is_exact.all():  # such a result stays a column, on one side of its logit
                at_least, at_most = (np.tile(side, len(group)) for side in group.sides)
                ends = np.where(at_least, 0.0, -np.inf), np.where(at_most, 0.0, np.inf)
                relations.append(Rows(Affine.columns(results) - Affine.columns(logits), *ends)[~is_exact])
            for layer, _ in () if group.is_term else builder.batches[first_batch:]:
                if np.isfinite(domain := layer.operation.domain).any():  # a term's is among the host's rows
                    arguments = Affine.columns(len(stack) + np.arange(len(layer)))
                    stack = Affine.stack([stack, layer.pre_activation])
                    relations.append(Rows.between(domain[0], arguments, domain[1]))

        # F holds the objective, the rows on substituted columns, those columns' bounds, and the relations.
        touches = host.rows.body.row_max(exact[host.rows.body.weight.indices])
        limited = np.flatnonzero(exact & np.isfinite([host.lower, host.upper]).any(axis=0))
        limits = Rows(Affine.columns(limited), host.lower[limited], host.upper[limited])
        rows = Rows.stack([host.rows[touches], limits, *relations])
        body, ceiling = rows.at_most()
        F = Affine.stack([problem.objective, body.shifted(-ceiling)])
        F = F.renumbered(np.append(source, np.arange(problem.width, len(stack))), len(stack)).of(stack)
        weight, is_linear = F.weight, (F.weight.indices >= n) & (F.weight.indices < width)
        self.linear = np.zeros((len(F), width))
        self.linear[F.entry_rows[is_linear], weight.indices[is_linear]] = weight.data[is_linear]
        if is_linear.any():
            F = Affine(
                csr_array((weight.data * ~is_linear, weight.indices, weight.indptr), weight.shape), F.bias
            )
            F.weight.eliminate_zeros()
        self.network = builder.finish(F)
        static = host.rows[~touches]
        self.static = replace(static, body=static.body.of(of_u))
        kinds = np.concatenate([[0], _kinds(rows), _kinds(static)])
        self.equalities, self.inequalities = np.flatnonzero(kinds == 2), np.flatnonzero(kinds == 1)

    @property
    def n(self) -> int:
        return self.network.n_inputs

    @cached_property
    def dense_static(self) -> tuple[Array, Array]:
        """The static rows as `slopes @ u + constants <= 0`."""
        body, ceiling = self.static.at_most()
        return body.matrix(len(self.columns)).toarray(), body.bias - ceiling

    def __call__(self, U: Array) -> Array:
        """F at each row of `U`."""
        return self.network.logits(U[:, : self.n]) + U @ self.linear.T

    def point(self, u: Array) -> Array:
        """The problem's columns. Those that equalities define are computed, but results may not be."""
        point = self.base.copy()
        point[self.columns] = u
        return self.problem.settled(point) if self.problem.has_terms else point

    def narrow(self, run: Run) -> None:
        """Bound the columns that have no bounds by the incumbent's value."""
        if run.incumbent is not None and np.isinf(self.upper - self.lower).any():
            run.narrow_box()
            self.lower, self.upper = (end[self.columns] for end in run.box)


def side_by_side(network: Network, count: int) -> Network:
    """Copies of a network as one, whose inputs, units and logits are those of one copy after another."""
    if count == 1:
        return network
    sizes, starts = np.diff(network.starts), network.starts[:-1]
    places = np.arange(network.n_values) + (count - 1) * starts.repeat(sizes)
    places = places + np.arange(count)[:, None] * sizes.repeat(sizes)

    def repeated(rows: Affine) -> Affine:
        weight = rows.weight
        ends = np.append(0, np.tile(np.diff(weight.indptr), count).cumsum())
        parts = np.tile(weight.data, count), places[:, weight.indices].ravel(), ends
        return Affine(csr_array(parts, shape=(count * len(rows), places.size)), np.tile(rows.bias, count))

    layers = []
    for layer in network.layers:
        units = np.tile(np.arange(len(layer)), count)
        layers.append(
            Layer(layer.operation[units], tuple(map(repeated, layer.arguments)), layer.origin[units])
        )
    return Network(count * network.n_inputs, tuple(layers), repeated(network.output), network.nodes)


def _kinds(rows: Rows) -> Array:
    """For each row of `rows.at_most()`: 1 for an inequality, 2 for an equality, and 0 for its opposite."""
    is_equal = rows.lower == rows.upper
    return np.append(1 + is_equal[np.isfinite(rows.upper)], 1 - is_equal[np.isfinite(rows.lower)])
