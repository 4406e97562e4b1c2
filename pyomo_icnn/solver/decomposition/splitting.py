"""Where to cut a cell whose bound is too low."""

import numpy as np

from ...network import Array
from ..parallel import chunks
from ..tree import Nodes, halves, join, select
from .family import Family, Member
from .pool import Pricing

SHAPE = "owner", "lower", "upper", "phases", "walls", "wall count"  # what a cell's halves inherit
REGION_ENTRIES = 1 << 20


class Splitter:
    """Splits the cells of one family, whose columns lie in the box `lower`, `upper`."""

    def __init__(self, family: Family, lower: Array, upper: Array) -> None:
        self.family, self.whole = family, family.integer[family.decisions]
        self.sensitivities = family.sensitivities[:, family.decisions] + 1e-9
        self._has_kinks_only = all(member.network.is_piecewise_linear for member in family.members)
        self._jumps = family.jumps(lower, upper)

    def inputs_over(self, member: Member, cells: Nodes) -> tuple[Array, Array, Array, Array]:
        """Per cell: the member's inputs along the decisions, their constants, and their bounds."""
        owners, lower, upper = cells["owner"], cells["lower"], cells["upper"]
        inputs, offsets = member.inputs[:, :, self.family.decisions][owners], member.offsets[owners]
        middle = np.einsum("cnd,cd->cn", inputs, lower / 2 + upper / 2) + offsets
        radius = np.einsum("cnd,cd->cn", abs(inputs), upper / 2 - lower / 2)
        return inputs, offsets, middle - radius, middle + radius

    def split(self, cells: Nodes, pricing: Pricing, guesses: Array, enough: int) -> Nodes:
        """The parts of cells. Boxes are cut again while they would still number no more than `enough`."""
        cuts, is_forced = self._cuts(cells, pricing, guesses)
        unstable = (cells["phases"] == 0).sum(axis=1)
        by_unit = (unstable > 0) & (unstable + cells["wall count"] <= len(self.whole))
        by_unit &= ~is_forced & self._has_kinks_only
        boxes = self._halves(select(cells, ~by_unit), select(cuts, ~by_unit))
        while 0 < len(boxes["owner"]) <= enough // 2 and not self.whole.any():
            boxes = self._halves(boxes, self._cuts(boxes, pricing, boxes["lower"])[0])
        return join([boxes, self._by_unit(select(cells, by_unit))]) if by_unit.any() else boxes

    def _halves(self, boxes: Nodes, cuts: Nodes) -> Nodes:
        return halves(boxes, cuts["column"], cuts["end"], self.whole, cuts["start"])

    def _cuts(self, cells: Nodes, pricing: Pricing, guesses: Array) -> tuple[Nodes, Array]:
        """Each box's cut, and whether nothing else would do.

        A cut has a "column" of the decisions, the "end" of the first half and the "start" of the second.
        It is forced at a node's bound, a tally's step, a fractional integer of the guess, or a tree's
        threshold. Otherwise it halves the side that moves the networks most.
        """
        owners, lower, upper = cells["owner"], cells["lower"], cells["upper"]
        least, most = (end[:, self.family.decisions][owners] for end in (pricing.lower, pricing.upper))
        from_below = (lower < least) & (least < upper + self.whole)
        from_above = (lower - self.whole < most) & (most < upper)
        fractional = self.whole & (abs(guesses - guesses.round()) > 1e-9)
        forced = np.select([from_below, from_above, fractional], [least - self.whole, most, guesses], np.nan)
        if pricing.tally is not None:
            along = np.searchsorted(self.family.decisions, pricing.tally.place)
            step = pricing.tally.threshold(owners, lower[:, along], upper[:, along])
            forced[:, along] = np.where(np.isnan(forced[:, along]), step, forced[:, along])
        below, above = self._thresholds(cells)
        is_jump, is_forced = ~np.isnan(below), ~np.isnan(forced)
        scores = (upper - lower) * self.sensitivities[owners] * np.where(is_jump, 1e9, 1.0)
        at = np.arange(len(owners)), np.where(is_forced, np.inf, scores).argmax(axis=1)
        end, start = (
            np.select([is_forced, is_jump], [forced, edge], lower / 2 + upper / 2)[at]
            for edge in (below, above)
        )
        return {"column": at[1], "end": end, "start": start}, (is_forced | is_jump).any(axis=1)

    def _thresholds(self, cells: Nodes) -> tuple[Array, Array]:
        """Per cell and decision, the two edges of a tree's threshold inside, or NaN."""
        edges = np.full((2, *cells["lower"].shape), np.nan)
        for member, jumps in self._jumps:
            inputs, offsets, low, high = self.inputs_over(member, cells)
            on_inputs = np.array(jumps.split(low, high))
            cell, entry, decision = np.nonzero(inputs * ~np.isnan(on_inputs[0])[:, :, None])
            found = (on_inputs[:, cell, entry] - offsets[cell, entry]) / inputs[cell, entry, decision]
            edges[:, cell, decision] = np.sort(found, axis=0)
        below, above = edges.clip(cells["lower"], cells["upper"])
        return np.where(self.whole, np.minimum(below + 1e-9, cells["upper"] - 1), below), above

    def _by_unit(self, cells: Nodes) -> Nodes:
        """Two cells for each, with its first unstable unit off and on. All units before that are stable."""
        count, unit = len(cells["owner"]), (cells["phases"] == 0).argmax(axis=1)
        walls = np.zeros((count, len(self.whole) + 1))
        for member, span in zip(self.family.members, self.family.unit_spans, strict=True):
            network, mine = member.network, np.flatnonzero((unit >= span.start) & (unit < span.stop))
            size = REGION_ENTRIES // ((network.n_inputs + 1) * network.n_values)
            for at in (mine[part] for part in chunks(len(mine), size) if len(mine)):
                maps = network.regions(cells["phases"][at, span] > 0)[0]
                wall = maps[np.arange(len(at)), unit[at] - span.start]
                inputs, offsets = self.inputs_over(member, select(cells, at))[:2]
                walls[at, :-1] = np.einsum("cn,cnd->cd", wall[:, :-1], inputs)
                walls[at, -1] = np.vecdot(wall[:, :-1], offsets) + wall[:, -1]
        walls /= abs(walls).max(axis=1, keepdims=True) + 1e-300
        children, each, phase = join([cells, cells]), np.arange(2 * count), np.repeat([-1, 1], count)
        children["phases"][each, np.tile(unit, 2)] = phase
        children["walls"][each, children["wall count"]] = -phase[:, None] * np.tile(walls, (2, 1))
        children["wall count"] += 1
        return children
