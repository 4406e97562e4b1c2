"""Reading the files that `saving` writes."""

import json
import os
from functools import cache
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Affine, Builder, Network
from ...onnx_io import load, open_reader
from .contextual import ClusteredSets, MovingSet
from .convex import ConvexSet, Ellipsoid, UnionSet
from .one_class import OneClassSet
from .saving import KEY, VERSION, Saved

KINDS = {k.__name__: k for k in (OneClassSet, ConvexSet, UnionSet, Ellipsoid, ClusteredSets, MovingSet)}


def load_uncertainty(path: str | os.PathLike[str]) -> Any:
    """Read a set that `save` wrote. This needs no torch.

    Args:
        path: The ONNX file.

    Returns:
        A `ScenarioSet` or a `ContextualSet`.

    Raises:
        Error: If the file cannot be read, holds no set, or is damaged.
    """
    model = open_reader(path).model
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    if text is None:
        raise Error(f"'{path}' holds a network, but no uncertainty set. Wrap it in OneClassSet or ConvexSet.")

    read = cache(lambda: load(model))  # only if the set has networks, and once for all of them

    def decode(fields: dict[str, Any]) -> Any:
        kind = fields.pop("kind", None)
        if kind == "Network":
            whole = read()
            outputs = np.arange(whole.n_logits)[slice(*fields["outputs"])]
            return _part(whole, range(whole.n_inputs + 1)[fields["inputs"]], outputs)
        return fields if kind is None else model if kind == "Model" else KINDS[kind](**fields)

    try:
        if json.loads(text)["version"] > VERSION:
            raise Error(f"'{path}' holds a set in a newer format. Upgrade pyomo_icnn.")
        if not isinstance(found := json.loads(text, object_hook=decode)["set"], Saved):
            raise TypeError("it is of no known kind")
        return found
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Error(f"The set in '{path}' is damaged ({error!r}). Save it again.") from error


def _part(network: Network, n_inputs: int, outputs: np.ndarray) -> Network:
    builder = Builder(n_inputs)
    inputs = Affine.stack([builder.inputs, Affine.constant(np.zeros(network.n_inputs - n_inputs))])
    return builder.finish(builder.embed(network, inputs)[outputs])
