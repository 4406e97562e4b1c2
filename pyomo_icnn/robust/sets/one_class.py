"""Deep one-class sets (Goerigk and Kurtz, 2023)."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...arguments import Names, numbers, points
from ...deadline import Deadline
from ...errors import Error
from ...network import Affine, Array, Builder, Network
from ...network.requirements import require_piecewise_linear
from ...onnx_io import load
from ..programs import milp_limits
from .base import SEEN, TOLERANCE, ScenarioSet
from .names import picked
from .patterns import GAP, RECENT, Patterns, PatternSearch
from .polyhedron import WHOLE, WorstCase
from .relaxation import normalised


def require_norm(norm: float | str) -> float:
    if norm not in (1, 2, np.inf, "inf"):
        raise Error(f"norm must be 1, 2 or float('inf'), not {norm!r}.")
    return float(norm)


def without_head(network: Any) -> Network:
    net = load(network)
    if net.head is not None:
        raise Error(f"The network ends in {net.head.name}, which is not linear. Export it without that.")
    require_piecewise_linear(net, "An uncertainty set")
    return net


def with_inputs_in(network: Network, order: Array) -> Network:
    """The same network, whose input i is the old `order[i]`."""
    builder = Builder(len(order))
    return builder.finish(builder.embed(network, Affine.columns(np.argsort(order))))


class OneClassSet(ScenarioSet):
    """The scenarios of a box with `‖network(ξ) - center‖ <= radius`. It need not be convex or connected.

    Args:
        network: Anything that `icnn.load` takes.
        center: A value per output.
        radius: The largest distance from the center in the set.
        lower, upper: Finite bounds on each entry, or one number for all.
        norm: 2, 1 or `float("inf")`.
        seen: Past scenarios. The activation patterns of those in the set are searched first.
        scope: "whole set", or "seen patterns" for the part of it with those patterns.
        names: The names of the entries, to which labels are matched. By default, the network's.

    Raises:
        Error: If an argument has the wrong size or value, or the scope is "seen patterns" and there are none.
    """

    def __init__(
        self,
        network: Any,
        center: ArrayLike,
        radius: float,
        lower: ArrayLike,
        upper: ArrayLike,
        norm: float | str = 2,
        *,
        seen: ArrayLike | None = None,
        scope: str = WHOLE,
        names: Names = None,
    ) -> None:
        self.network, self.norm = without_head(network), require_norm(norm)
        super().__init__(
            self.network.n_inputs, radius, lower, upper, names=names or self.network.metadata.input_names
        )
        self.center = numbers(center, (self.network.n_outputs,), "center")
        if self.radius <= 0:
            raise Error(f"radius must be positive, not {radius}. Take a quantile of the past distances.")
        if scope not in (WHOLE, SEEN):
            raise Error(f"scope must be '{WHOLE}' or '{SEEN}', not {scope!r}.")
        rows = np.zeros((0, self.size))
        if seen is not None and np.size(seen):
            rows = points(seen, "seen", self.size, self.names)
        rows = rows[super()._contains(rows, 0.0)]
        rows = rows[np.argsort(self._distance(rows), kind="stable")]
        self._patterns, first = np.unique(self.network.pattern(rows), axis=0, return_index=True)
        self.seen, self.scope = rows[first], scope  # the most central scenario of each pattern
        if scope == SEEN and not len(rows):
            raise Error("No seen scenario is in the set, so it has no seen patterns. Give some as seen=.")

    def some_point(self) -> Array:
        """Any scenario of the set, without the long search that a worst case can take."""
        return self.worst_case(np.zeros(self.size)).point

    def seen_only(self) -> "OneClassSet":
        """The part of the set that has the seen patterns. It is quick to search, but may miss scenarios.

        Returns:
            A set whose scope is "seen patterns".

        Raises:
            Error: If no seen scenario is in the set.
        """
        arguments: dict[str, Any] = self.arguments() | {"scope": SEEN}
        return OneClassSet(**arguments)

    def reordered(self, order: Array) -> "OneClassSet":
        moved = {name: getattr(self, name)[..., order] for name in ("lower", "upper", "seen")}
        moved |= {"network": with_inputs_in(self.network, order), "names": picked(self.names, order)}
        return OneClassSet(**self.arguments() | moved)

    @property
    def collapsed(self) -> bool:
        """Whether the network tells no scenarios apart: it is constant, or accepts far outside the box."""
        middle, width = (self.lower + self.upper) / 2, self.upper - self.lower
        probes = middle + width * np.random.default_rng(0).uniform(-2, 2, (512, self.size))
        outputs = self.network(probes)
        constant = np.ptp(outputs, axis=0).max() <= 1e-6 * abs(outputs).max()
        return bool(constant or (self._distance(probes) <= self.radius).mean() > 0.9)

    def worst_case(
        self,
        direction: ArrayLike,
        *,
        nodes: int | None = None,
        timelimit: float | None = None,
        enough: float = np.inf,
    ) -> WorstCase:
        """Maximise `direction @ ξ` over the set, by default until that is proved.

        Args:
            direction: A weight per entry. Labels are matched to `names`.
            nodes, timelimit: Once it has a point, the search stops after about so many nodes or seconds.
            enough: It also stops at a value above this.

        Returns:
            The largest value found, a scenario that attains it, and a bound on the maximum.

        Raises:
            Error: If the set is empty, or `direction` is not `size` finite numbers.
        """
        weights, width = (
            numbers(direction, (self.size,), "direction", repeat=False, names=self.names),
            self.upper - self.lower,
        )
        scale, offset = abs(weights * width).max() or 1.0, weights @ self.lower
        limits = milp_limits(0.0, nodes, Deadline(timelimit))
        best = PatternSearch(self._shared, weights * width / scale, limits, (enough - offset) / scale)
        best.run(self.scope == WHOLE)
        if best.point is None:
            raise Error("The uncertainty set is empty. Check the center, or widen the radius or the box.")
        point = np.minimum(self.lower + width * best.point, self.upper)
        value = float(weights @ point)
        gap = 0.0 if best.bound <= best.value + GAP else float(offset + scale * best.bound) - value
        return WorstCase(value, point, gap, self.scope)

    def bad_scenarios(self, direction: Array, floor: float) -> Array:
        """Some scenarios with `direction @ ξ > floor`, the worst first. It is quick, and may miss others."""
        if self.norm != 2 or not (len(self.seen) or self._shared.recent):
            found = self.worst_case(direction, nodes=RECENT).point[None]
        else:
            scale = abs(direction * self.extent).max() or 1.0
            least = (floor - direction @ self.lower) / scale
            found = self.lower + self.extent * self._shared.likely_maxima(
                direction * self.extent / scale, least
            )
        found = found[(found @ direction > floor) & self._contains(found, TOLERANCE / 2)]
        return found[np.argsort(-found @ direction)]

    def arguments(self) -> dict[str, Any]:
        norm = "inf" if self.norm == np.inf else self.norm
        names = "network", "center", "radius", "lower", "upper", "seen", "scope", "names"
        return {name: getattr(self, name) for name in names} | {"norm": norm}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_shared"}

    @cached_property
    def _shared(self) -> Patterns:
        width = np.where(self.upper > self.lower, self.upper - self.lower, 1.0)
        network = normalised(self.network, self.center, self.radius, self.norm, (self.lower, self.upper))
        return Patterns(network, self.norm, (self.seen - self.lower) / width)

    def _distance(self, points: Array) -> Array:
        return np.linalg.norm(self.network(points) - self.center, self.norm, axis=1)

    def _contains(self, points: Array, tolerance: float) -> Array:
        inside = super()._contains(points, tolerance)
        if self.scope == SEEN:  # a pattern's region is closed, so units at their kink match either way
            gaps = self.network.pieces[0] - self.network.pieces[1]
            values = np.hstack(self.network.forward(points)[0])
            gap = values @ gaps.matrix(values.shape[1]).T + gaps.bias
            room = tolerance * (abs(values) @ abs(gaps.matrix(values.shape[1])).T + abs(gaps.bias))
            clashes = (gap > room) @ ~self._patterns.T | (gap < -room) @ self._patterns.T
            inside &= ~clashes.all(axis=1)
        return inside
