"""Pricing for subproblems with few decisions: all their boxes are split in one batch.

Each subproblem's box is kept cut into *cells*, each with planes around its networks. The planes do not
depend on the prices, so under new prices every cell has a bound at once,

    min over the cell of   prices @ z,   with each result replaced by the plane that its price pushes it to,

and only the cells whose bound is below the subproblem's best known point are split. Nodes share the cells.

No box isolates a kink, so a cell with few unstable units is split on one of them. Each half keeps that
unit's pre-activation as a *wall*, and the minimum over a cell with walls is a tiny LP.
"""

import numpy as np

from ...network import Array
from ..run import Run
from ..search.boxes import least_over
from ..search.enclosure import enclose
from ..search.node_lps import batched_simplex
from ..tree import Nodes, join, select
from .family import Family
from .pool import Pricing
from .splitting import SHAPE, Splitter

MAX_DECISIONS = 4
FEW_CELLS = 64  # a batch this small costs no less than a larger one, so its cells are split again at once
NARROWEST = 1e-9
MAX_BYTES = 1 << 31


class Cells:
    """The cells of one family, over the box `lower`, `upper`.

    A cell has an "owner", a box of the decisions, the "phases" of its units, its "walls", which are at most
    0 in it, and the "slopes" and "constants" of its planes.
    """

    is_slow = False

    def __init__(self, run: Run, family: Family, lower: Array, upper: Array) -> None:
        self.run, self.family, self.splitter = run, family, Splitter(family, lower, upper)
        self.whole, d = family.integer[family.decisions], len(family.decisions)
        self.cells: Nodes = {
            "owner": np.arange(len(family)),
            "lower": lower[:, family.decisions],
            "upper": upper[:, family.decisions],
            "phases": np.zeros((len(family), family.unit_spans[-1].stop), np.int8),
            "walls": np.zeros((len(family), d, d + 1)),
            "wall count": np.zeros(len(family), np.int8),
        }

    def search(self, pricing: Pricing) -> None:
        """Nothing: `prove` finds points as fast."""

    def prove(self, pricing: Pricing) -> Array:
        """Find better points, and return a bound on each subproblem's least price."""
        least, kept = np.full(len(self.family), np.inf), []
        room = MAX_BYTES - sum(array.nbytes for array in self.cells.values())
        batch = self.cells if "slopes" in self.cells else self._enclosed(self.cells)
        while True:
            owners = batch["owner"]
            bounds, low, Z = self._bounds(batch, pricing, pricing.best - pricing.tolerance)
            pricing.offer(owners[low], Z)
            still = bounds[low] < pricing.best[owners[low]] - pricing.tolerance
            still &= (batch["upper"][low] - batch["lower"][low] > NARROWEST).any(axis=1) & (room > 0)
            split, stays = low[still], np.ones(len(owners), bool)
            stays[split] = False
            np.minimum.at(least, owners[stays], bounds[stays])
            kept.append(select(batch, stays) if len(split) else batch)
            if not len(split):
                break
            parts = select({name: batch[name] for name in SHAPE}, split)
            parts = self.splitter.split(parts, pricing, Z[still][:, self.family.decisions], FEW_CELLS)
            batch = self._enclosed(parts)
            room -= sum(array.nbytes for array in batch.values())
        self.cells = join(kept) if len(kept) > 1 else kept[0]
        return np.minimum(least, pricing.best)

    def discard(self, pricing: Pricing, ceilings: Array) -> tuple[Array, Array]:
        """Drop the cells priced above each subproblem's ceiling. Return the decisions' box that is left."""
        cells = self.cells = select(
            self.cells, self._bounds(self.cells, pricing, ceilings)[0] <= ceilings[self.cells["owner"]]
        )
        lower, upper = np.full((2, len(self.family), len(self.whole)), [[[np.inf]], [[-np.inf]]])
        np.minimum.at(lower, cells["owner"], cells["lower"])
        np.maximum.at(upper, cells["owner"], cells["upper"])
        return lower, upper

    def _bounds(self, cells: Nodes, pricing: Pricing, enough: Array) -> tuple[Array, Array, Array]:
        """Each cell's bound in the node, the cells whose bound is under `enough`, and their best guesses.

        The planes over a cell's box give a first bound. Walls and rows count only where that is not enough.
        """
        family, owners, decisions = self.family, cells["owner"], self.family.decisions
        lower, upper, is_empty = self._in_node(cells, pricing)
        slopes, constants = self._price_planes(cells, pricing)
        charges = np.zeros(len(owners))
        if pricing.tally is not None:
            along = np.searchsorted(decisions, pricing.tally.place)
            charges = pricing.tally.least_charge(owners, lower[:, along], upper[:, along])
        corners = np.where(slopes > 0, lower, upper)
        bounds = np.where(is_empty, np.inf, constants + charges + np.einsum("cd,cd->c", slopes, corners))

        low = np.flatnonzero(bounds < enough[owners])
        Z = np.zeros((len(low), family.width))
        if not family.is_unconstrained:
            box = pricing.lower[owners[low]], pricing.upper[owners[low]]
            box[0][:, decisions], box[1][:, decisions] = lower[low], upper[low]
            planes = cells["slopes"][low], cells["constants"][low], cells["walls"][low]
            relaxed, Z = family.relaxed(owners[low], pricing.prices, *box, *planes)
            bounds[low] = np.maximum(bounds[low], relaxed + charges[low])
        else:
            if len(at := low[cells["wall count"][low] > 0]):
                price = np.column_stack([slopes[at], constants[at] + charges[at]])
                rows = np.hstack([price[:, None], cells["walls"][at]])
                bounds[at], corners[at], _ = batched_simplex(
                    rows[..., :-1], rows[..., -1], lower[at], upper[at]
                )
            Z[:, decisions] = corners[low]
        still = bounds[low] < enough[owners[low]]
        return bounds, low[still], Z[still]

    def _in_node(self, cells: Nodes, pricing: Pricing) -> tuple[Array, Array, Array]:
        """The cells' boxes within the node's, and which are empty. A shared face is left to the neighbour."""
        least, most = (
            end[:, self.family.decisions][cells["owner"]] for end in (pricing.lower, pricing.upper)
        )
        lower, upper = np.maximum(cells["lower"], least), np.minimum(cells["upper"], most)
        touches = (lower == upper) & (least < most) & (cells["lower"] < cells["upper"]) & ~self.whole
        return lower, upper, ((lower > upper) | touches).any(axis=1)

    def _price_planes(self, cells: Nodes, pricing: Pricing) -> tuple[Array, Array]:
        """For each cell, a plane along the decisions that lies under the price of its points."""
        family, owners, prices = self.family, cells["owner"], pricing.prices
        on_planes = (prices @ family.signs.T).clip(0)
        rest = prices - on_planes @ family.signs  # the prices of the columns that stay
        along, rest[:, family.decisions] = rest[:, family.decisions], 0.0
        constants = least_over(rest, pricing.lower, pricing.upper)
        weights = on_planes[owners]
        return (
            along[owners] + np.einsum("cr,crd->cd", weights, cells["slopes"]),
            constants[owners] + np.einsum("cr,cr->c", weights, cells["constants"]),
        )

    def _enclosed(self, cells: Nodes) -> Nodes:
        """The cells with their planes, along the decisions."""
        slopes, constants, phases = [], [], []
        for member, units in zip(self.family.members, self.family.unit_spans, strict=True):
            inputs, offsets, low, high = self.splitter.inputs_over(member, cells)
            found = enclose(self.run, member.network, member.weights, low, high, cells["phases"][:, units])
            slopes.append(found.slopes @ inputs)
            constants.append(found.constants + np.einsum("crn,cn->cr", found.slopes, offsets))
            phases.append(found.phases)
        return cells | {
            "slopes": np.hstack(slopes),
            "constants": np.hstack(constants),
            "phases": np.hstack(phases),
        }
