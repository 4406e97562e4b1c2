"""The function g whose sublevel sets are a network's feasible sets."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..errors import Error
from .builder import Builder
from .head import logit_sources
from .network import Network


def margin(network: Network, feasible_class: int | None = None) -> Network:
    """g, as a network with one output: at most 0 exactly where the feasible class wins.

    The class is never guessed: it is given, saved in the metadata, or 0 with a set that is proved convex.
    """
    if feasible_class is None:
        feasible_class = network.metadata.feasible_class
    if feasible_class is None:
        g = _margin(network, 0)
        if (network.head or network.n_logits > 1) and g.curvature()[0] not in ("convex", "affine"):
            raise Error(
                "The network is a classifier, and nothing says which class is feasible. "
                f"Give feasible_class, from 0 to {max(network.n_logits, 2) - 1}."
            )
        return g
    classes = max(network.n_logits, 2)
    if not isinstance(feasible_class, int | np.integer) or not 0 <= feasible_class < classes:
        raise Error(f"feasible_class must be an index from 0 to {classes - 1}, not {feasible_class!r}.")
    return _margin(network, int(feasible_class))


@lru_cache(maxsize=1)  # the copies in an indexed block share one g
def _margin(network: Network, feasible_class: int) -> Network:
    head, logits = network.head, network.output
    if network.n_logits == 1:
        class_1_rises = head is None or head.output.weight.data[-1] > 0
        return network.with_output(logits if class_1_rises != (feasible_class == 1) else -logits)
    if head is not None:
        count = network.n_logits
        shapes = [(len(layer), layer.operation.width) for layer in head.layers]
        one_function = shapes in ([(count, 1)], [(count, count)])
        in_order = np.array_equal(logit_sources(head), np.arange(count))
        if not (one_function and in_order and (head.output.weight.data > 0).all()):
            raise Error("The outputs are not one score per class. Use a NetworkBlock and bound its logits.")
    rivals = np.delete(np.arange(network.n_logits), feasible_class)
    leads = network.with_output(logits[rivals] - logits[np.full(len(rivals), feasible_class)])
    return largest_logit(leads)


def largest_logit(network: Network) -> Network:
    """The network whose one output is the largest of these logits."""
    if network.n_logits == 1:
        return network
    builder = Builder(network.n_inputs)
    rows = builder.embed(network, builder.inputs)
    largest = builder.largest(rows, np.arange(len(rows))[None], replace(network.nodes[-1], label="largest"))
    return replace(builder.finish(largest), metadata=network.metadata, precision=network.precision)
