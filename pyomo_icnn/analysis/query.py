"""What every question shares: checked arguments, one deadline, and a small model to solve."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import Names, categories_of, in_order, numbers
from ..backends import Limits, Program, Rows, Status
from ..deadline import Deadline
from ..errors import Error
from ..network import Affine, Array, Network, Sides
from ..network.requirements import require_piecewise_linear
from ..onnx_io import load
from ..solver import Answer, Group, HostProblem, Settings, solve
from .scales import Coordinates, rebuilt

TOLERANCE = 1e-6  # of a quantity's scale


def piecewise_linear(network: Any, question: str) -> Network:
    """The loaded network, for a question about its units or regions."""
    require_piecewise_linear(net := load(network), question)
    return net


def continuous(network: Any, question: str) -> Network:
    """The loaded network, for a question that trees cannot answer."""
    if (net := load(network)).has_jumps:
        raise Error(f"{question} does not take tree ensembles. State the question as a model with a block.")
    return net


def inequalities(
    A: ArrayLike, b: ArrayLike, width: int, what: str, names: Names = None
) -> tuple[Array, Array]:
    """`A @ v <= b`, checked. Labelled columns of `A` are matched to `names`."""
    matrix = np.atleast_2d(numbers(in_order(A, names, "A"), None, "A"))
    if hasattr(A, "keys") and not hasattr(A, "iloc") and len(matrix) > 1:  # a dict of columns
        matrix = matrix.T
    shape = matrix.shape
    if shape[1:] != (width,) or not shape[0]:
        raise Error(
            f"A has shape {shape}, but needs a row or more, and a column for each of the {width} {what}."
        )
    return matrix, numbers(b, shape[:1], "b")


def per_input(
    network: Network, given: Any, name: str, *, finite: bool = True, absent: float | None = None
) -> Array:
    """A number for each input, or one for all. Labels are matched to the inputs' names.

    `absent` is for the indicators of a category that a dict leaves out.
    """
    if absent is not None and isinstance(given, Mapping):
        categories = categories_of(network.metadata.input_names)
        given = {x: absent for key in categories if key not in given for x in categories[key]} | dict(given)
    return numbers(given, (network.n_inputs,), name, finite=finite, names=network.metadata.input_names)


def box(
    network: Network, lower: Any, upper: Any, *, finite: bool = True, any_category: bool = False
) -> tuple[Array, Array]:
    """The box of a question. An end that is None is taken from the network's file."""
    low, high = (
        default.copy() if given is None else per_input(network, given, name, finite=False, absent=end)
        for given, default, name, end in zip(
            (lower, upper), network.domain, ("lower", "upper"), (0, 1), strict=True
        )
    )
    names = network.metadata.input_names or ()
    for column, indicators in () if any_category else categories_of(names).items():
        if any(low[names.index(name)] != high[names.index(name)] for name in indicators):
            raise Error(
                f"'{column}' is a category. Give dicts for lower and upper, with the same one in both."
            )
    if (empty := (low > high) | (low == np.inf) | (high == -np.inf)).any():
        raise Error(f"The box is empty: for input {input_name(network, empty)}, lower is above upper.")
    if finite and (unbounded := np.isinf(high - low)).any():
        raise Error(f"Input {input_name(network, unbounded)} needs finite values in lower and upper.")
    return low, high


def input_name(network: Network, marked: Array) -> str:
    """The name, or else the position, of the first marked input."""
    names, index = network.metadata.input_names, int(marked.argmax())
    return repr(names[index] if names else index)


def bare(network: Network, output: Affine | None = None) -> Network:
    """The logits, or other outputs of the same units, free of the saved box: a question states its own."""
    plain = network.with_output(network.output if output is None else output)
    return replace(plain, metadata=replace(network.metadata, lower=None, upper=None))


def only_bounds(lower: Array, upper: Array, integer: Array | bool = False) -> Program:
    """A program without rows."""
    no_rows = Rows.between(0.0, Affine.constant([]), 0.0)
    return Program(no_rows, lower, upper, np.zeros(len(lower), bool) | integer)


def brief(array: Array) -> str:
    """An array on one line."""
    return np.array2string(np.asarray(array), precision=6, threshold=12, separator=", ", max_line_width=200)


class Budget(Deadline):
    """One time limit and seed for all the solves of a question."""

    def __init__(self, timelimit: float | None, seed: int = 0) -> None:
        super().__init__(timelimit)
        self.seed = seed


class Query:
    """A linear model with networks in it. Its first columns are the inputs, as the t of `coordinates`."""

    def __init__(self, coordinates: Coordinates, integer: Array | bool = False) -> None:
        self.coordinates = coordinates
        self._host = only_bounds(*coordinates.bounds, integer)
        self._groups: list[Group] = []
        self.t = Affine.columns(np.arange(len(coordinates.scale)))

    def add_columns(
        self, lower: Array, upper: Array | float = np.inf, integer: Array | bool = False
    ) -> Affine:
        """Add and return a column for each entry of `lower`."""
        first = len(self._host.lower)
        self._host = self._host.extended([], lower, upper, integer)
        return Affine.columns(first + np.arange(len(lower)))

    def add_rows(self, lower: Array | float, body: Affine, upper: Array | float) -> None:
        """Require `lower <= body <= upper`."""
        self._host = self._host.extended([Rows.between(lower, body, upper)])

    def add_network(self, network: Network, relation: str, at_most: float = np.inf) -> Affine:
        """Add and return columns that stand in `relation` to the logits of a network of t."""
        results = self.add_columns(np.full(network.n_logits, -np.inf), at_most)
        sides = Sides.of(relation, network.n_logits)
        self._groups.append(Group(rebuilt(network), sides, self.t, results.weight.indices[None]))
        return results

    def minimize(
        self, cost: Affine, budget: Budget, *, share: int = 1, start: Array | None = None, **limits: Any
    ) -> tuple[Answer, Array | None]:
        """Minimise a cost of about unit size, from the inputs `start`, in 1/`share` of the time left.

        Return the solver's answer, and the best inputs that it found, in the user's units.
        """
        width, n = len(self._host.lower), len(self.t)
        problem = HostProblem(self._host, cost.matrix(width).toarray()[0], cost.bias[0], tuple(self._groups))
        gaps: dict[str, Any] = {"rel_gap": TOLERANCE, "abs_gap": TOLERANCE / 10}
        settings = Settings(limits=Limits(budget.share(1 / share), **(gaps | limits)), seed=budget.seed)
        if start is not None:
            start = np.append(self.coordinates.restate(start), np.full(width - n, np.nan))
        answer = solve(problem, settings, start)
        if answer.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        if answer.point is None or answer.status == Status.UNBOUNDED:
            return answer, None
        return answer, self.coordinates.point(answer.point[:n])
