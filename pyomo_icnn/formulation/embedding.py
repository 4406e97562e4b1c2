"""One use of a network: its sides and box, with the formulation that they lead to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..errors import Error
from ..network import (
    Array,
    Bounds,
    Network,
    Sides,
    first_offender,
    is_convex_use,
    is_linear_use,
    is_smooth_use,
    needed_sides,
    without_stable_units,
)
from .breakpoints import by_breakpoints
from .formulate import Formulation, formulate
from .scales import SOLVER_TOLERANCE, outward
from .summary import Summary
from .tighten import WORK, tighten


class UnboundedInput(Error):
    """Big-M needs bounds on the input with this index."""

    def __init__(self, index: int) -> None:
        super().__init__(f"Input {index} needs finite bounds.")
        self.index = index


@dataclass(eq=False)
class Embedding:
    """Get one from `embed`. Nothing is computed until it is asked for, but what cannot work raises at once.

    Attributes:
        box: None for an LP that holds for all inputs.
        size: Without a box, the inputs' order of magnitude.
    """

    network: Network
    sides: Sides
    box: tuple[Array, Array] | None
    size: Array | None
    bounded: bool
    tighten_seconds: float | None
    work: float
    complementary: bool

    def __post_init__(self) -> None:
        largest_input = np.abs(self.box or self.size).max()  # type: ignore[arg-type]
        if largest_input == np.inf and not self.complementary:
            self._require_bounds()
        # With ordinary numbers, formulating cannot fail. With others, it should not wait for a solve.
        if not self.is_nonlinear and (
            self.network.gain * max(largest_input, 1.0) > 1e7 or self.network.largest_weight > 1e3
        ):
            self._formulate(self.bounds)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Embedding":
        return self  # never changed, so cloned models share it

    @cached_property
    def bounds(self) -> Bounds | None:
        """Over the box, before any LP tightening."""
        return None if self.box is None else Bounds(self.network, *self.box)

    @cached_property
    def formulation(self) -> Formulation:
        """The LP, or the big-M MIP on tightened bounds."""
        return self._formulate(self._final_bounds)

    @cached_property
    def is_nonlinear(self) -> bool:
        return self.complementary or is_smooth_use(self.network, self.sides)

    @cached_property
    def algebraic(self) -> Formulation:
        """What a block writes: `formulation`, or one with exact breakpoints or nonlinear rows."""
        if not self.is_nonlinear:
            exact = self.box and by_breakpoints(self.network, self.sides, *self.box)
            return exact or self.formulation
        return self._formulate(self._final_bounds, nonlinear=True, complementary=self.complementary)

    @cached_property
    def triangles(self) -> Formulation:
        """The triangle relaxation of `formulation`."""
        return self._formulate(self._final_bounds, relaxed=True)

    @cached_property
    def _tight_bounds(self) -> Bounds | None:
        if self.complementary:  # it has no big-M to gain from that
            return self.bounds
        return self.bounds and tighten(self.bounds, self.sides, self.tighten_seconds, self.work)

    @cached_property
    def _final_bounds(self) -> Bounds | None:
        """With stable units substituted out, where that makes the formulation smaller."""
        bounds, network = self._tight_bounds, self.network
        if bounds is None or self.bounded:
            return bounds
        unstable = int(bounds.unstable.sum())
        filled_in = (unstable + network.n_logits) * (network.n_inputs + unstable / 2)
        return (
            without_stable_units(bounds) if filled_in < network.pieces[0][~bounds.off].weight.nnz else bounds
        )

    @cached_property
    def logit_range(self) -> tuple[Array, Array]:
        """Bounds on the true logits, wide enough to be those of a solver's variables."""
        if self.bounds is None:
            return np.full(self.network.n_logits, -np.inf), np.full(self.network.n_logits, np.inf)
        return outward(*self.bounds.logits())

    @cached_property
    def safe_big_m(self) -> float:
        """Past this, a binary that is off by a solver's tolerance moves a unit by more than the biases do."""
        return (
            1.01 / SOLVER_TOLERANCE * max(abs(piece.bias).max(initial=1.0) for piece in self.network.pieces)
        )

    def summary(self, *, suggest: bool = True) -> Summary:
        """With `suggest`, name a relation that would make the use convex."""
        formulation, network = self.algebraic, self.network
        program, nonlinear = formulation.program, formulation.nonlinear
        return Summary(
            self._reason(suggest=suggest),
            len(program.lower) - network.n_inputs,
            int(program.integer.sum()),
            len(program.rows) + sum(map(len, nonlinear)),
            program.rows.body.weight.nnz + sum(rows.nonzeros for rows in nonlinear),
            network.n_units,
            0 if self._tight_bounds is None else int((~self._tight_bounds.unstable).sum()),
            formulation.largest_big_m,
            sum(map(len, nonlinear)),
            is_convex_use(network, self.sides),
        )

    def _reason(self, *, suggest: bool) -> str:
        network, formulation = self.network, self.algebraic
        if is_convex_use(network, self.sides):
            return "this use of the network is proved convex."
        if network.has_jumps:
            return "trees need a binary for each of their thresholds that is inside the inputs' bounds."
        if not (formulation.program.integer.any() or formulation.nonlinear):
            return "the inputs' bounds fix every unit that would need a binary."
        reason = f"this use is not proved convex, as {first_offender(network, self.sides)}."
        if "fills" in formulation.column_groups:
            reason += " As only one input is free, it is written from its exact breakpoints."
        for relation in (">=", "<=") if suggest else ():
            if is_convex_use(network, sides := Sides.of(relation, network.n_logits)):
                kind = "an LP" if is_linear_use(network, sides) else "convex"
                reason += f' With relation="{relation}" it would be {kind}.'
        return reason

    def _formulate(self, bounds: Bounds | None, **options: bool) -> Formulation:
        network = self.network if bounds is None else bounds.network
        return formulate(network, self.sides, bounds, self.size, bounded=self.bounded, **options)

    def _require_bounds(self) -> None:
        """Name an input whose lack of bounds leaves a unit without a big-M."""
        network, n, bounds = self.network, self.network.n_inputs, self.bounds
        assert bounds is not None
        lacking = needed_sides(network, self.sides, (~bounds.off, ~bounds.on)).upper[n:] & bounds.unstable
        lacking &= ~network.is_smooth
        for layer, span in zip(network.layers, network.unit_spans, strict=True):
            lacking[span] = layer.across_groups(lacking[span]) | layer.operation.has_jumps
        lacking &= np.isinf(bounds.high - bounds.low)
        if lacking.any():
            before = network.with_output(network.pre_activations[lacking])
            feeding = needed_sides(before, Sides.of("==", before.n_logits)).lower[:n]
            raise UnboundedInput(int(np.argmax(feeding & np.isinf(bounds.upper - bounds.lower)[:n])))


