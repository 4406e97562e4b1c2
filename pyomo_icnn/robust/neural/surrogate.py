"""A set-based network, applied to one problem: plain networks of the decision, or of the scenario."""

import numpy as np
from scipy.sparse import eye_array, kron

from ...network import Affine, Array, Builder, Network, Node
from ..problem import Problem
from .value_network import (
    Linear,
    Perceptron,
    ValueNetwork,
    cost_unit,
    decision_items,
    features_of,
    known_cost,
    scenario_items,
)


class Surrogate:
    """Predicted costs are `known @ (decision, 1) + unit * output`, for the outputs of these networks."""

    def __init__(self, problem: Problem, network: ValueNetwork) -> None:
        self.problem, self.network, self.features = problem, network, features_of(problem)
        network.require_fit(self.features)
        self.known, self.unit = known_cost(problem), cost_unit(problem)

    def outputs(self, decision: Array, scenarios: Array) -> Array:
        codes = (
            np.repeat(self._decision_code(decision), len(scenarios), axis=0),
            self._scenario_codes(scenarios),
        )
        return _forward(self.network.head, np.hstack(codes))[:, 0]

    def cost(self, decision: Array, output: float) -> float:
        return float(self.known @ np.append(decision, 1) + self.unit * output)

    def of_decision(self, scenarios: Array) -> Network:
        """One output per scenario. A binary variable's item is affine in it, and so needs no units."""
        n, item = self.problem.n_first, self.network.decision_item
        builder, binary = Builder(n), self.problem.binary[:n]
        ends = decision_items(self.features, np.outer([0, 1], np.ones(n)))
        off, on = _forward(item, ends) * binary[:, None] / n
        pooled = Affine.dense((on - off).T, off.sum(axis=0))
        if not binary.all():
            slopes = np.eye(n)[~binary, None]
            pooled += _pooled(builder, item, slopes, self.features.decision[~binary]).scaled(
                float(np.mean(~binary))
            )
        code = _through(builder, self.network.decision_set, pooled)
        both = [part for other in self._scenario_codes(scenarios) for part in (code, Affine.constant(other))]
        return builder.finish(_through(builder, self.network.head, Affine.stack(both)))

    def of_scenario(self, decision: Array) -> Network:
        builder = Builder(self.problem.n_uncertain)
        pooled = _pooled(builder, self.network.scenario_item, self.features.exposure, self.features.scenario)
        both = (
            Affine.constant(self._decision_code(decision)),
            _through(builder, self.network.scenario_set, pooled),
        )
        return builder.finish(_through(builder, self.network.head, Affine.stack(both)))

    def _decision_code(self, decision: Array) -> Array:
        rows = _forward(self.network.decision_item, decision_items(self.features, decision[None]))
        return _forward(self.network.decision_set, rows.mean(axis=1))

    def _scenario_codes(self, scenarios: Array) -> Array:
        rows = _forward(self.network.scenario_item, scenario_items(self.features, scenarios))
        return _forward(self.network.scenario_set, rows.mean(axis=1))


def _forward(perceptron: Perceptron, x: Array) -> Array:
    (first, first_bias), (second, second_bias) = perceptron
    return np.maximum(x @ first.T + first_bias, 0) @ second.T + second_bias


def _through(builder: Builder, perceptron: Perceptron, x: Affine) -> Affine:
    """Apply a perceptron to each of the vectors that are stacked in `x`."""

    def linear(layer: Linear, x: Affine) -> Affine:
        count = len(x) // layer[0].shape[1]
        return x.mapped(kron(eye_array(count), layer[0], "csr")).shifted(np.tile(layer[1], count)).scaled(1.0)

    hidden = linear(perceptron[0], x)
    return linear(perceptron[1], builder.leaky(hidden, np.zeros(len(hidden)), Node("ReLU")))


def _pooled(builder: Builder, perceptron: Perceptron, slopes: Array, data: Array) -> Affine:
    """The mean over the items i of the perceptron of `slopes[i] @ inputs` and `data[i]`."""
    count, quantities, width = slopes.shape
    weight = np.pad(slopes, ((0, 0), (0, data.shape[1]), (0, 0))).reshape(-1, width)
    codes = _through(
        builder, perceptron, Affine.dense(weight, np.pad(data, ((0, 0), (quantities, 0))).ravel())
    )
    return codes.mapped(np.tile(np.eye(len(codes) // count), count) / count)
