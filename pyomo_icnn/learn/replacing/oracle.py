"""A worker's task: call the oracle on some points, and tell a bad point from a dead oracle."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...errors import Error

Oracle: TypeAlias = Callable[[np.ndarray], Any]

CONTROLS = 5  # how often in a row an oracle must fail its test to count as dead, not merely flaky
FEW = 16  # a failed batch of fewer points is split without testing the oracle first


@dataclass(frozen=True)
class Failure:
    """Why a call gave no answer, and the exception if there was one."""

    reason: str
    error: BaseException | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}", error)

    def __reduce__(self) -> tuple[Any, ...]:
        """An exception that cannot be rebuilt would hang the pool, so only its text leaves the worker."""
        try:
            return Failure, (self.reason, pickle.loads(pickle.dumps(self.error)))
        except Exception:
            return Failure, (self.reason,)


Answer: TypeAlias = np.ndarray | Failure


class Reply(NamedTuple):
    """Points, as bytes, with their answers. `death` is how the oracle failed on the control points."""

    answers: list[tuple[bytes, Answer]]
    death: Failure | None
    asked: int  # points handed to the oracle, repeats included


def ask(oracle: Oracle, batched: bool, keys: list[bytes], controls: Sequence[bytes], spare: float) -> Reply:
    """Ask about the points `keys`. After a failure, or without points, test the oracle on `controls`.

    Those are points that it has answered before. Without any, every failure is believed. Tests, and the
    halves of a failed batch, ask about points again: `spare` of them at most.
    """
    answers: list[tuple[bytes, Answer]] = []
    waiting, asked = [keys] if keys else [], len(keys)

    def death() -> Failure | None:
        """How the oracle fails, if it does on every control point."""
        nonlocal asked
        failure = None
        for key in islice(cycle(controls), CONTROLS):
            if asked - len(keys) >= spare:
                return None
            result, asked = _call(oracle, batched, [key]), asked + 1
            answer = result if isinstance(result, Failure) else result[0]
            if not has_failed(answer):
                return None
            failure = failure or (answer if isinstance(answer, Failure) else Failure("it returned NaN"))
        return failure

    while waiting:
        batch = waiting.pop()
        result = _call(oracle, batched, batch)
        if not isinstance(result, Failure):
            answers += zip(batch, result, strict=True)
        elif len(batch) >= FEW and (died := death()):
            return Reply(answers, died, asked)
        elif len(batch) == 1 or asked - len(keys) + len(batch) > spare:
            answers += [(key, Failure(result.reason)) for key in batch]  # an exception keeps its frames alive
        else:  # one bad point must not cost the rest of its batch
            waiting += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
            asked += len(batch)
    died = death() if not answers or has_failed(answers[-1][1]) else None
    return Reply(answers, died, asked)


def has_failed(answer: Answer) -> bool:
    """Whether an answer is missing, in whole or in part."""
    return isinstance(answer, Failure) or bool(np.isnan(answer).any())


def _call(oracle: Oracle, batched: bool, keys: list[bytes]) -> list[Answer] | Failure:
    """One call of the oracle: an answer per point, or the exception that it raised."""
    points = np.array([np.frombuffer(key) for key in keys])
    try:
        answers = oracle(points) if batched else [oracle(points[0])]
    except Error:
        raise
    except (Exception, SystemExit) as error:
        return Failure.of(error)
    if answers is None:
        return Failure("it returned None")
    if not hasattr(answers, "__len__") or len(answers) != len(keys):
        raise Error(f"A batched oracle returns one answer per row, but did not for {len(keys)} rows.")
    return [_vector(answer) for answer in (answers if isinstance(answers, list) else np.asarray(answers))]


def _vector(answer: Any) -> Answer:
    if answer is None:
        return Failure("it returned None")
    values = np.ravel(answer)
    if values.dtype.kind not in "biuf" or not values.size:
        raise Error(f"The oracle returned {answer!r}. Return True or False, or signed violations as numbers.")
    return values
