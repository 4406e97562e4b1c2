"""The errors that this package raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base of every error that pyomo_icnn raises on purpose."""


class MissingExtra(Error, ImportError):
    """A feature needs an optional dependency that is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into an error that names the extra to install.

    Args:
        extra: The extra of this package that holds what the `with` block imports.

    Raises:
        MissingExtra: If a module is not installed.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"This feature needs {error.name}, from the '{extra}' extra. "
            f'In a clone of pyomo_icnn, run: pip install ".[{extra}]"'
        ) from error
