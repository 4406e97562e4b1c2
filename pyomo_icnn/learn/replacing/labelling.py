"""Asking an oracle about many points, in parallel, without ever paying for a point twice."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike

from ...errors import Error
from ...progress import progress
from ..data import table

BATCH = 128  # rows per call of a batched oracle; fixed, so that no label depends on the number of workers

# What one point gave: the oracle's answer as a vector, or why there is none.
Answer = np.ndarray | str


class Interrupted(KeyboardInterrupt):
    """Ctrl-C. `labeller` holds every label so far; use it again to go on from there."""

    def __init__(self, labeller: "Labeller") -> None:
        super().__init__(f"{len(labeller)} labels are kept in this exception's `labeller`.")
        self.labeller = labeller


class Labeller:
    """An oracle with a memory. Calling it gives one row of violations per point, NaN where it failed.

    Args:
        oracle: From a point to True (feasible) or False, or to one or more signed violations, which
            are all at most 0 where the point is feasible. True and False become -1 and 1.
            A point where it raises, or returns None or NaN, has failed and counts as infeasible.
        batched: The oracle takes a matrix of points and returns one answer per row.
        n_jobs: joblib's number of workers. None follows `joblib.parallel_config`.

    Attributes:
        signed: False once the oracle has answered with True or False.
        last_failure: Why the latest failed point failed.

    >>> label = Labeller(lambda x: 1 / float(x[0]) - 1)
    >>> label([[0.5], [0.0], [2.0]]).ravel()
    array([ 1. ,  nan, -0.5])
    >>> label.last_failure
    'ZeroDivisionError: float division by zero'
    """

    def __init__(
        self, oracle: Callable[[np.ndarray], Any], *, batched: bool = False, n_jobs: int | None = None
    ) -> None:
        if not callable(oracle):
            raise Error(f"The oracle must be a function of a point, not a {type(oracle).__name__}.")
        if n_jobs == 0:
            raise Error("n_jobs cannot be 0. Give a number of workers, or -1 for one per core.")
        self.oracle, self.batched, self.n_jobs = oracle, batched, n_jobs
        self.signed = True
        self.last_failure: str | None = None
        self._known: dict[bytes, np.ndarray | None] = {}
        self._columns = 0

    def __len__(self) -> int:
        return len(self._known)

    @property
    def X(self) -> np.ndarray:
        """Every point labelled so far, in the order asked."""
        return np.array([np.frombuffer(key) for key in self._known])

    @property
    def violations(self) -> np.ndarray:
        """The labels of `X`."""
        return self._recall(list(self._known))

    def add(self, X: ArrayLike, violations: ArrayLike) -> None:
        """Take in labels from an earlier run, so that these points are not asked again."""
        points, values = table(X, "X"), np.asarray(violations)
        if values.dtype.kind not in "biuf" or not values.ndim:
            raise Error("violations must hold numbers, one row per point, with NaN where the oracle failed.")
        if len(values) != len(points):
            raise Error(f"X has {len(points)} rows but violations has {len(values)}. Give one per row.")
        self.signed &= not np.isin(values[~np.isnan(values)], (-1, 1)).all()
        for point, value in zip(points, values, strict=True):
            self._record(point.tobytes(), np.ravel(value))

    def __call__(self, X: ArrayLike) -> np.ndarray:
        keys = [point.tobytes() for point in table(X, "X")]
        new = [key for key in dict.fromkeys(keys) if key not in self._known]
        size = BATCH if self.batched else 1
        chunks = [new[start : start + size] for start in range(0, len(new), size)]
        tasks = (delayed(_ask)(self.oracle, self.batched, chunk) for chunk in chunks)
        try:
            with progress(None, "Labelling", len(new)) as bar:
                workers = Parallel(self.n_jobs, return_as="generator_unordered")
                for answers in workers(tasks) if new else ():
                    for key, answer in answers:
                        self._record(key, answer)
                    bar.update(len(answers))
        except KeyboardInterrupt:
            raise Interrupted(self) from None
        finally:
            # Answers are recorded as they arrive, and then put in the order asked.
            self._known.update({key: self._known.pop(key) for key in new if key in self._known})
        return self._recall(keys)

    def _record(self, key: bytes, answer: Answer) -> None:
        if isinstance(answer, str) or np.isnan(answer).all():
            self.last_failure = answer if isinstance(answer, str) else "it returned NaN"
            self._known[key] = None
            return
        if self._columns not in (0, len(answer)):
            raise Error(
                f"The oracle returned {self._columns} values for one point and {len(answer)} for another. "
                "Return the same number each time, or None where there is no answer."
            )
        self._columns = len(answer)
        if answer.dtype == bool:
            self.signed, answer = False, np.where(answer, -1, 1)
        self._known[key] = answer.astype(float)

    def _recall(self, keys: list[bytes]) -> np.ndarray:
        values = np.full((len(keys), max(self._columns, 1)), np.nan)
        for row, key in enumerate(keys):
            if self._known[key] is not None:
                values[row] = self._known[key]
        return values


def _ask(oracle: Callable[[np.ndarray], Any], batched: bool, keys: list[bytes]) -> list[tuple[bytes, Answer]]:
    points = np.array([np.frombuffer(key) for key in keys])
    try:
        answers = oracle(points) if batched else [oracle(points[0])]
    except Error:
        raise
    except Exception as error:
        if len(keys) == 1:
            return [(keys[0], f"{type(error).__name__}: {error}")]
        half = len(keys) // 2  # one bad point must not cost the rest of its batch
        return _ask(oracle, batched, keys[:half]) + _ask(oracle, batched, keys[half:])
    if not hasattr(answers, "__len__") or len(answers) != len(keys):
        raise Error(f"A batched oracle returns one answer per row, but did not for {len(keys)} rows.")
    rows = answers if isinstance(answers, list) else np.asarray(answers)
    return [(key, _vector(answer)) for key, answer in zip(keys, rows, strict=True)]


def _vector(answer: Any) -> Answer:
    if answer is None:
        return "it returned None"
    values = np.ravel(answer)
    if values.dtype.kind not in "biuf" or not values.size:
        raise Error(f"The oracle returned {answer!r}. Return True or False, or signed violations as numbers.")
    return values
