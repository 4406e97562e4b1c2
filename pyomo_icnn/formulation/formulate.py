"""A network as rows over its inputs x, its logits y, and a column z for each unit:

    z >= f(arguments)       for each unit that needs its lower side,
    z <= f(arguments)       for each unit that needs its upper side,
    y >= output(x, z)       for each logit that needs its lower side, and <= for its upper.

The sides needed of the units follow from those asked of the logits. The unit's operation writes the first
two lines; for a maximum, only the second needs a binary. So the lifted LP of a convex use and the big-M
MIP of any other are one formulation. Units that nothing needs, or that are constant, get no column.
Smooth units, and maxima held down without binaries, add rows that are not linear.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..backends import Program, Rows
from ..errors import Error
from ..network import Affine, Array, Bounds, Network, Sides, needed_sides
from ..network.operations import Draft, Kinks, UnitTerms
from .nonlinear import NonlinearRows, complementarity, with_room, write_smooth
from .scales import FAR, Scales, logit_scales, outward


@dataclass(frozen=True, eq=False)
class Formulation:
    """A program whose first columns are the inputs and then the logits, in the user's units.

    Attributes:
        network: What it models.
        program: The rows and columns.
        nonlinear: The rows that hold besides, over the same columns.
        column_groups: The indices of the "inputs", the "logits", and all other columns as "inner". Among
            those are the rescaled "copies" of inputs, the "units", and the operations' own groups.
        row_groups: The indices of the rows that define the "copies" and the "logits", and the operations'.
        kinks: The parts that hold maxima down, in the program's units.
        logits: The network's logits over the other columns, each divided by its `logit_scale`.
        largest_big_m: In the network's units.
    """

    network: Network
    program: Program
    nonlinear: list[NonlinearRows]
    column_groups: dict[str, Array]
    row_groups: dict[str, Array]
    kinks: Kinks
    logits: Affine
    logit_scale: Array
    largest_big_m: float
    _scales: Scales
    _with_column: Array  # the values that have a copy or a unit's column
    _definitions: list[tuple[Array, Callable[[Array], Array]]]

    @property
    def stated_box(self) -> tuple[Array, Array]:
        """The inputs' box, as a block repeats it beside the bounds that it came from.

        Ipopt would count a range of zero width as one more equation, and take a model with a degree of
        freedom for one with none. And a repeated bound that is active would split the original's dual.
        """
        box = np.array([self.program.lower, self.program.upper])[:, : self.network.n_inputs]
        lower, upper = np.where(bool(self.nonlinear) | (box[0] == box[1]), outward(*with_room(*box)), box)
        return lower, upper

    def point(self, x: Array) -> Array:
        """The true value of every column at the input `x`."""
        values = np.hstack(self.network.forward(x[None])[0])[0]
        scaled = (values - self._scales.shift) / self._scales.scale
        known = np.concatenate([x, self.network.output(values), scaled[self._with_column]])
        point = np.append(known, np.zeros(self.program.width - len(known)))
        for columns, definition in self._definitions:
            point[columns[columns >= 0]] = definition(point)[columns >= 0]
        return np.where(self.program.integer, point > 0, point)


def formulate(
    network: Network,
    sides: Sides,
    bounds: Bounds | None,
    size: Array | None = None,
    *,
    bounded: bool = False,
    relaxed: bool = False,
    nonlinear: bool = False,
    complementary: bool = False,
) -> Formulation:
    """Relate logit columns to the network.

    Args:
        network: The function, whose logits count.
        sides: Which sides of each logit are needed.
        bounds: The result holds on their box. Without any, the use must be convex, and it holds everywhere.
        size: Without bounds, the inputs' order of magnitude.
        bounded: State even the bounds that the rows imply.
        relaxed: Give the triangle relaxation, which has no binaries.
        nonlinear: Whether the caller takes the `nonlinear` rows that smooth units need.
        complementary: Hold maxima down by complementarity rows, in place of binaries.

    Returns:
        The program, with the meaning of its rows and columns.

    Raises:
        Error: If a number that matters is beyond what solvers take, or a smooth unit needs rows that the
            caller does not take.
    """
    if bounds is None:
        scales = Scales.for_all_inputs(network, np.ones(network.n_inputs) if size is None else size)
    else:
        scales = Scales.on_box(bounds)
    writer = _Writer(network, sides, bounds, scales, Draft(relaxed=relaxed, complementary=complementary))
    if not nonlinear and (writer.has_column & network.is_smooth).any():
        raise Error(f"A network with {network.smooth_name} units cannot be written as linear rows.")
    values = writer.add_columns()
    writer.add_unit_rows(values)
    if not bounded:
        writer.free_stable_units()
    return writer.finish(values)


class _Writer:
    """The steps of `formulate`."""

    def __init__(
        self, network: Network, sides: Sides, bounds: Bounds | None, scales: Scales, draft: Draft
    ) -> None:
        self.network, self.sides, self.scales, self.draft = network, sides, scales, draft
        n, everywhere = network.n_inputs, np.full(network.n_values, np.inf)
        self.lower, self.upper = (bounds.lower, bounds.upper) if bounds else (-everywhere, everywhere)
        self.low, self.high = (bounds.low, bounds.high) if bounds else (-everywhere[n:], everywhere[n:])
        never = np.zeros(network.n_units, bool)
        self.on, self.off = (bounds.on, bounds.off) if bounds else (never, never)
        self.at_least, self.at_most = (
            side[n:] for side in needed_sides(network, sides, (~self.off, ~self.on))
        )
        if draft.complementary:  # "one slack is 0" says nothing unless neither is negative
            self.at_least = self.at_least | (self.at_most & network.is_kinked)
        self.nonlinear: list[NonlinearRows] = []
        first, second = network.pieces
        is_constant = (self.on & ~first.varies) | (self.off & ~second.varies)
        self.constants = np.where(is_constant, np.where(self.on, first.bias, second.bias), 0.0)
        is_level = ~network.is_kinked & ~network.is_smooth & (self.lower == self.upper)[n:]  # of trees
        self.constants[is_level] = self.lower[n:][is_level]
        self.has_column = (self.at_least | self.at_most) & ~is_constant & ~is_level
        self.has_copy = ((scales.scale != 1) | (scales.shift != 0))[:n]

    def add_columns(self) -> Affine:
        """Add the inputs, logits, copies and units, and return the network's values in terms of them."""
        draft, n, shift, scale = self.draft, self.network.n_inputs, self.scales.shift, self.scales.scale
        x = draft.add_columns("inputs", np.ones(n, bool), self.lower[:n], self.upper[:n])
        draft.add_columns("logits", np.ones(self.network.n_logits, bool), -np.inf, np.inf)
        lower, upper = outward((self.lower - shift) / scale, (self.upper - shift) / scale)
        is_smooth = np.append(np.zeros(n, bool), self.network.is_smooth)
        lower[is_smooth], upper[is_smooth] = with_room(lower[is_smooth], upper[is_smooth])
        copies = draft.add_columns("copies", self.has_copy, lower[:n], upper[:n])
        units = draft.add_columns("units", self.has_column, lower[n:], upper[n:])
        if self.has_copy.any():
            copies = copies.scaled(scale[:n]).shifted(shift[:n])
            draft.add_rows("copies", 0, (x - copies).scaled(1 / np.minimum(scale[:n], 1))[self.has_copy], 0)
            x = x.scaled(~self.has_copy) + copies
        return Affine.stack(
            [x, units.scaled(scale[n:]).shifted(np.where(self.has_column, shift[n:], self.constants))]
        )

    def add_unit_rows(self, values: Affine) -> None:
        """Let each kind of operation write the rows of all its units, whatever their layers."""
        network, n = self.network, self.network.n_inputs
        for operation, units in network.units_by_kind:
            scale, on, off = self.scales.scale[n + units], self.on[units], self.off[units]
            pieces = (piece[units].of(values) for piece in network.pieces)
            z, *scaled_pieces = (rows.scaled(1 / scale) for rows in (values[n + units], *pieces))
            ends = outward(self.low[units] / scale, self.high[units] / scale)
            stable = on & self.has_column[units], off & self.has_column[units]
            sides = self.at_least[units] & ~on & ~off, self.at_most[units] & ~on & ~off
            exact = self.low[units], self.high[units]
            terms = UnitTerms(units, z, tuple(scaled_pieces), *ends, *stable, *sides, scale, exact)
            if not operation.is_smooth:
                operation.write_rows(self.draft, terms)
            elif self.has_column[units].any():
                self.nonlinear.append(write_smooth(self.draft, operation, terms, self.scales.steps[units]))
        if self.draft.complementary and len(self.draft.kinks.pairs):
            self.nonlinear.append(complementarity(self.draft.kinks.pairs))

    def free_stable_units(self) -> None:
        """An equation defines each, and simplex is far faster if their columns have no bounds."""
        columns = self.draft.column_groups["units"][(self.on | self.off)[self.has_column]]
        self.draft.lower[columns], self.draft.upper[columns] = -np.inf, np.inf

    def finish(self, values: Affine) -> Formulation:
        """Add the logits' rows, and make every coefficient one that solvers take."""
        network, draft, scales, n = self.network, self.draft, self.scales, self.network.n_inputs
        groups, with_column = draft.column_groups, np.append(self.has_copy, self.has_column)
        magnitude = np.nan_to_num(np.maximum(-draft.lower, draft.upper), posinf=FAR)
        magnitude[groups["inputs"]] = scales.magnitude[:n]
        scaled_magnitude = abs(scales.magnitude - abs(scales.shift)) / scales.scale
        magnitude[np.append(groups["copies"], groups["units"])] = scaled_magnitude[with_column]

        logits = network.output.of(values)
        logit_scale = logit_scales(logits, magnitude)
        logits = logits.scaled(1 / logit_scale)
        excess = Affine.columns(groups["logits"]).scaled(1 / logit_scale) - logits
        draft.add_rows(
            "logits", np.where(self.sides.lower, 0, -np.inf), excess, np.where(self.sides.upper, 0, np.inf)
        )

        rows = Rows.stack([Rows.between(lower, body, upper) for body, lower, upper in draft.rows])
        program = Program(rows.representable(magnitude), draft.lower, draft.upper, draft.integer)
        groups["inner"] = np.arange(n + network.n_logits, program.width)
        groups["binaries"] = draft.kinks.binaries
        big_m = float((draft.kinks.big_m * scales.scale[n + draft.kinks.units, None]).max(initial=0.0))
        return Formulation(
            network,
            program,
            self.nonlinear,
            groups,
            draft.row_groups,
            draft.kinks,
            logits,
            logit_scale,
            0.0 if draft.complementary else big_m,
            scales,
            with_column,
            draft.definitions,
        )
