"""Judging and comparing rows of violations, whatever their units."""

import numpy as np


def is_feasible(violations: np.ndarray) -> np.ndarray:
    """For each row, whether every violation is at most 0. A failed point, with NaN, is not feasible."""
    return np.asarray((violations <= 0).all(axis=-1))


def spread(values: np.ndarray) -> np.ndarray:
    """A scale for each column that outliers and failures do not move. That of a constant one is its size."""
    scales = np.ones(values.shape[1])
    for j, column in enumerate(values.T):
        known = column[np.isfinite(column)]
        if len(known) and np.ptp(known) > 1e-12 * np.abs(known).max():
            deviations = np.abs(known - np.median(known))
            scales[j] = np.median(
                deviations[deviations > 1e-6 * deviations.mean()]
                if np.median(deviations) == 0
                else deviations
            )
        elif known.any():
            scales[j] = np.abs(known).max()
    return scales


def excess(violations: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """For each row, the largest scaled violation: 0 if it is feasible, infinite if it failed."""
    return np.nan_to_num((violations / scales).max(axis=-1, initial=0), nan=np.inf, posinf=np.inf)
