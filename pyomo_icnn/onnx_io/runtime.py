"""Running a model as its users will: in onnxruntime or, where that cannot, in ONNX's reference."""

import copy
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from ..errors import Error
from ..network import Array
from .protos import opsets_of

if TYPE_CHECKING:
    from onnx.reference import ReferenceEvaluator

Feeds = dict[str, Array]


class Runtime:
    """Gives the named outputs of a model, flat, with a row for each set of inputs.

    Attributes:
        is_older: Whether onnxruntime is older than the model's opset. It then runs the model under its own
            newest opset, in which an operator may mean something else.
    """

    def __init__(self, model: onnx.ModelProto, outputs: list[str]) -> None:
        self._model, self._outputs = model, outputs
        ir_version, opset = _newest_versions()
        self.is_older = opsets_of(model).get("", 0) > opset
        if self.is_older or model.ir_version > ir_version:
            model = copy.deepcopy(model)
            model.ir_version = min(model.ir_version, ir_version)
            for entry in model.opset_import:
                entry.version = min(entry.version, opset)
        self._session = self._failure = None
        try:
            self._session = _session(model)
        except Exception as error:  # onnxruntime's errors have no common base
            self._failure = error.with_traceback(None)

    def run(self, points: list[Feeds]) -> Array:
        failure = self._failure
        if self._session is not None:
            try:
                return self._run(self._session, points)
            except Exception as error:
                failure = error
        if not isinstance(failure, runtime_errors.NotImplemented):  # such as Conv in float64
            onnx.shape_inference.infer_shapes(self._model, check_type=True, strict_mode=True)
        try:
            return self.run_reference(points)
        except Exception:
            raise Error(
                f"onnxruntime cannot run it, so our reading cannot be checked ({failure}). "
                "Export it again in float32, or upgrade onnx and onnxruntime."
            ) from failure

    def run_reference(self, points: list[Feeds]) -> Array:
        return self._run(self._reference, points)

    @cached_property
    def _reference(self) -> "ReferenceEvaluator":
        from .reference import evaluator

        return evaluator(self._model.graph, opsets_of(self._model))

    def _run(
        self, session: "onnxruntime.InferenceSession | ReferenceEvaluator", points: list[Feeds]
    ) -> Array:
        rows = [np.concatenate([*map(np.ravel, session.run(self._outputs, feeds))]) for feeds in points]
        return np.array(rows, dtype=float)


def _session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    content = model.SerializeToString()
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)


@cache
def _newest_versions() -> tuple[int, int]:
    """The newest IR version and opset that onnxruntime takes. It does not say, so try ONNX's releases."""
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, []) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "trial", [x], [y])
    for _, ir_version, opset, *_ in reversed(helper.VERSION_TABLE):
        opsets = [helper.make_opsetid("", opset)]
        with suppress(runtime_errors.Fail, runtime_errors.InvalidArgument, runtime_errors.NotImplemented):
            _session(helper.make_model(graph, ir_version=ir_version, opset_imports=opsets))
            return ir_version, opset
    raise Error("onnxruntime runs no model at all. Install it again.")
