"""What the searches over boxes share: cutting slabs off a box, and splitting it."""

import numpy as np

from ...network import Array
from ..tree import Nodes, halves, select


def is_whole(points: Array, integer: Array) -> Array:
    """Which points have whole numbers in all integer columns."""
    return np.asarray((abs(points - points.round()) <= 1e-9)[:, integer].all(axis=1))


def least_over(slopes: Array, lower: Array, upper: Array) -> Array:
    """The least value of linear functions over boxes, which may be infinite. The last axis is the column."""
    return np.vecdot(slopes, np.where(slopes > 0, lower, np.where(slopes < 0, upper, 0.0)))


def cut_slabs(nodes: Nodes, slopes: Array, ceilings: Array, integer: Array) -> None:
    """Shrink each box b to what `slopes[b] @ u <= ceilings[b]` allows. An empty one gets an infinite bound.

    A column can move from its best end only until it has used the room that the best corner leaves.
    """
    lower, upper = nodes["lower"], nodes["upper"]
    room = ceilings - np.minimum(slopes * lower[:, None], slopes * upper[:, None]).sum(axis=2)
    with np.errstate(divide="ignore", over="ignore"):
        steps = np.maximum(room, 1e-300)[:, :, None] / abs(slopes)
    nodes["upper"] = np.minimum(upper, lower + np.where(slopes > 0, steps, np.inf).min(axis=1))
    nodes["lower"] = np.maximum(lower, upper - np.where(slopes < 0, steps, np.inf).min(axis=1))
    nodes["lower"][:, integer] = np.ceil(nodes["lower"][:, integer] - 1e-6)
    nodes["upper"][:, integer] = np.floor(nodes["upper"][:, integer] + 1e-6)
    nodes["bound"][(nodes["lower"] > nodes["upper"]).any(axis=1)] = np.inf


def split(boxes: Nodes, scores: Array, points: Array, integer: Array, at_least: int) -> Nodes:
    """The children of some boxes.

    A box is cut at the most fractional integer of its point, or else in the middle of the column with the
    highest score. A small batch costs as much as a larger one, so without integers they are cut again
    until there are `at_least` so many.
    """
    each, fraction = np.arange(len(scores)), abs(points - points.round()) * integer
    by_integer = fraction.max(axis=1, initial=0.0) > 1e-9
    column = np.where(by_integer, fraction.argmax(axis=1), scores.argmax(axis=1))
    low, high = boxes["lower"][each, column], boxes["upper"][each, column]
    at = np.where(by_integer, points[each, column].clip(low, high), low / 2 + high / 2)
    children = halves(boxes, column, at, integer)
    if integer.any():
        return select(children, np.flatnonzero((children["lower"] <= children["upper"]).all(axis=1)))
    while 0 < len(children["bound"]) < at_least:
        scores[each, column] /= 2
        scores = np.vstack([scores, scores])
        each, column = np.arange(len(scores)), scores.argmax(axis=1)
        middle = children["lower"][each, column] / 2 + children["upper"][each, column] / 2
        children = halves(children, column, middle, integer)
    return children
