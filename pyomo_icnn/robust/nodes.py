"""Nodes of the solver's search tree that are Python objects."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..solver.tree import Tree


def push(tree: Tree, bound: float, nodes: Sequence[Any]) -> None:
    """Add nodes that share a lower bound. Among equal bounds the newest come out first, in this order."""
    for node in reversed(nodes):
        tree.push({"bound": np.array([bound]), "node": np.fromiter([node], object, 1)})


def best_first(tree: Tree) -> Iterator[tuple[float, Any]]:
    """The bound and the object of each node that survives the cutoff, from a tree with batches of one."""
    for batch in tree.batches():
        yield float(batch["bound"][0]), batch["node"][0]
