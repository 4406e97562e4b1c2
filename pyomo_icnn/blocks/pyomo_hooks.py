"""The only file that touches Pyomo's private attributes. Each use has a test in test_pyomo_hooks.py."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from pyomo.core import Block, Constraint, Param, Reals, SymbolMap, Var
from pyomo.core.base.block import BlockData
from pyomo.core.base.component import Component
from pyomo.core.base.constraint import IndexedConstraint
from pyomo.core.base.expression import ExpressionData
from pyomo.core.base.global_set import UnindexedComponent_index
from pyomo.core.base.indexed_component import IndexedComponent, normalize_index
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.base.PyomoModel import Model, ModelSolution
from pyomo.core.base.var import IndexedVar, VarData
from pyomo.core.expr.numeric_expr import AbsExpression, UnaryFunctionExpression
from pyomo.core.staleflag import StaleFlagManager
from pyomo.opt import Solution, SolverResults
from pyomo.solvers.plugins.solvers.persistent_solver import PersistentSolver


def init_block(block: Block, index: tuple[Any, ...], **options: Any) -> None:
    """Initialise a subclass of Block. One without an index is its own data, as a ScalarBlock is."""
    if not index:
        BlockData.__init__(block, component=block)
    Block.__init__(block, *index, **options)
    if not index:
        block._data[None], block._index = block, UnindexedComponent_index


def stated_bounds(variable: VarData) -> tuple[Any, Any]:
    """The bounds as they were set, without those of the domain."""
    return variable._lb, variable._ub


def plain_slice(given: IndexedComponent_slice) -> tuple[IndexedComponent, dict[int, Any], list[int]] | None:
    """Of a slice such as `x[t, :]`: the component, the fixed indices by place, and the sliced places."""
    if given._len > 1 or not normalize_index.flatten:  # type: ignore[attr-defined]
        return None
    component, fixed, sliced, ellipsis = given._call_stack[0][1]
    return (component, fixed, list(sliced)) if ellipsis is None and fixed and sliced else None


def attach_symbol_map(results: SolverResults, symbols: SymbolMap) -> None:
    """Put the symbols where `model.solutions.load_from(results)` looks for them."""
    results._smap = symbols


def record_solution(
    model: Model, summary: Solution, entries: Iterable[tuple[str, Any, dict[str, float]]]
) -> None:
    """Make a loaded solution the one in `model.solutions`, without the visit to every Var that Pyomo pays.

    Each entry names a table of a `Solution`, a component, and its values of import suffixes.
    """
    record = ModelSolution()
    record.status, record.gap = summary.status, summary.gap
    for table, component, values in entries:
        known = {"Value": component.value} if table == "variable" else {}
        record._entry[table][id(component)] = component, known | values
    model.solutions.solutions, model.solutions.index = [record], 0


# Components that are declared when Pyomo first looks for them. A block lists its components three times:
# by type, by name and in order. Until then, each list is a stand-in that notices the look.


class _ByType(dict[type, Any]):
    __slots__ = ("block",)
    block: Any

    def __contains__(self, ctype: object) -> bool:
        if ctype is Var or ctype is Constraint or ctype is Param:
            declare_postponed(self.block)
        return super().__contains__(ctype)

    def __iter__(self) -> Iterator[type]:
        declare_postponed(self.block)
        return super().__iter__()

    def values(self) -> Any:
        declare_postponed(self.block)
        return super().values()


class _ByName(dict[str, int]):
    __slots__ = ("block", "declare", "names")
    block: Any
    declare: Callable[[], None] | None
    names: Collection[str]

    def __contains__(self, name: object) -> bool:
        if name in self.names:
            declare_postponed(self.block)
        return super().__contains__(name)


class _InOrder(list[Any]):
    __slots__ = ("block",)
    block: Any

    def __iter__(self) -> Iterator[Any]:
        declare_postponed(self.block)
        return super().__iter__()


def postpone(block: BlockData, names: Collection[str], declare: Callable[[], None]) -> None:
    """Call `declare` once Pyomo looks in the block for one of `names`, or for Vars, Constraints or Params."""
    by_type, by_name, in_order = _ByType(block._ctypes), _ByName(block._decl), _InOrder(block._decl_order)
    by_type.block = by_name.block = in_order.block = block
    by_name.names, by_name.declare = names, declare
    vars(block).update(_ctypes=by_type, _decl=by_name, _decl_order=in_order)


def declare_postponed(block: BlockData) -> None:
    """Make the call that `postpone` holds back, if there is one."""
    if declare := getattr(block._decl, "declare", None):
        block._decl.declare = None
        declare()  # into the stand-ins, which the caller may be reading
        plain = dict(block._ctypes.items()), dict(block._decl), list(block._decl_order)
        vars(block).update(zip(("_ctypes", "_decl", "_decl_order"), plain, strict=True))


def declared_components(block: BlockData) -> list[Component]:
    """The block's components so far, leaving the postponed ones undeclared."""
    return [component for component, _ in list.__iter__(block._decl_order) if component is not None]


