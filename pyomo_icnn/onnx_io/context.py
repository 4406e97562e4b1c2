"""Checking the values that a user gives as a network's context."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arguments import in_order
from ..errors import Error
from ..network import Array
from .parsed import ParsedModel


def context_arrays(model: ParsedModel, context: Any) -> dict[str, Array]:
    """The context as inputs of the graph, each of its shape and type, in the graph's order."""
    if context is None:
        if model.metadata.context is not None:
            raise Error("it is partially convex. Give the values of its context as context=.")
        return {}
    default, names = model.metadata.context or "context", model.metadata.context_names
    by_input = isinstance(context, Mapping) and (not names or list(context) == [default])
    context = context if by_input else {default: context}
    for name in context:
        if name not in model.shapes:
            known = list(model.shapes)
            raise Error(f"it has no input '{name}'. Give context={{name: values}}, naming one of {known}.")
    arrays = {}
    for name, shape in model.shapes.items():
        if name in context:
            values = in_order(context[name], names, "context") if name == default else context[name]
            array = _typed(values, model.dtypes[name], f"the context '{name}'")
            if array.size != math.prod(shape):
                raise Error(
                    f"the context '{name}' takes {math.prod(shape)} values, but {array.size} were given."
                )
            arrays[name] = array.reshape(shape)
    return arrays


def _typed(values: Any, dtype: np.dtype, what: str) -> Array:
    """A new array of text, whole numbers or floats. Nothing is cut off or wrapped around on the way."""
    if dtype.kind == "O":
        array = np.array(values, dtype=object)
        if not all(isinstance(item, str) for item in array.flat):
            raise Error(f"{what} takes text, such as the name of a category, not {values!r}.")
        return array
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise Error(f"{what} must hold numbers ({error}).") from None
    array = numbers.astype(dtype)
    if not (np.isfinite(numbers).all() and np.isfinite(array).all()):
        raise Error(f"{what} holds NaN or infinite values.")
    if dtype.kind in "biu" and (array != numbers).any():
        raise Error(f"{what} takes whole numbers of type {dtype}, not {numbers[array != numbers][0]:g}.")
    return array
