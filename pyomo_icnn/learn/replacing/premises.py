"""What a learned set rests on in the user's model, and the refusal of any edit to that."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import ComponentData
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.var import VarData
from pyomo.core.expr import NumericValue
from pyomo.gdp import Disjunct

from ...blocks.expressions import Node, free_variables
from ...blocks.inputs import bounds_of
from ...errors import Error
from .selection import enclosing_blocks

WAY_OUT = "Change it back, or call undo() and replace the constraints again."
WORDS = {"expr": "expression", "fixed": "fixing", "active": "activation"}


class Premises:
    """A record of parts of a model. It can be cloned and pickled with the model.

    Args:
        model: The model.
        sampled: The sampled variables. Their ranges may narrow, but not widen.
        inner: The variables that were solved for. They may not change, nor be used by what is left.
    """

    def __init__(self, model: BlockData, sampled: Sequence[VarData], inner: ComponentSet) -> None:
        self._model, self._sampled, self._inner = model, list(sampled), list(inner)
        self._lower, self._upper = bounds_of(self._sampled)
        self._facts: list[tuple[ComponentData, str, dict[str, Any]]] = []  # a part, its name, its attributes
        for variable in sampled:
            self.keep(variable)
        for variable in inner:
            self.keep(variable, "fixed", "bounds", "domain")

    def keep(self, part: ComponentData, *attributes: str) -> None:
        """The part is to stay in the model, with these attributes as they are now."""
        self._facts.append((part, part.name, {name: getattr(part, name) for name in attributes}))

    def keep_constraints(self, constraints: Sequence[ConstraintData]) -> None:
        """They are to stay as they are, and no block or container that holds them is to be deactivated."""
        owners = ComponentSet()
        for constraint in constraints:
            self.keep(constraint, "expr")
            owners.update(enclosing_blocks(constraint, self._model))
            if constraint.parent_component().is_indexed():
                owners.add(constraint.parent_component())
        for owner in owners:
            self.keep(owner, "active")
        self.keep_data(constraint.expr for constraint in constraints)

    def keep_data(self, expressions: Iterable[Node]) -> None:
        """The Params, fixed variables and named expressions in these are to stay as they are."""
        stack: list[Any] = list(expressions)
        seen = ComponentSet()
        while stack:
            node = stack.pop()
            if not hasattr(node, "is_expression_type") or node in seen:
                continue
            seen.add(node)
            if node.is_expression_type():
                stack += node.args
            if node.is_named_expression_type():
                self.keep(node, "expr")
            elif node.is_variable_type() and node.fixed:
                self.keep(node, "fixed", "value")
            elif node.is_parameter_type() and isinstance(node, ComponentData):
                self.keep(node, "value")

    def require(self) -> None:
        """Raise an error that names the first edit, if there is one."""
        root = self._model.model()
        for part, name, attributes in self._facts:
            if part.model() is not root:
                raise Error(f"'{name}' was deleted or replaced, but the learned set rests on it. {WAY_OUT}")
            for attribute, before in attributes.items():
                if not _is_same(getattr(part, attribute), before):
                    raise Error(
                        f"The {WORDS.get(attribute, attribute)} of '{name}' has changed, "
                        f"but the learned set rests on it. {WAY_OUT}"
                    )
        lower, upper = bounds_of(self._sampled)
        for i in ((lower < self._lower) | (upper > self._upper)).nonzero()[0]:
            raise Error(
                f"'{self._sampled[i].name}' now ranges from {lower[i]:g} to {upper[i]:g}, but was sampled "
                f"only from {self._lower[i]:g} to {self._upper[i]:g}. {WAY_OUT}"
            )
        require_unused(self._model, ComponentSet(self._inner))


def require_unused(
    model: BlockData, inner: ComponentSet, replaced: Iterable[ComponentData | None] = ()
) -> None:
    """Refuse an inner variable in an active part of the model, as nothing there would tie it to the rest."""
    if inner and (use := first_use(model, inner, replaced)):
        raise Error(
            f"'{use[0].name}' is in a replaced constraint and also in '{use[1].name}'. "
            "Add it to variables, or replace that constraint too."
        )


def first_use(
    model: BlockData, variables: ComponentSet, skipped: Iterable[ComponentData | None] = ()
) -> tuple[VarData, ComponentData] | None:
    """One of the variables with an active constraint or objective that uses it, if there is one."""
    kinds, skipped = (pyo.Constraint, pyo.Objective, pyo.SOSConstraint), ComponentSet(skipped)
    for part in model.component_data_objects(kinds, active=True, descend_into=(pyo.Block, Disjunct)):
        if part not in skipped:
            used = part.get_variables() if part.ctype is pyo.SOSConstraint else free_variables([part.expr])
            for variable in used:
                if variable in variables:
                    return variable, part
    return None


def _is_same(now: Any, before: Any) -> bool:
    if isinstance(before, int | float | tuple) and not isinstance(now, NumericValue):
        return bool(now == before)
    return now is before
