"""A stand-in for the oracle, fitted to its labels: each violation and the cost, with a standard deviation.

Every column gets the kernel, the coordinates and the warp under which its labels are likeliest. A warp is a
rising function that keeps 0, so it changes no verdict, but tames a violation that spans many magnitudes.
"""

from dataclasses import dataclass

import numpy as np

from .kernels import Kernel, KernelSpace, Process, gaussian, matern32, matern52
from .pieces import pieces_of

KERNELS = [
    *(Kernel(gaussian, length) for length in (0.7, 1.5, 4.0, 12.0)),
    *(Kernel(matern52, length) for length in (2.0, 12.0)),
    Kernel(matern32, 8.0),
    Kernel(matern52, 4.0, 1e-5),
]
CLASSIFIER = Kernel(matern52, 4.0, 1e-10)
FEW_LIMITS = 16  # of more, only those are fitted that come near 0
SIGN_DEVIATION = 0.4  # of a classifier, which is -1 and 1 at the nearest labels on each side
CLEARANCES = 0.003, 0.03, 0.3  # from the labels to a logarithm's pole, as a share of their lower half
WARP_PRICE = 3.0  # in log-likelihood, so that a few labels do not choose a warp by chance
NONE, LOG_ABOVE, LOG_BELOW, ASINH = 0, 1, -1, 2


@dataclass(frozen=True)
class Evidence:
    """Labels at points of the unit box.

    Attributes:
        U: The points.
        V: Their violations, with NaN or infinity where the oracle failed.
        cost: The oracle's cost at each, or zeros.
        ratio: For each input that is positive, the width of its range over its lower end. Otherwise 0.
    """

    U: np.ndarray
    V: np.ndarray
    cost: np.ndarray
    ratio: np.ndarray

    @property
    def answered(self) -> np.ndarray:
        return np.asarray((np.inf > self.V).all(axis=1) & np.isfinite(self.cost))

    def __len__(self) -> int:
        return len(self.U)

    def __getitem__(self, rows: np.ndarray) -> "Evidence":
        return Evidence(self.U[rows], self.V[rows], self.cost[rows], self.ratio)


