"""Restating a program in units in which solver tolerances mean what they should.

    x = shift + scale * u,    row i is divided by row_scale[i],    the objective by objective_scale.

A column's scale is how much it varies, not how large it is. Its bounds say that at most, for users write
1e9 for "no bound". So the rows have a say too, through their right-hand sides and their other terms.
All factors are powers of two, which change no digits, and those near 1 are left at 1.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ..network import Affine, Array
from .program import INFINITE, Program, Rows
from .propagation import propagate

LEFT_ALONE = 1 / 8, 32.0
NOISE = 1e-10  # a term this much smaller than the rest of its row says nothing about scales
SIDE_FACTOR = 64.0  # columns often move this much further than to a right-hand side
MAX_STEPS = 1e6  # of its scale across a column's bounds, unless the scale is 1 or more
RESOLUTION = 1e-9  # the least scale, relative to a column's size: floats are too coarse for less
HUGE = 1e4
MAX_PASSES = 30


@dataclass(frozen=True, eq=False)
class Scaling:
    """The change of units of one program."""

    shift: Array
    scale: Array
    row_scale: Array
    objective_scale: float

    @classmethod
    def of(cls, program: Program, cost: Array) -> "Scaling":
        """The units that suit a program and its cost vector."""
        lower, upper = propagate(program.rows, program.lower, program.upper, program.integer)
        shift = np.clip(0.0, lower, upper)
        variation = column_variation(program, upper - lower, shift, cost)
        return cls.for_columns(program, cost, *column_units(shift, variation, program.integer), variation)

    @classmethod
    def for_columns(
        cls, program: Program, cost: Array, shift: Array, scale: Array, variation: Array
    ) -> "Scaling":
        """With the columns' units given. Rows and the objective are scaled by how much their terms vary."""
        body, free = program.rows.body, program.lower < program.upper
        columns = body.weight.indices
        terms = abs(body.weight.data) * np.maximum(variation, RESOLUTION * abs(shift))[columns]
        only_fixed = ~body.row_max(free[columns])
        terms *= free[columns] | only_fixed[body.entry_rows]
        # An integer's term is a constant once it is rounded, so a big-M does not loosen its row.
        least = body.row_max(terms * np.where(program.integer[columns], 1e-9, 1e-4))
        sizes = abs(shift) + abs(np.clip(0.0, program.lower, program.upper))
        least = np.maximum(least, RESOLUTION * body.row_max(abs(body.weight.data) * sizes[columns]))
        # Nor do many large ones, as in a list of prices, loosen a row past what its other columns can do.
        middle, movable = (
            _medians(terms, body.entry_rows, len(body)),
            body.row_max(terms * ~program.integer[columns]),
        )
        row_scale = np.fmax(np.where(movable > 0, movable.clip(1e-4 * middle, middle), middle), least)
        costs = np.sort((abs(cost) * variation)[free & (cost != 0)])
        # Small costs decide the answer where large ones are penalties that stay at zero.
        typical = max(min(costs[(len(costs) - 1) // 2], 10 * costs[0]), 1e-6 * costs[-1]) if len(costs) else 1
        return cls(shift, scale, power_of_two(row_scale), float(power_of_two(np.array(typical))))

    @cached_property
    def keeps_columns(self) -> bool:
        """Whether u is x."""
        return not self.shift.any() and bool((self.scale == 1).all())

    def of_scaled(self, affine: Affine) -> Affine:
        """A function of x, as a function of u."""
        if self.keeps_columns:
            return affine
        old = affine.weight
        weight = csr_array((old.data * self.scale[old.indices], old.indices, old.indptr), shape=old.shape)
        return Affine(weight, affine(self.shift))

    def program(self, program: Program) -> Program:
        """The program over u. A bound too far away for HiGHS to tell from infinity is dropped."""
        rows, body = program.rows, self.of_scaled(program.rows.body)
        sides = [(side - body.bias) / self.row_scale for side in (rows.lower, rows.upper)]
        body = Affine(body.weight, np.zeros(len(body)))
        if (self.row_scale != 1).any():
            body = body.scaled(1 / self.row_scale)
        bounds = _finite_or_absent(self.scaled(program.lower), self.scaled(program.upper))
        return Program(Rows(body, *_finite_or_absent(*sides)), *bounds, program.integer)

    def objective(self, cost: Array, offset: float) -> tuple[Array, float]:
        """The cost vector and the offset over u."""
        factor = 1 / self.objective_scale
        return cost * self.scale * factor, float(offset + cost @ self.shift) * factor

    def scaled(self, point: Array) -> Array:
        """From x to u."""
        return (point - self.shift) / self.scale

    def unscaled(self, point: Array) -> Array:
        """From u to x."""
        return self.shift + self.scale * point

    def unscaled_duals(self, of_rows: Array, of_columns: Array) -> tuple[Array, Array]:
        """The duals of the rows and the reduced costs, in the original units."""
        return of_rows * self.objective_scale / self.row_scale, of_columns * self.objective_scale / self.scale


def column_variation(
    program: Program, width: Array, shift: Array, cost: Array, known: Array | None = None
) -> Array:
    """How much each column varies, given the width of its range and a point `shift` in it.

    Entries of `known` that are not NaN are taken as they are.
    """
    rows, body = program.rows, program.rows.body
    size, columns, row = abs(body.weight.data), body.weight.indices, body.entry_rows
    rounding = 1e-12 * np.bincount(row, size * abs(shift)[columns], len(rows))
    blur = 1e-12 * np.maximum(abs(shift), np.nan_to_num(program.upper - program.lower, posinf=0.0))
    np.maximum.at(blur, columns, rounding[row] / size)
    is_fixed = width <= blur
    variation = np.where(is_fixed | np.isinf(width), np.nan, width)
    least = np.nan_to_num(np.minimum(variation / MAX_STEPS, 1.0))
    given = np.where(program.integer, 1.0, np.nan if known is None else known)
    settled = ~np.isnan(given)
    variation[settled] = given[settled]
    noise = NOISE * body.row_max(size * np.nan_to_num(np.minimum(variation, 1.0))[columns]) + rounding

    def terms() -> Array:
        moved = size * np.where(is_fixed, np.nan, variation)[columns]
        return np.where(moved > noise[row], moved, np.nan)

    def least_step(row_sizes: Array) -> Array:
        return _minima(row_sizes[row] / size, columns, len(width))

    # 1. No column varies much more than it takes to reach a right-hand side.
    distances = abs(np.array([rows.lower, rows.upper]) - body(shift))
    to_side = least_step(SIDE_FACTOR * np.where(distances > noise, distances, np.inf).min(axis=0))
    to_bound = np.minimum(shift - program.lower, program.upper - shift)  # where a row is tighter
    is_open = np.isinf(width) & (to_bound > blur) & (to_side > HUGE)
    to_side[is_open] = np.minimum(to_side, np.maximum(SIDE_FACTOR * to_bound, HUGE))[is_open]
    variation = np.where(settled, variation, np.maximum(np.fmin(variation, to_side), least))
    # 2. A huge range that dwarfs another term of a row stands for no bound.
    for _ in range(MAX_PASSES if (variation[~settled] > HUGE).any() else 0):
        step = np.maximum(least_step(_minima(terms(), row, len(rows))), 1.0)
        lazy = ~settled & (variation > HUGE * step)
        if not lazy.any():
            break
        variation[lazy] = step[lazy]
    # 3. Each row asks for the step that matches its median term. Later passes reach columns without bounds.
    for _ in range(MAX_PASSES if len(size) else 0):
        votes = np.append(_medians(terms(), row, len(rows))[row] / size, variation)
        voted = _medians(votes, np.append(columns, np.arange(len(width))), len(width))
        variation = np.where(settled, variation, np.maximum(np.fmin(variation, voted), least))
        settled, before = ~np.isnan(variation), settled
        if settled.all() or np.array_equal(settled, before):
            break
    # 4. A column that an equation defines varies no more than the other terms do.
    moved = size * np.where(is_fixed, 0.0, variation)[columns]
    others = np.bincount(row, moved, len(rows))[row] - moved
    defines = (rows.lower == rows.upper)[row] & np.isnan(given)[columns] & (others > noise[row])
    np.minimum.at(variation, columns[defines], np.maximum(others / size, least[columns])[defines])
    # A column that the rows fix may have been given the size of their rounding, or more than its own range.
    stated = program.upper - program.lower
    within = variation.clip(1e-6 * np.minimum(stated, 1.0), stated)
    variation = np.where(is_fixed & np.isnan(given) & (stated > blur), within, variation)
    # 5. What is left goes by its cost, or else by its size.
    unknown, priced = np.isnan(variation), cost != 0
    if (unknown & priced).any() and (priced & ~unknown).any():
        typical = np.median((abs(cost) * variation)[priced & ~unknown])
        variation[unknown & priced] = typical / abs(cost[unknown & priced])
    return np.where(np.isnan(variation), np.where((shift != 0) & (width == 0), abs(shift), 1.0), variation)


def column_units(centre: Array, variation: Array, integer: Array | bool = False) -> tuple[Array, Array]:
    """The shift and the scale for quantities that vary so much around a centre."""
    scale = np.where(integer, 1.0, power_of_two(np.maximum(variation, RESOLUTION * abs(centre))))
    return np.where(abs(centre) > LEFT_ALONE[1] * scale, np.round(centre / scale) * scale, 0.0), scale


def power_of_two(sizes: Array) -> Array:
    """The nearest power of two, but 1 for a size that is near 1, zero or NaN."""
    far = ((sizes < LEFT_ALONE[0]) & (sizes > 0)) | (sizes > LEFT_ALONE[1])
    return 2.0 ** np.round(np.log2(np.where(far, sizes, 1.0)))


def _minima(values: Array, group: Array, count: int) -> Array:
    """The least of each group's finite values, or NaN if it has none."""
    least = np.full(count, np.inf)
    np.minimum.at(least, group, np.nan_to_num(values, nan=np.inf, posinf=np.inf))
    return np.where(least < np.inf, least, np.nan)


def _medians(values: Array, group: Array, count: int) -> Array:
    """The lower median of each group's positive values, or NaN if it has none."""
    valid, span = (values > 0) & (values < np.inf), 4096  # the span of the logarithm of a float
    sizes = np.bincount(group[valid], minlength=count)
    ordered = np.append(np.sort(span * group[valid].astype(float) + np.log2(values[valid])), np.nan)
    middle = np.where(sizes > 0, sizes.cumsum() - sizes + (sizes - 1) // 2, -1)
    return np.exp2(ordered[middle] - span * np.arange(count))


def _finite_or_absent(lower: Array, upper: Array) -> tuple[Array, Array]:
    return np.where(lower > -INFINITE, lower, -np.inf), np.where(upper < INFINITE, upper, np.inf)
