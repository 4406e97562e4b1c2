"""Asking an oracle about many points, in parallel, without ever paying for an answer twice."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import BrokenExecutor
from itertools import islice, takewhile
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs, wrap_non_picklable_objects
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike

from ...arguments import points, require_counts
from ...errors import Error
from ...progress import progress
from ..data import named_table
from .label_file import Label, LabelFile
from .oracle import CONTROLS, Answer, Failure, Oracle, Reply, ask, has_failed

BATCH = 128  # rows per call of a batched oracle; fixed, so that no label depends on the number of workers
CONTROL_EVERY = 16  # points
TASKS_PER_WORKER = 32  # handed at once to a backend that returns nothing until all are done


class Interrupted(KeyboardInterrupt):
    """Ctrl-C. `labeller` holds every label so far; use it again to go on from there."""

    def __init__(self, labeller: "Labeller") -> None:
        super().__init__(f"{len(labeller)} labels are kept in this exception's `labeller`.")
        self.labeller = labeller


class LabellingError(Error):
    """A run has stopped, and `labeller` holds its labels."""

    def __init__(self, message: str, labeller: "Labeller") -> None:
        super().__init__(message)
        self.labeller = labeller

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.labeller)


class OracleDied(LabellingError):
    """The oracle fails on points that it answered before. Its own exception is the `__cause__`.

    `labeller` holds the labels, less the failures that may be due to this. Use it again to go on from there.
    """


class OutOfLabels(LabellingError):
    """`max_labels` is reached. `labeller` holds the labels."""

    def __init__(self, labeller: "Labeller") -> None:
        super().__init__(
            f"The oracle has been asked about {labeller.asked} points, and max_labels allows no more. "
            "The labels are kept in this exception's `labeller`. Raise max_labels to go on.",
            labeller,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.labeller,)


class Labeller:
    """An oracle with a memory. Calling it gives one row of violations per point, NaN where it failed.

    A failure is believed only while the oracle still answers points that it answered before. To see that,
    one of those is asked again after some of the failures. If it no longer does, `OracleDied` is raised.

    Args:
        oracle: From a point to True (feasible) or False, or to one or more signed violations, which
            are all at most 0 where the point is feasible. True and False become -1 and 1.
            A point where it raises, or returns None or NaN, has failed and counts as infeasible.
        batched: The oracle takes a matrix of points and returns one answer per row.
        n_jobs: joblib's number of workers. None follows `joblib.parallel_config`.
        max_labels: The oracle is asked about at most so many points, those that are asked again included.
        label_file: A path. The labels in it are taken in, and each new one is added as it arrives.

    Attributes:
        asked: How many points the oracle has been asked about.
        signed: False once the oracle has answered with True or False.
        last_failure: Why the latest failed point failed.
        names: The columns of the first data frame given. The oracle gets every point in their order.

    Raises:
        Error: If the oracle is not a function, a setting is unusable, or the file holds something else.

    >>> label = Labeller(lambda x: 1 / float(x[0]) - 1)
    >>> label([[0.5], [0.0], [2.0]]).ravel()
    array([ 1. ,  nan, -0.5])
    >>> label.last_failure
    'ZeroDivisionError: float division by zero'
    """

    def __init__(
        self,
        oracle: Oracle,
        *,
        batched: bool = False,
        n_jobs: int | None = None,
        max_labels: int | None = None,
        label_file: str | os.PathLike[str] | None = None,
    ) -> None:
        require_counts(max_labels=max_labels)
        if not callable(oracle):
            raise Error(f"The oracle must be a function of a point, not a {type(oracle).__name__}.")
        if n_jobs == 0:
            raise Error("n_jobs cannot be 0. Give a number of workers, or -1 for one per core.")
        self.oracle, self.batched, self.n_jobs = oracle, batched, n_jobs
        self.signed = True
        self.last_failure: str | None = None
        self.names: tuple[str, ...] | None = None
        self._known: dict[bytes, np.ndarray | None] = {}  # by the point's bytes; None where it failed
        self._controls: deque[bytes] = deque(maxlen=CONTROLS)  # the latest points that were answered
        self._columns, self.asked, self.max_labels = 0, 0, max_labels
        self._file = None if label_file is None else LabelFile(label_file)
        for point, answer in self._file.read() if self._file else ():
            self._record(self._keys(point[None])[0], np.full(1, np.nan) if answer is None else answer)

    def __len__(self) -> int:
        return len(self._known)

    @property
    def X(self) -> np.ndarray:
        """Every point labelled so far, in the order asked."""
        return np.frombuffer(bytearray().join(self._known)).reshape(len(self), -1 if self._known else 0)

    @property
    def left(self) -> float:
        """How many more points the oracle may be asked about."""
        return np.inf if self.max_labels is None else self.max_labels - self.asked

    @property
    def violations(self) -> np.ndarray:
        """The labels of `X`."""
        return self._recall(list(self._known))

    def add(self, X: ArrayLike, violations: ArrayLike) -> None:
        """Take in labels from an earlier run, so that these points are not asked again.

        Args:
            X: A row per point.
            violations: The label of each, as a call gave it.

        Raises:
            Error: If they do not suit each other, or the labels held.
        """
        keys, values = self._keys(X), np.asarray(violations)
        if values.dtype.kind not in "biuf" or not values.ndim:
            raise Error("violations must hold numbers, one row per point, with NaN where the oracle failed.")
        if len(values) != len(keys):
            raise Error(f"X has {len(keys)} rows but violations has {len(values)}. Give one per row.")
        given = values[~np.isnan(values)]
        self.signed &= not (given.size and np.isin(given, (-1, 1)).all())
        for key, value in zip(keys, values, strict=True):
            self._record(key, np.ravel(value))
        self._write(keys)

    def knows(self, X: np.ndarray) -> np.ndarray:
        """For each row, whether it has a label."""
        return np.array([key in self._known for key in self._keys(X)], bool)

    def forget_failures(self) -> None:
        """Forget the points where the oracle failed, so that they are asked again once it is mended."""
        self._known = {key: label for key, label in self._known.items() if label is not None}
        if self._file:
            self._file.replace(map(self._entry, self._known))

    def __call__(self, X: ArrayLike) -> np.ndarray:
        """Label points, and ask the oracle about those that are new.

        Args:
            X: A row per point. The columns of a data frame are matched to `names`.

        Returns:
            A row of violations per point, NaN where the oracle failed.

        Raises:
            OracleDied: If the oracle now fails on points that it answered before, or kills its worker.
            OutOfLabels: If `max_labels` does not cover the new points. The first are labelled all the same.
            Interrupted: On Ctrl-C.
            Error: If `X` or an answer is malformed.
        """
        return self.label(X, self.left)

    def label(self, X: ArrayLike, allowed: float) -> np.ndarray:
        """As a call does, with the oracle asked about `allowed` points at most."""
        keys = self._keys(X)
        new = [key for key in dict.fromkeys(keys) if key not in self._known]
        try:
            if affordable := new[: int(np.clip(allowed, 0, len(new)))]:
                self._label(affordable, allowed - len(affordable))
        except KeyboardInterrupt:
            raise Interrupted(self) from None
        except BrokenExecutor as error:
            raise self._died("A worker died while it ran the oracle", Failure.of(error)) from error
        if len(affordable) < len(new):
            raise OutOfLabels(self)
        return self._recall(keys)

    def _keys(self, X: ArrayLike) -> list[bytes]:
        if self.names is None:
            rows, names = named_table(X, "X")
        else:
            rows, names = points(X, "X", len(self.names), self.names), self.names
        width = len(np.frombuffer(next(iter(self._known), b"")))
        if width not in (0, rows.shape[1]):
            raise Error(f"The points labelled so far have {width} values, but X has {rows.shape[1]} per row.")
        self.names = names
        return [row.tobytes() for row in rows + 0.0]  # -0.0 is the same point as 0.0

    def _label(self, new: list[bytes], spare: float) -> None:
        """Record answers as they arrive, but keep failures only once the oracle is known to be alive."""
        size = BATCH if self.batched else 1
        chunks = [new[start : start + size] for start in range(0, len(new), size)]
        in_turn = effective_n_jobs(self.n_jobs) == 1  # then any later answer shows that it is alive
        doubtful: list[bytes] = []
        death: Failure | None = None
        tests = len(chunks) // (1 if self.batched else CONTROL_EVERY) + 1  # each gets its share of the spare
        spare = spare if spare == np.inf else spare // tests
        waiting = takewhile(lambda _: death is None, chunks)
        try:
            with progress(None, "Labelling", len(new)) as bar:
                for reply in self._replies(waiting, spare):
                    self.asked += reply.asked
                    believed = []
                    for key, answer in reply.answers:
                        if not self._record(key, answer):
                            doubtful.append(key)
                        elif in_turn:
                            believed += [*doubtful, key]
                            doubtful.clear()
                        else:
                            believed.append(key)
                    self._write(believed)
                    death = death or reply.death
                    bar.update(len(reply.answers))
            if doubtful and self._controls and not death:
                (reply,) = self._replies([[]], spare)
                death, self.asked = reply.death, self.asked + reply.asked
            if death:
                what = "The oracle now fails on points that it answered before"
                raise self._died(what, death) from death.error
            self._write(doubtful)
            doubtful.clear()
        finally:
            for key in doubtful:
                del self._known[key]
            self._known.update({key: self._known.pop(key) for key in new if key in self._known})  # in order

    def _replies(self, chunks: Iterable[list[bytes]], spare: float) -> Iterator[Reply]:
        """Run a task per chunk. Tasks are made late, so that they carry the latest control points."""
        streams = get_active_backend()[0].supports_return_generator
        # The one backend that does not stream, "multiprocessing", cannot send a lambda by itself either.
        oracle = self.oracle if streams else wrap_non_picklable_objects(self.oracle)
        every = 1 if self.batched else CONTROL_EVERY
        tasks = (
            delayed(ask)(
                oracle, self.batched, chunk, () if chunk and number % every else tuple(self._controls), spare
            )
            for number, chunk in enumerate(chunks, 1)
        )
        if streams:
            yield from Parallel(self.n_jobs, return_as="generator_unordered")(tasks)
            return
        with Parallel(self.n_jobs) as workers:
            while some := list(islice(tasks, TASKS_PER_WORKER * effective_n_jobs(self.n_jobs))):
                yield from workers(some)

    def _write(self, keys: list[bytes]) -> None:
        if self._file and keys:
            self._file.append(map(self._entry, keys))

    def _entry(self, key: bytes) -> Label:
        label = self._known[key]
        is_verdict = label is not None and not self.signed and np.isin(label, (-1, 1)).all()
        return np.frombuffer(key), np.less_equal(label, 0) if is_verdict else label  # type: ignore[arg-type]

    def _died(self, what: str, failure: Failure) -> OracleDied:
        self.last_failure = failure.reason
        return OracleDied(
            f"{what}: {failure.reason}. The labels are kept in this exception's `labeller`. "
            "Mend the oracle, and use that labeller again to go on.",
            self,
        )

    def _record(self, key: bytes, answer: Answer) -> bool:
        """Keep a label. Returns whether it is a whole answer."""
        if isinstance(answer, Failure) or np.isnan(answer).all():
            self.last_failure = answer.reason if isinstance(answer, Failure) else "it returned NaN"
            self._known[key] = None
            return False
        if self._columns not in (0, len(answer)):
            raise Error(
                f"The oracle returned {self._columns} values for one point and {len(answer)} for another. "
                "Return the same number each time, or None where there is no answer."
            )
        self._columns = len(answer)
        if answer.dtype == bool:
            self.signed, answer = False, np.where(answer, -1, 1)
        self._known[key] = answer.astype(float)
        if has_failed(answer):
            return False
        self._controls.append(key)
        return True

    def _recall(self, keys: list[bytes]) -> np.ndarray:
        values = np.full((len(keys), max(self._columns, 1)), np.nan)
        for row, key in enumerate(keys):
            if self._known[key] is not None:
                values[row] = self._known[key]
        return values


def labeller_of(oracle: Oracle, n_jobs: int | None, label_file: str | os.PathLike[str] | None) -> Labeller:
    """The oracle if it is a `Labeller`, and otherwise a new one."""
    if not isinstance(oracle, Labeller):
        return Labeller(oracle, n_jobs=n_jobs, label_file=label_file)
    if label_file is not None:
        raise Error("The oracle is a Labeller already. Give label_file= to that, when it is made.")
    return oracle
