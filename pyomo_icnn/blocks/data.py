"""What the two kinds of block have in common."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import Any

import numpy as np
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import Component
from pyomo.core.base.var import VarData
from pyomo.gdp.disjunct import DisjunctData

from ..errors import Error
from ..formulation import Embedding, Summary
from ..network import Array, Network, Sides, needed_sides
from .building import BlockPlan, build, embed_plan, is_complementary
from .comparison import Check, Comparison
from .expressions import Node
from .inputs import Interval, context_values, flat_context, intervals_of, nones, values_of, variables_in
from .interior import NAMES, Interior
from .pyomo_hooks import DeferredVar, declare_postponed, declared_components
from .result_bounds import Range, ResultBounds
from .scaled import set_values, unscaled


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
    feeders: list["EmbeddedData"]  # the blocks whose results are among its inputs
    plan: BlockPlan
    _embedding: Embedding | None = None
    _has_box = True  # False for an LP, which holds for all inputs

    @property
    def network(self) -> Network:
        return self.plan.network

    @property
    def function(self) -> Network:
        """The network whose logits the results stand for."""
        return self.plan.function

    @property
    def sides(self) -> Sides:
        """How the results relate to the function."""
        return self.plan.sides

    @property
    def embedding(self) -> Embedding:
        if self._embedding is None:
            self._embedding = embed_plan(self, self.plan)
            self.result_bounds.set(self.result_ranges(self._embedding))
        return self._embedding

    def summary(self) -> Summary:
        """What kind of model the block is and why, and its size.

        Returns:
            A printable `Summary`.
        """
        return self.embedding.summary()

    def initialize(self) -> None:
        """Give every variable of the block, binaries too, its true value at the inputs' values.

        Raises:
            Error: If an input has no value.
        """
        self._require_inputs("Set a value for each input first.")
        comparison = Comparison(self)
        self.load_point(comparison.x, comparison.true)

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
        self._require_inputs("Solve the model first.")
        comparison = Comparison(self)
        if np.isnan(comparison.true).any():
            message = "the network is undefined at these inputs, as a root is for a negative number."
            return Check(False, np.nan, self._outputs(comparison.true), message)
        error = float(comparison.violation.max())
        if np.isnan(error):
            raise Error(f"The outputs of '{self.name}' have no values. Solve the model first.")
        problem = problem or comparison.outside_domain(tolerance)
        ok = problem is None and comparison.worst_result(tolerance) is None
        message = problem or f"against a forward pass, the largest error is {error:.3g}."
        return Check(ok, error, self._outputs(comparison.true), message)

    def rebuild(self) -> None:
        """Formulate the block again, for the inputs' current bounds and the context's current values.

        Raises:
            Error: If the block has been transformed, or cannot be built so. It is then left as it was.
        """
        build([(self, self.next_plan(self.plan.context, self.sides))])

    def set_context(self, context: Any) -> None:
        """Change the context of a partially convex network. The rest of the model stays as it is.

        Args:
            context: Numbers or Params, or `{input name: those}`.

        Raises:
            Error: As `rebuild` does, or if the network takes no such context.
        """
        build(
            [(self, self.next_plan(flat_context(context, self.network.metadata.context_names), self.sides))]
        )

    def outdated(self) -> str | None:
        """Why the block needs `rebuild()`.

        Returns:
            The reason, or None if it does not.
        """
        plan = self.plan
        if plan.context is not None and context_values(plan.context) != plan.context_values:
            return f"The context of '{self.name}' changed after it was built. Call rebuild() on it."
        if not self._has_box:
            return None
        intervals = self._intervals(may_unfix=False)
        if intervals == plan.intervals:
            return None
        (lower, upper), (low, high) = replace(plan, intervals=intervals).box(), plan.box()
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
        set_values(self, zip(self.results, results.tolist(), strict=True))
        self.interior.load(x)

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

    def violation(self, true: Array) -> Array:
        """By how much the solution breaks the block's meaning, per value of the function."""
        raise NotImplementedError

    def is_binding(self) -> bool:
        """Whether the user has left the block's own rows, those outside its interior, in force."""
        return True

    def _outputs(self, true: Array) -> Array:
        return true

    def advice(self, function: Network) -> str:
        """How else to use a function that needs bounds on its inputs."""
        return ""

    def result_ranges(self, embedding: Embedding) -> list[Range]:
        """The bounds that an embedding implies for the results."""
        sides, (lower, upper) = embedding.sides, embedding.logit_range
        lower, upper = np.where(sides.lower, lower, -np.inf), np.where(sides.upper, upper, np.inf)
        return list(zip(nones(lower), nones(upper), strict=True))

    # Building.

    def declare(
        self, network: Network, inputs: list[Node], context: Any, recipe: Any, index: tuple[Any, ...]
    ) -> BlockPlan:
        """Set the block up, and return its plan. `build` must follow, which takes many blocks at once."""
        results, function, sides = self._declare_results(network, recipe, index)
        feeders = {id(block): block for block in map(_source_of, variables_in(inputs)) if block is not None}
        state = self.__dict__  # setting attributes on a Block takes ten times as long
        state.update(inputs=inputs, results=results, feeders=list(feeders.values()))
        state.update(interior=Interior(self), result_bounds=ResultBounds(results))
        box = self._intervals(may_unfix=True), bool(self.disjuncts())
        seconds, formulation = (
            recipe.option(name, self, index) for name in ("tighten_seconds", "formulation")
        )
        options = seconds, is_complementary(formulation, network)
        state["plan"] = BlockPlan(network, function, sides, context, context_values(context), *box, *options)
        return self.plan

    def _intervals(self, *, may_unfix: bool) -> list[Interval]:
        """The inputs' ranges. Another block's output keeps to its own, whatever bounds the user gives it."""
        implied = {
            id(variable): (-inf if low is None else low, inf if high is None else high)
            for feeder in self.feeders
            if feeder.active and feeder.interior.is_enforced()
            for variable, (low, high) in zip(
                feeder.results, feeder.result_ranges(feeder.embedding), strict=True
            )
        }
        return intervals_of(unscaled(self, self.inputs), may_unfix=may_unfix, implied=implied)

    def next_plan(self, context: Any, sides: Sides) -> BlockPlan:
        """The plan for a context and sides, and the inputs' current bounds."""
        if self.interior.is_transformed():
            raise Error(
                f"'{self.name}' has been transformed. Change it before, or on a clone of the original."
            )
        plan, values = self.plan, context_values(context)
        if values != plan.context_values:
            network = plan.network.with_context(values)
            plan = replace(plan, network=network, function=self._function(network), context_values=values)
        intervals, in_disjunct = self._intervals(may_unfix=True), bool(self.disjuncts())
        return replace(plan, sides=sides, context=context, intervals=intervals, in_disjunct=in_disjunct)

    def adopt(self, plan: BlockPlan, embedding: Embedding, is_own: bool, ranges: list[Range]) -> None:
        """Take a plan, with an embedding that is its own or covers it, and the results' ranges under that."""
        state = self.__dict__
        state["_has_box"] = embedding.box is not None
        if plan is not self.plan:
            self.interior.reset()
        elif self._embedding is not None:  # a later copy has needed it already
            return
        state.update(plan=plan, _embedding=embedding if is_own else None)
        self.result_bounds.set(ranges)

    def disjuncts(self) -> list[DisjunctData]:
        """The Disjuncts that the block is in."""
        found, block = [], self.parent_block()
        while block is not None:
            if isinstance(block, DisjunctData):
                found.append(block)
            block = block.parent_block()
        return found

    def _require_inputs(self, advice: str) -> None:
        missing = np.isnan(values_of(self.inputs))
        if missing.any():  # a solver gives no value to an input that the network ignores
            function = self.function
            missing &= needed_sides(function, Sides.of("==", function.n_logits)).lower[: len(missing)]
        if missing.any():
            raise Error(f"Input {self.inputs[missing.argmax()]} of '{self.name}' has no value. {advice}")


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
