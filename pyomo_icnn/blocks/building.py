"""Building and rebuilding blocks, many at the cost of one.

Copies of one use of a network differ only in their boxes. One embedding, on the hull of those, shows that
each can be built, and bounds the results of each until something needs the copy's own embedding.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..deadline import NEVER, Deadline
from ..errors import Error
from ..formulation import Embedding, UnboundedInput, embed
from ..network import Array, Bounds, Network, Sides, first_offender
from ..network.operations.operation import SAFE_EXPONENT
from .inputs import Interval, ends_of

FORMULATIONS = ("big-M", "complementarity")


@dataclass(eq=False, slots=True)
class BlockPlan:
    """All that a block's formulation depends on. It is quick to make; the formulation follows on demand."""

    network: Network
    function: Network
    sides: Sides
    context: Any
    context_values: Any
    intervals: list[Interval]  # of the inputs
    in_disjunct: bool
    tighten_seconds: float | None
    complementary: bool

    def box(self) -> tuple[Array, Array]:
        """The inputs' ranges, within the network's saved box."""
        lower, upper = np.clip(ends_of(self.intervals), *self.network.domain)
        return lower, upper


Copies = list[tuple[Any, BlockPlan]]  # blocks, each with its new plan


def is_complementary(formulation: Any, network: Network) -> bool:
    """Read a block's `formulation` argument."""
    if formulation is not None and not (isinstance(formulation, str) and formulation in FORMULATIONS):
        raise Error(f'formulation must be "big-M" or "complementarity", not {formulation!r}.')
    if formulation == "complementarity" and network.has_jumps:
        raise Error('Trees have no formulation without binaries. Leave out formulation="complementarity".')
    return bool(formulation == "complementarity")


def embed_plan(block: Any, plan: BlockPlan) -> Embedding:
    """The embedding for a plan, or an error in the terms of the block's inputs."""
    function, sides, (lower, upper) = plan.function, plan.sides, plan.box()
    if (lower > upper).any():
        raise Error(
            f"Input {block.inputs[(lower > upper).argmax()]} has a lower bound above its upper bound."
        )
    bounded = plan.in_disjunct and bool(np.isfinite(upper - lower).any())
    try:
        return embed(
            function,
            sides,
            lower,
            upper,
            bounded=bounded,
            tighten_seconds=plan.tighten_seconds,
            complementary=plan.complementary,
        )
    except UnboundedInput as error:
        cause = "it holds trees" if function.has_jumps else first_offender(function, sides)
        raise Error(
            f"Input {block.inputs[error.index]} needs a finite lower and upper bound, because this use "
            f"of the network needs binaries: {cause}.{block.advice(function)}"
        ) from None


def build(copies: Copies) -> None:
    """Give blocks their plans. Whatever can fail comes before the first change."""
    uses: dict[Any, Copies] = {}
    for block, plan in copies:
        key = id(plan.function), id(plan.sides), plan.in_disjunct, plan.tighten_seconds, plan.complementary
        uses.setdefault(key, []).append((block, plan))
    covers = [cover for use in uses.values() for cover in _covers(use)]
    for embedding, is_own, covered in covers:
        ranges = covered[0][0].result_ranges(embedding)
        for block, plan in covered:
            block.adopt(plan, embedding, is_own, ranges)
        if (size := _head_size(embedding, [plan for _, plan in covered])) > SAFE_EXPONENT:
            for block, _ in covered:
                block.guard_head(size)


def _head_size(embedding: Embedding, plans: list[BlockPlan]) -> float:
    """How far the logits of a head can be from 0 and from each other. Without a head, 0."""
    function = plans[0].function
    if function.head is None:
        return 0.0
    low, high = embedding.logit_range
    if embedding.box is None:
        ends = np.array([plan.intervals for plan in plans], float)
        low, high = Bounds(function, ends[..., 0].min(axis=0), ends[..., 1].max(axis=0)).logits()
    return float(max(high.max(), 0) - min(low.min(), 0))


def _covers(copies: Copies) -> Iterator[tuple[Embedding, bool, Copies]]:
    """Embeddings for copies of one use: each with whether it is their own, and the copies that it covers."""
    block, plan = copies[0]
    if all(other.intervals == plan.intervals for _, other in copies):
        yield embed_plan(block, plan), True, copies
    elif (hull := _embed_hull(copies)) is not None:
        yield hull, False, copies
    else:
        yield from ((embed_plan(block, plan), True, [(block, plan)]) for block, plan in copies)


def _embed_hull(copies: Copies) -> Embedding | None:
    """None if the hull will not do. It may be to blame itself, and otherwise an error must name its copy."""
    block, plan = copies[0]
    lower, upper = np.moveaxis(np.array([other.intervals for _, other in copies], float), 2, 0)
    if plan.in_disjunct or (lower > upper).any():
        return None
    # A box can also be too narrow for a solver, which the hull would hide.
    narrowest = set(np.where(upper > lower, upper - lower, np.inf).argmin(axis=0).tolist())
    try:
        for place in narrowest:
            embed_plan(*copies[place])
        return embed_plan(block, replace(plan, intervals=list(zip(lower.min(0), upper.max(0), strict=True))))
    except Error:
        return None


def refresh(blocks: list[Any], deadline: Deadline = NEVER) -> None:
    """Rebuild the blocks that are out of date.

    Args:
        blocks: Intact blocks.
        deadline: When to give up on a chain, in which each rebuild can put the next block out of date.

    Raises:
        Error: If one cannot be rebuilt.
    """
    outdated = [block for block in blocks if not block.feeders and block.outdated()]
    build([(block, block.next_plan(block.plan.context, block.sides)) for block in outdated])
    chained, is_settled = [block for block in blocks if block.feeders], False
    while not is_settled:
        is_settled = True
        for block in chained:
            if not deadline.left:
                return
            if block.outdated():
                block.rebuild()
                is_settled = False
