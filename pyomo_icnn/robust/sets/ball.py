"""A small LP that holds the unit ball, and little else (Ben-Tal and Nemirovski, 2001)."""

import numpy as np

from ...backends import Program, Rows
from ...network import Affine
from ..programs import nonpositive

TURNS = 11


def ball(size: int) -> tuple[Program, float]:
    """An LP whose first columns can be any point of the ball, and the largest norm that they can have.

    Lengths are joined in pairs. Each pair is mirrored and turned by ever smaller angles, until it lies
    along its first axis.
    """
    rows: list[Rows] = []
    lengths, width, reach = Affine.columns(np.arange(size)), size, 1.0

    def mirrored(values: Affine) -> Affine:
        nonlocal width
        above, width = Affine.columns(width + np.arange(len(values))), width + len(values)
        rows.append(nonpositive(Affine.stack([values - above, -values - above])))
        return above

    while len(lengths) > 1:
        pairs = np.arange(len(lengths) // 2)
        along, across = mirrored(lengths[2 * pairs]), mirrored(lengths[2 * pairs + 1])
        for angle in np.pi / 2.0 ** np.arange(2, TURNS + 2):
            cos, sin = np.cos(angle), np.sin(angle)
            along, across = along.scaled(cos) + across.scaled(sin), across.scaled(cos) - along.scaled(sin)
            across = mirrored(across)
        rows.append(nonpositive(across - along.scaled(sin / cos)))
        lengths, reach = Affine.stack([along, lengths[np.arange(2 * len(pairs), len(lengths))]]), reach / cos
    free = np.full(width, np.inf)
    return Program(Rows.stack([*rows, Rows.between(-1, lengths, 1)]), -free, free, free < 0), reach
