"""SCIP's spatial branch and bound, for a nonlinear problem that suits none of our own searches.

It gets the scaled problem, our bounds on the columns and the units, and our best point. Each of its points
has to pass a forward pass, as any other does.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...backends import Outcome, Status
from ...backends.scip import ScipModel, pyscipopt
from ...network import Affine, Network
from ...network.operations import Log, Power
from ..problem import Group
from ..run import Run
from ..search.lifting import Lifted
from ..search.trust_region import improve

GAP_SHARE = 0.1  # of ours, since SCIP's best point may be a little better than any that passes
QUIET = {"constraints/nonlinear/tightenlpfeastol": False}  # past its limit, the LP solver prints warnings
STRICT = {"numerics/feastol": 1e-9}  # for a second attempt, if that difference left our gap open
POLE = 1e-7  # SCIP keeps arguments 1e-9 away from a pole, so it proves nothing about a point this near one
FAR = 1e12  # nor about one this far out, in scaled units, as a product of such passes its infinity


def accepts(run: Run) -> bool:
    """Any problem that is no MIP."""
    return run.problem.is_smooth or any(_is_formula(group, run) for group in run.problem.binding)


def solve(run: Run) -> None:
    """Let SCIP search, and take its bound."""
    run.method = "SCIP"
    for parameters in (QUIET, QUIET | STRICT):
        run.narrow_box()
        model, poles = _model(run), _poles(run)
        model.scip.setParams(parameters)
        outcome = _search(model, run, is_regular=not len(poles) and bool(np.isfinite(run.box).all()))
        run.unbounded = outcome.status == Status.UNBOUNDED
        if outcome.point is not None and not run.update_incumbent(outcome.point):
            improve(run, outcome.point, exploring=0)
        points = [point[: run.problem.width] for point in (outcome.point, run.incumbent) if point is not None]
        if not all((abs(poles(point)) > POLE).all() and (abs(point) < FAR).all() for point in points):
            return
        run.conclude(outcome)
        if run.is_over or outcome.status != Status.OPTIMAL:
            return


def _is_formula(group: Group, run: Run) -> bool:
    """Whether it is a term for SCIP to read as a formula. `abs` is one if it lacks bounds for a big-M."""
    if not group.is_term or group.is_smooth:
        return group.is_term
    return not group.is_convex and not np.isfinite(group.input_box(*run.box)).all()


def _model(run: Run) -> ScipModel:
    """The host, each network as its block would state it, and a formula for each term."""
    problem, algebra = run.problem, pyscipopt()
    formulas = [group for group in problem.binding if _is_formula(group, run)]
    networks = [group for group in problem.binding if group not in formulas]
    lifted = Lifted(problem, run.box, run.deadline, groups=networks, nonlinear=True)
    program = lifted.program
    program.lower[: problem.width], program.upper[: problem.width] = run.box
    model = ScipModel(program, problem.cost, problem.offset, seed=run.settings.seed)
    for copy, formulation, offset, _ in lifted.parts:
        inner = np.append(copy.results, offset + formulation.column_groups["inner"]).tolist()
        for rows in formulation.nonlinear:
            columns = [*model.expressions(copy.inputs), *(model.columns[column] for column in inner)]
            for lower, body, upper in rows.expressions(columns, algebra):
                model.add_constraint(
                    -np.inf if lower is None else lower, body, np.inf if upper is None else upper
                )
    for group in formulas:
        inputs, n = model.expressions(group.inputs), group.network.n_inputs
        lower, upper = 0.0 if group.sides.lower[0] else -np.inf, 0.0 if group.sides.upper[0] else np.inf
        for index, result in enumerate(group.results[:, 0].tolist()):
            own = inputs[index * n : index * n + n]
            formula = (
                group.network.expressions(own, algebra)[0]
                if group.is_smooth
                else _kink(model, group.network, own)
            )
            model.add_constraint(lower, model.columns[result] - formula, upper)
    if run.incumbent is not None:
        model.set_start(lifted.completed(run.incumbent))
    return model


def _kink(model: ScipModel, network: Network, inputs: list[Any]) -> Any:
    """A network of one maximum, without a big-M: of its argument's two parts, only one can be nonzero."""
    (layer,), parts = network.layers, [model.add_column(0.0, np.inf) for _ in range(2)]
    model.add_constraint(0.0, parts[0] - parts[1] - layer.pre_activation.expressions(inputs)[0], 0.0)
    model.scip.addConsSOS1(parts)
    return network.output.expressions([*inputs, parts[0] + layer.linear_part.expressions(inputs)[0]])[0]


def _search(model: ScipModel, run: Run, *, is_regular: bool) -> Outcome:
    """Run SCIP until our own gap closes. Bounds count at once only if there are no poles or open ends."""
    limits, nodes = run.limits, run.nodes

    def should_stop(bound: float, count: int) -> bool:
        run.nodes = nodes + count
        run.update_dual_bound(bound if is_regular else -np.inf)
        return run.is_over or bound > run.cutoff

    model.on_incumbent(run.update_incumbent)
    model.on_progress(should_stop)
    gaps = limits.rel_gap, 1e-6 if limits.abs_gap is None else limits.abs_gap
    return model.solve(
        replace(limits, rel_gap=GAP_SHARE * gaps[0], abs_gap=GAP_SHARE * gaps[1], target=-np.inf)
    )


def _poles(run: Run) -> Affine:
    """The arguments of the host's logarithms and negative powers that can be 0 on the run's box."""
    found = [Affine.constant([])]
    for group in (group for group in run.problem.binding if group.is_term):
        operation, argument = group.network.layers[0].operation, group.network.layers[0].pre_activation
        if isinstance(operation, Log) or (isinstance(operation, Power) and operation.exponent < 0):
            arguments = group.inputs.scaled(argument.weight.data[0]).shifted(argument.bias[0])
            low, high = arguments.interval(*run.box)
            found.append(arguments[(low <= POLE) & (high >= -POLE)])
    return Affine.stack(found)
