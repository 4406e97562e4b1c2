"""Branching on units, for networks with many inputs (after β-CROWN: Wang et al., 2021).

A node's bound comes from a few ascent steps on the dual of its LP, starting at its parent's multipliers:
a slope under each open unit, a multiplier for each split unit, and one for each row.
"""

import numpy as np

from ..network import Array, Bounds, Relaxation
from ..network.bounds import upper_line
from .composite import Composite
from .local_search import LocalSearch
from .run import Run
from .tree import Nodes, Tree, select, split_units

BATCH = 512
STEPS = 10
MAX_LEAVES = 3000
P = dict(
    alpha=0.25, beta=0.25, mu=0.1, mom=0.6, decay=0.85, retighten=1, conv=0.3, avg=0.7, first=1.0, kind=0
)


class UnitSearch:
    def __init__(self, run: Run, composite: Composite, local: LocalSearch) -> None:
        self.run, self.composite, self.network = run, composite, composite.network
        self.tree = Tree(run, local, BATCH)
        slopes, constants = composite.dense_static
        self.linear = np.vstack([composite.linear, slopes])
        self.constants = np.append(np.zeros(len(composite.linear)), constants)
        self.centre, self.radius = (
            (composite.upper + composite.lower) / 2,
            (composite.upper - composite.lower) / 2,
        )
        U = run.rng.uniform(composite.lower, composite.upper, (64, len(self.centre)))
        spread = self._values(U, self.network.logits(U[:, : composite.n])).std(axis=0) + 1e-12
        self.row_scale = (spread[0] if spread[0] > 1e-9 else 1.0) / spread[1:]

    def search(self, root: Bounds) -> None:
        self.run.method = "unit search"
        units = len(root.low)
        node = {
            "low": root.low,
            "high": root.high,
            "sign": np.zeros(units, np.int8),
            "bound": np.array(-np.inf),
        }
        node |= {"alpha": upper_line(root.low, root.high)[0], "beta": np.zeros(units)}
        node |= {"mu": np.zeros(len(self.row_scale))}
        nodes = {name: array[None].copy() for name, array in node.items()}
        self.tree.search(nodes, self._expand, lambda: self.tree.leaves > MAX_LEAVES)

    def _values(self, U: Array, logits: Array) -> Array:
        values = U @ self.linear.T + self.constants
        values[:, : logits.shape[1]] += logits
        return values

    def _expand(self, nodes: Nodes) -> Nodes:
        composite, n, count = self.composite, self.composite.n, len(nodes["bound"])
        if P["retighten"]:
            box = (np.broadcast_to(end[:n], (count, n)) for end in (composite.lower, composite.upper))
            Relaxation(self.network, *box, (nodes["low"], nodes["high"]))
        U, scores = self._ascend(nodes, STEPS * (4 if count < 32 else 1))
        values = self._values(U, self.network.logits(U[:, :n]))
        excess = values[:, 1:].clip(0)
        self.tree.consider(U, values[:, 0] + excess @ (4 * self.row_scale), ~excess.any(axis=1))
        is_open = (nodes["low"] < 0) & (nodes["high"] > 0)
        alive = self.tree.survivors(nodes["bound"])
        self.tree.close_leaves(nodes, alive & ~is_open.any(axis=1))
        alive &= is_open.any(axis=1)
        return split_units(select(nodes, alive), np.where(is_open, scores, -1.0)[alive].argmax(axis=1))

    def _ascend(self, nodes: Nodes, steps: int) -> tuple[Array, Array]:
        network, n = self.network, self.composite.n
        low, high, sign = nodes["low"], nodes["high"], nodes["sign"].astype(float)
        chord, shift = upper_line(low, high)
        is_open = (low < 0) & (high > 0)
        alpha, beta, mu = np.where(is_open, nodes["alpha"], chord), nodes["beta"], nodes["mu"]
        total, slope, gap = np.zeros(low.shape), np.zeros(low.shape), np.zeros(low.shape)
        spans = network.unit_spans
        m_a = m_b = m_m = v_a = v_b = v_m = 0.0
        mean_u = mean_gap = mean_total = 0.0
        rate = 1.0
        for step in range(steps):
            weights = np.column_stack([np.ones(len(mu)), mu])
            terms: dict[int, Array] = {}
            constant = network.batched_output.pull_back(weights[:, : network.n_logits], terms)
            pushed = beta * sign

            def share(index: int, weight: Array) -> Array:
                at = spans[index]
                total[:, at] = weight
                slope[:, at] = np.where(weight > 0, alpha[:, at], chord[:, at])
                return weight * slope[:, at] - pushed[:, at]

            slopes = weights @ self.linear
            slopes[:, :n] += network.pull_back(terms, constant, share)[0]
            lifted = shift * (total <= 0)
            constant += np.vecdot(total, lifted) + weights @ self.constants
            bound = constant + slopes @ self.centre - abs(slopes) @ self.radius
            nodes["bound"] = np.maximum(nodes["bound"], bound)
            U = self.centre - np.sign(slopes) * self.radius
            values = [U[:, :n]]
            for layer, at in zip(network.batched, spans, strict=True):
                first, second = layer.pieces(values)
                gap[:, at] = first - second
                values.append(second + slope[:, at] * gap[:, at] + lifted[:, at])
            k = P["avg"] if step else 0
            mean_u, mean_gap, mean_total = (
                k * mean_u + (1 - k) * U,
                k * mean_gap + (1 - k) * gap,
                k * mean_total + (1 - k) * total,
            )
            g_a, g_b = gap * (total > 0) * is_open, -sign * gap
            g_m = self._values(U, network.batched_output(values))[:, 1:]
            k = P["mom"]
            m_a, m_b, m_m = k * m_a + (1 - k) * g_a, k * m_b + (1 - k) * g_b, k * m_m + (1 - k) * g_m
            v_a, v_b, v_m = v_a + g_a**2, v_b + g_b**2, v_m + g_m**2
            r = rate * np.sqrt(step + 1) / (1 - k ** (step + 1))
            if step == 0:
                size = abs(total) + abs(total).mean(axis=0)
            alpha = (alpha + P["alpha"] * r * m_a / np.sqrt(v_a + 1e-30)).clip(0, 1)
            beta = (beta + P["beta"] * r * size * m_b / np.sqrt(v_b + 1e-30)).clip(0)
            mu = (mu + P["mu"] * r * (self.row_scale + mu) * m_m / np.sqrt(v_m + 1e-30)).clip(0)
            rate *= P["decay"] ** (10 / steps)
        nodes["alpha"], nodes["beta"], nodes["mu"] = alpha, beta, mu
        weight = np.maximum(-mean_total, P["conv"] * mean_total)
        g = mean_gap.clip(low, high)
        if P["kind"] == 0:
            scores = weight * shift
        elif P["kind"] == 1:
            scores = weight * (chord * g + shift - g.clip(0))
        else:
            scores = weight * (chord * g + (1 + P["kind"] - 2) * shift - g.clip(0))
        scores[:, spans[0]] *= P["first"]
        return mean_u, scores
