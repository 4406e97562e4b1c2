"""Eliminating the columns that equalities define, so that a search sees only the degrees of freedom.

A *relation* is an equality row, or a copy of a network. If a column occurs in just one relation and can be
solved from it, that relation can be computed last, and is set aside. That frees other columns, and so on,
from the end of a flowsheet to its start. Where nothing is free, a product may be solved for one of its
factors; failing that, a row is *torn*: it stays a constraint, as that of a recycle loop does.

Each defined column becomes the result of a copy, of the identity or of a quotient. So the reduced problem
has the columns of the original, and `settled` computes the defined ones from the rest.
"""

import heapq
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np

from ...network import Affine, Array, Builder, Network, Node, Sides
from ...network.operations import Product
from ..problem import Group, HostProblem

LEAST_PIVOT = 1e-12  # relative to the largest coefficient of a row


def eliminate(problem: HostProblem, lower: Array, upper: Array, only: Array | bool = True) -> HostProblem:
    """The same problem on a box, with as many columns as may be defined by the others, or `only` some."""
    rows = problem.host.rows
    equalities = np.flatnonzero(rows.lower == rows.upper)
    if not len(equalities):
        return problem
    peeling = _Peeling(problem, equalities, (lower, upper), only)
    peeling.peel()
    if not peeling.defining:
        return problem

    groups = []
    for index, group in enumerate(problem.groups):
        kept = [copy for copy in range(len(group)) if (index, copy) not in peeling.inverted]
        groups += [group[np.array(kept)]] if kept else []
    groups += peeling.inverted.values()

    # From pivot * x + rest = side follows x = (side - rest) / pivot.
    used, columns, pivots = map(np.array, zip(*peeling.defining, strict=True))
    residuals = rows.body[used].shifted(-rows.lower[used])
    values = (residuals - Affine.columns(columns).scaled(pivots)).scaled(-1 / pivots)
    groups.append(Group(_identity(), Sides.of("==", 1), values, columns[:, None], is_term=True))
    host = replace(problem.host, rows=rows[np.setdiff1d(np.arange(len(rows)), used)])
    return replace(problem, host=host, groups=tuple(groups))


