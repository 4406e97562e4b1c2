"""The Pyomo component that makes a block per index."""

from typing import Any

from pyomo.core import Block
from pyomo.core.base.component import ComponentBase, ComponentData
from pyomo.core.base.global_set import UnindexedComponent_index
from pyomo.core.base.indexed_component_slice import IndexedComponent_slice
from pyomo.core.expr.numvalue import NumericValue

from ..arguments import require_sizes
from ..errors import Error
from ..network import Network
from ..onnx_io import load, open_reader
from .inputs import Slices, context_values, flat_context, linear_inputs


class Container(Block):
    """Reads the network once, and leaves no trace on the model if building fails."""

    _source: Any
    _options: Any
    _slices: Any
    kinds: tuple[type, type]  # the scalar and the indexed subclass

    def __new__(cls, *index: Any, **options: Any) -> Any:
        return object.__new__(cls.kinds[bool(index)] if "kinds" in vars(cls) else cls)

    def __init__(self, *index: Any, network: Any, doc: str | None = None, **options: Any) -> None:
        require_sizes(tighten_seconds=options["tighten_seconds"])
        if options["context"] is None or isinstance(network, Network):
            self._source = load(network)
        else:
            self._source = open_reader(network)
        self._options, self._slices = options, Slices()
        if not index:
            self._ComponentDataClass.__init__(self, component=self)
        Block.__init__(self, *index, rule=_build, doc=doc)
        if not index:
            self._data[None] = self
            self._index = UnindexedComponent_index

    def construct(self, data: Any = None) -> None:
        if self._constructed:
            return
        try:
            super().construct(data)
        except BaseException:
            if self.parent_block() is not None:
                self.parent_block().del_component(self)
            raise
        self._source = self._options = self._slices = None  # rules are often lambdas, which cannot be pickled

    def option(self, name: str, index: tuple[Any, ...]) -> Any:
        """An option's value for one index: a rule is called with the model and the index."""
        given = self._options[name]
        pyomo = ComponentBase | ComponentData | NumericValue | IndexedComponent_slice
        if callable(given) and not isinstance(given, pyomo):
            return self._slices.expanded(given(self.parent_block(), *index))
        return given


def _build(block: Any, *index: Any) -> None:
    container = block.parent_component()
    if container._options is None:
        raise Error(
            f"'{container.name}' was built before the index {index} existed. Declare the block again."
        )
    index = index if container.is_indexed() else ()
    context = flat_context(container.option("context", index))
    source, values = container._source, context_values(context)
    network = load(source, context=values) if isinstance(source, Network) else source(values)
    inputs = linear_inputs(container.option("inputs", index), network.n_inputs)
    block._declare(network, inputs, context, container, index)
