"""What every question shares: checked arguments, one deadline, and a small Pyomo model to solve."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo
from numpy.typing import ArrayLike

from ..arguments import numbers
from ..backends import Limits, Status
from ..blocks.inputs import bounds_of
from ..blocks.interior import nones
from ..deadline import Deadline
from ..errors import Error
from ..network import Array, Network
from ..solver import Answer, Compiler, Settings, load, solve

TOLERANCE = 1e-6


def inequalities(A: ArrayLike, b: ArrayLike, width: int, what: str) -> tuple[Array, Array]:
    """`A @ v <= b`, checked, with each row scaled to a largest entry of 1."""
    matrix = np.atleast_2d(numbers(A, None, "A"))
    shape = matrix.shape
    if shape[1:] != (width,) or not shape[0]:
        raise Error(
            f"A has shape {shape}, but needs a row or more, and a column for each of the {width} {what}."
        )
    sides = numbers(b, shape[:1], "b")
    scale = abs(matrix).max(axis=1)
    scale = np.where(scale > 0, 2.0 ** np.round(np.log2(scale + 1e-300)), 1.0)
    return matrix / scale[:, None], sides / scale


def box(network: Network, lower: Any, upper: Any, *, finite: bool = True) -> tuple[Array, Array]:
    """The box of a question. An end that is None is taken from the network's file."""
    low, high = (
        default if given is None else numbers(given, (network.n_inputs,), name, finite=False)
        for given, default, name in zip((lower, upper), network.domain, ("lower", "upper"), strict=True)
    )
    if (low > high).any():
        raise Error(f"The box is empty: for input {(low > high).argmax()}, lower is above upper.")
    if finite and np.isinf(high - low).any():
        raise Error(f"Input {np.isinf(high - low).argmax()} needs finite values in lower and upper.")
    return low, high


def bare(network: Network) -> Network:
    """The logits, free of the box in the file: a question states its own box."""
    return replace(
        network.with_output(network.output), metadata=replace(network.metadata, lower=None, upper=None)
    )


def model_on(lower: Array, upper: Array) -> Any:
    """A model with the inputs as `x`, and an empty list `rows`."""
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(lower)), bounds=dict(enumerate(zip(nones(lower), nones(upper), strict=True))))
    m.rows = pyo.ConstraintList()
    m.cost = pyo.Objective(expr=0)
    return m


def dot(coefficients: Array, variables: Any) -> Any:
    """A sum that is never a plain number, so that it makes a valid constraint."""
    terms = [c * variables[i] for i, c in enumerate(coefficients.tolist()) if c]
    return sum(terms) if terms else 0.0 * variables[0]


class Budget(Deadline):
    """One time limit and seed for all the solves of a question."""

    def __init__(self, timelimit: float | None, seed: int = 0) -> None:
        super().__init__(timelimit)
        self._limits, self._seed = Limits(rel_gap=TOLERANCE, abs_gap=TOLERANCE / 10), seed

    def minimize(self, m: Any, cost: Any, *, share: int = 1, **settings: Any) -> tuple[Answer, Array | None]:
        """Minimise a cost, from the variables' values if they have any, in 1/`share` of the time left.

        Return the run, and the best `m.x` that it found.
        """
        m.cost.expr = cost
        compiled = Compiler()(m)
        start = np.array([variable.value for variable in compiled.variables], dtype=float)
        chosen = Settings(replace(self._limits, deadline=self.share(1 / share), **settings), self._seed)
        run = solve(compiled.problem, chosen, None if np.isnan(start).all() else np.nan_to_num(start))
        if run.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        if run.point is None:
            return run, None
        load(compiled, run.point)
        variables = list(m.x.values())
        return run, np.clip([variable.value or 0.0 for variable in variables], *bounds_of(variables))


def brief(array: Array) -> str:
    return np.array2string(np.asarray(array), precision=6, threshold=12, separator=", ", max_line_width=200)
