"""From an ONNX model, and a context if it has one, to a checked `Network`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from onnx import TensorProto, helper

from ..errors import Error
from ..network import Array, Network
from . import runtime
from .interpreter import Interpreter, constants
from .metadata import read_metadata
from .opset6 import to_opset_7
from .rules.arithmetic import PRODUCT
from .rules.moves import FLOATS
from .step import Step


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
    """Reads one model under any number of contexts."""

    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        self.name = name
        with reading(name):
            self.metadata = read_metadata(model)
            if not model.graph.output:
                raise Error("it holds no graph. The file may be empty or cut short; export it again.")
            if model.functions:
                model = onnx.inliner.inline_local_functions(model)
            if _opsets(model).get("", 7) < 7:
                model = to_opset_7(model)
            self.model, opsets = model, _opsets(model)
            self.constants = constants(model.graph)
            self.steps = [Step(node, opsets) for node in model.graph.node]
            inputs = {v.name: v.type.tensor_type for v in model.graph.input if v.name not in self.constants}
            self.dtypes = {name: helper.tensor_dtype_to_np_dtype(t.elem_type) for name, t in inputs.items()}
            self.shapes = {
                name: tuple(max(d.dim_value, 1) for d in t.shape.dim) for name, t in inputs.items()
            }
            kept = (*FLOATS, TensorProto.UNDEFINED)  # a ZipMap's result is no tensor
            self.outputs = [v.name for v in model.graph.output if v.type.tensor_type.elem_type in kept]
            if not self.outputs:
                raise Error("it has no float output. Export it with its scores as an output.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self.model, self.name)

    def __call__(self, context: Any = None) -> Network:
        with reading(self.name):
            given = self._context(context)
            free = {name: shape for name, shape in self.shapes.items() if name not in given}
            if not free:
                raise Error("it has no inputs left to optimise over.")
            interpreter = Interpreter(free, self.constants | given)
            interpreter.run(self.steps)
            try:
                network, outputs = interpreter.network(self.outputs)
            except Error as error:
                if PRODUCT in str(error) and len(free) > 1:
                    hint = f"If one of {list(free)} is a context, give context={{its name: its values}}."
                    raise Error(f"{error} {hint}") from None
                raise
            network = replace(
                network,
                metadata=replace(self.metadata, context=next(iter(given)) if len(given) == 1 else None),
                shapes={"inputs": free, "outputs": outputs},
                reread=self if given else None,
            )
            self._validate(network)
            runtime.check(network, self._session, self.dtypes, given)
        return network

    @cached_property
    def _session(self) -> Any:
        return runtime.start(self.model)

    def _context(self, context: Any) -> dict[str, Array]:
        if context is None:
            if self.metadata.context is not None:
                raise Error("it is partially convex. Give the values of its context as context=.")
            return {}
        if not isinstance(context, Mapping):
            context = {self.metadata.context or "context": context}
        given = {}
        for name, values in context.items():
            if name not in self.shapes:
                known = list(self.shapes)
                raise Error(
                    f"it has no input '{name}'. Give context={{name: values}}, naming one of {known}."
                )
            try:
                array = np.asarray(values, dtype=self.dtypes[name])
            except (TypeError, ValueError) as error:
                raise Error(f"the context '{name}' must hold numbers ({error}).") from None
            size = np.prod(self.shapes[name], dtype=int)
            if array.size != size:
                raise Error(f"the context '{name}' takes {size} values, but {array.size} were given.")
            if not np.isfinite(array).all():
                raise Error(f"the context '{name}' holds NaN or infinite values.")
            given[name] = array.reshape(self.shapes[name])
        return given

    def _validate(self, network: Network) -> None:
        if not network.n_logits:
            raise Error("its outputs are empty.")
        for rows in (network.output, *(x for layer in network.layers for x in (layer.first, layer.second))):
            if not (np.isfinite(rows.weight.data).all() and np.isfinite(rows.bias).all()):
                raise Error("its weights combine to NaN or infinite values. Train the network again.")
        for values in (self.metadata.lower, self.metadata.input_names):
            if values is not None and len(values) != network.n_inputs:
                raise Error(f"its metadata describes {len(values)} inputs, but it has {network.n_inputs}.")


def _opsets(model: onnx.ModelProto) -> dict[str, int]:
    return {"" if opset.domain == "ai.onnx" else opset.domain: opset.version for opset in model.opset_import}
