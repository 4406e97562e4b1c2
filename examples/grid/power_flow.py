"""The oracle: AC power flow on many set points at once."""

import numpy as np
from scipy.sparse import block_array, diags_array
from scipy.sparse.linalg import splu

ITERATIONS = 60
MISMATCH = 1e-9


def voltages(grid, X, load):
    """Complex bus voltages for each row of X and `load`, or NaN where the iteration does not converge.

    All rows share the Jacobian of a flat start (a chord method), so one sparse factorisation serves
    the batch. Anderson mixing over the last few steps makes up for how far each row is from there.
    """
    buses = np.arange(len(grid.load))
    turning, floating = np.delete(buses, grid.at[grid.slack]), np.delete(buses, grid.held)
    wanted = grid.powers(X) @ np.eye(len(buses))[grid.at] - load
    magnitude, angle = np.ones(wanted.shape), np.zeros(wanted.shape)
    magnitude[:, grid.held] = X[:, len(grid.dispatched) :]
    Y = grid.Y - diags_array(grid.Y.sum(axis=1))
    jacobian = block_array(
        [
            [-Y.imag[turning][:, turning], Y.real[turning][:, floating]],
            [-Y.real[floating][:, turning], -Y.imag[floating][:, floating]],
        ]
    )
    factors = splu(jacobian.tocsc())
    result = np.full(wanted.shape, np.nan, complex)
    rows, state = np.arange(len(X)), np.c_[angle[:, turning], magnitude[:, floating]]
    steps, targets = [], []
    for _ in range(ITERATIONS):
        angle[np.ix_(rows, turning)], magnitude[np.ix_(rows, floating)] = np.split(state, [len(turning)], 1)
        V = magnitude[rows] * np.exp(1j * angle[rows])
        gap = wanted[rows] - V * (grid.Y @ V.T).T.conj()
        gap = np.c_[gap.real[:, turning], gap.imag[:, floating]]
        size = np.abs(gap).max(axis=1)
        result[rows[size < MISMATCH]] = V[size < MISMATCH]
        going = (size >= MISMATCH) & (size < 1e4) & (magnitude[rows].min(axis=1) > 0.4)
        if not going.any():
            break
        rows, step = rows[going], factors.solve(gap[going].T).T
        steps = [old[going] for old in steps[-4:]] + [step]
        targets = [old[going] for old in targets[-4:]] + [state[going] + step]
        state = _mix(np.stack(steps, axis=1), np.stack(targets, axis=1))
    return result


def _mix(steps, targets):
    """For each row, the affine combination of its targets whose steps cancel best."""
    gram = steps @ steps.transpose(0, 2, 1)
    weights = np.linalg.solve(gram * (1 + 1e-10 * np.eye(gram.shape[1])), np.ones((*gram.shape[:2], 1)))
    return (weights * targets).sum(axis=1) / weights.sum(axis=1)


def operate(grid, X, load=None):
    """For each row, the signed violation of every limit in p.u., and every generator's power."""
    load = grid.load if load is None else load
    V = voltages(grid, X, load)
    generated = V * (grid.Y @ V.T).T.conj() + load
    P, reference = grid.powers(X), grid.at[grid.slack]
    P[:, grid.slack] = generated.real[:, reference] - P[:, grid.at == reference].sum(axis=1)
    flows = [
        np.abs(V[:, end] * (Y @ V.T).T) for end, Y in ((grid.start, grid.Y_start), (grid.end, grid.Y_end))
    ]
    qmin, qmax = (np.bincount(grid.at, q)[grid.held] for q in (grid.qmin, grid.qmax))
    floating, rated = np.delete(np.arange(V.shape[1]), grid.held), np.isfinite(grid.rating)
    ranges = [
        (grid.pmin[grid.slack], P[:, [grid.slack]], grid.pmax[grid.slack]),
        (qmin, generated.imag[:, grid.held], qmax),
        (grid.vmin[floating], np.abs(V[:, floating]), grid.vmax[floating]),
        (grid.angles[:, 0], np.angle(V[:, grid.start] * V[:, grid.end].conj()), grid.angles[:, 1]),
    ]
    sides = [side for low, value, high in ranges for side in (low - value, value - high)]
    return np.hstack(sides + [(flow - grid.rating)[:, rated] for flow in flows]).clip(-1e3), P
