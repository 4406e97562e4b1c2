"""The component types that a model may hold, and a walk that refuses every other active one by name."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pyomo import core
from pyomo.core.base.block import BlockData, CustomBlock
from pyomo.core.base.component import Component
from pyomo.core.base.constraint import ConstraintData
from pyomo.core.base.indexed_component import IndexedComponent
from pyomo.core.base.objective import ObjectiveData
from pyomo.core.base.sos import SOSConstraintData
from pyomo.core.kernel.block import IBlock
from pyomo.dae import ContinuousSet
from pyomo.mpec import Complementarity
from pyomo.network import Port

from ...blocks import EmbeddedData
from ...errors import Error

# These say nothing by themselves. They count where a constraint, an objective or a block uses them.
PASSIVE = frozenset(
    {core.Var, core.BooleanVar, core.Param, core.Expression, core.ExternalFunction}
    | {core.Set, core.SetOf, core.RangeSet, ContinuousSet, Port, core.Connector}
    | {core.BuildAction, core.BuildCheck}
)

_BY_BIG_M = "Reformulate it first, as with TransformationFactory('gdp.bigm')."
_DISCRETISE = "Discretise the model first, as with TransformationFactory('dae.finite_difference')."
_BY_BINARIES = "State it with binaries, as Piecewise does with pw_repn='INC'."
WAYS_OUT = {  # by the name of a component type
    "Disjunct": _BY_BIG_M,
    "Disjunction": _BY_BIG_M,
    "LogicalConstraint": "Apply TransformationFactory('core.logical_to_linear') first.",
    "SOSConstraint": _BY_BINARIES,
    "Complementarity": "Apply TransformationFactory('mpec.simple_disjunction') to it, and then 'gdp.bigm'.",
    "Arc": "Apply TransformationFactory('network.expand_arcs') first.",
    "DerivativeVar": _DISCRETISE,
    "Integral": f"{_DISCRETISE} That finds Integrals only if the top block holds one.",
    "PiecewiseLinearFunction": "Apply TransformationFactory('contrib.piecewise.multiple_choice') first.",
    "ExternalGreyBoxBlock": "Solve with 'cyipopt', or fit a network to it.",
}
SOS_SUFFIXES = ("sosno", "ref", "sos", "sosref")  # they state SOS constraints; other suffixes are hints


@dataclass
class Contents:
    """The active parts of a model. The constraints leave out those inside `blocks`."""

    blocks: list[EmbeddedData] = field(default_factory=list)
    constraints: list[ConstraintData] = field(default_factory=list)
    objective: ObjectiveData | None = None
    sos: list[SOSConstraintData] = field(default_factory=list)


def contents_of(
    model: BlockData, reader: str, *, also: Collection[type] = (), as_rows: Collection[int] = ()
) -> Contents:
    """Collect a model's network blocks, constraints and objective.

    Args:
        model: A concrete model, or one block of it.
        reader: Who reads it, as the subject of an error message.
        also: Component types to let pass, as the reader takes them too. SOS constraints are then listed.
        as_rows: The ids of network blocks that count as plain rows, as any block with edited rows does.

    Returns:
        The active parts, each once.

    Raises:
        Error: If there is an active component of a type that is not understood, or a second objective.
    """
    _require_concrete(model, reader)
    contents, seen = Contents(), set()
    objectives: list[ObjectiveData] = []
    stack = [model]
    while stack:
        block = stack.pop()
        if id(block) in seen:  # through a Reference
            continue
        seen.add(id(block))
        if isinstance(block, EmbeddedData) and id(block) not in as_rows and block.is_intact():
            contents.blocks.append(block)
            components: Iterable[Any] = block.outer_components()
        else:
            components = block.component_map().values()
        children: list[BlockData] = []
        for component in components:
            ctype = component.ctype
            if ctype in PASSIVE or not component.active:
                continue
            if ctype in also:
                contents.sos += _active(component) if ctype is core.SOSConstraint else ()
            elif ctype is core.Constraint:
                contents.constraints += _active(component)
            elif ctype is core.Objective:
                objectives += _active(component)
            elif ctype is core.Suffix:
                if component.local_name in SOS_SUFFIXES and component.export_enabled() and len(component):
                    _refuse(reader, "SOS suffix", component, "State the set as an SOSConstraint.")
            elif ctype is core.Block or isinstance(component, CustomBlock):
                children += _active(component)
                if isinstance(component, Complementarity):
                    _require_reformulated(component, reader)
            else:
                for item in _active(component):
                    way_out = WAYS_OUT.get(ctype.__name__, "Restate it as constraints, or deactivate it.")
                    _refuse(reader, ctype.__name__, item, way_out)
        stack += reversed(children)

    contents.constraints, contents.sos = _distinct(contents.constraints), _distinct(contents.sos)
    contents.objective, *others = _distinct(objectives) or [None]
    if others:
        raise Error(f"The model has several active objectives. Deactivate '{others[0].name}' or the rest.")
    return contents


def _require_concrete(model: object, reader: str) -> None:
    if isinstance(model, IBlock):
        raise Error(
            f"{reader} cannot take a pyomo.kernel model. Build a pyomo.environ.ConcreteModel instead."
        )
    if not isinstance(model, BlockData):
        raise Error(f"{reader} takes a ConcreteModel or one block of it, not a {type(model).__name__}.")
    if not Component.is_constructed(model.parent_component()):  # a block's own test visits every interior
        raise Error("The model is abstract. Use model.create_instance(data) instead.")
    if not model.active:
        raise Error(f"'{model.name}' is deactivated, and so is all that it holds. Call activate() on it.")


def _require_reformulated(component: Complementarity, reader: str) -> None:
    """'mpec.standard_form' and 'mpec.nl' leave a plain block, whose rows lack the condition itself."""
    for block in _active(component):
        names = set(block.component_map())
        if names & {"v", "bv"} and not names & {"ccon", "ccon_l"}:
            _refuse(
                reader,
                "Complementarity",
                block,
                f"Start again from the original. {WAYS_OUT['Complementarity']}",
            )


def _active(component: Component) -> Iterator[Any]:
    items = component.values() if isinstance(component, IndexedComponent) else [component]
    return (item for item in items if getattr(item, "active", True))


def _distinct(items: list[Any]) -> list[Any]:
    """Each item once, though a Reference may list it again."""
    return list(dict(zip(map(id, items), items, strict=True)).values())


def _refuse(reader: str, kind: str, item: Component, way_out: str) -> NoReturn:
    raise Error(f"{reader} cannot take the {kind} '{item.name}'. {way_out}")
