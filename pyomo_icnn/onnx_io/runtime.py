"""Checking a reading against onnxruntime, so that a misreading is an error and never a model."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from ..errors import Error
from ..network import Affine, Array, Network

NEWEST_OPSET, NEWEST_IR = 28, 14  # of the oldest onnxruntime that we allow
SPREADS = (0.1, 1.0, 1.0, 1.0, 10.0, 100.0)  # of the test points: at one scale, all units may be off


def start(model: onnx.ModelProto) -> Any:
    """A session that runs the model. ONNX's reference stands in where onnxruntime lacks a kernel."""
    del model.graph.value_info[:]  # only hints, and often stale
    model.ir_version = min(model.ir_version, NEWEST_IR)
    for opset in model.opset_import:
        opset.version = min(opset.version, NEWEST_OPSET)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
        )
    except runtime_errors.NotImplemented:  # such as Conv in float64
        from onnx.reference import ReferenceEvaluator

        return ReferenceEvaluator(model)


def check(network: Network, session: Any, dtypes: dict[str, np.dtype], context: dict[str, Array]) -> None:
    inputs, outputs = network.shapes["inputs"], network.shapes["outputs"]
    half_precision = np.dtype(np.float16) in dtypes.values()
    points = np.random.default_rng(0).uniform(-1, 1, (len(SPREADS), network.n_inputs))
    points *= np.minimum(SPREADS, 3 if half_precision else np.inf)[:, None]
    if network.metadata.lower is not None:
        lower, upper = network.domain
        points = (lower + upper) / 2 + points.clip(-1, 1) * (upper - lower) / 2
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in inputs.values()])[:-1]
    expected = []
    for point in points:
        feeds = dict(context)
        for (name, shape), part in zip(inputs.items(), np.split(point, ends), strict=True):
            feeds[name] = (
                (abs(part) if dtypes[name].kind == "u" else part).astype(dtypes[name]).reshape(shape)
            )
            part[:] = feeds[name].ravel()
        expected.append(np.concatenate([_flat(result) for result in session.run(list(outputs), feeds)]))
    reference, ours = np.array(expected), network(points)
    if ours.shape != reference.shape:
        raise Error(f"We read {ours.shape[1]} outputs, but onnxruntime gives {reference.shape[1]}.")
    tolerance = (3e-2 if half_precision else 1e-3) * _term_sizes(network, points)
    wrong = ~(abs(ours - reference) <= tolerance) & np.isfinite(reference)
    if wrong.any() or not np.isfinite(reference).any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        raise Error(
            f"Our reading gives {ours[row, column]:.6g} for output {column} at a test point, but onnxruntime "
            f"gives {reference[row, column]:.6g}. Export the network in float64, or report this file."
        )


def _term_sizes(network: Network, points: Array) -> Array:
    """The size of the terms summed into each output, which sets the rounding error of a runtime."""
    values = abs(np.hstack(network.forward(points)[0]))
    rows = Affine(abs(network.output.weight), abs(network.output.bias))
    sizes = np.array([rows(row) for row in values])
    sizes = sizes + np.median(sizes, axis=0) + 1e-3 * sizes.max() + 1e-30
    if network.head is None:
        return sizes
    return (sizes.max(axis=1, keepdims=True) + 1) * abs(network.head.scale) + abs(network.head.shift)


def _flat(result: Any) -> Array:
    """A ZipMap gives one dictionary per row."""
    return np.ravel([list(row.values()) for row in result] if isinstance(result, list) else result)
