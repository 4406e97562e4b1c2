"""The search of a chain: beams for points, LPs that narrow its tube, and shortest paths over boxes."""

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
from .values import shortest_paths

FIRST_WIDTH, WIDTH, MAX_BEAMS = 64, 512, 4  # states in a beam
GREEDY = 32  # cells per state, for a beam that keeps to the cheapest states
MAX_SWEEPS, PROGRESS = 30, 0.75  # sweeps go on while each leaves at most this share of the gap
LP_UNITS = 200  # unstable ones in a period, past which LPs are too slow
FEW_ENTRIES, MAX_ENTRIES = 4, 8  # states and actions of a period: moves beat LPs, and are worth trying
MAX_STATES, MAX_UNITS = 4, 2000  # of a period, for moves; with more states, each touches too many cells
FIRST_REVIEW = 1000  # moves per period; there is another whenever their number has doubled
STALLED = 0.9  # the share of the gap that two doublings may leave
FEW_UNSTABLE = 30  # in all periods together; LPs and HiGHS are quicker with these
MAX_BYTES = 1 << 29


class ChainSearch:
    """Each step improves the run's incumbent or its bound, and may raise TimeoutError at its deadline."""

    def __init__(self, run: Run, chain: Chain) -> None:
        self.run, self.chain = run, chain
        self._entries = max(period.x.stop for period in chain.periods)

    def find_points(self) -> None:
        """A narrow beam for a first point, then wide ones under the best point's prices while they help."""
        run = self.run
        self._beam(FIRST_WIDTH, FIRST_WIDTH)
        for _ in range(MAX_BEAMS):
            before = run.cutoff
            self._beam(WIDTH, WIDTH)
            if not run.primal_bound < before:
                return

    def prove(self, tube: Tube) -> None:
        """Raise the bound and narrow the tube, until the gap closes or stalls."""
        is_small = all(
            p.state.stop <= MAX_STATES and p.network.n_units <= MAX_UNITS for p in self.chain.periods
        )
        suits_moves = is_small and self._entries <= MAX_ENTRIES
        if suits_moves and self._entries > FEW_ENTRIES:
            self._sweep(tube)
        if suits_moves and not self.run.is_over and tube.unstable.sum() > FEW_UNSTABLE:
            self._split(tube)
        self._sweep(tube)

    @property
    def _ceiling(self) -> float:
        """Only points above this are cut away, so the tube keeps an optimal one."""
        value = self.run.primal_bound
        return min(self.run.limits.cutoff, value + 1e-6 * (1 + abs(value)))

    def _sweep(self, tube: Tube) -> None:
        """Narrow the boxes by LPs while that closes much of the gap, and the units when it does not."""
        run = self.run
        if run.is_over or tube.unstable.max() > LP_UNITS:
            return
        bound, stalls = tube.bound(), 0
        for _ in range(MAX_SWEEPS):
            self._conclude(bound)
            if run.is_over or stalls == 2 or tube.priced is None or not np.isfinite(bound):
                return
            if stalls:
                self._polish(self.chain.point(tube.priced.path))
            (tube.narrow_units if stalls else tube.narrow_boxes)(self._ceiling)
            before, bound = bound, tube.bound()
            stalls = 0 if self._has_closed(before, bound, PROGRESS) else stalls + 1

    def _split(self, tube: Tube) -> None:
        """Halve the moves on the shortest paths. At each review, narrow the tube and look for points.

        The incumbent's prices close the last of a gap, but can mislead far from it. So reviews also try
        the plain costs in their place, or the reverse.
        """
        run, priced_at = self.run, self.run.cutoff
        bounds = self._move_bounds(tube, run.incumbent)
        if not all(own.is_finite for own in bounds):
            return
        graph, due, to_beat = MoveGraph(run, bounds), FIRST_REVIEW * len(bounds), run.dual_bound
        best, reviews = -np.inf, list[float]()
        while True:
            bound = shortest_paths(graph.stages)
            self._conclude(best := max(best, bound))
            if run.is_over or bound > self._ceiling or bound == np.inf:
                return
            graph.prune(self._ceiling)
            chosen = graph.most_harmful(bound, run.cutoff)
            is_stuck = graph.nbytes > MAX_BYTES or not any(map(len, chosen))
            if is_stuck or graph.halves >= due:
                tube.restrict(graph.hulls())
                reviews, due, before = [*reviews, best], 2 * due, run.cutoff
                self._follow(graph.shortest_path())
                if run.is_over or is_stuck or self._should_hand_over(tube, reviews, to_beat):
                    return
                self._beam(WIDTH, WIDTH * (GREEDY if len(reviews) % 2 else 1))
                if not run.is_over and (run.primal_bound < before or len(reviews) % 2):
                    point = run.incumbent if run.primal_bound < priced_at else None
                    if graph.try_costs(self._move_bounds(tube, point), bound):
                        priced_at = np.inf if point is None else run.cutoff
                        continue
            graph.halve(chosen)

    def _should_hand_over(self, tube: Tube, reviews: list[float], to_beat: float) -> bool:
        """Whether little is left to branch on, or the bound barely beats the LPs' or has stalled."""
        if tube.unstable.sum() <= FEW_UNSTABLE:
            return True
        if len(reviews) < 3:
            return False
        is_ahead = self._has_closed(to_beat, reviews[-1], PROGRESS)
        return not (is_ahead and self._has_closed(reviews[-3], reviews[-1], STALLED))

    def _beam(self, width: int, cells: int) -> None:
        run, chain = self.run, self.chain
        if run.is_over:
            return
        point = beam_search(run, chain, costs_at(run, chain, run.incumbent), width, cells)
        if point is not None:
            self._polish(point, keep_integers=run.update_incumbent(point))

    def _follow(self, path: list[Array]) -> None:
        """Search near states and actions that need not follow from each other."""
        point = self.chain.constants.copy()
        for period, x in zip(self.chain.periods, path, strict=True):
            point[period.columns[period.x]] = x
        self._polish(self.run.problem.settled(point))

    def _polish(self, point: Array, *, keep_integers: bool = True) -> None:
        """Search near a point. Its integers are kept once there is an incumbent, which saves MILPs."""
        run, (lower, upper) = self.run, self.run.box
        kept = run.problem.host.integer & (keep_integers and run.incumbent is not None)
        whole = (point := np.nan_to_num(point)).clip(lower, upper).round()
        improve(run, point, (np.where(kept, whole, lower), np.where(kept, whole, upper)))
        run.update_dual_bound(-np.inf)  # shows the progress

    def _conclude(self, bound: float) -> None:
        """Take a bound, unless it is above the incumbent's value: a checked point outranks it."""
        if bound <= self._ceiling or self.run.primal_bound >= self.run.limits.cutoff:
            self.run.update_dual_bound(bound)

    def _has_closed(self, before: float, bound: float, share: float) -> bool:
        """Whether at most this share of the gap is left. Without a point, there is no telling."""
        return bool(self._ceiling < np.inf and self._ceiling - bound <= share * (self._ceiling - before))

    def _move_bounds(self, tube: Tube, point: Array | None) -> list[MoveBounds]:
        """What bounds each period's moves, under the prices at a point if one is given."""
        costs = costs_at(self.run, self.chain, point)
        weights = [1 / np.maximum((own.upper - own.lower)[own.period.state], 1e-6) for own in tube.sections]
        return [*map(MoveBounds, tube.sections, costs, pairwise([*weights, np.zeros(0)]))]
