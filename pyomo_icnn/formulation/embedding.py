"""One use of a network: its sides and box, with the formulation that they lead to."""

from dataclasses import dataclass, field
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
    is_linear_use,
    needed_sides,
    without_stable_units,
)
from .formulate import BLUR, Formulation, formulate, outward
from .tighten import tighten

TIGHTEN_SECONDS = 2.0


class UnboundedInput(Error):
    """Big-M needs bounds on the input with this index."""

    def __init__(self, index: int) -> None:
        super().__init__(f"Input {index} needs finite bounds.")
        self.index = index


@dataclass(frozen=True)
class Summary:
    """The size of a formulation, and why it is an LP or a MIP."""

    reason: str
    variables: int
    binaries: int
    rows: int
    nonzeros: int
    units: int
    fixed_units: int
    largest_big_m: float

    @property
    def kind(self) -> str:
        return "MIP" if self.binaries else "LP"

    def __str__(self) -> str:
        sizes = f"{self.variables} variables, {self.binaries} binaries, {self.rows} rows"
        fixed = f"{self.fixed_units} of {self.units} units fixed by bounds"
        big_m = f"; largest big-M {self.largest_big_m:.4g}" if self.binaries else ""
        return f"{self.kind}: {self.reason}\n{sizes}, {self.nonzeros} nonzeros\n{fixed}{big_m}"

    __repr__ = __str__


@dataclass(eq=False)
class Embedding:
    """Get one from `embed`. `box` is None for an LP that holds for all inputs."""

    network: Network
    sides: Sides
    box: tuple[Array, Array] | None
    size: Array | None
    bounded: bool
    tighten_seconds: float
    bounds: Bounds | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.box is not None:
            self.bounds = Bounds(self.network, *self.box)
            self._require_bounds(self.bounds)
        if not self._is_tame():
            self._formulate(self.bounds)  # to raise now, and not in the middle of a solve

    def __deepcopy__(self, memo: dict[int, Any]) -> "Embedding":
        return self  # never changed, so cloned models share it

    @cached_property
    def formulation(self) -> Formulation:
        """On tightened bounds, with stable units substituted out where that makes it smaller."""
        bounds, network = self._tight_bounds, self.network
        if bounds is not None and not self.bounded:
            n_open = int(bounds.unstable.sum())
            filled_in = (n_open + network.n_logits) * (network.n_inputs + n_open / 2)
            if filled_in < network.pieces[0][~bounds.off].weight.nnz:
                bounds = without_stable_units(bounds)
        return self._formulate(bounds)

    @cached_property
    def _tight_bounds(self) -> Bounds | None:
        return self.bounds and tighten(self.bounds, self.sides, self.tighten_seconds)

    @cached_property
    def logit_range(self) -> tuple[Array, Array]:
        """Bounds on the true logits."""
        if self.bounds is None:
            return np.full(self.network.n_logits, -np.inf), np.full(self.network.n_logits, np.inf)
        return outward(*self.bounds.logits())

    @cached_property
    def safe_big_m(self) -> float:
        """Past this, a binary that is off by a solver's tolerance moves a unit by more than the biases do."""
        return 1.01 / BLUR * max(abs(piece.bias).max(initial=1.0) for piece in self.network.pieces)

    def summary(self, *, suggest: bool = True) -> Summary:
        """With `suggest`, name a relation that would give an LP."""
        formulation, network = self.formulation, self.network
        if is_linear_use(network, self.sides):
            reason = "this use of the network is proved convex."
        elif not formulation.binaries.any():
            reason = "the inputs' bounds fix every unit that would need a binary."
        else:
            reason = f"this use is not proved convex, as {first_offender(network, self.sides)}."
            for relation in (">=", "<=") if suggest else ():
                if is_linear_use(network, Sides.of(relation, network.n_logits)):
                    reason += f' With relation="{relation}" it would be an LP.'
        program = formulation.program
        return Summary(
            reason,
            len(program.lower) - network.n_inputs,
            int(formulation.binaries.sum()),
            len(program.rows),
            program.rows.body.weight.nnz,
            network.n_units,
            0 if self._tight_bounds is None else int((~self._tight_bounds.unstable).sum()),
            formulation.largest_big_m,
        )

    def _is_tame(self) -> bool:
        """Whether all numbers are of a size at which formulating cannot fail."""
        maps, bounds = (*self.network.pieces, self.network.output), self.bounds
        ranges = [self.size] if bounds is None else [bounds.lower, bounds.upper, bounds.low, bounds.high]
        sizes = np.concatenate([*ranges, *(rows.bias for rows in maps)])  # type: ignore[list-item]
        return abs(sizes).max() < 1e7 and all(abs(rows.weight.data).max(initial=0) < 1e3 for rows in maps)

    def _formulate(self, bounds: Bounds | None) -> Formulation:
        network = self.network if bounds is None else bounds.network
        return formulate(network, self.sides, bounds, self.size, bounded=self.bounded)

    def _require_bounds(self, bounds: Bounds) -> None:
        network, n = self.network, self.network.n_inputs
        unbounded = np.isinf(bounds.upper - bounds.lower)[:n]
        if not unbounded.any():
            return
        lacking = needed_sides(network, self.sides, (~bounds.off, ~bounds.on)).upper[n:] & bounds.unstable
        lacking &= np.isinf(bounds.high - bounds.low)
        if lacking.any():
            gaps = (network.pieces[0] - network.pieces[1])[lacking]
            feeding = needed_sides(network.with_output(gaps), Sides.of("==", len(gaps))).lower[:n]
            raise UnboundedInput(int(np.argmax(feeding & unbounded)))


_SHARED: WeakValueDictionary[Any, Embedding] = WeakValueDictionary()


def embed(
    network: Network,
    sides: Sides,
    lower: Array,
    upper: Array,
    *,
    bounded: bool = False,
    tighten_seconds: float = TIGHTEN_SECONDS,
) -> Embedding:
    """The embedding for inputs in a box, shared with every equal use that is still alive.

    A convex use ignores the box, unless its variables must be `bounded`.
    """
    box: tuple[Array, Array] | None = (lower, upper)
    size = None
    if not bounded and is_linear_use(network, sides):
        largest = np.nan_to_num(np.maximum(abs(lower), abs(upper)), posinf=1.0).clip(1.0)
        box, size = None, 1024.0 ** np.round(np.log2(largest) / 10)
    key = (id(network), np.array(sides).tobytes(), np.array(box or size).tobytes(), bounded, tighten_seconds)
    embedding = _SHARED.get(key)
    if embedding is None:
        embedding = _SHARED[key] = Embedding(network, sides, box, size, bounded, tighten_seconds)
    return embedding
