"""The set-based network of a decision's cost in a scenario, and its ONNX file."""

import os
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from ...errors import Error
from ...network import Array, Metadata
from ...onnx_io.write import Graph, save
from ..problem import Features, Problem

Linear = tuple[Array, Array]  # weight and bias
Perceptron = tuple[Linear, Linear]  # with a ReLU between
GRAPH_NAME = "set network"


def features_of(problem: Problem) -> Features:
    """Without features each item is known by its place, so a network serves only problems of this shape."""
    return problem.features or Features(np.eye(problem.n_first), np.eye(problem.n_uncertain))


def decision_items(features: Features, decisions: Array) -> Array:
    """For each decision, a row per item: the item's variable, then its data."""
    return _joined(decisions[..., None], features.decision)


def scenario_items(features: Features, scenarios: Array) -> Array:
    """For each scenario, a row per item: what the item sees of it, then the item's data."""
    return _joined(np.einsum("iqk,sk->siq", features.exposure, scenarios), features.scenario)


def _joined(varying: Array, data: Array) -> Array:
    return np.concatenate([varying, np.broadcast_to(data, (len(varying), *data.shape))], axis=2)


def known_cost(problem: Problem) -> Array:
    """The part of the cost that needs no learning, as factors of the decision followed by 1."""
    cost = problem.cost.at(np.zeros(problem.n_uncertain))
    return np.append(cost.weight.toarray()[0, : problem.n_first], cost.bias)


def cost_unit(problem: Problem) -> float:
    """The unit in which the rest is learned, so that instances of all sizes look alike."""
    return float(abs(problem.cost.data[problem.cost.column >= 0]).sum()) or 1.0


@dataclass(frozen=True, eq=False, repr=False)
class ValueNetwork:
    """`head(decision_set(mean(decision_item(rows))), scenario_set(mean(scenario_item(rows))))`."""

    decision_item: Perceptron
    decision_set: Perceptron
    scenario_item: Perceptron
    scenario_set: Perceptron
    head: Perceptron

    @classmethod
    def of(cls, layers: list[Linear]) -> "ValueNetwork":
        return cls(*zip(layers[::2], layers[1::2], strict=True))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "ValueNetwork":
        """Read a file that `save` wrote.

        Args:
            path: The ONNX file.

        Returns:
            The network.

        Raises:
            Error: If the file cannot be read, or holds anything else.
        """
        try:
            graph = onnx.load(os.path.expanduser(path), format="protobuf", load_external_data=False).graph
            stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
            layers = [(stored[n.input[1]], stored[n.input[2]]) for n in graph.node if n.op_type == "Gemm"]
            network = cls.of(layers)
            rewritten = network.to_onnx()
            onnx.checker.check_model(rewritten, full_check=True)
            intact = rewritten.graph == graph and all(np.isfinite(array).all() for array in stored.values())
        except OSError as error:
            raise Error(f"Cannot read '{path}': {error.strerror}. Check the path.") from None
        except Exception:  # protobuf, onnx and NumPy each have their own
            intact = False
        if not intact:
            raise Error(f"'{path}' is not a network saved by robust.fit_value_network. Train and save one.")
        return network

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, atomically.

        Args:
            path: The file.

        Raises:
            Error: If it cannot be written.
        """
        save(self.to_onnx(), path)

    def to_onnx(self) -> onnx.ModelProto:
        """The network in ONNX.

        Returns:
            A model whose inputs "decision" and "scenario" each have a row per item, for any number of items.
        """
        graph = Graph()

        def through(x: str, perceptron: Perceptron) -> str:
            return graph.linear(graph.relu(graph.linear(x, *perceptron[0])), *perceptron[1])

        def code(name: str, item: Perceptron, whole: Perceptron) -> str:
            rows = through(graph.input(name, item[0][0].shape[1]), item)
            return through(graph.node("ReduceMean", rows, graph.constant([0], np.int64)), whole)

        codes = (
            code("decision", self.decision_item, self.decision_set),
            code("scenario", self.scenario_item, self.scenario_set),
        )
        model = graph.model(
            {"value": (through(graph.node("Concat", *codes, axis=1), self.head), 1)}, Metadata()
        )
        model.graph.name = GRAPH_NAME
        for tensor in (*model.graph.input, *model.graph.output):
            tensor.type.tensor_type.shape.dim[0].dim_param = f"{tensor.name}_rows"
        return model

    def require_fit(self, features: Features) -> None:
        wanted = self.decision_item[0][0].shape[1], self.scenario_item[0][0].shape[1]
        if features.widths != wanted:
            raise Error(
                f"The network takes {wanted} numbers per decision and scenario item, but this problem has "
                f"{features.widths}. Give it the features that the network was trained with."
            )
