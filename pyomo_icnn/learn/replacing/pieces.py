"""Taking apart a violation that is the largest of several smooth ones.

Optima lie on its kinks, where no smooth fit is good. So the labels are shared out among pieces. First each
piece is a plane and then a quadratic, fitted in turn to the labels where it is largest (Magnani and Boyd,
2009). Then each label goes to the piece whose Gaussian process predicts it best without having seen it.
"""

import numpy as np

from .kernels import Kernel, KernelSpace, Process, gaussian, matern32

MOST_PIECES, RESTARTS, ALTERNATIONS = 6, 5, 6
NUGGETS = 1e-4, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8  # falling, so that a label in the wrong piece stands out
LENGTH = 4.0
GAIN = 0.5  # in the mean logarithm of the errors, which each further piece has to bring


def pieces_of(U: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """The rows of each piece. There is just one unless more predict the labels much better."""
    coordinates, rows = KernelSpace(U, np.zeros(U.shape[1])), np.arange(len(U))
    values, Z, random = (values - values.mean()) / values.std(), coordinates.points, np.random.default_rng(0)
    planes = np.c_[np.ones(len(Z)), Z]
    first, second = np.triu_indices(Z.shape[1])
    quadratics = np.c_[planes, Z[:, first] * Z[:, second]] if len(first) < len(Z) / 2 else np.c_[planes, Z**2]
    rough, smooth = (
        _score(Process(coordinates, kernel).errors_left_out(values))
        for kernel in (Kernel(matern32, 8.0), Kernel(gaussian, LENGTH))
    )
    best, least = [rows], min(rough, smooth)
    if smooth < rough - 2 * GAIN:  # a kink would have spoilt the smooth fit
        return best
    for count in range(2, min(MOST_PIECES, len(U) // (2 * planes.shape[1])) + 1):
        trials = []
        for restart in range(RESTARTS):
            owner = (Z @ Z[random.choice(rows, count, replace=False)].T).argmax(axis=1)
            if restart % 2 and len(best) == count - 1 > 1:  # split one of the pieces so far
                for number, piece in enumerate(best):
                    owner[piece] = number
                piece = best[random.integers(len(best))]
                owner[piece[(Z[piece] - Z[piece].mean(axis=0)) @ random.normal(size=Z.shape[1]) > 0]] = (
                    count - 1
                )
            else:
                owner = _alternate(planes, values, owner, count, planes.shape[1])[1]
            trials.append(_alternate(quadratics, values, owner, count, planes.shape[1]))
        pieces, errors = _by_prediction(U, values, min(trials, key=lambda trial: trial[0])[1])
        if _score(errors) < least - GAIN * max(len(pieces) - len(best), 0.1):
            best, least = pieces, _score(errors)
        elif count > len(best) + 1:
            break
    return best


def _alternate(
    basis: np.ndarray, values: np.ndarray, owner: np.ndarray, count: int, linear: int
) -> tuple[float, np.ndarray]:
    """Fit each piece to its rows and give each row to the largest piece, in turn. Returns the error too."""
    ridge = np.diag(np.where(np.arange(basis.shape[1]) < linear, 1e-8, 1e-3))
    for _ in range(ALTERNATIONS):
        owned = basis.T * (owner == np.arange(count)[:, None, None])
        fits = basis @ np.linalg.solve(owned @ basis + ridge, owned @ values[:, None])[..., 0].T
        fits[:, np.bincount(owner, minlength=count) == 0] = -np.inf
        owner = fits.argmax(axis=1)
    return float(abs(fits.max(axis=1) - values).mean()), owner


def _by_prediction(
    U: np.ndarray, values: np.ndarray, owner: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """The pieces once each row is in the one that predicts it best, and the errors of their maximum."""
    pieces, errors = [np.arange(len(U))], np.full((len(U), 1), np.inf)
    for nugget in NUGGETS:
        found = [
            rows
            for number in np.unique(owner)
            if len(rows := np.flatnonzero(owner == number)) > U.shape[1] + 1
        ]
        if not found:
            break
        pieces, errors = found, np.empty((len(U), len(found)))
        for number, rows in enumerate(pieces):
            process = Process(KernelSpace(U[rows], np.zeros(U.shape[1])), Kernel(gaussian, LENGTH, nugget))
            centred = values - values[rows].mean()
            process.regress(centred[rows, None])
            errors[:, number] = process(U)[:, 0] - centred
            errors[rows, number] = process.errors_left_out(centred[rows])
        owner = abs(errors).argmin(axis=1)
    return pieces, errors.max(axis=1)


def _score(errors: np.ndarray) -> float:
    return float(np.log(abs(errors) + 1e-6).mean())
