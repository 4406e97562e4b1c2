"""Progress bars: shown on a terminal once work has taken a second, and silent elsewhere."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(items: Iterable[Any] | None, description: str, total: float | None = None) -> tqdm:
    """Wrap `items` in a bar. Without items, use it as a context manager and call `update`."""
    return tqdm(items, desc=description, total=total, disable=None, leave=False, delay=1.0)