class _Peeling:
    """The relations that have not been set aside. A row is known by its number, a copy by a pair of them.

    Attributes:
        defining: For each row that defines a column: its number, the column, and the column's coefficient.
        inverted: For each copy of a product that defines a factor's column: the quotient in its place.
    """

    def __init__(
        self, problem: HostProblem, equalities: Array, box: tuple[Array, Array], only: Array | bool
    ) -> None:
        self.problem, self.box, host = problem, box, problem.host
        self.defining: list[tuple[int, int, float]] = []
        self.inverted: dict[tuple[int, int], Group] = {}
        self.solvable = ((box[0] < box[1]) & ~host.integer & ~problem.is_result & only).tolist()
        self.widths = (host.upper - host.lower).tolist()
        self.rows = dict(zip(equalities.tolist(), _entries(host.rows.body[equalities]), strict=True))
        self.copies: dict[tuple[int, int], tuple[list[int], set[int]]] = {}  # the results, and all columns
        for index, group in enumerate(problem.groups):
            inputs, n = _entries(group.inputs), group.network.n_inputs
            for copy, results in enumerate(group.results.tolist()):
                self.copies[index, copy] = results, set(results).union(*inputs[copy * n : copy * n + n])
        self.relations: list[set[int | tuple[int, int]]] = [set() for _ in range(problem.width)]
        for row, entries in self.rows.items():
            for column in entries:
                self.relations[column].add(row)
        for key, (_, columns) in self.copies.items():
            for column in columns:
                self.relations[column].add(key)
        self.factors: list[tuple[float, int]] = []  # a heap of the free columns that feed a copy
        self.free: list[tuple[int, float, int]] = []  # a heap of the columns that are in one relation
        for column in range(problem.width):
            self._notice(column)

    def peel(self) -> None:
        """Set relations aside until no row is left."""
        to_tear = iter(sorted(self.rows, key=self._reluctance))
        while self.rows:
            if self.free:
                self._solve_for(heapq.heappop(self.free)[-1])
            elif self.factors:
                self._invert(heapq.heappop(self.factors)[1])
            elif (row := next(to_tear)) in self.rows:
                self._remove(row)

    def _notice(self, column: int) -> None:
        """Results come first, and then the widest columns, so that those with bounds remain to branch on."""
        if len(self.relations[column]) == 1:
            heapq.heappush(self.free, (self.solvable[column], -self.widths[column], column))

    def _remove(self, key: int | tuple[int, int]) -> None:
        for column in self.rows.pop(key) if isinstance(key, int) else self.copies.pop(key)[1]:
            self.relations[column].remove(key)
            self._notice(column)

    def _solve_for(self, column: int) -> None:
        for key in list(self.relations[column]):
            if not isinstance(key, int):
                if all(len(self.relations[result]) == 1 for result in self.copies[key][0]):
                    self._remove(key)
                elif self.solvable[column]:
                    heapq.heappush(self.factors, (-self.widths[column], column))
            elif self.solvable[column]:
                pivot = self.rows[key][column]
                if abs(pivot) >= LEAST_PIVOT * max(map(abs, self.rows[key].values())):
                    self.defining.append((key, column, pivot))
                    self._remove(key)

    def _reluctance(self, row: int) -> tuple[bool, int]:
        """Tear a row that holds a result, as that frees a copy, and one that could define little."""
        columns = self.rows[row]
        return not self.problem.is_result[list(columns)].any(), sum(self.solvable[c] for c in columns)

    def _invert(self, column: int) -> None:
        """Solve `result = gain * (pivot * x + rest) * divisor + offset` for a column x, if it is in such."""
        key = next(iter(self.relations[column]), None)
        if not isinstance(key, tuple):
            return
        group, result = self.problem.groups[key[0]], self.copies[key][0][0]
        network, (lower, upper) = group.network, self.box
        if not group.is_term or [type(layer.operation) for layer in network.layers] != [Product]:
            return
        factors = network.layers[0].pre_activation.of(group[np.array(key[1:])].inputs)
        pivots = [entries.get(column, 0.0) for entries in _entries(factors)]
        own = int(not pivots[0])
        factor, divisor = factors[np.array([own])], factors[np.array([1 - own])]
        low, high = divisor.interval(lower, upper)
        # Where the divisor is 0 the quotient says nothing, so that is only for a column with no bounds.
        if all(pivots) or (low[0] <= 0 <= high[0] and np.isfinite(upper[column] - lower[column])):
            return
        pivot, (gain,) = pivots[own], network.output.weight.data
        dividend = Affine.columns([result]).shifted(-network.output.bias).scaled(1 / (gain * pivot))
        rest = factor - Affine.columns([column]).scaled(pivot)
        inputs = Affine.stack([dividend, divisor, rest.scaled(-1 / pivot)])
        self.inverted[key] = Group(_quotient(), group.sides, inputs, np.array([[column]]), is_term=True)
        self.solvable[result] = True
        self._remove(key)


def _entries(rows: Affine) -> list[dict[int, float]]:
    """Each row's coefficients, by column."""
    pairs = list(zip(rows.weight.indices.tolist(), rows.weight.data.tolist(), strict=True))
    starts = rows.weight.indptr.tolist()
    return [dict(pairs[start:stop]) for start, stop in pairwise(starts)]


@cache
def _identity() -> Network:
    builder = Builder(1)
    return builder.finish(builder.inputs)


@cache
def _quotient() -> Network:
    """`x[0] / x[1] + x[2]`."""
    builder, node = Builder(3), Node("quotient")
    dividend, divisor, rest = (builder.inputs[np.array([index])] for index in range(3))
    return builder.finish(builder.product(dividend, builder.power(divisor, -1, node), node) + rest)
