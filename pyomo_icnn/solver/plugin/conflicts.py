"""`find_conflict`: the few parts of an infeasible model that cannot hold together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyomo.core.base.block import BlockData

from ...backends import Limits, Program, Rows, Status
from ...blocks import EmbeddedData
from ...deadline import Deadline
from ...errors import Error
from ...network import Array
from ...progress import progress
from ..problem import HostProblem
from ..run import Settings
from ..solving import solve
from .columns import as_bounds, stated_range
from .compile import Compiled, Compiler


@dataclass(frozen=True, repr=False)
class Conflict:
    """Parts of a model that no point satisfies together, within the variables' bounds and domains.

    Attributes:
        constraints: The constraints and SOS constraints among them.
        blocks: The network blocks among them. A block stands for all of its rows, its level and its box.
        is_minimal: Whether it was proved that the others can hold without any one of them.
    """

    constraints: list[Any]
    blocks: list[EmbeddedData]
    is_minimal: bool

    def __repr__(self) -> str:
        names = [f"  {item.name}" for item in (*self.constraints, *self.blocks)]
        if not names:
            return "The variables' own bounds and domains allow no point."
        doubt = [] if self.is_minimal else ["Some of them may not be needed for that."]
        return "\n".join(["These cannot hold together, within the variables' bounds:", *names, *doubt])


def find_conflict(model: BlockData, *, timelimit: float | None = None, seed: int = 0) -> Conflict:
    """Name a small set of an infeasible model's constraints and blocks that conflict.

    It solves parts of the model with the "icnn" solver, and changes no value in the model.

    Args:
        model: A concrete model, or one block of it.
        timelimit: Seconds. At the limit, the smallest conflict so far is returned.
        seed: For the solver's search for points.

    Returns:
        The conflict. Print it for the names.

    Raises:
        Error: If the model has a feasible point, or is not proved infeasible in time, or holds something
            that the solver does not understand.
    """
    deadline = Deadline(timelimit)
    parts = _Parts(Compiler("find_conflict", nonlinear="terms")(model))
    numbers, unsure = np.arange(len(parts.items)), 0
    with progress(None, "Narrowing the conflict") as bar:

        def status_of(kept: Array, relaxed: bool) -> Status:
            bar.update()
            status = solve(parts.problem(kept, relaxed), Settings(Limits(deadline), seed)).status
            if status == Status.INTERRUPTED:
                raise KeyboardInterrupt
            return status

        def conflicts(kept: Array, relaxed: bool = False) -> bool:
            nonlocal unsure
            try:
                status = status_of(kept, relaxed) if deadline.left else Status.TIME_LIMIT
            except Error:  # without some rows, a network's inputs may lack the bounds that it needs
                status = Status.UNKNOWN
            unsure += not relaxed and status not in (Status.INFEASIBLE, Status.OPTIMAL)
            return status == Status.INFEASIBLE

        if parts.host.integer.any() and conflicts(numbers, relaxed=True):  # LPs narrow it far faster
            numbers = _narrowed(numbers[:0], numbers, lambda kept: conflicts(kept, relaxed=True))
        elif (status := status_of(numbers, relaxed=False)) != Status.INFEASIBLE:
            raise Error(
                "The model has a feasible point, so nothing in it conflicts."
                if status == Status.OPTIMAL
                else "The model was not proved infeasible. Give find_conflict a longer timelimit."
            )
        numbers = numbers[:0] if conflicts(numbers[:0]) else _narrowed(numbers[:0], numbers, conflicts)
    items = [parts.items[number] for number in sorted(numbers.tolist())]
    blocks = [item for item in items if isinstance(item, EmbeddedData)]
    return Conflict([item for item in items if not isinstance(item, EmbeddedData)], blocks, not unsure)


def _narrowed(kept: Array, candidates: Array, conflicts: Callable[[Array], bool]) -> Array:
    """A few candidates that conflict with `kept`, given that all of them do (Junker's QuickXplain, 2004)."""
    if len(candidates) <= 1:
        return candidates
    first, second = np.array_split(candidates, 2)
    if conflicts(np.append(kept, first)):
        return _narrowed(kept, first, conflicts)
    second = _narrowed(np.append(kept, first), second, conflicts)
    kept = np.append(kept, second)
    return second if conflicts(kept) else np.append(_narrowed(kept, first, conflicts), second)


class _Parts:
    """A model's constraints and blocks as numbered items, with the item that each row and copy is part of.

    The number -1 is for what always holds: the meaning of a nonlinear term.
    """

    def __init__(self, compiled: Compiled) -> None:
        self.whole = whole = compiled.problem
        owners = [_enclosing_block(item) or item for item in (*compiled.constraints, *compiled.sos)]
        self.items = list({id(item): item for item in (*owners, *compiled.blocks)}.values())
        number = {id(item): place for place, item in enumerate(self.items)}
        of_blocks = (number[id(block)] for block in compiled.blocks)
        self.of_copies = [
            np.array([-1 if group.is_term else next(of_blocks) for _ in range(len(group))])
            for group in whole.groups
        ]

        # The reader has merged the networks' boxes into the variables' bounds. Here they are rows again.
        lower, upper, rows = whole.host.lower.copy(), whole.host.upper.copy(), whole.host.rows
        plain = np.flatnonzero(~whole.is_result[: len(compiled.variables)])
        lower[plain], upper[plain] = as_bounds([stated_range(compiled.variables[at]) for at in plain])
        count, every = len(compiled.constraints), np.arange(len(rows))
        parts = [rows[every < count], rows[every >= len(rows) - len(compiled.sos_rows)]]
        of_rows = [np.array([number[id(item)] for item in owners], int)]
        of_rows = [of_rows[0][:count], of_rows[0][count + compiled.sos_rows]]
        for group, of_copies in zip(whole.groups, self.of_copies, strict=True):
            low, high = (np.tile(end, len(group)) for end in group.network.domain)
            is_limited = np.isfinite(low) | np.isfinite(high)
            parts.append(Rows(group.inputs, low, high)[is_limited])
            of_rows.append(of_copies.repeat(group.network.n_inputs)[is_limited])
        self.host, self.of_rows = (
            Program(Rows.stack(parts), lower, upper, whole.host.integer),
            np.hstack(of_rows),
        )

    def problem(self, kept: Array, relaxed: bool) -> HostProblem:
        """The search for a point of these items. If `relaxed`, integers may be fractional."""
        is_kept = np.append(np.isin(np.arange(len(self.items)), kept), True)
        host = replace(
            self.host, rows=self.host.rows[is_kept[self.of_rows]], integer=self.host.integer & (not relaxed)
        )
        copies = (np.flatnonzero(is_kept[of_copies]) for of_copies in self.of_copies)
        groups = tuple(
            group[some] for group, some in zip(self.whole.groups, copies, strict=True) if len(some)
        )
        return HostProblem(host, np.zeros(self.whole.width), 0.0, groups)


def _enclosing_block(constraint: Any) -> EmbeddedData | None:
    block = constraint.parent_block()
    return block if isinstance(block, EmbeddedData) else None
