"""The two master problems, and the way in which a network enters a program."""

from dataclasses import replace

import numpy as np

from ... import solver
from ...backends import Limits, Outcome, Program, Status, minimize
from ...network import Affine, Array, Network, Sides
from ..methods.master import MasterProblem
from ..problem import UnboundedObjective
from ..programs import OPTIONS, nonpositive
from .surrogate import Surrogate


def with_outputs(program: Program, network: Network) -> tuple[Program, Affine]:
    """Add a free column for each output of a network."""
    count = network.n_outputs
    return program.extended([], np.full(count, -np.inf)), Affine.columns(program.width + np.arange(count))


def minimize_with(
    program: Program, cost: Affine, network: Network, inputs: Affine, outputs: Affine, limits: Limits
) -> Outcome:
    """Tie the columns `outputs` to the network of `inputs`, as a `NetworkBlock` does, and solve."""
    group = solver.Group(network, Sides.of("==", len(outputs)), inputs, outputs.weight.indices[None])
    prices = cost.matrix(program.width).toarray()[0]
    lifted = solver.lift(solver.HostProblem(program, prices, cost.bias[0], (group,)))
    return minimize(lifted, cost, limits, **OPTIONS)


def _solve(
    master: MasterProblem, program: Program, network: Network, outputs: Affine, limits: Limits
) -> Outcome:
    """Solve a master problem that holds a network of the decision. The point is the decision."""
    problem, first = master.problem, np.arange(master.problem.n_first)
    decision = Affine.columns(first).scaled(problem.scaled.scale[first]).shifted(problem.scaled.shift[first])
    found = minimize_with(program, master.cost, network, decision, outputs, limits)
    if found.status == Status.UNBOUNDED:
        raise UnboundedObjective
    point = None if found.point is None else master.decision(found.point)
    value, bound = map(problem.cost_scale.unscaled, (found.value, found.bound))
    return Outcome(found.status, point, value, bound)


class MaxMaster:
    """Minimise the largest prediction. That proves no bound, unless there is no decision at all.

    `fatal` is a growing list of scenarios in which every decision must have a recourse.
    """

    def __init__(self, surrogate: Surrogate, fatal: list[Array], limits: Limits) -> None:
        self.surrogate, self.fatal, self.limits = surrogate, fatal, limits

    def __call__(self, scenarios: list[Array]) -> Outcome:
        master, surrogate = self._master([]), self.surrogate
        costs, scaled, first = (
            surrogate.problem.cost_scale,
            surrogate.problem.scaled,
            slice(len(surrogate.known) - 1),
        )
        network = surrogate.of_decision(np.array(scenarios))
        program, outputs = with_outputs(master.program, network)
        # θ >= known cost + unit * output, as a scaled cost
        slopes = surrogate.known[:-1] * scaled.scale[first] / costs.unit
        known = Affine.dense(slopes[None], np.array([costs.scaled(surrogate.cost(scaled.shift[first], 0.0))]))
        over = (
            outputs.scaled(surrogate.unit / costs.unit) + (known - master.cost)[np.zeros(len(outputs), int)]
        )
        solved = _solve(master, program.extended([nonpositive(over)]), network, outputs, self.limits)
        return replace(solved, bound=np.inf if solved.bound == np.inf else -np.inf)

    def _master(self, charged: list[Array]) -> MasterProblem:
        master = MasterProblem(self.surrogate.problem)
        for scenarios in (charged, *([scenario] for scenario in self.fatal)):
            master.add(scenarios)
        return master


class ArgmaxMaster(MaxMaster):
    """Minimise the true cost in the scenario of the largest prediction. That bounds the optimum.

    Selecting the scenario by big-M rows leaves HiGHS with poor solutions, so each gets its own MILP.
    The network enters it only if the solution without the network would select another scenario.
    """

    def __init__(self, surrogate: Surrogate, fatal: list[Array], limits: Limits) -> None:
        super().__init__(surrogate, fatal, limits)
        self._known: dict[tuple[int, int], Outcome] = {}

    def __call__(self, scenarios: list[Array]) -> Outcome:
        free = [self._free(scenarios, index) for index in range(len(scenarios))]
        bounds, doubtful, best = [solved.bound for solved in free], [], Outcome(Status.UNKNOWN)
        for index, solved in enumerate(free):
            if solved.point is not None:
                outputs = self.surrogate.outputs(solved.point, np.array(scenarios))
                if outputs[index] < outputs.max():
                    doubtful.append(index)
                elif solved.value < best.value:
                    best = solved
        for index in doubtful:
            if bounds[index] < best.value:
                solved = self._selecting(scenarios, index, best.value)
                bounds[index] = max(bounds[index], min(solved.bound, best.value))
                best = solved if solved.value < best.value else best
        return replace(best, bound=min(bounds))

    def _free(self, scenarios: list[Array], index: int) -> Outcome:
        if (key := (index, len(self.fatal))) not in self._known:
            self._known[key] = self._master([scenarios[index]]).propose(self.limits)
        return self._known[key]

    def _selecting(self, scenarios: list[Array], index: int, cutoff: float) -> Outcome:
        master, network = self._master([scenarios[index]]), self.surrogate.of_decision(np.array(scenarios))
        leads = network.output - network.output[np.full(len(scenarios), index)]
        unit = self.surrogate.unit / master.problem.cost_scale.unit
        network = network.with_output(leads[np.arange(len(scenarios)) != index].scaled(unit))
        program, outputs = with_outputs(master.program, network)
        program = program.extended([nonpositive(outputs), master.at_most(cutoff)])
        return _solve(master, program, network, outputs, replace(self.limits, insist=cutoff == np.inf))
