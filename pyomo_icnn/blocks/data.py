"""What the two kinds of block have in common."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pyomo.core.base.block import BlockData
from pyomo.gdp.disjunct import DisjunctData

from ..errors import Error
from ..formulation import Embedding, Summary, UnboundedInput, embed
from ..network import Array, Network, Sides, first_offender, needed_sides
from .inputs import box_of, context_values, flat_context, values_of
from .interior import Interior
from .result_bounds import ResultBounds


@dataclass(frozen=True, eq=False)
class Check:
    """A solution against a forward pass. `outputs` are the true values at the solution's inputs."""

    ok: bool
    error: float
    outputs: Array
    message: str

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return f"{'ok' if self.ok else 'NOT ok'}: {self.message}"


class EmbeddedData(BlockData):
    """A block that ties variables to a function of its inputs.

    Attributes:
        network: The `Network`, under the current context.
        inputs: The flat list of inputs.
        embedding: The function that is modelled, with its sides, box and formulation.
        max_big_m: The largest big-M that other solvers may be given, in place of the safe default.
    """

    max_big_m: float | None = None

    @property
    def results(self) -> list[Any]:
        """The variables that stand for the function's values."""
        raise NotImplementedError

    def _function(self, network: Network) -> Network:
        raise NotImplementedError

    def _violation(self, true: Array) -> Array:
        """By how much the solution breaks the block's meaning, per value of the function."""
        raise NotImplementedError

    def summary(self) -> Summary:
        """Whether the block is an LP or a MIP and why, and its size."""
        return self.embedding.summary()

    def initialize(self) -> None:
        """Give every variable of the block, binaries too, its true value at the inputs' values."""
        x = self._input_values("Set a value for each input first.")
        self.load_point(x, self.embedding.network.logits(x)[0])

    def check(self, tolerance: float = 1e-5) -> Check:
        """Compare the loaded solution with a forward pass, to `tolerance * (1 + |true value|)`."""
        problem = self.outdated()
        if problem and np.isnan(values_of([*self.inputs, *self.results])).any():  # as the solve was refused
            return Check(False, np.nan, np.full(len(self.results), np.nan), problem)
        x = self._input_values("Solve the model first.")
        true = self.embedding.network.logits(x)[0]
        violation = self._violation(true)
        if np.isnan(violation).any():
            raise Error(f"The outputs of '{self.name}' have no values. Solve the model first.")
        lower, upper = self.network.domain
        outside = np.maximum(lower - x, x - upper) > tolerance * (1 + abs(x))
        if problem is None and outside.any():
            problem = f"Input {self.inputs[outside.argmax()]} is outside the network's box."
        error = float(violation.max())
        ok = problem is None and bool((violation <= tolerance * (1 + abs(true))).all())
        message = problem or f"against a forward pass, the largest error is {error:.3g}."
        return Check(ok, error, self._outputs(true), message)

    def rebuild(self) -> None:
        """Formulate the block again, for the inputs' current bounds and the context's current values."""
        self._build(self._context, self.embedding.sides)

    def set_context(self, context: Any) -> None:
        """Change the context of a partially convex network. The rest of the model stays as it is."""
        self._build(flat_context(context), self.embedding.sides)

    def outdated(self) -> str | None:
        """Why the block needs `rebuild()`, or None if it does not."""
        if self._context is not None and context_values(self._context) != self._built_context:
            return f"The context of '{self.name}' changed after it was built. Call rebuild() on it."
        if self.embedding.box is None:
            return None
        lower, upper = np.clip(box_of(self.inputs, may_unfix=False), *self.network.domain)
        low, high = self.embedding.box
        wider = (lower < low - 1e-12 * abs(low)) | (upper > high + 1e-12 * abs(high))
        if not wider.any():
            return None
        i = wider.argmax()
        return (
            f"'{self.name}' was built for {self.inputs[i]} in [{low[i]:g}, {high[i]:g}], which now ranges "
            f"over [{lower[i]:g}, {upper[i]:g}]. Call rebuild() on it."
        )

    def load_point(self, x: Array, results: Array) -> None:
        """Set the result variables, and the interior to its true values at `x`."""
        for variable, result in zip(self.results, results.tolist(), strict=True):
            if not variable.fixed:
                variable.set_value(result, skip_validation=True)
        self.interior.load(x)

    def _outputs(self, true: Array) -> Array:
        return true

    def _input_values(self, advice: str) -> Array:
        x = values_of(self.inputs)
        missing = np.isnan(x)
        if missing.any():  # a solver gives no value to an input that the network ignores
            function = self.embedding.network
            missing &= needed_sides(function, Sides.of("==", function.n_logits)).lower[: len(x)]
        if missing.any():
            raise Error(f"Input {self.inputs[missing.argmax()]} of '{self.name}' has no value. {advice}")
        return np.nan_to_num(x)

    def _start(self, network: Network, inputs: list[Any], context: Any, tighten_seconds: float) -> None:
        self.network, self.inputs, self._tighten_seconds = network, inputs, tighten_seconds
        self._context, self._built_context = context, context_values(context)
        self.interior, self.result_bounds = Interior(self), ResultBounds(self.results)

    def _build(self, context: Any, sides: Sides) -> None:
        """Replace the interior. Whatever can fail comes before the first change."""
        if self.interior.is_transformed():
            raise Error(
                f"'{self.name}' has been transformed. Change it before, or on a clone of the original."
            )
        values = context_values(context)
        network = self.network if values == self._built_context else self.network.with_context(values)
        embedding = self._embed(self._function(network), sides)
        self.network, self.embedding, self._context, self._built_context = network, embedding, context, values
        self.interior.declare()
        self.result_bounds.set(*self._result_range())

    def _embed(self, function: Network, sides: Sides) -> Embedding:
        lower, upper = np.clip(box_of(self.inputs, may_unfix=True), *function.domain)
        if (lower > upper).any():
            raise Error(
                f"Input {self.inputs[(lower > upper).argmax()]} has a lower bound above its upper bound."
            )
        bounded = self._in_disjunct() and bool(np.isfinite(upper - lower).any())
        try:
            return embed(
                function, sides, lower, upper, bounded=bounded, tighten_seconds=self._tighten_seconds
            )
        except UnboundedInput as error:
            raise Error(
                f"Input {self.inputs[error.index]} needs a finite lower and upper bound, because this use "
                f"of the network needs binaries: {first_offender(function, sides)}.{self._advice(function)}"
            ) from None

    def _advice(self, function: Network) -> str:
        return ""

    def _in_disjunct(self) -> bool:
        block = self
        while block is not None and not isinstance(block, DisjunctData):
            block = block.parent_block()
        return block is not None

    def _result_range(self) -> tuple[Array, Array]:
        sides, (lower, upper) = self.embedding.sides, self.embedding.logit_range
        return np.where(sides.lower, lower, -np.inf), np.where(sides.upper, upper, np.inf)

    def _require_solvable(self) -> None:
        problem = self.outdated()
        if problem and not self.interior.is_rewritten():  # as by scaling, which changes the bounds' units
            raise Error(problem)
        big_m = self.embedding.formulation.largest_big_m
        if big_m > (self.embedding.safe_big_m if self.max_big_m is None else self.max_big_m):
            raise Error(
                f"'{self.name}' needs a big-M of {big_m:.3g}, at which a MIP solver's tolerance lets wrong "
                'outputs through. Narrow the bounds of its inputs and rebuild() it, or use "icnn". '
                "If your solver's integrality tolerance is far below 1e-6, set the block's max_big_m."
            )
