"""Finding the order of time in a problem: which copies, columns and rows belong to which period.

Any such assignment gives valid bounds. A good one leaves few columns that one period hands to the next.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from ...network import Affine, Array
from ..problem import Group, HostProblem

FIXED = 1e-10  # a scaled column with a range under this is a constant
MIN_PERIODS = 3
MAX_LAG = 3  # periods that a row may look back; one that reaches further joins the whole chain
SHARED = 4  # a column in the rows of more periods than this is part of the state
MAX_LINK = 40  # columns in an equation that passes a state on
MAX_HOPS = 3  # equations between a result and the input that it sets
UNDATED = -1


@dataclass(frozen=True, eq=False)
class Timeline:
    """Periods are numbered from 0.

    Attributes:
        copies: Those of each period. None of them depends on another of the same period.
        first, last: Per column, the periods between which it is in use; `UNDATED` for a constant.
        rows: The period of each of the host's rows; `UNDATED` for one that joins distant periods.
    """

    copies: list[list[Group]]
    first: Array
    last: Array
    rows: Array

    def state(self, period: int) -> Array:
        """The columns that earlier periods hand to this one."""
        return np.flatnonzero((self.first < period) & (self.last >= period))


def timeline_of(problem: HostProblem, lower: Array, upper: Array) -> Timeline | None:
    """The periods of a problem over a box, or None unless most of its copies follow others."""
    rows, free = problem.host.rows, (upper - lower > FIXED) | problem.is_result
    entries = _pattern(rows.body, free)
    links = entries[np.flatnonzero((rows.lower == rows.upper) & (np.diff(entries.indptr) <= MAX_LINK))]
    inputs = vstack([_per_copy(group.inputs, len(group), free) for group in problem.groups], "csr")
    results = vstack(
        [_per_copy(Affine.columns(group.results.ravel()), len(group), free) for group in problem.groups],
        "csr",
    )
    waiting = _waiting(links, inputs, results)
    feeds = np.diff(waiting.indptr) > 0
    if not (feeds & (waiting.sum(axis=0) > 0)).any():  # no three copies in a row
        return None
    order = _Order(links, inputs, results, ~free)
    order.place(waiting, feeds)
    if len(order.periods) < MIN_PERIODS or 2 * order.followers < len(order.periods):
        return None
    first = _with_other_columns_dated(entries, order.dates, free, len(order.periods))
    for copy in order.unplaced:
        period = first[_of(inputs, copy)].max(initial=0)
        order.periods[period].append(copy)
        first[_of(results, copy)] = period
    is_bounded = np.isfinite(upper - lower) | problem.is_result | (links.sum(axis=0) > 0)
    dates, last, (row, column) = _row_dates(entries, first, is_bounded), first.copy(), entries.nonzero()
    np.maximum.at(last, column, dates[row])
    for period, members in enumerate(order.periods):
        fed = np.concatenate([_of(inputs, copy) for copy in members])
        last[fed] = np.maximum(last[fed], period)
    copies = [copy for group in problem.groups for copy in group]
    return Timeline([[copies[index] for index in members] for members in order.periods], first, last, dates)


class _Order:
    """Places one copy after another, and follows what the equations then determine.

    Copies that feed others set the periods. The rest, such as costs, go where their inputs are first known.

    Attributes:
        periods: The numbers of the copies in each.
        unplaced: The copies that feed no other, and of whose inputs none becomes known.
        dates: The period in which each column becomes known, if it does.
        followers: How many periods have an input that depends on a result.
    """

    def __init__(self, links: csr_array, inputs: csr_array, results: csr_array, constant: Array) -> None:
        self._links, self._links_of, self._takers = links, links.T.tocsr(), inputs.T.tocsr()
        self._inputs, self._results = inputs, results
        self._is_result, self._known = results.sum(axis=0) > 0, constant.copy()
        self._unknown_in_link, self._unknown_inputs = np.diff(links.indptr), np.diff(inputs.indptr)
        self._latest_input, self._step = np.zeros(inputs.shape[0]), 0
        self._source = np.full(len(constant), UNDATED)  # the last period on whose results a column depends
        self.periods: list[list[int]] = []
        self.unplaced: list[int] = []
        self.dates, self.followers = np.full(len(constant), UNDATED), 0

    def place(self, waiting: csr_array, feeds: Array) -> None:
        """Place all copies, given which wait for each, and whether any does."""
        self._place_feeders(feeds, waiting, _marks(self._results @ self._inputs.T))
        for copy in sorted(np.flatnonzero(~feeds).tolist(), key=self._earliest, reverse=True):
            if (period := self._earliest(copy)) == UNDATED:
                self.unplaced.append(copy)
            else:
                self._place(copy, period)

    def _place_feeders(self, feeds: Array, waiting: csr_array, direct: csr_array) -> None:
        """Waiting is overruled in a circle, but never for a result that is an input `direct`ly."""
        never, shared = len(feeds) + 1, set[int]()
        waits = np.where(feeds, waiting.sum(axis=0) + never * direct.sum(axis=0), np.inf)
        for _ in range(feeds.sum()):
            # Of the copies that wait least, take that whose input came last, then that with fewest choices.
            ready = np.flatnonzero(waits == waits.min())
            ready = ready[self._latest_input[ready] == self._latest_input[ready].max()]
            copy = int(ready[self._unknown_inputs[ready].argmin()])
            fed = _of(self._inputs, copy).tolist()
            if self._earliest(copy) == len(self.periods) or shared.isdisjoint(fed):
                self._place(copy, len(self.periods))
                shared = set()
            else:
                self._place(copy, len(self.periods) - 1)
            shared.update(fed)
            waits[copy] = np.inf
            waits[_of(waiting, copy)] -= 1
            waits[_of(direct, copy)] -= never

    def _earliest(self, copy: int) -> int:
        """The first period that has all the known inputs of a copy before its own results."""
        fed = _of(self._inputs, copy)
        after = np.where(self._source[fed] == UNDATED, UNDATED, self._source[fed] + 1)
        return int(np.maximum(self.dates[fed], after).max(initial=UNDATED))

    def _place(self, copy: int, period: int) -> None:
        fed = _of(self._inputs, copy)
        if period == len(self.periods):
            self.periods.append([])
            self.followers += bool((self._source[fed] != UNDATED).any())
        self.periods[period].append(copy)
        self._step += 1
        self._learn(fed, period, UNDATED)
        self._learn(_of(self._results, copy), period, period)

    def _learn(self, columns: Array, period: int, source: int) -> None:
        """Date the columns, and each other one that is then the only unknown of an equation."""
        pending = [(column, period, source) for column in columns.tolist()]
        while pending:
            column, period, source = pending.pop()
            if self._known[column]:
                continue
            self._known[column], self.dates[column], self._source[column] = True, period, source
            takers, links = _of(self._takers, column), _of(self._links_of, column)
            self._unknown_inputs[takers] -= 1
            self._latest_input[takers] = self._step
            self._unknown_in_link[links] -= 1
            for link in links[self._unknown_in_link[links] == 1]:
                members = _of(self._links, link)
                (unknown,) = members[~self._known[members]]
                if not self._is_result[unknown]:
                    pending.append((unknown, self.dates[members].max(), self._source[members].max()))


def _waiting(links: csr_array, inputs: csr_array, results: csr_array) -> csr_array:
    """Per copy, those that wait for it: they take a column that is tied to its results, and not its input."""
    tied = _marks(results + results @ links.T @ links)
    onward = diags_array((inputs.sum(axis=0) == 0) * 1.0)  # a tie ends at any copy's input
    for _ in range(MAX_HOPS - 1):
        tied = _marks(tied + tied @ onward @ links.T @ links)
    return _marks((tied - tied * inputs) @ inputs.T)


def _row_dates(entries: csr_array, first: Array, is_bounded: Array) -> Array:
    """The period of each row's last column, unless the others cannot or should not be handed on to there.

    A column in the rows of many periods, as a capacity is, is handed on however far.
    """
    (row, column), dates = entries.nonzero(), np.zeros(entries.shape[0], int)
    np.maximum.at(dates, row, first[column])
    lag = dates[row] - first[column]
    is_shared = np.bincount(np.unique([column, lag], axis=1)[0], minlength=len(first)) > SHARED
    dates[row[np.where(is_bounded[column], (lag > MAX_LAG) & ~is_shared[column], lag > 0)]] = UNDATED
    return dates


def _with_other_columns_dated(entries: csr_array, dates: Array, free: Array, count: int) -> Array:
    """Date each remaining column by the first row that it is in, and a row by its last dated column."""
    dates, (row, column) = dates.copy(), entries.nonzero()
    while True:
        of_rows, found = np.full(entries.shape[0], UNDATED), np.full(len(dates), count)
        np.maximum.at(of_rows, row, dates[column])
        usable = (of_rows[row] != UNDATED) & (dates[column] == UNDATED)
        if not usable.any():
            return np.where(free & (dates == UNDATED), count - 1, dates)
        np.minimum.at(found, column[usable], of_rows[row[usable]])
        dates[found < count] = found[found < count]


def _pattern(rows: Affine, free: Array) -> csr_array:
    """Ones where a row has a free column."""
    return _marks(abs(rows.matrix(len(free))) @ diags_array(free.astype(float)))


def _per_copy(rows: Affine, count: int, free: Array) -> csr_array:
    """Ones where a copy has a free column, from the rows of one copy after another."""
    sums = Affine.indexed(np.ones((count, len(rows) // count)), np.arange(len(rows)).reshape(count, -1))
    return _marks(sums.matrix(len(rows)) @ _pattern(rows, free))


def _marks(matrix: csr_array) -> csr_array:
    return csr_array(matrix > 0, dtype=float)


def _of(matrix: csr_array, row: int) -> Array:
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]
