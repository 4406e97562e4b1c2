"""Categories, which a context gives and the graph looks up."""

import numpy as np

from ...errors import Error
from ...network import Array
from ..node import GraphNode


def check_lookup(node: GraphNode, operands: list[Array]) -> None:
    """Refuse a category that an embedding or an encoder lacks, unless the file gives those a meaning."""
    if node.kind == "Gather":
        size, indices = operands[0].shape[node.attributes.get("axis", 0)], operands[1]
        if (outside := indices[(indices < -size) | (indices >= size)]).size:
            raise Error(f"the index {outside[0]} is outside its table of {size} entries")
    elif node.kind in ("LabelEncoder", "OneHotEncoder"):
        attributes = node.attributes
        defaults = [value for name, value in attributes.items() if name.startswith("default_")]
        is_strict = defaults in ([], [-1]) if node.kind == "LabelEncoder" else not attributes.get("zeros", 1)
        keys = [value for name, value in attributes.items() if name.startswith(("cats_", "keys_"))]
        if is_strict and keys and isinstance(keys[0], list):
            known = [key.decode() if isinstance(key, bytes) else key for key in keys[0]]
            for category in np.ravel(operands[0]).tolist():
                if category not in known:
                    raise Error(f"{category!r} is none of its categories, {known}")
