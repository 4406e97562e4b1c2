"""ONNX's own cases for the operators in the manual: each is right, or refused for a reason that it gives."""

import copy
import re
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import pyomo_icnn as icnn
from pyomo_icnn.onnx_io import rules
from tests.networks import runtime

MANUAL = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text("utf-8")
LISTED = set(re.findall(r"\w+", "".join(re.findall(r"^\|.*", MANUAL, re.MULTILINE))))
# A message, and the words in which the manual gives its reason.
REASONS = {
    "no float output": "Outputs that are not floats",
    "is empty|are empty": "empty inputs and outputs",
    "training mode": "in training mode",
    "floats of under 16 bits|has the type": "floats of under 16 bits",
    "rounds activations": "quantised activations",
    "Loop .* depend on the inputs": "whose number of rounds does not depend on the inputs",
    "padded sequences": "padded sequences",
    "If .* depend on the inputs": "If on a constant",
    r"We read \d+ outputs": "dilated pools with automatic padding",
}
# Here ONNX's expected values count the cells that ceil_mode adds as padding. Its runtime and torch do not.
AS_IN_ONNXRUNTIME = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def cases():
    """Each case's name and model, the value of the one input that is left free, and the outputs."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    for case in collected:
        node, *others = case.model.graph.node
        is_undefined = "special_values" in case.name  # one such unit makes every output NaN
        if others or node.op_type not in LISTED or not node.input or is_undefined:
            continue
        inputs, outputs = (
            [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]
            for values in case.data_sets[0]
        )
        if all(isinstance(x, np.ndarray | np.generic) for x in inputs + outputs):  # no sequences
            model, free = copy.deepcopy(case.model), int(node.op_type == "Where")
            for place, (declared, values) in enumerate(zip(model.graph.input, inputs, strict=True)):
                if place != free:
                    model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), declared.name))
            yield case.name, model, inputs[free], outputs


def test_the_manual_lists_every_rule():
    assert {*rules.AFFINE, *rules.WITH_UNITS} <= LISTED
    assert all(words in " ".join(MANUAL.split()) for words in REASONS.values())


def test_each_case_is_right_or_refused_for_a_stated_reason():
    right, faults = 0, []
    for name, model, x, outputs in cases():
        try:
            net = icnn.load(model)
        except icnn.Error as error:
            faults += [] if re.search("|".join(REASONS), str(error)) else [f"{name}: {error}"]
            continue
        x = np.ravel(x).astype(float)
        named = zip(model.graph.output, outputs, strict=True)
        expected = np.hstack(
            [np.ravel(y).astype(float) for out, y in named if out.name in net.shapes["outputs"]]
        )
        expected = runtime(model, x)[0] if name == AS_IN_ONNXRUNTIME else expected
        compared = np.isfinite(expected)  # a network takes only finite inputs
        if "tree_ensemble" in name:  # there a missing input has a finite output
            compared &= np.isfinite(x).reshape(len(outputs[0]), -1).all(axis=1).repeat(outputs[0].shape[1])
        found = net(np.nan_to_num(x, posinf=1e30, neginf=-1e30))[0]
        share = max(1e-4, 4 * net.precision)  # some expected values have four digits
        if np.allclose(found[compared], expected[compared], rtol=share, atol=share):
            right += 1
        else:
            faults.append(f"{name} is wrong by {abs(found - expected)[compared].max()}")
    assert not faults, "\n".join(faults)
    assert right > 400
