"""Pricing for subproblems with few decisions: all their boxes are split in one batch.

Each subproblem's box is kept cut into *cells*, each with planes around its networks. The planes do not
depend on the prices, so under new prices every cell has a bound at once,

    min over the cell of   prices @ z,   with each result replaced by the plane that its price pushes it to,

and only the cells whose bound is below the subproblem's best known point are split. Nodes share the cells.
"""

import numpy as np

from ...network import Array
from ..run import Run
from ..search.enclosure import enclose
from ..tree import Nodes, halves, join, select
from .family import Family
from .pool import Pricing

MAX_DECISIONS = 4
FEW_CELLS = 64  # a batch this small costs no less than a larger one, so its cells are split again at once
NARROWEST = 1e-9
MAX_BYTES = 1 << 31


class Cells:
    """The cells of one family, over the box `lower`, `upper`."""

    is_slow = False

    def __init__(self, run: Run, family: Family, lower: Array, upper: Array) -> None:
        self.run, self.family = run, family
        self.whole, self.sensitivities = (
            family.integer[family.decisions],
            family.sensitivities[:, family.decisions],
        )
        units = sum(member.network.n_units for member in family.members)
        self.cells: Nodes = {
            "owner": np.arange(len(family)),
            "lower": lower[:, family.decisions],
            "upper": upper[:, family.decisions],
            "phases": np.zeros((len(family), units), np.int8),
        }

    def search(self, pricing: Pricing) -> None:
        """Nothing: `prove` finds points as fast."""

    def prove(self, pricing: Pricing) -> Array:
        """Find better points, and return a bound on each subproblem's least price."""
        least, kept = np.full(len(self.family), np.inf), []
        room = MAX_BYTES - sum(array.nbytes for array in self.cells.values())
        batch = self.cells if "slopes" in self.cells else self._enclosed(self.cells)
        while True:
            owners, (bounds, lower, upper, corners) = batch["owner"], self._plane_bounds(batch, pricing)
            low = np.flatnonzero(bounds < pricing.best[owners] - pricing.tolerance)
            Z = np.zeros((len(low), self.family.width))
            Z[:, self.family.decisions] = corners[low]
            if not self.family.is_unconstrained:
                box = pricing.lower[owners[low]], pricing.upper[owners[low]]
                box[0][:, self.family.decisions], box[1][:, self.family.decisions] = lower[low], upper[low]
                planes = batch["slopes"][low], batch["constants"][low]
                relaxed, Z = self.family.relaxed(owners[low], pricing.prices, *box, *planes)
                charges = self._charges(pricing, owners[low], lower[low], upper[low])
                bounds[low] = np.maximum(bounds[low], relaxed + charges)
            pricing.offer(owners[low], Z)
            still = bounds[low] < pricing.best[owners[low]] - pricing.tolerance
            still &= ((upper - lower)[low] > NARROWEST).any(axis=1) & (room > 0)
            split, stays = low[still], np.ones(len(owners), bool)
            stays[split] = False
            np.minimum.at(least, owners[stays], bounds[stays])
            kept.append(select(batch, stays) if len(split) else batch)
            if not len(split):
                break
            parts = self._halves(select(batch, split), pricing, Z[still][:, self.family.decisions])
            while len(parts["owner"]) <= FEW_CELLS // 2 and not self.whole.any():
                parts = self._halves(parts, pricing, parts["lower"])
            batch = self._enclosed(parts)
            room -= sum(array.nbytes for array in batch.values())
        self.cells = join(kept) if len(kept) > 1 else kept[0]
        return np.minimum(least, pricing.best)

    def discard(self, pricing: Pricing, ceilings: Array) -> tuple[Array, Array]:
        """Drop the cells priced above each subproblem's ceiling. Return the decisions' box that is left."""
        cells = self.cells = select(
            self.cells, self._plane_bounds(self.cells, pricing)[0] <= ceilings[self.cells["owner"]]
        )
        lower, upper = np.full((2, len(self.family), len(self.whole)), [[[np.inf]], [[-np.inf]]])
        np.minimum.at(lower, cells["owner"], cells["lower"])
        np.maximum.at(upper, cells["owner"], cells["upper"])
        return lower, upper

    def _plane_bounds(self, cells: Nodes, pricing: Pricing) -> tuple[Array, Array, Array, Array]:
        """Without the subproblems' rows: each cell's bound, its box in the node, and its best corner."""
        family, owners, prices = self.family, cells["owner"], pricing.prices
        on_planes = (prices @ family.signs.T).clip(0)
        rest = prices - on_planes @ family.signs  # the prices of the columns that stay
        along, rest[:, family.decisions] = rest[:, family.decisions], 0.0
        constants = np.vecdot(rest, np.where(rest > 0, pricing.lower, np.where(rest < 0, pricing.upper, 0.0)))
        least, most = pricing.lower[:, family.decisions][owners], pricing.upper[:, family.decisions][owners]
        lower, upper, weights = (
            np.maximum(cells["lower"], least),
            np.minimum(cells["upper"], most),
            on_planes[owners],
        )
        slopes = along[owners] + np.einsum("cr,crd->cd", weights, cells["slopes"])
        corners = np.where(slopes > 0, lower, upper)
        bounds = constants[owners] + np.einsum("cr,cr->c", weights, cells["constants"])
        bounds += np.einsum("cd,cd->c", slopes, corners) + self._charges(pricing, owners, lower, upper)
        touches = (lower == upper) & (least < most) & (cells["lower"] < cells["upper"]) & ~self.whole
        bounds[((lower > upper) | touches).any(axis=1)] = np.inf  # a shared face belongs to the neighbour too
        return bounds, lower, upper, corners

    def _charges(self, pricing: Pricing, owners: Array, lower: Array, upper: Array) -> Array | float:
        """The least that a tally adds to the price, over boxes of the decisions."""
        if pricing.tally is None:
            return 0.0
        along = np.searchsorted(self.family.decisions, pricing.tally.place)
        return pricing.tally.least_charge(owners, lower[:, along], upper[:, along])

    def _halves(self, cells: Nodes, pricing: Pricing, at: Array) -> Nodes:
        """Split at a node's bound or a tally's step, at a fractional integer of `at`, or the widest side."""
        owners, lower, upper, decisions = (
            cells["owner"],
            cells["lower"],
            cells["upper"],
            self.family.decisions,
        )
        least, most = pricing.lower[:, decisions][owners], pricing.upper[:, decisions][owners]
        from_below = (lower < least) & (least < upper + self.whole)
        from_above = (lower - self.whole < most) & (most < upper)
        fractional = self.whole & (abs(at - at.round()) > 1e-9)
        scores = (upper - lower) * (self.sensitivities[owners] + 1e-9)
        scores = np.select([from_below | from_above, fractional], [np.inf, 1e30], scores)
        places = np.select(
            [from_below, from_above, fractional], [least - self.whole, most, at], lower / 2 + upper / 2
        )
        if pricing.tally is not None:
            along = np.searchsorted(decisions, pricing.tally.place)
            step = pricing.tally.threshold(owners, lower[:, along], upper[:, along])
            at_step = ~np.isnan(step) & (scores[:, along] < np.inf)
            scores[at_step, along], places[at_step, along] = np.inf, step[at_step]
        boxes = {name: cells[name] for name in ("owner", "lower", "upper", "phases")}
        column = scores.argmax(axis=1)
        return halves(boxes, column, places[np.arange(len(owners)), column], self.whole)

    def _enclosed(self, cells: Nodes) -> Nodes:
        """The cells with their planes, along the decisions."""
        owners, centre, radius = (
            cells["owner"],
            cells["lower"] / 2 + cells["upper"] / 2,
            cells["upper"] / 2 - cells["lower"] / 2,
        )
        slopes, constants, phases, start = [], [], [], 0
        for member in self.family.members:
            inputs, offsets = member.inputs[:, :, self.family.decisions][owners], member.offsets[owners]
            middle, reach = (
                np.einsum("cnd,cd->cn", inputs, centre) + offsets,
                np.einsum("cnd,cd->cn", abs(inputs), radius),
            )
            known = cells["phases"][:, start : (start := start + member.network.n_units)]
            found = enclose(self.run, member.network, member.weights, middle - reach, middle + reach, known)
            slopes.append(found.slopes @ inputs)
            constants.append(found.constants + np.einsum("crn,cn->cr", found.slopes, offsets))
            phases.append(found.phases)
        return cells | {
            "slopes": np.hstack(slopes),
            "constants": np.hstack(constants),
            "phases": np.hstack(phases),
        }
