"""Checks of the kinds of argument that many functions take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import Error


def numbers(
    given: ArrayLike, shape: tuple[int, ...] | None, name: str, *, finite: bool = True, repeat: bool = True
) -> np.ndarray:
    """A new array of a shape, or of any. With `repeat`, one number stands for all entries."""
    try:
        array = np.array(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise Error(f"{name} must hold numbers: {error}") from None
    if shape is not None and (array.ndim or not repeat) and array.size != np.prod(shape):
        raise Error(f"{name} needs {np.prod(shape, dtype=int)} values, but has {array.size}.")
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        raise Error(f"{name} holds NaN{' or infinity' * finite}. Give {'finite ' * finite}numbers.")
    return array if shape is None else np.resize(array, shape)


def require_counts(**counts: Any) -> None:
    """Each is positive and whole, or None for no limit."""
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count > 0):
            raise Error(f"{name} must be a positive whole number, not {count!r}.")


def require_sizes(**sizes: Any) -> None:
    """Each is a number from 0 up, or None for no limit."""
    for name, size in sizes.items():
        if size is not None and not (isinstance(size, int | float | np.number) and size >= 0):
            raise Error(f"{name} must be a number that is not negative, not {size!r}.")
