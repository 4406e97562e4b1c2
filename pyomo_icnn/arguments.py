"""Checks of the arguments that many functions share. None passes, as it stands for no limit."""

from typing import Any

import numpy as np

from .errors import Error


def require_counts(**counts: Any) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int | np.integer) and count > 0):
            raise Error(f"{name} must be a positive whole number, not {count!r}.")


def require_sizes(**sizes: Any) -> None:
    for name, size in sizes.items():
        if size is not None and not (isinstance(size, int | float | np.number) and size >= 0):
            raise Error(f"{name} must be a number that is not negative, not {size!r}.")
