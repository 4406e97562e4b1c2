"""Sorting variables and constraints by the index that they repeat over."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ...blocks.expressions import free_variables
from ...errors import Error

SHARED = -1  # the copy of a variable that belongs to all


def copies_by_index(variables: Sequence[VarData], over: Any) -> tuple[list[Any], np.ndarray]:
    """The members of `over`, and for each variable the number of its member."""
    try:
        indices = list(over)
        number = {index if isinstance(index, tuple) else (index,): i for i, index in enumerate(indices)}
    except TypeError:
        number = {}
    if not number or isinstance(over, str) or len(number) < len(indices):
        raise Error(f"over must be a Set, or a list of distinct indices, not {over!r}.")
    parts: dict[int, slice | None] = {}
    copies = np.full(len(variables), SHARED)
    for place, variable in enumerate(variables):
        for member in _member_and_blocks(variable):
            component = member.parent_component()
            if id(component) not in parts:
                parts[id(component)] = _part_of_index(component, over, set(number))
            if (part := parts[id(component)]) is not None:
                if (index := _as_tuple(member.index())[part]) not in number:
                    raise Error(f"'{variable.name}' has an index that is not in over. Leave it out.")
                copies[place] = number[index]
                break
    if (copies == SHARED).all():
        raise Error("None of the variables is indexed by over. Give the Set that they repeat over.")
    return indices, copies


def copies_by_linkage(variables: Sequence[VarData], constraints: Sequence[ConstraintData]) -> np.ndarray:
    """For each variable, the number of its part, where no constraint links one part to another."""
    place = ComponentMap((variable, i) for i, variable in enumerate(variables))
    links = [
        [place.setdefault(variable, len(place)) for variable in free_variables([constraint.body])]
        for constraint in constraints
    ]
    first, other = np.array([(linked[0], i) for linked in links for i in linked], int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(first)), (first, other)), shape=(len(place), len(place)))
    return np.unique(connected_components(graph, directed=False)[1][: len(variables)], return_inverse=True)[1]


def spread_to_inner(copy_of: ComponentMap, constraints: Sequence[ConstraintData]) -> None:
    """Give each inner variable the copy of the variables that it shares a constraint with."""
    waiting = [ComponentSet(free_variables([constraint.body])) for constraint in constraints]
    while True:
        left = []
        for used in waiting:
            copy = max((copy_of.get(variable, SHARED) for variable in used), default=SHARED)
            if copy == SHARED:
                left.append(used)
                continue
            for variable in used:
                copy_of.setdefault(variable, copy)
        if len(left) == len(waiting):
            return
        waiting = left


def name_without_index(variables: Sequence[VarData]) -> str:
    """What the names of one input's variables have in common, such as x[:,2]."""
    names = [variable.name.replace("]", ",]").replace("[", "[,").split(",") for variable in variables]
    if len({len(name) for name in names}) > 1:
        return variables[0].name
    parts = [same[0] if len(set(same)) == 1 else ":" for same in zip(*names, strict=True)]
    return ",".join(parts).replace("[,", "[").replace(",]", "]")


def _member_and_blocks(variable: VarData) -> Iterator[Any]:
    member: Any = variable
    while member is not None:
        yield member
        member = member.parent_block()


def _part_of_index(component: Any, over: Any, members: set[tuple[Any, ...]]) -> slice | None:
    """Where in a component's indices those of `over` stand: where that Set does, or else its members do."""
    if not component.is_indexed():
        return None
    width, start = len(next(iter(members))), 0
    for factor in component.index_set().subsets():
        if factor is over:
            return slice(start, start + width)
        start += factor.dimen if isinstance(factor.dimen, int) else 1
    keys = [_as_tuple(key) for key in component]
    parts = [slice(start, start + width) for start in range(len(keys[0]) - width + 1)]
    found = [(part, {key[part] for key in keys}) for part in parts]
    fitting = [part for part, held in found if held == members]
    fitting = fitting or [part for part, held in found if held > members]
    if len(fitting) > 1:
        raise Error(f"over fits more than one index of '{component.name}'. Index it by a Set, and give that.")
    return fitting[0] if fitting else None


def _as_tuple(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)