class OracleModel:
    """Predicts a row of limits, which are at most 0 where a point is feasible, and last the cost.

    A limit is a warped violation over its typical slope, so it is roughly a distance in the unit box. Where
    labels tell only a side (yes or no, answered or failed), it is a classifier's score instead.

    Args:
        evidence: All labels.
        rows: Those to fit.

    Attributes:
        is_sign: For each column, whether it is a classifier's.
    """

    def __init__(self, evidence: Evidence, rows: np.ndarray) -> None:
        whole, evidence = evidence.V[evidence.answered], evidence[rows]
        known, fewest = evidence[evidence.answered], evidence.U.shape[1] + 2
        V = known.V.clip(-1e100)
        violated = (V > 0).sum(axis=0)

        # Sort the violations by what their labels tell.
        self._is_clipped = ~_varies(whole, whole <= 0)
        tells_side = ~_varies(whole, whole > 0) | (self._is_clipped & (violated < fewest))
        reach = 2 * V.max(axis=0, initial=-1e100) - V.min(axis=0, initial=1e100)
        valued = ~tells_side & ((reach > 0) | (V.shape[1] <= FEW_LIMITS)) & (len(V) > 0)
        sides = np.ones((len(evidence), V.shape[1]), bool)
        sides[evidence.answered] = V > 0
        sides = np.c_[sides[:, tells_side & (violated > 0)], ~evidence.answered]
        sides = sides[:, sides.any(axis=0)]
        parts = [(j, part) for j in np.flatnonzero(valued).tolist() for part in self._rows_of(known, j)]

        # The columns are the limits that are regressed, then those that are classified, then the cost.
        self._sources = np.array([j for j, _ in parts], int)
        self.width = len(parts) + sides.shape[1] + 1
        self.is_sign = np.r_[np.zeros(len(parts), bool), np.ones(sides.shape[1], bool), False]
        self._kinds, self._sizes, self._scales = np.zeros(self.width, int), *np.ones((2, self.width))
        self._means, self._amplitudes = np.zeros((2, self.width))
        self._parts: list[tuple[Process, np.ndarray]] = []
        if sides.size:
            process = Process(KernelSpace(evidence.U, 0 * evidence.ratio), CLASSIFIER)
            process.separate(np.where(sides, 1.0, -1.0))
            self._parts.append((process, np.flatnonzero(self.is_sign)))
        together = [column for column, (_, part) in enumerate(parts) if len(part) == len(V)]
        if len(V):
            values = np.c_[V[:, self._sources[together]], known.cost]
            self._regress(known, values, np.array([*together, self.width - 1]))
        for column, (j, part) in enumerate(parts):
            if len(part) < len(V):
                values = np.maximum(V[part, j], 0) if self._is_clipped[j] else V[part, j]
                self._regress(known[part], values[:, None], np.array([column]))

    def __call__(self, U: np.ndarray) -> np.ndarray:
        values = np.tile(self._means, (len(U), 1))
        for process, columns in self._parts:
            values[:, columns] += process(U)
        return values / self._scales

    def gradients(self, U: np.ndarray) -> np.ndarray:
        """With the shape (rows, columns, inputs)."""
        slopes = np.zeros((len(U), self.width, U.shape[1]))
        for process, columns in self._parts:
            slopes[:, columns] = process.gradients(U)
        return slopes / self._scales[:, None]

    def deviations(self, U: np.ndarray) -> np.ndarray:
        """The standard deviation of each prediction."""
        values = np.zeros((len(U), self.width))
        for process, columns in self._parts:
            values[:, columns] = process.deviation(U)[:, None]
        return np.where(self.is_sign, SIGN_DEVIATION, values * self._amplitudes / self._scales)

    def errors(self, U: np.ndarray, V: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """Labels less their predictions, with NaN where a label does not give a column's value."""
        sources, values, predicted = self._sources, np.full((len(V), self.width), np.nan), self(U)
        is_told = (V[:, sources] > 0) | ~self._is_clipped[sources]
        if len(sources) > V.shape[1] == 1:  # a label is that of the largest piece
            pieces = self.labels(U)[0][:, : len(sources)]
            is_told &= pieces == pieces.max(axis=1, keepdims=True)
        values[:, : len(sources)], values[:, -1] = np.where(is_told, V[:, sources], np.nan), cost
        return _warp(values, self._kinds, self._sizes)[0] / self._scales - predicted

    def labels(self, U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The violations that can bind, in the oracle's units, and the cost."""
        y = self(U) * self._scales
        kinds, bounded = self._kinds, y.clip(-30, 30)
        unwarped = np.where(kinds == ASINH, np.sinh(bounded), kinds * np.expm1(np.sign(kinds) * bounded))
        values = np.where(kinds == NONE, y, self._sizes * unwarped)
        return values[:, :-1] if self.width > 1 else -np.ones((len(U), 1)), values[:, -1]

    def _rows_of(self, known: Evidence, j: int) -> list[np.ndarray]:
        """The rows to fit for each smooth piece of a violation."""
        values, rows = known.V[:, j].clip(-1e100), np.arange(len(known))
        if self._is_clipped[j]:  # continue it from outside, and add the feasible rows that this gets wrong
            as_cost = Evidence(known.U, -np.ones((len(rows), 1)), values, known.ratio)
            guess = OracleModel(as_cost, rows[values > 0])(known.U)[:, -1]
            return [rows[(values > 0) | (guess > 0)]]
        may_be_largest = known.V.shape[1] == 1 and np.ptp(values) > 0
        return pieces_of(known.U, values) if may_be_largest else [rows]

    def _regress(self, known: Evidence, values: np.ndarray, columns: np.ndarray) -> None:
        """Choose a process and a warp for each of the `columns`, which have these `values`."""
        varies = np.ptp(values, axis=0) > 1e-13 * np.abs(values).max(axis=0)
        constants = np.where(columns == self.width - 1, values[0], np.where(values[0] > 0, 1, -1))
        self._means[columns[~varies]] = constants[~varies]
        columns, values = columns[varies], values[:, varies]
        if not len(columns):
            return
        kinds, sizes = _warps(values)
        kinds[:, columns == self.width - 1] = NONE  # costs are added up, so they stay as they are
        Y, log_slopes = _warp(values[:, None], kinds, sizes)
        bonus, means = log_slopes.sum(axis=0) - WARP_PRICE * (kinds != NONE), Y.mean(axis=0)
        ratios = [0 * known.ratio, *([known.ratio] if known.ratio.any() else [])]
        coordinates = [KernelSpace(known.U, ratio) for ratio in ratios]
        processes = [Process(each, kernel) for each in coordinates for kernel in KERNELS]
        fits = np.array([process.likelihood((Y - means).reshape(len(Y), -1)) for process in processes])
        scores, amplitudes = fits.swapaxes(0, 1).reshape(2, len(processes), *kinds.shape)
        best = (scores + bonus).reshape(-1, len(columns)).argmax(axis=0)
        (chosen, warp), each = np.divmod(best, len(kinds)), np.arange(len(columns))

        self._kinds[columns], self._sizes[columns] = kinds[warp, each], sizes[warp, each]
        self._means[columns], self._amplitudes[columns] = means[warp, each], amplitudes[chosen, warp, each]
        Y = (Y - means)[:, warp, each]
        self._scales[columns] = Y.std(axis=0) / (np.sqrt(known.U.var(axis=0).mean()) or 1.0)
        self._scales[-1] = 1
        for index in np.unique(chosen):
            processes[index].regress(Y[:, chosen == index])
            self._parts.append((processes[index], columns[chosen == index]))


def _varies(V: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """For each column, false if the chosen entries are all one value, as True, False or a clipped 0 are."""
    highest, lowest = (
        V.max(axis=0, where=chosen, initial=-np.inf),
        V.min(axis=0, where=chosen, initial=np.inf),
    )
    return np.asarray((highest != lowest) | ((chosen.sum(axis=0) < 3) & ~np.isin(highest, (-1, 0, 1))))


def _warps(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kinds and sizes of the warps to try, each with the shape (warps, columns)."""
    lowest, middle, highest = np.quantile(values, [0, 0.5, 1], axis=0)
    floor = 1e-9 * (highest - lowest)
    warps = [(NONE, floor), (ASINH, np.median(np.abs(values), axis=0) + floor)]
    for share in CLEARANCES:
        warps.append((LOG_ABOVE, np.maximum(-lowest, 0) + share * (middle - lowest) + floor))
        warps.append((LOG_BELOW, np.maximum(highest, 0) + share * (highest - middle) + floor))
    kinds, sizes = zip(*warps, strict=True)
    return np.array(kinds)[:, None].repeat(len(floor), axis=1), np.array(sizes)


def _warp(values: np.ndarray, kinds: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """v, asinh(v / size) or ±log(1 ± v / size), and the logarithm of its slope."""
    ratio = values / sizes
    logarithm = np.log1p(np.maximum(np.sign(kinds) * ratio, 1e-12 - 1))
    warped = np.where(kinds == ASINH, np.arcsinh(ratio), kinds * logarithm)
    log_slopes = -np.log(sizes) - np.where(kinds == ASINH, np.log(np.hypot(1, ratio)), logarithm)
    return np.where(kinds == NONE, values, warped), np.where(kinds == NONE, 0, log_slopes)
