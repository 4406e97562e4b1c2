"""Interpreting a graph one operator at a time."""

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from ..errors import Error
from ..network import Affine, Array, Builder, Network, Node
from .rules import AFFINE, AFTER_HEAD, WITH_HEADS, heads, maxima
from .step import Step
from .tensors import MAX_ELEMENTS, MAX_TOTAL, MAX_WEIGHTS, Condition, Tensor, Unreadable, check_size

WEIGHTED = ("BatchNormalization", "Conv", "Einsum", "Gemm", "MatMul")  # named when a sign offends
LIMITS = ("Clip", "Max", "Min")  # the operators that can use an infinite constant


def constants(graph: onnx.GraphProto) -> dict[str, Array]:
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for sparse in graph.sparse_initializer:
        check_size(np.prod(sparse.dims, dtype=float), MAX_WEIGHTS, "elements")
        entries, where = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
        dense = values[sparse.values.name] = np.zeros(sparse.dims, entries.dtype)
        dense.flat[where if where.ndim == 1 else np.ravel_multi_index(tuple(where.T), dense.shape)] = entries
    return values


class Interpreter:
    """Holds every tensor: a constant array, an affine `Tensor`, a `Condition` or `Unreadable`."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], known: dict[str, Array]) -> None:
        sizes = [np.prod(shape, dtype=float) for shape in shapes.values()]
        check_size(sum(sizes), MAX_ELEMENTS, "inputs")
        self.builder = Builder(int(sum(sizes)))
        self.heads = heads.Heads(self.builder)
        self.values: dict[str, Any] = dict(known)
        self.size = 0
        for (name, shape), size, end in zip(shapes.items(), sizes, np.cumsum(sizes), strict=True):
            self.values[name] = Tensor(Affine.columns(np.arange(end - size, end)), shape)

    def run(self, steps: list[Step]) -> None:
        for step in steps:
            try:
                results = self._apply(step, [self._value(name) if name else None for name in step.node.input])
            except Error as error:
                results = Unreadable(f"{step.label}: {error}")
            except Exception as error:  # NumPy and ONNX reject a malformed node in many ways
                results = Unreadable(f"{step.label} is malformed or uses an unsupported form: {error}")
            results = results if isinstance(results, list) else [results]
            extra = Unreadable(f"{step.label}: only its first output is supported")
            for index, name in enumerate(step.node.output):
                spare = results[0] if isinstance(results[0], Unreadable) else extra
                self.values[name] = results[index] if index < len(results) else spare
            for result in results:
                self.size += result.rows.weight.nnz + len(result.rows) if isinstance(result, Tensor) else 0
                self.size += result.size if isinstance(result, np.ndarray) else 0
            check_size(self.size, MAX_TOTAL, "values in all")

    def network(self, names: list[str]) -> tuple[Network, dict[str, tuple[int, ...]]]:
        """The network that computes the named tensors, and their shapes."""
        found = [self._value(name) for name in names]
        for value in found:
            if isinstance(value, Unreadable | Condition):
                raise Error(_reason(value).rstrip(".") + ".")
        parts = [Tensor.of(value) for value in found]
        outputs = Tensor.joined(Affine.stack([part.rows for part in parts]), (), parts)
        logits, head = self.heads.split(outputs.rows)
        network = replace(self.builder.finish(logits, Node("output", outputs.via)), head=head)
        return network, {name: part.shape for name, part in zip(names, parts, strict=True)}

    def _value(self, name: str) -> Any:
        if name not in self.values:
            raise Error(f"nothing defines the tensor '{name}'")
        return self.values[name]

    def _apply(self, step: Step, operands: list[Any]) -> Any:
        selects = step.kind == "Where" and isinstance(operands[0], Condition)
        for operand in operands[selects:]:
            if isinstance(operand, Unreadable | Condition):
                return Unreadable(_reason(operand))
        tensors = [x for x in operands if isinstance(x, Tensor)] + ([operands[0].sign] if selects else [])
        if not tensors:
            return self._branch(step, operands[0]) if step.kind == "If" else step.run(operands)
        for name, operand in zip(step.node.input, operands, strict=True):
            if isinstance(operand, np.ndarray) and operand.dtype.kind == "f":
                bad = np.isnan(operand) if step.kind in LIMITS else ~np.isfinite(operand)
                if bad.any():
                    raise Error(f"the weights '{name}' hold NaN or infinite values. Train the network again")
        head = next((x.head for x in tensors if x.head), None)
        if head and (selects or step.kind not in AFTER_HEAD):
            return Unreadable(heads.hidden_activation(head))
        if selects or step.kind in maxima.RULES:
            rule = maxima.where if selects else maxima.RULES[step.kind]
            return rule(self.builder, step, *operands, **step.attributes)
        if step.kind in WITH_HEADS:
            return WITH_HEADS[step.kind](self.heads, step, *operands, **step.attributes)
        if step.kind not in AFFINE:
            raise Error("this is not a supported piecewise-linear operator. Retrain with ReLU or its kin")
        result = AFFINE[step.kind](step, *operands, **step.attributes)
        if step.kind in WEIGHTED:
            return replace(result, via=result.via | dict.fromkeys(tensors[0].via, step.label))
        return result

    def _branch(self, step: Step, condition: Array) -> list[Any]:
        graph = step.attributes["then_branch" if condition.item() else "else_branch"]
        self.values |= constants(graph)
        self.run([Step(node, step.opsets) for node in graph.node])
        return [self._value(output.name) for output in graph.output]


def _reason(value: Unreadable | Condition) -> str:
    if isinstance(value, Unreadable):
        return value.reason
    return f"{value.label} compares values that depend on the inputs, which is not continuous"
