"""The search of a chain: points by beams, then LPs that narrow its tube, then shortest paths over boxes."""

from itertools import pairwise

import numpy as np

from ...network import Array
from ..run import Run
from ..search.trust_region import improve
from .beam import beam_search
from .graph import MoveGraph
from .moves import MoveBounds
from .period import Chain
from .prices import costs_at
from .tube import Tube

FIRST_WIDTH, WIDTH, MAX_BEAMS = 64, 512, 4  # states in a beam
MAX_SWEEPS, PROGRESS = 30, 0.75  # sweeps go on while each leaves at most this share of the gap
LP_UNITS = 200  # unstable ones in a period, past which LPs are too slow
MAX_ENTRIES, MAX_UNITS = 8, 2000  # of a period's states and actions, and of its network, for moves
HALVED, FEWEST_HALVED = 0.3, 16  # in a round: the share of the moves, and the fewest per period
FIRST_REVIEW = 1000  # moves per period; there is another whenever their number has doubled
STALLED = 0.85  # the share of the gap that two doublings may leave
FEW_UNSTABLE = 30  # in all periods together; HiGHS is quicker with these
NEAR = 0.25  # of one period's part of the gap: paths within this of the shortest count alike
MAX_BYTES = 1 << 29


class ChainSearch:
    """Each step improves the run's incumbent or its bound, and raises TimeoutError at its deadline."""

    def __init__(self, run: Run, chain: Chain) -> None:
        self.run, self.chain = run, chain

    @property
    def ceiling(self) -> float:
        """Only points above this are cut away, so the narrowed box keeps an optimal one."""
        value = self.run.primal_bound
        return min(self.run.limits.cutoff, value + 1e-6 * (1 + abs(value)))

    def find_points(self) -> None:
        """A narrow beam for a first point, then wide ones under the best point's prices while they help."""
        run = self.run
        self._beam(FIRST_WIDTH, spread=True)
        for _ in range(MAX_BEAMS):
            before = run.cutoff
            self._beam(WIDTH, spread=True)
            if run.is_over or not run.primal_bound < before:
                return

    def narrow(self, tube: Tube) -> None:
        """Sweep over the boxes while that closes much of the gap, and over the units when it does not."""
        run = self.run
        if tube.unstable.max() > LP_UNITS:
            return
        bound, stalls = tube.bound(), 0
        for _ in range(MAX_SWEEPS):
            self._conclude(bound)
            if run.is_over or stalls == 2 or not np.isfinite(bound):
                return
            (tube.narrow_units if stalls else tube.narrow_boxes)(self.ceiling)
            before, bound = bound, tube.bound()
            stalls = 0 if self._has_closed(before, bound, PROGRESS) else stalls + 1
            if stalls and tube.priced is not None:
                improve(run, self.chain.point(tube.priced.path))

    def split(self, tube: Tube) -> None:
        """Halve the moves on the shortest paths until the gap closes or stalls, and narrow the tube."""
        run, periods = self.run, self.chain.periods
        if any(period.x.stop > MAX_ENTRIES or period.network.n_units > MAX_UNITS for period in periods):
            return
        bounds, priced_at = self._move_bounds(tube), run.cutoff
        if not all(own.is_finite for own in bounds):
            return
        graph, start, reviews = MoveGraph(run, bounds), run.nodes, []
        while True:
            bound = graph.shortest_paths()
            self._conclude(bound)
            if run.is_over or bound > self.ceiling:
                return
            graph.prune(self.ceiling)
            chosen = self._most_harmful(graph, bound)
            is_stuck = graph.nbytes > MAX_BYTES or not any(map(len, chosen))
            if is_stuck or run.nodes - start >= FIRST_REVIEW * len(periods) << len(reviews):
                tube.sections = [
                    own.within(*hull) for own, hull in zip(tube.sections, graph.hulls(), strict=True)
                ]
                reviews.append(bound)
                is_slow = len(reviews) > 2 and not self._has_closed(reviews[-3], bound, STALLED)
                if is_stuck or is_slow or tube.unstable.sum() <= FEW_UNSTABLE:
                    return
                self._follow(graph.shortest_path())
                self._beam(WIDTH, spread=len(reviews) % 2 == 0)
                if run.primal_bound < priced_at and not run.is_over:
                    graph.reprice(self._move_bounds(tube))
                    priced_at = run.cutoff
                    continue
            graph.halve(chosen)

    def _beam(self, width: int, *, spread: bool) -> None:
        run = self.run
        costs = costs_at(run, self.chain, run.incumbent)
        point = beam_search(run, self.chain, costs, width, width * (1 if spread else 32))
        if point is not None:
            run.update_incumbent(point)
            improve(run, point)
            run.update_dual_bound(-np.inf)

    def _follow(self, path: list[Array]) -> None:
        """Search near states and actions that need not follow from each other."""
        point = self.chain.constants.copy()
        for period, x in zip(self.chain.periods, path, strict=True):
            point[period.columns[period.x]] = x
        improve(self.run, self.run.problem.settled(point))

    def _conclude(self, bound: float) -> None:
        """Take a bound, unless it is above the incumbent's value: a checked point outranks it."""
        if bound <= self.ceiling or self.run.primal_bound >= self.run.limits.cutoff:
            self.run.update_dual_bound(bound)

    def _has_closed(self, before: float, bound: float, share: float) -> bool:
        """Whether at most this share of the gap is left. Without a point, there is no telling."""
        return bool(self.ceiling < np.inf and self.ceiling - bound <= share * (self.ceiling - before))

    def _move_bounds(self, tube: Tube) -> list[MoveBounds]:
        run = self.run
        costs = (
            tube.priced.costs
            if run.incumbent is None and tube.priced
            else costs_at(run, self.chain, run.incumbent)
        )
        widths = [(own.upper - own.lower)[own.period.state] for own in tube.sections]
        weights = [1 / np.maximum(own, 1e-6) for own in widths] + [np.zeros(0)]
        return [MoveBounds(*each) for each in zip(tube.sections, costs, pairwise(weights), strict=True)]

    def _most_harmful(self, graph: MoveGraph, bound: float) -> list[Array]:
        """The moves to halve in each period: those that are large for their distance from the bound."""
        cutoff, count = self.run.cutoff, len(graph.stages)
        near = NEAR * (cutoff - bound) / count if cutoff < np.inf else 1.0
        scores = [
            np.where(
                moves["through"] <= cutoff, moves["size"] / (moves["through"] - bound + near + 1e-12), 0.0
            )
            for moves in (stage.moves for stage in graph.stages)
        ]
        ranked = np.sort(np.concatenate(scores))[::-1]
        halved = max(int(HALVED * np.count_nonzero(ranked)), FEWEST_HALVED * count)
        least = max(ranked[min(halved, len(ranked) - 1)], 1e-300)
        return [np.flatnonzero(own >= least) for own in scores]
