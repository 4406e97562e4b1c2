"""A fitted model in ONNX, through skl2onnx and onnxmltools.

It is converted in two parts. The *front* is a pipeline's preprocessing, which is computed in float64 as
scikit-learn does, so that a tree behind it sees the same numbers. The *back* is the final estimator.
"""

import copy
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, compose, helper, numpy_helper
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType, Int64TensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..errors import Error
from ..network import Array, Metadata
from .final_steps import OPSETS, columns_of_fit, converted, library_of, own_categories, with_zeros_missing
from .metadata import write_metadata
from .protos import opsets_of

IR_VERSION, OUTPUT = 8, "prediction"


class Converted:
    """An estimator, a pipeline, a search for the best of those, or a library's own booster.

    Attributes:
        model: In ONNX. If it has categories or picks columns by name, it has an input for each column.
    """

    def __init__(self, source: Any) -> None:
        self._source, (*steps, final) = source, _steps(source)
        self._is_booster = type(final).__name__ == "Booster"
        if not self._is_booster:
            try:
                check_is_fitted(final)
            except NotFittedError:
                raise Error("it is not fitted. Call its fit method first.") from None
        self._names, self._width = columns_of_fit(steps[0] if steps else final)
        self._native = own_categories(final)
        if self._native and steps:
            raise Error(
                "its last step takes categories as they are. Encode them in the pipeline, or give it alone."
            )
        if steps:
            self.model = self._with_front(steps, final)
        elif self._native:
            self.model = _joined(self._coding(), converted(final))
        else:
            back = converted(final)
            self.model = _model_of(back.graph, back)
        for value in self.model.graph.output[-1:]:
            self.model.graph.node.append(helper.make_node("Identity", [value.name], [OUTPUT]))
            value.name = OUTPUT
        classes = getattr(final, "classes_", ()) if hasattr(source, "predict_proba") else ()
        names = None if [value.name for value in self.model.graph.input] != ["X"] else self._names
        write_metadata(self.model, Metadata(names, output_names=tuple(map(str, classes)) or None))

    def predict(self, columns: Array) -> Array:
        """What the model itself gives for rows of columns: its probabilities, if it has those."""
        X: Any = columns
        if self._names or self._native:
            import pandas as pd

            X = pd.DataFrame(columns, columns=self._names).infer_objects()
            X = X.astype({X.columns[place]: pd.CategoricalDtype(c) for place, c in self._native.items()})
        if self._is_booster and library_of(self._source) == "xgboost":
            return self._source.inplace_predict(X)
        methods = ("predict_proba", "decision_function", "predict", "transform")
        return next(getattr(self._source, name) for name in methods if hasattr(self._source, name))(X)

    @property
    def _labels(self) -> tuple[str, ...]:
        return self._names or tuple(f"x{place}" for place in range(self._width))

    def _with_front(self, steps: list[Any], final: Any) -> onnx.ModelProto:
        encoded = _encoded_columns(steps[0], list(range(self._width)), self._labels)
        types = [
            (label, _type_for(encoded.get(place))([None, 1])) for place, label in enumerate(self._labels)
        ]
        if not encoded and not isinstance(steps[0], ColumnTransformer):
            types = [("X", DoubleTensorType([None, self._width]))]
        pipeline = Pipeline([(f"step{place}", _without_imputers(step)) for place, step in enumerate(steps)])
        front = convert_sklearn(pipeline, initial_types=types, target_opset=OPSETS)
        for node in front.graph.node:  # PolynomialFeatures writes its column of ones in float32
            if node.op_type == "ConstantOfShape" and node.attribute[0].t.data_type == TensorProto.FLOAT:
                value = node.attribute[0].t
                value.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(value).astype(float)))
        renamed = {given.name: label for given, (label, _) in zip(front.graph.input, types, strict=True)}
        front = compose.add_prefix(front, "front/")
        for value in front.graph.input:  # the converter has made identifiers of their names
            inner, value.name = value.name, renamed[value.name.removeprefix("front/")]
            front.graph.node.insert(0, helper.make_node("Identity", [value.name], [inner]))
        back = converted(final)
        if library_of(final) == "xgboost" and _is_sparse(steps):
            with_zeros_missing(back, _indicator_columns(steps[-1]))
        return _joined(front, back)

    def _coding(self) -> onnx.ModelProto:
        """A front that numbers the categories of the estimator's own, as it does itself."""
        nodes, inputs = [], []
        for place, label in enumerate(self._labels):
            known = self._native.get(place)
            tensor = _type_for(known)([None, 1]).to_onnx_type()
            inputs.append(helper.make_value_info(label, tensor))
            if known is None:
                nodes.append(helper.make_node("Cast", [label], [f"front/{place}"], to=TensorProto.FLOAT))
                continue
            table: dict[str, Any] = {"keys_strings" if isinstance(known[0], str) else "keys_int64s": known}
            table["values_floats"] = [*map(float, range(len(known)))]
            nodes.append(
                helper.make_node("LabelEncoder", [label], [f"front/{place}"], domain="ai.onnx.ml", **table)
            )
        nodes.append(helper.make_node("Concat", [node.output[0] for node in nodes], ["front/all"], axis=1))
        output = helper.make_tensor_value_info("front/all", TensorProto.FLOAT, None)
        opsets = [helper.make_opsetid(*item) for item in OPSETS.items()]
        return helper.make_model(helper.make_graph(nodes, "front", inputs, [output]), opset_imports=opsets)


