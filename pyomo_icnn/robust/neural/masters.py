"""The two main problems, and the way in which a network enters a program."""

from dataclasses import replace

import numpy as np

from ... import solver
from ...formulation import Program, Rows
from ...network import Affine, Array, Network, Sides
from ..methods.master import MasterProblem
from ..milp import Limits, Solved, lifted, minimise, nonpositive
from .surrogate import Surrogate


def with_outputs(program: Program, network: Network) -> tuple[Program, Affine]:
    """Add a free column for each output of a network."""
    count = network.n_outputs
    return program.extended([], np.full(count, -np.inf)), Affine.columns(
        len(program.lower) + np.arange(count)
    )


def minimise_with(
    program: Program, cost: Affine, network: Network, outputs: Affine, limits: Limits
) -> Solved:
    """Tie `outputs` to the network of the first columns, as a `NetworkBlock` does, and solve."""
    inputs = Affine.columns(np.arange(network.n_inputs))
    use = solver.Group(network, Sides.of("==", len(outputs)), inputs, outputs.weight.indices[None])
    prices = cost.matrix(len(program.lower)).toarray()[0]
    return minimise(lifted(solver.HostProblem(program, prices, cost.bias[0], (use,))), cost, limits)


class MaxMaster:
    """Minimise the largest prediction. That proves no bound, unless there is no decision at all.

    `fatal` is a growing list of scenarios in which every decision must have a recourse.
    """

    def __init__(self, surrogate: Surrogate, fatal: list[Array], limits: Limits) -> None:
        self.surrogate, self.fatal, self.limits = surrogate, fatal, limits

    def __call__(self, scenarios: list[Array]) -> Solved:
        master, surrogate = self._copies([]), self.surrogate
        network = surrogate.of_decision(np.array(scenarios))
        program, outputs = with_outputs(master.program, network)
        known = Affine.dense(surrogate.known[None, :-1], surrogate.known[-1:])
        over = outputs.scaled(surrogate.unit) + (known - master.cost)[np.zeros(len(outputs), int)]
        solved = minimise_with(
            program.extended([nonpositive(over)]), master.cost, network, outputs, self.limits
        )
        return Solved(solved.point, np.inf if solved.bound == np.inf else -np.inf)

    def _copies(self, charged: list[Array]) -> MasterProblem:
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
        self._known: dict[tuple[int, int], Solved] = {}

    def __call__(self, scenarios: list[Array]) -> Solved:
        n = self.surrogate.problem.n_first
        free = [self._free(scenarios, index) for index in range(len(scenarios))]
        bounds, points, doubtful = [solved.bound for solved in free], [], []
        for index, solved in enumerate(free):
            if solved.point is not None:
                outputs = self.surrogate.outputs(solved.point[:n], np.array(scenarios))
                if outputs[index] >= outputs.max():
                    points.append(solved.point)
                else:
                    doubtful.append(index)
        for index in doubtful:
            cutoff = min((point[n] for point in points), default=np.inf)
            if bounds[index] < cutoff:
                solved = self._selecting(scenarios, index, cutoff)
                bounds[index] = max(bounds[index], min(solved.bound, cutoff))
                points += [] if solved.point is None else [solved.point]
        return Solved(min(points, key=lambda point: point[n], default=None), min(bounds))

    def _free(self, scenarios: list[Array], index: int) -> Solved:
        if (key := (index, len(self.fatal))) not in self._known:
            master = self._copies([scenarios[index]])
            self._known[key] = minimise(master.program, master.cost, self.limits)
        return self._known[key]

    def _selecting(self, scenarios: list[Array], index: int, cutoff: float) -> Solved:
        master, network = self._copies([scenarios[index]]), self.surrogate.of_decision(np.array(scenarios))
        leads = network.output - network.output[np.full(len(scenarios), index)]
        network = network.with_output(leads[np.arange(len(scenarios)) != index].scaled(self.surrogate.unit))
        program, outputs = with_outputs(master.program, network)
        program = program.extended([nonpositive(outputs), Rows.between(-np.inf, master.cost, cutoff)])
        return minimise_with(
            program, master.cost, network, outputs, replace(self.limits, insist=cutoff == np.inf)
        )
