"""The smooth functions that may end a network."""

from dataclasses import dataclass

import numpy as np

from .affine import Array


@dataclass(frozen=True, eq=False)
class Head:
    """Output i is `scale[i] * activated[source[i]] + shift[i]`.

    `activated` is the logits with each group's function applied. A group is a kind ("Sigmoid",
    "Softmax" or "LogSoftmax") and a matrix of logit indices, normalised along its rows.
    """

    groups: tuple[tuple[str, Array], ...]
    source: Array
    scale: Array
    shift: Array

    def __call__(self, logits: Array) -> Array:
        activated = logits.copy()
        for kind, indices in self.groups:
            values = logits[:, indices]
            if kind == "Sigmoid":
                activated[:, indices] = np.exp(-np.logaddexp(0.0, -values))
            else:
                values = values - values.max(axis=2, keepdims=True)
                values -= np.logaddexp.reduce(values, axis=2, keepdims=True)
                activated[:, indices] = np.exp(values) if kind == "Softmax" else values
        return activated[:, self.source] * self.scale + self.shift

    @property
    def name(self) -> str:
        return " and ".join(sorted({kind for kind, _ in self.groups}))

    @property
    def is_rising(self) -> bool:
        """Whether every output is a rising function of one logit."""
        return self.name == "Sigmoid" and bool((self.scale > 0).all())