# Components that are filled when Pyomo first looks into them: until then they lack their dictionary.


class _Deferred:
    def __getattr__(self: Any, name: str) -> Any:
        if name != "_data":
            raise AttributeError(name)
        self.parent_block().interior.write()
        return vars(self)["_data"]

    def defer(self) -> None:
        """Have the next look into this component write the interior of its block."""
        del vars(self)["_data"]

    def resume(self) -> None:
        """Become an ordinary, empty component."""
        vars(self)["_data"] = {}


class DeferredVar(_Deferred, IndexedVar):
    """A variable of a block's interior."""


class DeferredConstraint(_Deferred, IndexedConstraint):
    """A constraint of a block's interior."""


# Two moments of any solver's work: when it reads the model, and when it has loaded a solution.


class _Watched(dict[None, Any]):
    """The dictionary of a scalar Param. Pyomo tests its truth whenever it evaluates the Param."""

    callback: Callable[[], None]

    def __bool__(self) -> bool:
        self.callback()
        return True


def watched_param(callback: Callable[[], None]) -> Param:
    """A Param that is 0, and calls back when it is evaluated, as every solver and writer does."""
    param = Param(within=Reals, mutable=True, initialize=0.0)
    param.construct()
    # No subclass will do, as some solvers dispatch on exact types. Nor is it a Reference.
    param._data, param.is_reference = _Watched(param._data), bool  # type: ignore[method-assign]
    param._data.callback = callback
    return param


def intercept_comparisons(restated: Callable[[ExpressionData, int, Any], Any]) -> None:
    """Let `restated(named expression, 1 for <= or -1 for >=, other side)` answer first, unless it gives None.

    No subclass will do, as some solvers dispatch on exact types.
    """

    def intercepted(usual: Callable[[Any, Any], Any], sign: int) -> Callable[[Any, Any], Any]:
        def compare(named: Any, other: Any) -> Any:
            relation = restated(named, sign, other) if type(named) is ExpressionData else None
            return usual(named, other) if relation is None else relation

        return compare

    for name, sign in (("__le__", 1), ("__ge__", -1)):
        setattr(ExpressionData, name, intercepted(getattr(ExpressionData, name), sign))


def let_scip_read_abs() -> None:
    """Pyomo's interface to SCIP has a rule for `abs`, but does not list the type of that expression."""
    rules = getattr(sys.modules.get("pyomo.contrib.solver.solvers.scip.base"), "_operator_map", {})
    if UnaryFunctionExpression in rules:
        rules.setdefault(AbsExpression, rules[UnaryFunctionExpression])


def call_around_solves(before: Callable[[], None], after: Callable[[], None]) -> None:
    """Call back before a solve and after a load, which solvers announce to Pyomo's manager of stale flags."""
    original = StaleFlagManager.mark_all_as_stale

    def mark_all_as_stale(delayed: bool = False) -> None:
        try:
            (after if delayed else before)()
        finally:
            original(delayed)

    StaleFlagManager.mark_all_as_stale = mark_all_as_stale  # type: ignore[method-assign]


def model_of_manual_solver() -> BlockData | None:
    """The model of the solver that is starting, if that sees only the changes that it is told of."""
    frame = next(callers(), None)
    solver = None if frame is None else frame.f_locals.get("self")
    return solver._pyomo_model if isinstance(solver, PersistentSolver) else None


def overwrite_value(variable: VarData, number: float) -> None:
    """Set a value without making this or any other variable stale or fresh."""
    variable._value = number


@contextmanager
def kept_fresh() -> Iterator[None]:
    """Variables that are fresh now stay so, though a solver runs inside."""
    before = StaleFlagManager._current
    try:
        yield
    finally:
        StaleFlagManager._current = before


def notes_of_reader() -> dict[Any, Any] | None:
    """A dict that lasts as long as the running solve or write does, or None outside those."""
    for frame in callers():
        if frame.f_code.co_name in ("solve", "write", "set_instance"):
            return frame.f_locals.setdefault("pyomo_icnn notes", {})
    return None


def callers() -> Iterator[FrameType]:
    """The running functions of Pyomo and of our solver, innermost first. Nothing else tells who calls."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(("pyomo.", "pyomo_icnn.solver")):
            yield frame
        frame = frame.f_back
