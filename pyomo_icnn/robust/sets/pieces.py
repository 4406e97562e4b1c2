"""The worst cases of many activation patterns at once, by a primal-dual interior-point method.

Under one pattern the network is affine, so the set's piece in the unit cube is convex:

    maximise d @ x  subject to  c(x) = [G x - h; (|A x + b|² - 1) / 2] <= 0.

With slacks s, multipliers λ and the Jacobian J of c, Newton's method solves Jᵀλ = d, c + s = 0 and λ s = μ
for a falling μ. It only suggests scenarios: `patterns.py` does the proving.
"""

import numpy as np

from ...network import Array, Network

MAX_ENTRIES = 5_000_000  # of all pieces' rows
MAX_STEPS = 40
ACCURACY = 1e-7


class Pieces:
    """The pieces of `‖network(x)‖₂ <= 1` that have some patterns, each with a point to start from."""

    def __init__(self, network: Network, patterns: Array, points: Array) -> None:
        n = network.n_inputs
        count = MAX_ENTRIES // ((network.n_values + n + network.n_logits) * (n + 1))
        pre_activations, self._outputs = network.regions(patterns[:count])
        walls = pre_activations * np.where(patterns[:count], -1, 1)[:, :, None]
        lengths = np.linalg.norm(walls[:, :, :-1], axis=2, keepdims=True)
        walls = np.where(lengths > 1e-12, walls / lengths.clip(1e-12), -np.eye(n + 1)[-1])
        cube = np.block([[-np.eye(n), np.zeros((n, 1))], [np.eye(n), -np.ones((n, 1))]])
        self._walls = np.concatenate([walls, np.broadcast_to(cube, (len(walls), *cube.shape))], axis=1)
        self._starts = points[:count]

    def maxima(self, direction: Array, floor: float) -> Array:
        """About the best point of each piece that may rise above `floor`."""
        G, h = self._walls[:, :, :-1], -self._walls[:, :, -1]
        A, b = self._outputs[:, :, :-1], self._outputs[:, :, -1]
        x, curvature, done = self._starts, A.mT @ A, [self._starts[:0]]
        for step in range(MAX_STEPS):
            outputs = _times(A, x) + b
            c = np.column_stack([_times(G, x) - h, (np.vecdot(outputs, outputs) - 1) / 2 + ACCURACY])
            J = np.concatenate([G, outputs[:, None] @ A], axis=1)
            if not step:
                slack = np.maximum(-c, 0.05)
                dual, centring = 0.1 / slack, np.full((len(x), 1), 0.3)

            # The Lagrangian's tangent, at its highest in the cube, bounds each piece.
            slope = direction - _times(J.mT, dual)
            gap = np.maximum(slope * (1 - x), -slope * x).sum(axis=1) - np.vecdot(dual, c)
            is_done = (gap < 10 * ACCURACY) & (c.max(axis=1) < ACCURACY)
            done.append(x[is_done])
            if not (busy := ~is_done & (x @ direction + gap > floor)).all():
                parts = G, h, A, b, curvature, x, c, J, slack, dual, centring, slope
                G, h, A, b, curvature, x, c, J, slack, dual, centring, slope = (part[busy] for part in parts)
            if not len(x):
                break

            target = np.maximum(centring * (dual * slack).mean(axis=1, keepdims=True), ACCURACY / 1e3)
            hessian = dual[:, -1, None, None] * curvature + J.mT @ (J * (dual / slack)[:, :, None])
            pull = slope - _times(J.mT, (target + dual * c) / slack)
            move = np.linalg.solve(hessian, pull[:, :, None])[:, :, 0]
            slack_move = -c - slack - _times(J, move)
            dual_move = (target - dual * (slack + slack_move)) / slack
            steepest = np.maximum(-slack_move / slack, -dual_move / dual).max(axis=1, keepdims=True)
            length = 1 / np.maximum(steepest / 0.98, 1)
            x, slack, dual = x + length * move, slack + length * slack_move, dual + length * dual_move
            centring = 0.05 + 0.7 * (1 - length) ** 2
        return np.vstack([*done, x]).clip(0, 1)


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[:, :, None])[:, :, 0]
