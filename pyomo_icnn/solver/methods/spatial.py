"""SCIP's spatial branch and bound, for a nonlinear problem that suits none of our own searches.

It gets the scaled problem, our bounds on the columns and the units, and our best point. Each of its points
has to pass a forward pass, as any other does.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...backends import Status
from ...backends.scip import ScipModel, pyscipopt
from ...formulation import outward
from ...network import Affine, Array, Bounds, Sides, needed_sides
from ...network.operations import Log, Power
from ..problem import Group, HostProblem
from ..run import Run
from ..search.lifting import Lifted
from ..search.trust_region import improve

GAP_SHARE = 0.1  # of ours, since SCIP's best point may be a little better than any that passes
NO_BOUND = 1e30  # locks a column as a bound does, but SCIP takes it for none
POLE = 1e-7  # SCIP keeps arguments 1e-9 away from a pole, so it proves nothing about a point this near one
MAX_BOUNDED = 200  # copies; with more, they share the bounds on their units
FAR = 1e12  # nor about one this far out, in scaled units, where a product passes its infinity


def accepts(run: Run) -> bool:
    """Any problem that is no MIP."""
    return any(_needs_algebra(group, run) for group in run.problem.binding)


def solve(run: Run) -> None:
    """Let SCIP search, and take its bound."""
    run.method, problem, limits = "SCIP", run.problem, run.limits
    run.narrow_box()
    algebraic = [group for group in problem.binding if _needs_algebra(group, run)]
    lifted = Lifted(_without(problem, algebraic), run.box, run.deadline)
    program = replace(lifted.program, lower=lifted.program.lower.copy(), upper=lifted.program.upper.copy())
    program.lower[: problem.width], program.upper[: problem.width] = run.box
    model = ScipModel(program, problem.cost, problem.offset, seed=run.settings.seed)
    start = None if run.incumbent is None else [lifted.completed(run.incumbent)]
    for group in algebraic:
        inner = _add_copies(model, group, run)
        if start is not None and run.incumbent is not None:
            start.append(inner(run.incumbent))
    if start is not None:
        model.set_start(np.concatenate(start))

    poles, nodes = _poles(algebraic, run.box), run.nodes
    is_trusted = not len(poles) and np.isfinite(run.box).all()

    def should_stop(bound: float, count: int) -> bool:
        run.nodes = nodes + count
        run.update_dual_bound(bound if is_trusted else -np.inf)
        return run.is_over or bound > run.cutoff

    model.on_incumbent(run.update_incumbent)
    model.on_progress(should_stop)
    abs_gap = 1e-6 if limits.abs_gap is None else limits.abs_gap
    outcome = model.solve(
        replace(limits, rel_gap=GAP_SHARE * limits.rel_gap, abs_gap=GAP_SHARE * abs_gap, target=-np.inf)
    )
    run.unbounded = outcome.status == Status.UNBOUNDED
    if outcome.point is not None and not run.update_incumbent(outcome.point):
        improve(run, outcome.point, exploring=0)
    points = [point[: problem.width] for point in (outcome.point, run.incumbent) if point is not None]
    if all((abs(poles(point)) > POLE).all() and (abs(point) < FAR).all() for point in points):
        run.conclude(outcome)


def _needs_algebra(group: Group, run: Run) -> bool:
    """A smooth group has no linear rows. Nor has `abs` without bounds for its big-M."""
    if group.is_smooth:
        return True
    return group.is_term and not group.is_convex and not np.isfinite(group.input_box(*run.box)).all()


def _without(problem: HostProblem, groups: list[Group]) -> HostProblem:
    """The problem without some of its binding groups, in which the others bind as they did."""
    host, locks = problem.host, problem.locks
    lower = np.where(locks.upper, np.maximum(host.lower, -NO_BOUND), host.lower)
    upper = np.where(locks.lower, np.minimum(host.upper, NO_BOUND), host.upper)
    kept = tuple(group for group in problem.binding if group not in groups)
    return replace(problem, host=replace(host, lower=lower, upper=upper), groups=kept)


def _add_copies(model: ScipModel, group: Group, run: Run) -> Callable[[Array], Array]:
    """Add a group's nonlinear rows. Return what gives the values of the new columns at a point of the host.

    A network gets a column for each pre-activation and each unit. A term is written as one formula.
    """
    network, n, algebra = group.network, group.network.n_inputs, pyscipopt()
    inputs, boxes = model.expressions(group.inputs), group.input_box(*run.box)
    needs = needed_sides(network, group.sides)
    bounds = Bounds(network, boxes[0].min(axis=0), boxes[1].max(axis=0))
    for copy, results in enumerate(group.results.tolist()):
        if not run.deadline.left:
            raise TimeoutError
        if not group.is_term and 1 < len(group) <= MAX_BOUNDED:
            bounds = Bounds(network, boxes[0][copy], boxes[1][copy])
        values = inputs[copy * n : copy * n + n]
        for layer, span, units in zip(network.layers, network.spans, network.unit_spans, strict=True):
            low, high = bounds.low[units], bounds.high[units]
            arguments = layer.pre_activation.expressions(values)
            if not group.is_term:
                arguments = _columns_for(model, arguments, low, high, Sides.of("==", len(layer)))
            nonlinear = layer.operation.expressions(arguments, algebra, low, high)
            formulas = [
                f + rest for f, rest in zip(nonlinear, layer.linear_part.expressions(values), strict=True)
            ]
            if not group.is_term:
                sides = Sides(needs.lower[span], needs.upper[span])
                formulas = _columns_for(model, formulas, bounds.lower[span], bounds.upper[span], sides)
            values += formulas
        _relate(
            model,
            [model.columns[column] for column in results],
            network.output.expressions(values),
            group.sides,
        )

    def inner(point: Array) -> Array:
        if group.is_term:
            return np.zeros(0)
        values = np.hstack(network.forward(group.input_values(point))[0]).T
        parts = [
            part
            for layer, span in zip(network.layers, network.spans, strict=True)
            for part in (
                layer.pre_activation.matrix(len(values)) @ values + layer.pre_activation.bias[:, None],
                values[span],
            )
        ]
        return np.vstack(parts).T.ravel()

    return inner


def _columns_for(model: ScipModel, formulas: list[Any], low: Array, high: Array, sides: Sides) -> list[Any]:
    """A new column for each formula, between its bounds and on the given sides of it."""
    columns = [model.add_column(*ends) for ends in zip(*outward(low, high), strict=True)]
    _relate(model, columns, formulas, sides)
    return columns


def _relate(model: ScipModel, columns: list[Any], formulas: list[Any], sides: Sides) -> None:
    for column, formula, at_least, at_most in zip(columns, formulas, *sides, strict=True):
        model.add_constraint(0.0 if at_least else -np.inf, column - formula, 0.0 if at_most else np.inf)


def _poles(groups: list[Group], box: tuple[Array, Array]) -> Affine:
    """The arguments of the host's logarithms and negative powers that can be 0 on a box."""
    found = [Affine.constant([])]
    for group in (group for group in groups if group.is_term):
        layer = group.network.layers[0]
        if isinstance(layer.operation, Log) or (
            isinstance(layer.operation, Power) and layer.operation.exponent < 0
        ):
            arguments = group.inputs.scaled(layer.pre_activation.weight.data[0]).shifted(
                layer.pre_activation.bias[0]
            )
            low, high = arguments.interval(*box)
            found.append(arguments[(low <= POLE) & (high >= -POLE)])
    return Affine.stack(found)
