"""Categories, which the graph looks up in tables."""

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ...errors import Error
from ...network import Array
from ..node import GraphNode

ENCODERS = ("LabelEncoder", "OneHotEncoder")


def check_lookup(node: GraphNode, operands: list[Array]) -> None:
    """Refuse a category that an embedding or an encoder lacks, unless the file gives those a meaning."""
    if node.kind == "Gather":
        size, indices = operands[0].shape[node.attributes.get("axis", 0)], operands[1]
        if (outside := indices[(indices < -size) | (indices >= size)]).size:
            raise Error(f"the index {outside[0]} is outside its table of {size} entries")
    elif node.kind in ENCODERS:
        _require_known(node, np.ravel(operands[0]).tolist())


def keys_of(node: GraphNode) -> list[Any]:
    """The categories that an encoder knows. NaN, which stands for a missing value, is none."""
    return [key for key in _listed(node, "cats_", "keys_") if key == key]


def encoded(node: GraphNode, categories: list[Any]) -> list[list[Any]]:
    """What an encoder gives for each of some categories."""
    _require_known(node, categories)
    keys = _listed(node, "cats_", "keys_")
    if node.kind == "OneHotEncoder":
        return [[category == key for key in keys] for category in categories]
    table = dict(zip(keys, _listed(node, "values_"), strict=True))
    return [[table[category]] if category in table else _listed(node, "default_") for category in categories]


def _require_known(node: GraphNode, categories: list[Any]) -> None:
    is_label = node.kind == "LabelEncoder"
    is_strict = _listed(node, "default_") in ([], [-1]) if is_label else not node.attributes.get("zeros", 1)
    known = keys_of(node)
    for category in categories if is_strict and known else ():
        if category not in known:
            raise Error(f"{category!r} is none of its categories, {known}")


def _listed(node: GraphNode, *prefixes: str) -> list[Any]:
    """The values of the attribute whose name begins so. Its name ends in their type."""
    given: Any = next((value for name, value in node.attributes.items() if name.startswith(prefixes)), [])
    given = numpy_helper.to_array(given).ravel().tolist() if isinstance(given, TensorProto) else given
    return [
        x.decode() if isinstance(x, bytes) else x for x in (given if isinstance(given, list) else [given])
    ]
