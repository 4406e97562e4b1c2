"""What the two kinds of block have in common."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import Component
from pyomo.core.base.var import VarData
from pyomo.core.expr import replace_expressions
from pyomo.gdp.disjunct import DisjunctData

from ..deadline import NEVER, Deadline
from ..errors import Error
from ..formulation import Embedding, Summary, UnboundedInput, embed
from ..network import Array, Network, Sides, first_offender, needed_sides
from .expressions import Node
from .inputs import (
    Interval,
    context_values,
    ends_of,
    flat_context,
    intervals_of,
    nones,
    values_of,
    variables_in,
)
from .interior import NAMES, Interior
from .pyomo_hooks import DeferredVar, declare_postponed, declared_components
from .result_bounds import Range, ResultBounds
from .variation import input_variation, output_variation

ROUNDING = 1e-14  # relative, of a forward pass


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


class Plan(NamedTuple):
    """All that a block's formulation depends on. It is quick to make; the formulation follows on demand."""

    network: Network
    function: Network
    sides: Sides
    context: Any
    context_values: Any
    intervals: list[Interval]  # of the inputs
    in_disjunct: bool
    tighten_seconds: float | None


class EmbeddedData(BlockData):
    """A block that ties variables to a function of its inputs.

    Attributes:
        network: The `Network`, under the current context.
        inputs: The flat list of inputs.
        embedding: The function that is modelled, with its sides, box and formulation.
        max_big_m: The largest big-M that other solvers may be given, in place of the safe default.
    """

    max_big_m: float | None = None
    inputs: list[Node]
    results: list[VarData]  # the variables that stand for the function's values
    interior: Interior
    result_bounds: ResultBounds
    _feeders: list["EmbeddedData"]  # the blocks whose results are among its inputs
    _plan: Plan
    _embedding: Embedding | None = None
    _has_box = True  # False for an LP, which holds for all inputs

    @property
    def network(self) -> Network:
        return self._plan.network

    @property
    def function(self) -> Network:
        """The network whose logits the results stand for."""
        return self._plan.function

    @property
    def sides(self) -> Sides:
        """How the results relate to the function."""
        return self._plan.sides

    @property
    def embedding(self) -> Embedding:
        if self._embedding is None:
            self._adopt(self._embed(self._plan))
        return self._embedding  # type: ignore[return-value]

    def summary(self) -> Summary:
        """Whether the block is an LP or a MIP and why, and its size.

        Returns:
            A printable `Summary`.
        """
        return self.embedding.summary()

    def initialize(self) -> None:
        """Give every variable of the block, binaries too, its true value at the inputs' values.

        Raises:
            Error: If an input has no value.
        """
        x = self._input_values("Set a value for each input first.")
        self.load_point(x, self.function.logits(x)[0])

    def check(self, tolerance: float = 1e-5) -> Check:
        """Compare the loaded solution with a forward pass.

        Args:
            tolerance: The error allowed, as a share of how much each output varies near the solution,
                and of the width of the network's saved box. So the verdict is the same in any units.

        Returns:
            A `Check`, with `ok`, the largest `error`, the true `outputs` and a `message`.

        Raises:
            Error: If the inputs or outputs have no values.
        """
        problem = self.outdated()
        if problem and np.isnan(values_of([*self.inputs, *self.results])).any():  # as the solve was refused
            return Check(False, np.nan, np.full(len(self.results), np.nan), problem)
        x = self._input_values("Solve the model first.")
        true = self.function.logits(x)[0]
        violation = self._violation(true)
        if np.isnan(violation).any():
            raise Error(f"The outputs of '{self.name}' have no values. Solve the model first.")
        problem = problem or self._outside_domain(x, tolerance, ROUNDING)
        ok = problem is None and self._excess(x, true, violation, tolerance, 0.0) is None
        error = float(violation.max())
        message = problem or f"against a forward pass, the largest error is {error:.3g}."
        return Check(ok, error, self._outputs(true), message)

    def rebuild(self) -> None:
        """Formulate the block again, for the inputs' current bounds and the context's current values.

        Raises:
            Error: If the block has been transformed, or cannot be built so. It is then left as it was.
        """
        build([(self, self._next_plan(self._plan.context, self.sides))])

    def set_context(self, context: Any) -> None:
        """Change the context of a partially convex network. The rest of the model stays as it is.

        Args:
            context: Numbers or Params, or `{input name: those}`.

        Raises:
            Error: As `rebuild` does, or if the network takes no such context.
        """
        build([(self, self._next_plan(flat_context(context), self.sides))])

    def outdated(self) -> str | None:
        """Why the block needs `rebuild()`.

        Returns:
            The reason, or None if it does not.
        """
        plan = self._plan
        if plan.context is not None and context_values(plan.context) != plan.context_values:
            return f"The context of '{self.name}' changed after it was built. Call rebuild() on it."
        if not self._has_box:
            return None
        intervals = self._intervals(may_unfix=False)
        if intervals == plan.intervals:
            return None
        lower, upper = np.clip(ends_of(intervals), *plan.network.domain)
        low, high = np.clip(ends_of(plan.intervals), *plan.network.domain)
        wider = (lower < low - 1e-12 * abs(low)) | (upper > high + 1e-12 * abs(high))
        if not wider.any():
            return None
        i = wider.argmax()
        return (
            f"'{self.name}' was built for {self.inputs[i]} in [{low[i]:g}, {high[i]:g}], which now ranges "
            f"over [{lower[i]:g}, {upper[i]:g}]. Call rebuild() on it."
        )

    # For the "icnn" solver, which reads thousands of copies and needs none of their interiors.

    def is_intact(self) -> bool:
        """Whether the interior says what it was built to say, so that the function can stand in for it."""
        return self.interior.is_intact()

    def outer_components(self) -> list[Component]:
        """The active components other than the interior's, which stays undeclared."""
        found = [component for component in declared_components(self) if component.active]
        return [part for part in found if not self.interior.owns(part)] if self.interior.parts else found

    def implied_bounds(self) -> list[tuple[bool, bool]]:
        """For each result, whether its lower and its upper bound follow from the function alone."""
        return self.result_bounds.are_ours()

    def load_point(self, x: Sequence[float] | Array, results: Array) -> None:
        """Set the result variables, and the interior to its true values at `x`."""
        pairs = zip(self.results, results.tolist(), strict=True)
        self.set_values((variable, number) for variable, number in pairs if not variable.fixed)
        self.interior.load(x)

    # For the audit of other solvers' solutions.

    def breach(self, tolerance: float, rounding: float) -> str | None:
        """How the loaded values break the block, if they do. They may be off by `rounding` of their size."""
        x = np.nan_to_num(values_of(self.unscaled(self.inputs)))
        true = self.function.logits(x)[0]
        violation = np.nan_to_num(self._violation(true)) * self._is_binding()
        worst = self._excess(x, true, violation, tolerance, rounding)
        if worst is not None:
            return f"the network gives {true[worst]:.8g}, which is {violation[worst]:.3g} from what it must."
        return self._outside_domain(x, tolerance, rounding) if self.interior.parts["domain"].active else None

    def input_variation(self) -> Array:
        """How much each input varies near its value."""
        return input_variation(
            self.function, np.nan_to_num(values_of(self.unscaled(self.inputs))), self._widths()
        )

    def disjuncts(self) -> Iterator[DisjunctData]:
        """The Disjuncts that the block is in."""
        block = self.parent_block()
        while block is not None:
            if isinstance(block, DisjunctData):
                yield block
            block = block.parent_block()

    # `core.scale_model` multiplies variables by factors in place, while the network keeps its units.

    def is_scaled(self) -> bool:
        """Whether `core.scale_model` has been applied to the block."""
        return self._factors() is not None

    def unscaled(self, items: Sequence[Node]) -> Sequence[Node]:
        """Inputs or results as expressions in the network's own units."""
        if (factors := self._factors()) is None:
            return items
        in_own_units = {id(v): v / factors.get(v, 1.0) for v in variables_in(items)}
        return [replace_expressions(item, in_own_units) for item in items]

    def set_values(self, pairs: Iterable[tuple[VarData, float]]) -> None:
        """Give variables values that are in the network's own units."""
        factors = self._factors()
        for variable, number in pairs:
            factor = 1 if factors is None else factors.get(variable, 1)
            variable.set_value(number if factor == 1 else number * factor, skip_validation=True)

    def _factors(self) -> Any:
        block = self if self.interior.is_written else None  # scaling writes the interior
        while block is not None:
            factors = vars(block).get("component_scaling_factor_map")
            if factors is not None and self.interior.sentinel in factors:
                return factors
            block = block.parent_block()
        return None

    # The interior's components appear when they are asked for.

    def __getattr__(self, name: str) -> Any:
        if name in NAMES and (component := self.component(name)) is not None:
            return component
        return super().__getattr__(name)

    def __getstate__(self) -> Any:
        declare_postponed(self)
        return super().__getstate__()

    def add_component(self, name: str, val: Component) -> None:
        if name in NAMES:
            declare_postponed(self)  # so that Pyomo refuses the name
        super().add_component(name, val)

    # What differs between the kinds of block.

    def _declare_results(
        self, network: Network, recipe: Any, index: tuple[Any, ...]
    ) -> tuple[list[VarData], Network, Sides]:
        """Add the block's own components. Returns the results, their function and their sides."""
        raise NotImplementedError

    def _function(self, network: Network) -> Network:
        raise NotImplementedError

    def _violation(self, true: Array) -> Array:
        """By how much the solution breaks the block's meaning, per value of the function."""
        raise NotImplementedError

    def _is_binding(self) -> bool:
        return True

    def _outputs(self, true: Array) -> Array:
        return true

    def _advice(self, function: Network) -> str:
        return ""

    def _result_ranges(self, embedding: Embedding) -> list[Range]:
        sides, (lower, upper) = embedding.sides, embedding.logit_range
        lower, upper = np.where(sides.lower, lower, -np.inf), np.where(sides.upper, upper, np.inf)
        return list(zip(nones(lower), nones(upper), strict=True))

    # Checking.

    def _input_values(self, advice: str) -> Array:
        x = values_of(self.unscaled(self.inputs))
        missing = np.isnan(x)
        if missing.any():  # a solver gives no value to an input that the network ignores
            function = self.function
            missing &= needed_sides(function, Sides.of("==", function.n_logits)).lower[: len(x)]
        if missing.any():
            raise Error(f"Input {self.inputs[missing.argmax()]} of '{self.name}' has no value. {advice}")
        return np.nan_to_num(x)

    def _widths(self) -> Array:
        lower, upper = np.clip(ends_of(self._plan.intervals), *self.network.domain)
        return upper - lower

    def _excess(
        self, x: Array, true: Array, violation: Array, tolerance: float, rounding: float
    ) -> int | None:
        """The result that is furthest beyond the tolerance, if any is."""
        violation = violation - (ROUNDING + rounding) * abs(true)
        if (violation <= 0).all():
            return None
        widths = self._widths()
        # Rounding an input moves it by a share of its variation, and the outputs by as much of theirs.
        blur = rounding and rounding * (abs(x) / input_variation(self.function, x, widths)).sum()
        shares = violation / output_variation(self.function, x, widths)
        return int(shares.argmax()) if shares.max() > tolerance + blur else None

    def _outside_domain(self, x: Array, tolerance: float, rounding: float) -> str | None:
        lower, upper = self.network.domain
        distance = np.maximum(lower - x, x - upper) - rounding * abs(x)
        distance[np.isnan(values_of(self.inputs))] = 0.0
        if (distance <= 0).all():
            return None
        width = upper - lower
        has_width = (width > 0) & (width < np.inf)
        outside = distance > tolerance * np.where(has_width, width, input_variation(self.function, x, width))
        return (
            f"Input {self.inputs[outside.argmax()]} is outside the network's box." if outside.any() else None
        )

    # Building.

    def declare(
        self, network: Network, inputs: list[Node], context: Any, recipe: Any, index: tuple[Any, ...]
    ) -> Plan:
        """Set the block up, and return its plan. `build` must follow, which takes many blocks at once."""
        results, function, sides = self._declare_results(network, recipe, index)
        feeders = {id(block): block for block in map(_source_of, variables_in(inputs)) if block is not None}
        state = vars(self)  # setting attributes on a Block takes ten times as long
        state.update(inputs=inputs, results=results, _feeders=list(feeders.values()))
        state.update(interior=Interior(self), result_bounds=ResultBounds(results))
        box = self._intervals(may_unfix=True), any(True for _ in self.disjuncts())
        seconds = recipe.option("tighten_seconds", self, index)
        state["_plan"] = Plan(network, function, sides, context, context_values(context), *box, seconds)
        return self._plan

    def _intervals(self, *, may_unfix: bool) -> list[Interval]:
        """The inputs' ranges. Another block's output keeps to its own, whatever bounds the user gives it."""
        implied = {
            id(variable): (-inf if low is None else low, inf if high is None else high)
            for feeder in self._feeders
            if feeder.active and feeder.interior.is_enforced()
            for variable, (low, high) in zip(
                feeder.results, feeder._result_ranges(feeder.embedding), strict=True
            )
        }
        return intervals_of(self.unscaled(self.inputs), may_unfix=may_unfix, implied=implied)

    def _next_plan(self, context: Any, sides: Sides) -> Plan:
        if self.interior.is_transformed():
            raise Error(
                f"'{self.name}' has been transformed. Change it before, or on a clone of the original."
            )
        plan, values = self._plan, context_values(context)
        if values != plan.context_values:
            network = plan.network.with_context(values)
            plan = plan._replace(network=network, function=self._function(network), context_values=values)
        intervals, in_disjunct = self._intervals(may_unfix=True), any(True for _ in self.disjuncts())
        return plan._replace(sides=sides, context=context, intervals=intervals, in_disjunct=in_disjunct)

    def _embed(self, plan: Plan) -> Embedding:
        function, sides = plan.function, plan.sides
        lower, upper = np.clip(ends_of(plan.intervals), *function.domain)
        if (lower > upper).any():
            raise Error(
                f"Input {self.inputs[(lower > upper).argmax()]} has a lower bound above its upper bound."
            )
        bounded = plan.in_disjunct and bool(np.isfinite(upper - lower).any())
        try:
            return embed(function, sides, lower, upper, bounded=bounded, tighten_seconds=plan.tighten_seconds)
        except UnboundedInput as error:
            raise Error(
                f"Input {self.inputs[error.index]} needs a finite lower and upper bound, because this use "
                f"of the network needs binaries: {first_offender(function, sides)}.{self._advice(function)}"
            ) from None

    def _adopt(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self.result_bounds.set(self._result_ranges(embedding))


def build(pairs: list[tuple[EmbeddedData, Plan]]) -> None:
    """Give blocks their plans. Whatever can fail comes before the first change.

    Copies of one use differ only in their boxes. One embedding, on the hull of those, shows that each can
    be built, and bounds the results of each until it needs an embedding of its own.
    """
    uses: dict[Any, list[tuple[EmbeddedData, Plan]]] = {}
    for block, plan in pairs:
        key = id(plan.function), id(plan.sides), plan.in_disjunct, plan.tighten_seconds
        uses.setdefault(key, []).append((block, plan))
    covers = [cover for copies in uses.values() for cover in _covers(copies)]
    for embedding, is_exact, copies in covers:
        ranges = copies[0][0]._result_ranges(embedding)
        for block, plan in copies:
            if plan is not block._plan:
                block.interior.reset()
            elif block._embedding is not None:  # a later copy has needed it already
                block._has_box = block._embedding.box is not None
                continue
            own = embedding if is_exact else None
            vars(block).update(_plan=plan, _embedding=own, _has_box=embedding.box is not None)
            block.result_bounds.set(ranges)


def _covers(copies: list[tuple[EmbeddedData, Plan]]) -> list[tuple[Embedding, bool, list[Any]]]:
    """Embeddings for the copies: each with whether it is their own, and the copies that it covers."""
    block, plan = copies[0]
    if all(other.intervals == plan.intervals for _, other in copies):
        return [(block._embed(plan), True, copies)]
    lower, upper = np.moveaxis(np.array([other.intervals for _, other in copies], float), 2, 0)
    if not plan.in_disjunct and (lower <= upper).all():
        try:
            hull = block._embed(plan._replace(intervals=list(zip(lower.min(0), upper.max(0), strict=True))))
            # A box can also be too narrow for a solver, which the hull would hide.
            widths = np.where(upper > lower, upper - lower, np.inf)
            for narrowest in set(widths.argmin(axis=0).tolist()):
                block._embed(copies[narrowest][1])
            return [(hull, False, copies)]
        except Error:
            pass  # the hull may be to blame, and otherwise the error should name its copy
    return [(block._embed(plan), True, [(block, plan)]) for block, plan in copies]


def refresh(blocks: list[EmbeddedData], deadline: Deadline = NEVER) -> None:
    """Rebuild the blocks that are out of date.

    Args:
        blocks: Intact blocks.
        deadline: When to give up on a chain, in which each rebuild can put the next block out of date.

    Raises:
        Error: If one cannot be rebuilt.
    """
    outdated = [block for block in blocks if not block._feeders and block.outdated()]
    build([(block, block._next_plan(block._plan.context, block.sides)) for block in outdated])
    chained, is_settled = [block for block in blocks if block._feeders], False
    while not is_settled:
        is_settled = True
        for block in chained:
            if not deadline.left:
                return
            if block.outdated():
                block.rebuild()
                is_settled = False


def owner_of(variable: VarData) -> EmbeddedData | None:
    """The block whose interior a variable belongs to.

    Args:
        variable: Any variable.

    Returns:
        The block, or None if it is no inner variable.

    Raises:
        Error: If a rebuild has removed the variable from its block.
    """
    component = variable.parent_component()
    if component is not None and type(component) is not DeferredVar:
        return None
    if component is None or component.parent_block() is None:
        raise Error(
            "The model uses a variable that has been deleted, as a block's inner variables are when it is "
            "rebuilt. Restate the constraint or objective that holds it."
        )
    return component.parent_block()


def _source_of(variable: VarData) -> EmbeddedData | None:
    block = variable.parent_block()
    return block if isinstance(block, EmbeddedData) else None
