"""The Pyomo component that makes a block per index."""

import pickle
from collections.abc import Callable, Iterator, Sequence, ValuesView
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from inspect import isfunction
from typing import Any

from pyomo.common.gc_manager import PauseGC
from pyomo.core import Block
from pyomo.core.base.component import ComponentBase, ComponentData
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.expr.numvalue import NumericValue

from ..arguments import require_sizes
from ..errors import Error
from ..network import Network
from ..onnx_io import load, open_reader
from .building import build
from .by_name import InputReader, add_one_category_each
from .comparison import Check
from .inputs import Slices, context_values, flat_context
from .pyomo_hooks import init_block

CALLABLE_VALUES = (ComponentBase, ComponentData, NumericValue, IndexedComponent_slice)


class Recipe:
    """How to make the block of an index: a network or its reader, and options, of which some are rules."""

    def __init__(self, source: Any, options: dict[str, Any]) -> None:
        self.source, self.options = source, options
        self.forget()

    def forget(self) -> None:
        """Drop what was kept to make many blocks at once."""
        self._slices = Slices()
        self._read_inputs = InputReader(self._slices)
        self._shared: dict[Any, Any] = {}

    def option(self, name: str, block: Any, index: tuple[Any, ...]) -> Any:
        """An option's value for one index: a rule is called with the model and the index."""
        given = self.options[name]
        if _is_rule(given):
            return self._slices.expanded(given(block.parent_block(), *index))
        return given

    def inputs(self, block: Any, index: tuple[Any, ...], network: Network) -> list[Any]:
        """The flat inputs for one index."""
        is_own = _is_rule(self.options["inputs"])
        return self._read_inputs(self.option("inputs", block, index), network, () if is_own else index)

    def shared(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments)`, computed once for all the copies that pass these same objects."""
        key = function, *map(id, arguments)
        if key not in self._shared:
            self._shared[key] = function(*arguments), arguments  # holding them keeps their ids their own
        return self._shared[key][0]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Recipe":
        options = self.options.items()
        return Recipe(self.source, {name: o if _is_rule(o) else deepcopy(o, memo) for name, o in options})

    def __reduce__(self) -> tuple[Any, ...]:
        """A model stays picklable though a rule is a lambda. Its copy then cannot make more blocks."""
        rules = list(filter(_is_rule, self.options.values()))
        if all(map(isfunction, rules)):
            with suppress(pickle.PicklingError, AttributeError):
                pickle.dumps(rules)
                return Recipe, (self.source, {}), {"options": self.options}
        return type(None), ()


def _is_rule(given: Any) -> bool:
    return callable(given) and not isinstance(given, CALLABLE_VALUES)


class Container(Block):
    """Reads the network once, and leaves no trace on the model if building fails."""

    kinds: tuple[type, type]  # the scalar and the indexed subclass
    recipe: Recipe | None
    unbuilt: list[Any] | None = None  # while many blocks are being made, those so far

    def __new__(cls, *index: Any, **options: Any) -> Any:
        return object.__new__(cls.kinds[bool(index)] if "kinds" in vars(cls) else cls)

    def __init__(self, *index: Any, network: Any, doc: str | None = None, **options: Any) -> None:
        require_sizes(tighten_seconds=options["tighten_seconds"])
        is_complete = options["context"] is None or isinstance(network, Network)
        source = load(network) if is_complete else open_reader(network)
        if isinstance(options["inputs"], Iterator | ValuesView):  # these can be neither cloned nor pickled
            options["inputs"] = list(options["inputs"])
        init_block(self, index, rule=_make_block, doc=doc)
        self.recipe = Recipe(source, options)

    def construct(self, data: Any = None) -> None:
        if self.is_constructed():
            return
        try:
            self.build_together(lambda: Block.construct(self, data))
        except BaseException:
            if self.parent_block() is not None:
                self.parent_block().del_component(self)
            raise
        if not self.is_indexed():
            self.recipe = None

    def check(self, tolerance: float = 1e-5) -> Check:
        """Compare the loaded solution of every active copy with a forward pass.

        Args:
            tolerance: As for one copy.

        Returns:
            The `Check` of the worst copy, whose name starts its message.

        Raises:
            Error: If there is no active copy, or if a copy's inputs or outputs have no values.
        """
        checks = {block.name: block.check(tolerance) for block in self.values() if block.active}
        if not checks:
            raise Error(f"'{self.name}' has no active copy to check.")
        name = max(checks, key=lambda name: (not checks[name].ok, checks[name].error))
        return replace(checks[name], message=f"in the worst copy, '{name}', {checks[name].message}")

    def update_after_discretization(self) -> None:
        """Make a block for each new index. `pyomo.dae` calls this once it has added points in time."""
        missing = [index for index in self.index_set() if index not in self]
        self.build_together(lambda: [self[index] for index in missing], missing)

    def build_together(self, make: Callable[[], Any], new: Sequence[Any] = ()) -> None:
        """Build the blocks that `make` declares, as one batch. If that fails, the `new` indices go again."""
        self.unbuilt = []
        try:
            with PauseGC():  # collections would take longer than the building
                make()
                build(self.unbuilt)
        except BaseException:
            for index in filter(self.__contains__, new):
                del self[index]
            raise
        finally:
            self.unbuilt = None
            if self.recipe is not None:
                self.recipe.forget()


def _make_block(block: Any, *index: Any) -> None:
    container = block.parent_component()
    if container.unbuilt is None:  # the user has asked for one new index
        container.build_together(lambda: _make_block(block, *index), [block.index()])
        return
    recipe, index = container.recipe, index if container.is_indexed() else ()
    if recipe is None:
        raise Error(
            f"'{container.name}' cannot make a block for the new index {index}, as pickling lost its rules. "
            "Add the index before pickling, or define the rules at the top level of a module."
        )
    context = flat_context(recipe.option("context", block, index), recipe.source.metadata.context_names)
    source, values = recipe.source, context_values(context)
    network = load(source, context=values) if isinstance(source, Network) else source(values)
    inputs = recipe.inputs(block, index, network)
    add_one_category_each(block, network, inputs)
    container.unbuilt.append((block, block.declare(network, inputs, context, recipe, index)))
