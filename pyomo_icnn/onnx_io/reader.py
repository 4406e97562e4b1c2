"""From an ONNX model, and a context if it has one, to a checked `Network`."""

import hashlib
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx

from ..errors import Error
from ..network import Array, Metadata, Network
from .categories import CategoryInterpreter, find_categories, indicator_names
from .check import check
from .context import context_arrays
from .floats import ROUNDOFF
from .interpreter import Interpreter, Shapes
from .parsed import ParsedModel
from .rules.lookups import ENCODERS
from .rules.refusals import CURED_BY_CONTEXT

# What is still in use, by the digest of the model's content.
_PARSED: WeakValueDictionary[bytes, ParsedModel] = WeakValueDictionary()
_NETWORKS: WeakValueDictionary[tuple[Hashable, ...], Network] = WeakValueDictionary()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the source in every failure, including those of the libraries that parse it."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Error as error:
        raise Error(f"Cannot read {name}: {error}") from error.__cause__
    except Exception as error:
        raise Error(
            f"Cannot read {name}: it is not a valid ONNX model ({error}). Export it again."
        ) from error


class Reader:
    """Reads one model under any number of contexts. The same content and context give the same `Network`.

    Args:
        content: The serialised model, with its external data inside.
        name: What messages call it.
    """

    def __init__(self, content: bytes, name: str) -> None:
        self._content, self._digest, self.name = content, hashlib.sha256(content).digest(), name

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self._content, self.name)

    @property
    def model(self) -> onnx.ModelProto:
        """A new copy of the model."""
        return onnx.load_model_from_string(self._content)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each input of the graph, the context included."""
        with reading(self.name):
            return self._parsed.shapes

    @property
    def input_types(self) -> dict[str, np.dtype]:
        """The type of each input of the graph."""
        return self._parsed.dtypes

    @property
    def metadata(self) -> Metadata:
        """What the model says about itself."""
        with reading(self.name):
            return self._parsed.metadata

    def __call__(self, context: Any = None) -> Network:
        if context is None and (network := _NETWORKS.get((self._digest,))):
            return network
        with reading(self.name):
            given = context_arrays(self._parsed, context)
            key = (self._digest, *((name, *array.ravel().tolist()) for name, array in given.items()))
            return _NETWORKS.get(key) or _NETWORKS.setdefault(key, self._read(given))

    @cached_property
    def _parsed(self) -> ParsedModel:
        return _PARSED.get(self._digest) or _PARSED.setdefault(self._digest, ParsedModel(self.model))

    def _read(self, context: dict[str, Array]) -> Network:
        model = self._parsed
        free = {name: shape for name, shape in model.shapes.items() if name not in context}
        if not free:
            raise Error("it has no inputs left to optimise over.")
        known, names = model.constants | context, _input_names(model, free)
        if categories := find_categories(model.nodes, free, model.dtypes, known):
            count = sum(map(math.prod, free.values()))
            names = indicator_names(names or tuple(f"x{place}" for place in range(count)), categories)
            interpreter: Interpreter = CategoryInterpreter(names, free, model.dtypes, known)
        else:
            interpreter = Interpreter(free, model.dtypes, known)
        interpreter.run(model.nodes)
        try:
            network, outputs = interpreter.network(model.outputs)
        except Error as error:
            if len(free) > 1 and any(cause in str(error) for cause in CURED_BY_CONTEXT):
                hint = f"If one of {list(free)} is a context, give context={{its name: its values}}."
                raise Error(f"{error} {hint}") from None
            raise
        if model.metadata.context in free and network.is_smooth.any():
            raise Error(f"it takes a context. Give context={{'{model.metadata.context}': its values}}.")
        network = replace(
            network,
            metadata=replace(
                model.metadata,
                input_names=names,
                output_names=_output_names(model, outputs),
                context=next(iter(context)) if len(context) == 1 else None,
            ),
            shapes={"inputs": free, "outputs": outputs},
            reread=self if context else None,
            precision=model.roundoff,
        )
        _validate(network)
        roundoff = min(model.roundoff, ROUNDOFF[onnx.TensorProto.FLOAT])  # 16 bits run as float32
        check(network, model.runtime, model.dtypes, context, roundoff)
        return network


def _input_names(model: ParsedModel, free: Shapes) -> tuple[str, ...] | None:
    """The saved names, or those of the graph's inputs if each is one number, as from a data frame."""
    is_frame = all(math.prod(shape) == 1 for shape in free.values())
    is_frame &= len(model.shapes) > 1 or any(node.kind in ENCODERS for node in model.nodes)
    return model.metadata.input_names or (tuple(free) if is_frame else None)


def _output_names(model: ParsedModel, outputs: Shapes) -> tuple[str, ...] | None:
    """The saved names, or a classifier's labels."""
    count = sum(map(math.prod, outputs.values()))
    options = model.metadata.output_names, model.class_labels
    return next((names for names in options if names and len(names) == count), None)


def _validate(network: Network) -> None:
    if not network.n_logits:
        raise Error("its outputs are empty.")
    outputs = [network.output, *([network.head.output] if network.head else [])]
    for rows in (*outputs, *(rows for layer in network.layers for rows in layer.pieces)):
        if not (np.isfinite(rows.weight.data).all() and np.isfinite(rows.bias).all()):
            raise Error("its weights combine to NaN or infinite values. Train the network again.")
    for values in (network.metadata.lower, network.metadata.input_names):
        if values is not None and len(values) != network.n_inputs:
            raise Error(f"its metadata describes {len(values)} inputs, but it has {network.n_inputs}.")
