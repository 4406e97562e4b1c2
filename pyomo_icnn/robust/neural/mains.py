"""The two main problems, and the way in which a network enters a program."""

import numpy as np

from ... import solver
from ...errors import Error
from ...formulation import Program, Rows
from ...network import Affine, Array, Network, Sides
from ..copies import Copies
from ..milp import Effort, Solved, extended, lifted, minimise, nonpositive
from .surrogate import Surrogate


def with_outputs(program: Program, network: Network) -> tuple[Program, Affine]:
    """Add a free column for each output of a network."""
    count = network.n_outputs
    return extended(program, [], np.full(count, -np.inf)), Affine.columns(
        len(program.lower) + np.arange(count)
    )


def minimise_with(
    program: Program, cost: Affine, network: Network, outputs: Affine, effort: Effort
) -> Solved:
    """Tie `outputs` to the network of the first columns, as a `NetworkBlock` does, and solve."""
    inputs = Affine.columns(np.arange(network.n_inputs))
    use = solver.Use(network, Sides.of("==", len(outputs)), inputs, outputs.weight.indices)
    prices = cost.matrix(len(program.lower)).toarray()[0]
    return minimise(lifted(solver.Problem(program, prices, cost.bias[0], (use,))), cost, effort)


def max_main(surrogate: Surrogate, copies: Copies, scenarios: Array, effort: Effort) -> Solved:
    """Minimise the largest prediction. That proves no bound, unless there is no decision at all."""
    copies.add([])
    network = surrogate.of_decision(scenarios)
    program, outputs = with_outputs(copies.program, network)
    known = Affine.dense(surrogate.known[None, :-1], surrogate.known[-1:])
    over = outputs.scaled(surrogate.unit) + (known - copies.cost)[np.zeros(len(outputs), int)]
    solved = minimise_with(extended(program, [nonpositive(over)]), copies.cost, network, outputs, effort)
    return Solved(solved.point, np.inf if solved.bound == np.inf else -np.inf)


def argmax_main(surrogate: Surrogate, copies: Copies, scenarios: Array, effort: Effort) -> Solved:
    """Minimise the true cost in the scenario of the largest prediction. That bounds the optimum."""
    problem, count = surrogate.problem, len(scenarios)
    if count == 1:
        copies.add(list(scenarios))
        return minimise(copies.program, copies.cost, effort)
    variables, network = copies.add([]), surrogate.of_decision(scenarios)
    program, outputs = with_outputs(copies.program, network)
    unchosen = Affine.columns(len(program.lower) + np.arange(count))
    rows = [Rows.between(count - 1, unchosen.mapped(np.ones((1, count))), count - 1)]
    box = problem.program.lower, problem.program.upper
    leads = _largest_leads(network, box[0][: problem.n_first], box[1][: problem.n_first])
    costs = [problem.cost.at(scenario) for scenario in scenarios]
    limits = [problem.rows.at(scenario) for scenario in scenarios]
    for k in range(count):
        # With scenario j chosen its rows hold, so those of k fail by no more than the two differ.
        own = Affine.stack([costs[k], limits[k]])
        gaps = [(own - Affine.stack(other)).interval(*box)[1] for other in zip(costs, limits, strict=True)]
        body = [
            costs[k].of(variables) - copies.cost,
            limits[k].of(variables),
            outputs - outputs[np.full(count, k)],
        ]
        big_m = np.append(np.max(gaps, axis=0), leads[:, k])
        if not np.isfinite(big_m).all():
            raise Error(
                'The argmax form needs bounds on all variables with uncertain coefficients. Give them bounds, or use main="max".'
            )
        rows.append(nonpositive(Affine.stack(body) - unchosen[np.full(len(big_m), k)].scaled(big_m)))
    return minimise_with(
        extended(program, rows, np.zeros(count), 1, True), copies.cost, network, outputs, effort
    )


def _largest_leads(network: Network, lower: Array, upper: Array) -> Array:
    """Entry (j, k) bounds output j minus output k."""
    for layer in network.layers:
        low, high = layer.first.interval(lower, upper)
        lower, upper = np.append(lower, low.clip(0)), np.append(upper, high.clip(0))
    count = network.n_outputs
    j, k = np.divmod(np.arange(count**2), count)
    return (network.output[j] - network.output[k]).interval(lower, upper)[1].clip(0).reshape(count, count)