_SHARED: WeakValueDictionary[Any, Embedding] = WeakValueDictionary()


def embed(
    network: Network,
    sides: Sides,
    lower: Array,
    upper: Array,
    *,
    bounded: bool = False,
    tighten_seconds: float | None = None,
    work: float = WORK,
    complementary: bool = False,
) -> Embedding:
    """The embedding for inputs in a box, shared with every equal use that is still alive.

    Args:
        network: The function, whose logits count.
        sides: Which sides of each logit are needed.
        lower, upper: The box. A convex use ignores it, unless its variables must be `bounded`.
        bounded: Give every column bounds, as a disjunction needs.
        tighten_seconds: A cap on the time of LP tightening.
        work: The budget of LP tightening.
        complementary: Whether `algebraic` holds maxima down by complementarity, in place of binaries.

    Returns:
        The embedding.

    Raises:
        UnboundedInput: If a big-M needs bounds that an input lacks.
        Error: If a number that matters is beyond what solvers take.
    """
    box: tuple[Array, Array] | None = (lower, upper)
    size = None
    if not bounded and is_linear_use(network, sides):
        largest = np.nan_to_num(np.maximum(abs(lower), abs(upper)), posinf=1.0).clip(1.0)
        box, size = None, 1024.0 ** np.round(np.log2(largest) / 10)
    options = bounded, tighten_seconds, work, complementary and box is not None
    key = id(network), np.array(sides).tobytes(), np.array(box or size).tobytes(), options
    embedding = _SHARED.get(key)
    if embedding is None:
        embedding = _SHARED[key] = Embedding(network, sides, box, size, *options)
    return embedding
