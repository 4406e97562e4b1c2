"""Interpreting a graph one operator at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ..errors import Error
from ..network import Affine, Array, Builder, Network, Node, finish_with_head
from .node import GraphNode
from .rules import AFFINE, PRODUCTS, WITH_UNITS, activations, integers, masks, products, refusals
from .rules.lookups import check_lookup
from .tensors import MAX_ELEMENTS, MAX_TOTAL, MAX_WEIGHTS, Condition, Tensor, Unreadable, check_size

WEIGHTED = ("BatchNormalization", "Conv", "Einsum", "Gemm", "MatMul")  # named when a sign offends
LIMITS = ("Clip", "Max", "Min", "ScatterElements", "ScatterND")  # these can use an infinite constant
MAX_UNROLLED = 20_000  # nodes that all loops together run

Shapes = dict[str, tuple[int, ...]]
Value = Array | Tensor | Condition | Unreadable


def constants(graph: onnx.GraphProto) -> dict[str, Array]:
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for sparse in graph.sparse_initializer:
        check_size(np.prod(sparse.dims, dtype=float), MAX_WEIGHTS, "elements")
        entries, where = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
        dense = values[sparse.values.name] = np.zeros(sparse.dims, entries.dtype)
        dense.flat[where if where.ndim == 1 else np.ravel_multi_index(tuple(where.T), dense.shape)] = entries
    return values


class Interpreter:
    """Gives every tensor of a graph its `Value`, and collects the units on the way.

    Args:
        shapes, dtypes: Of the free inputs, by name.
        known: The weights and the context, by name.
    """

    def __init__(self, shapes: Shapes, dtypes: dict[str, np.dtype], known: dict[str, Array]) -> None:
        sizes = [np.prod(shape, dtype=float) for shape in shapes.values()]
        check_size(sum(sizes), MAX_ELEMENTS, "inputs")
        self._builder = Builder(int(sum(sizes)))
        self._values: dict[str, Value] = dict(known)
        self._integers = integers.inputs({name: dtypes[name] for name in shapes})
        self._size = self._unrolled_nodes = 0
        for (name, shape), size, end in zip(shapes.items(), sizes, np.cumsum(sizes), strict=True):
            self._values[name] = Tensor(Affine.columns(np.arange(end - size, end)), shape)

    def run(self, nodes: list[GraphNode]) -> None:
        for node in nodes:
            results = self._results(node)
            results = results if isinstance(results, list) else [results]
            extra = Unreadable(f"{node.label}: only its first output is supported")
            for index, name in enumerate(node.proto.output):
                spare = results[0] if isinstance(results[0], Unreadable) else extra
                self._values[name] = results[index] if index < len(results) else spare
            for result in results:
                self._size += result.rows.weight.nnz + len(result.rows) if isinstance(result, Tensor) else 0
                self._size += result.size if isinstance(result, np.ndarray) else 0
            check_size(self._size, MAX_TOTAL, "values in all")

    def network(self, names: list[str]) -> tuple[Network, Shapes]:
        """The network that computes the named tensors, and their shapes."""
        parts = []
        for value in map(self._finished, names):
            if isinstance(value, Unreadable | Condition):
                raise Error(value.reason.rstrip(".") + ".")
            parts.append(Tensor.of(value))
        outputs = Tensor.stacked(parts)
        network = finish_with_head(self._builder, outputs.rows, Node("output", outputs.via))
        return network, {name: part.shape for name, part in zip(names, parts, strict=True)}

    def _value(self, name: str) -> Value:
        if name not in self._values:
            raise Error(f"nothing defines the tensor '{name}'")
        return self._values[name]

    def _finished(self, name: str) -> Value:
        """The value, which if it is a selection in the making is taken as complete."""
        self._values[name] = masks.selected(self._builder, self._value(name))
        return self._values[name]

    def _results(self, node: GraphNode) -> Value | list[Value]:
        """What a node gives, or why that cannot be read."""
        try:
            operands = [self._value(name) if name else None for name in node.proto.input]
            if mask := masks.combined(self._builder, node, operands):
                return mask
            return self._apply(node, [self._finished(name) if name else None for name in node.proto.input])
        except Error as error:
            return Unreadable(f"{node.label}: {error}")
        except Exception as error:  # NumPy and ONNX reject a malformed node in many ways
            return Unreadable(f"{node.label} is malformed or uses an unsupported form: {error}")

    def _apply(self, node: GraphNode, operands: list[Any]) -> Value | list[Any]:
        selects = node.kind == "Where" and isinstance(operands[0], Condition)
        for operand in operands[selects:]:
            if isinstance(operand, Unreadable | Condition):
                return Unreadable(operand.reason)
        if node.kind == "Loop":
            return self._unrolled(node, *operands)
        tensors = [x for x in operands if isinstance(x, Tensor)]
        if not tensors and not selects:
            check_lookup(node, operands)
            return self._branch(node, operands[0]) if node.kind == "If" else node.run(operands)
        _check_weights(node, operands)
        self._integers |= integers.results(node, operands, self._integers)
        if selects or node.kind in WITH_UNITS:
            rule = activations.where if selects else WITH_UNITS[node.kind]
            return rule(self._builder, node, *operands, **node.attributes)
        if node.kind in PRODUCTS and products.is_product(node, operands):
            return PRODUCTS[node.kind](self._builder, node, *operands, **node.attributes)
        if node.kind not in AFFINE:
            raise Error(refusals.reason(node.kind))
        result = AFFINE[node.kind](node, *operands, **node.attributes)
        if node.kind in WEIGHTED:
            return replace(result, via=result.via | dict.fromkeys(tensors[0].via, node.label))
        return result

    def _branch(self, node: GraphNode, condition: Array) -> list[Value]:
        graph = node.attributes["then_branch" if condition.item() else "else_branch"]
        self._values |= constants(graph)
        self.run([GraphNode(proto, node.opsets) for proto in graph.node])
        for name, inner in zip(node.proto.output, graph.output, strict=True):
            if inner.name in self._integers:
                self._integers[name] = self._integers[inner.name]
        return [self._value(inner.name) for inner in graph.output]

    def _unrolled(self, node: GraphNode, trips: Any, goes_on: Any, *states: Value) -> list[Value]:
        """A Loop's last states, and then what it collects in each round."""
        body = node.attributes["body"]
        rounds: list[list[Value]] = []
        nodes = [GraphNode(proto, node.opsets) for proto in body.node]
        goes_on = np.array(True) if goes_on is None else goes_on
        if any(name in self._integers for name in node.proto.input):
            raise Error("it carries integers that depend on the inputs. Cast them to a float first")
        self._values |= constants(body)
        while True:
            if not isinstance(goes_on, np.ndarray) or isinstance(trips, Tensor):
                raise Error(refusals.INDICES)
            if not goes_on.item() or (trips is not None and len(rounds) >= trips.item()):
                break
            self._unrolled_nodes += len(nodes) + 1
            check_size(self._unrolled_nodes, MAX_UNROLLED, "nodes or more")
            given = np.array(len(rounds), np.int64), goes_on, *states
            self._values.update(zip((value.name for value in body.input), given, strict=True))
            self.run(nodes)
            condition, *results = (self._finished(value.name) for value in body.output)
            for result in (condition, *results):
                if isinstance(result, Unreadable | Condition):
                    raise Error(result.reason)
            goes_on = condition if node.proto.input[1] else goes_on
            states = tuple(results[: len(states)])
            rounds.append(results[len(states) :])
        return [*states, *map(_stacked, zip(*rounds, strict=True))]


def _stacked(parts: Sequence[Any]) -> Value:
    """Along a new first axis."""
    if not any(isinstance(part, Tensor) for part in parts):
        return np.stack(parts)
    return replace(Tensor.stacked(list(map(Tensor.of, parts))), shape=(len(parts), *parts[0].shape))


def _check_weights(node: GraphNode, operands: list[Any]) -> None:
    for name, operand in zip(node.proto.input, operands, strict=True):
        if isinstance(operand, np.ndarray) and operand.dtype.kind == "f":
            bad = np.isnan(operand) if node.kind in LIMITS else ~np.isfinite(operand)
            if bad.any():
                raise Error(f"the weights '{name}' hold NaN or infinite values. Train the network again")
