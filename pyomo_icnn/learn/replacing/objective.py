"""Splitting an objective into the linear terms that stay in the model and the cost that is learned."""

from dataclasses import dataclass

import pyomo.environ as pyo
from pyomo.common.collections import ComponentSet
from pyomo.core.base.block import BlockData
from pyomo.core.base.expression import NamedExpressionData
from pyomo.core.base.objective import ObjectiveData
from pyomo.core.expr import DivisionExpression, NegationExpression, ProductExpression, SumExpression

from ...blocks.expressions import Linear, Node, free_variables
from ...errors import Error


@dataclass(frozen=True, eq=False)
class SplitObjective:
    """`sign` times the user's objective is `linear + cost`, which is to be minimised.

    Both parts keep their Params as symbols, so a solver follows those of `linear`.

    Attributes:
        component: The user's objective, or None if there is none.
        opened: The named expressions whose terms went to `cost`, or to both parts.
    """

    component: ObjectiveData | None
    sign: int
    linear: Node
    cost: Node
    opened: list[NamedExpressionData]

    @classmethod
    def of(cls, model: BlockData, inner: ComponentSet) -> "SplitObjective":
        """The model's active objective. Its terms in the `inner` variables belong to the cost."""
        objectives = list(model.component_data_objects(pyo.Objective, active=True))
        if len(objectives) > 1:
            raise Error(f"The model has {len(objectives)} active objectives. Deactivate all but one.")
        if (objective := next(iter(objectives), None)) is None:
            return cls(None, 1, 0, 0, [])
        sign, opened = int(objective.sense), []  # type: ignore[var-annotated]
        linear, cost = _split(objective.expr, inner, opened)
        return cls(objective, sign, sign * linear, sign * cost, opened)


def _split(node: Node, inner: ComponentSet, opened: list[NamedExpressionData]) -> tuple[Node, Node]:
    terms = Linear(node)
    if not terms.nonlinear and not any(variable in inner for variable in terms.variables):
        return node, 0
    if isinstance(node, NamedExpressionData):
        opened.append(node)
        return _split(node.expr, inner, opened)
    if isinstance(node, SumExpression):
        linear, cost = zip(*(_split(term, inner, opened) for term in node.args), strict=True)
        return sum(linear), sum(cost)
    if isinstance(node, NegationExpression):
        factor, rest = -1, node.arg(0)  # type: ignore[union-attr]
    elif isinstance(node, DivisionExpression) and not free_variables([node.arg(1)]):
        factor, rest = 1 / node.arg(1), node.arg(0)
    elif isinstance(node, ProductExpression) and not all(free_variables([part]) for part in node.args):
        factor, rest = sorted(node.args, key=lambda part: len(free_variables([part])))
    else:
        return 0, node
    linear, cost = _split(rest, inner, opened)
    return factor * linear, factor * cost
