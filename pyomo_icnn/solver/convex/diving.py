"""Points for a host with integers, by rounding the LP's point and repairing it with further LPs."""

import numpy as np

from ...network import Array
from .cuts import CutLoop

WHOLE = 1e-6
LOOSE, ROUNDS = 1e-3, 4  # the cuts between two steps of a dive
SHARE = 0.4  # of the fractional integers, fixed in one step
SETBACKS = 12  # steps that end in no point, before a dive gives up
MAX_STEPS, REPAIR_ROUNDS = 200, 200


class Diver:
    """Fixes integers in a loop's LP, and frees them again. Its points go to the run."""

    def __init__(self, loop: CutLoop) -> None:
        self.loop, self.run = loop, loop.run
        self.integer = np.flatnonzero(loop.program.integer)
        self.free = np.array([loop.program.lower, loop.program.upper])[:, self.integer]
        self._tried: set[bytes] = set()

    def repair(self, point: Array) -> None:
        """Keep the point's integers, and find the best values of the other columns."""
        choice = point[self.integer].round() + 0.0
        if choice.tobytes() not in self._tried:
            self._tried.add(choice.tobytes())
            self._bound([choice, choice])
            found, _ = self.loop.converge(cutoff=self.run.cutoff, rounds=REPAIR_ROUNDS)
            self._bound(self.free)
            if found is not None:
                self.run.update_incumbent(found)

    def dive(self, point: Array, *, upwards: bool) -> None:
        """Round some fractional integers at a time. The others stay free, and make up for the rounding.

        Args:
            point: Of the LP.
            upwards: Round all of them up at once, which suits on/off decisions that add capacity.
                Otherwise the nearest to a whole number go first.
        """
        bounds, share, setbacks = self.free, 1.0 if upwards else SHARE, 0
        for _ in range(MAX_STEPS):
            if setbacks >= SETBACKS or self.run.is_over:
                break
            values = point[self.integer]
            whole = np.ceil(values) if upwards else values.round()
            fractional = np.flatnonzero(abs(values - values.round()) > WHOLE)
            if not len(fractional):
                before = self.run.primal_bound
                self.repair(point)
                if self.run.primal_bound < before:
                    break
                # The loose cuts may have hidden that these integers have no point.
                self._bound(bounds)
                closer, _ = self.loop.converge(cutoff=self.run.cutoff, rounds=REPAIR_ROUNDS)
                if closer is None:
                    break
                point, setbacks = closer, setbacks + 1 + SETBACKS * np.array_equal(closer, point)
                continue
            order = np.argsort(abs(values - whole)[fractional], kind="stable")
            chosen = fractional[order[: int(np.ceil(share * len(order)))]]
            step = self._step(bounds, chosen, whole)
            if step is None and len(chosen) == 1:
                step = self._step(bounds, chosen, whole + np.sign(values - whole))
                if step is None:
                    break
            if step is None:
                share, setbacks = share / 3, setbacks + 1
            else:
                (point, bounds), share = step, max(share, min(2 * share, SHARE))
        self._bound(self.free)

    def _step(self, bounds: Array, chosen: Array, whole: Array) -> tuple[Array, Array] | None:
        """The LP's point and bounds once the chosen integers are fixed, unless it has no good point."""
        bounds = bounds.copy()
        bounds[:, chosen] = whole[chosen].clip(*bounds[:, chosen])
        self._bound(bounds)
        point, _ = self.loop.converge(LOOSE, cutoff=self.run.cutoff, rounds=ROUNDS)
        return None if point is None else (point, bounds)

    def _bound(self, bounds: Array | list[Array]) -> None:
        self.loop.lp.set_column_bounds(self.integer, *map(np.ascontiguousarray, bounds))
