"""Inputs that a graph encodes as categories. Each becomes an input per category, of which exactly one is 1.

Any function of a category is linear in those *indicators*, so an encoder needs no units. The graph is
interpreted twice: once to see which inputs reach an encoder, and then with indicators in their place. A text
stands in the tensors as a number, its place in a vocabulary.
"""

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from ..arguments import Indicator, columns_of
from ..errors import Error
from ..network import Affine, Array
from .interpreter import Interpreter, Shapes, Value
from .node import GraphNode
from .rules.lookups import ENCODERS, encoded, keys_of
from .rules.refusals import CATEGORY
from .tensors import Tensor, Unreadable

FLOAT = np.dtype(np.float32)


def find_categories(
    nodes: list[GraphNode], shapes: Shapes, dtypes: dict[str, np.dtype], known: dict[str, Array]
) -> dict[int, list[Any]]:
    """The categories of each input that an encoder takes as it is, by its place among all free inputs."""
    last = max((place for place, node in enumerate(nodes) if node.kind in ENCODERS), default=-1)
    if last < 0:
        return {}
    finder = _Finder(
        shapes, {name: FLOAT if kind.kind == "O" else kind for name, kind in dtypes.items()}, known
    )
    finder.found, finder.n_inputs = {}, sum(map(math.prod, shapes.values()))
    finder.run(nodes[: last + 1])
    return {place: list(categories) for place, categories in finder.found.items()}


def indicator_names(names: tuple[str, ...], categories: dict[int, list[Any]]) -> tuple[str, ...]:
    """The names of the inputs, with indicators in place of each that is a category."""
    parts = (
        [Indicator(n, c) for c in categories[i]] if i in categories else [n] for i, n in enumerate(names)
    )
    return tuple(name for part in parts for name in part)


class _Finder(Interpreter):
    found: dict[int, dict[Any, None]]
    n_inputs: int

    def _apply(self, node: GraphNode, operands: list[Any]) -> Value | list[Any]:
        x = operands[0] if operands else None
        if not isinstance(x, Tensor) or node.kind not in (*ENCODERS, "Cast"):
            return super()._apply(node, operands)
        if node.kind == "Cast":
            return x
        weight = x.rows.weight
        if x.rows.is_plain and (weight.indices < self.n_inputs).all():
            for place in weight.indices.tolist():
                self.found.setdefault(place, {}).update(dict.fromkeys(keys_of(node)))
        return Unreadable("")


class CategoryInterpreter(Interpreter):
    """An interpreter whose free inputs are `names`, which hold indicators.

    Args:
        names: As `indicator_names` gives them.
        shapes, dtypes, known: Of the graph, as for `Interpreter`.
    """

    def __init__(
        self, names: tuple[str, ...], shapes: Shapes, dtypes: dict[str, np.dtype], known: dict[str, Array]
    ) -> None:
        self._vocabulary: dict[str, float] = {}
        self._places = [np.array(places) for places in columns_of(names).values()]
        self._names = names
        weights = np.zeros((len(self._places), len(names)))
        for row, places in zip(weights, self._places, strict=True):
            row[places] = [self._number(getattr(names[place], "category", 1.0)) for place in places]
        flat, tensors, start = Affine.dense(weights, np.zeros(len(weights))), {}, 0
        for name, shape in shapes.items():
            rows = np.arange(start, start := start + math.prod(shape))
            if dtypes[name].kind == "O" and not all(
                isinstance(names[self._places[r][0]], Indicator) for r in rows
            ):
                raise Error(f"its input '{name}' is text. Fix it, with context={{'{name}': its category}}.")
            tensors[name] = Tensor(flat[rows], shape)
        super().__init__({"": (len(names),)}, {"": FLOAT}, known | tensors)  # type: ignore[arg-type]
        whole = (name for name in shapes if dtypes[name].kind in "biu")
        self._integers = {name: dtypes[name] for name in whole}

    def _apply(self, node: GraphNode, operands: list[Any]) -> Value | list[Any]:
        x = operands[0] if operands else None
        is_rounding = node.kind == "Cast" and node.attributes["to"] in (TensorProto.INT32, TensorProto.INT64)
        if not isinstance(x, Tensor) or not (is_rounding or node.kind in ENCODERS):
            return super()._apply(node, operands)
        texts, parts = {number: text for text, number in self._vocabulary.items()}, []
        takes_text = not is_rounding and isinstance(keys_of(node)[0], str)
        for row, bias in zip(
            x.rows.matrix(max(x.rows.width, len(self._names))).toarray(), x.rows.bias, strict=True
        ):
            places = self._indicators_in(row)
            values = (row[places] + bias).tolist()
            values = [texts[value] for value in values] if takes_text else values
            table = [[math.trunc(value)] for value in values] if is_rounding else encoded(node, values)
            numbers = np.array([[self._number(cell) for cell in cells] for cells in table])
            parts.append(Affine.columns(places).mapped(numbers.T))
        return Tensor(
            Affine.stack(parts), (*x.shape, len(parts[0])) if node.kind == "OneHotEncoder" else x.shape
        )

    def _indicators_in(self, row: Array) -> Array:
        """The indicators of the one input on which a row depends."""
        for places in self._places:
            if isinstance(self._names[places[0]], Indicator) and not np.delete(row, places).any():
                return places
        raise Error(CATEGORY)

    def _number(self, value: Any) -> float:
        if isinstance(value, str):
            return self._vocabulary.setdefault(value, len(self._vocabulary) + 1.0)
        return float(value)