def _steps(source: Any) -> list[Any]:
    if isinstance(source, Pipeline):
        return [s for _, step in source.steps if step not in (None, "passthrough") for s in _steps(step)]
    return _steps(source.best_estimator_) if hasattr(source, "best_estimator_") else [source]


def _type_for(categories: list[Any] | None) -> Any:
    if categories is None:
        return DoubleTensorType
    return StringTensorType if any(isinstance(category, str) for category in categories) else Int64TensorType


def _encoded_columns(step: Any, places: list[int], labels: tuple[str, ...]) -> dict[int, list[Any]]:
    """The categories of the columns that go into an encoder, for a step that takes those at `places`."""
    first: Any = next((part for part in _steps(step) if not isinstance(part, SimpleImputer)), None)
    if hasattr(first, "categories_"):
        return {place: list(known) for place, known in zip(places, first.categories_, strict=True)}
    found = {}
    for _, branch, chosen in getattr(first, "transformers_", ()):
        chosen = np.ravel(np.arange(len(places))[chosen] if isinstance(chosen, slice) else chosen)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        inner = [labels.index(key) if isinstance(key, str) else places[key] for key in chosen.tolist()]
        found.update(_encoded_columns(branch, inner, labels))
    return found


def _without_imputers(step: Any) -> Any:
    """A copy without imputers before encoders. Nothing is missing, and skl2onnx fails on them."""
    step = copy.copy(step)
    if isinstance(step, ColumnTransformer):
        step.transformers_ = [(name, _without_imputers(x), chosen) for name, x, chosen in step.transformers_]
    elif isinstance(step, Pipeline) and len(step) > 1 and hasattr(step[1], "categories_"):
        is_idle = isinstance(step[0], SimpleImputer) and not step[0].add_indicator
        step.steps = step.steps[is_idle:]
    return step


def _is_sparse(steps: list[Any]) -> bool:
    return any(getattr(step, "sparse_output_", getattr(step, "sparse_output", False)) for step in steps)


def _indicator_columns(step: Any) -> Array:
    """Which of a last step's outputs are 0 or 1."""
    is_indicator = np.full(len(step.get_feature_names_out()), type(step).__name__ == "OneHotEncoder")
    for name, branch, _ in getattr(step, "transformers_", ()):
        is_indicator[step.output_indices_[name]] = type(_steps(branch)[-1]).__name__ == "OneHotEncoder"
    return is_indicator


def _joined(front: onnx.ModelProto, back: onnx.ModelProto) -> onnx.ModelProto:
    """The front, with the back on its output."""
    back = compose.add_prefix(back, "back/")
    graph, (taken,) = front.graph, back.graph.input
    graph.node.append(
        helper.make_node("Cast", [graph.output[0].name], [taken.name], to=taken.type.tensor_type.elem_type)
    )
    graph.node.extend(back.graph.node)
    graph.initializer.extend(back.graph.initializer)
    del graph.output[:]
    graph.output.extend(back.graph.output)
    return _model_of(graph, front, back)


def _model_of(graph: onnx.GraphProto, *parts: onnx.ModelProto) -> onnx.ModelProto:
    versions = [{"": 13}, *map(opsets_of, parts)]
    opsets = [helper.make_opsetid(domain, max(v.get(domain, 1) for v in versions)) for domain in OPSETS]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
