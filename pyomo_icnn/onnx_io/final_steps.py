"""A pipeline's final estimator in ONNX, by its library's converter, with what that leaves out put in."""

import copy
import json
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper
from scipy.special import logit
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from ..errors import Error
from ..network import Array
from .rules.splits import require_size

OPSETS = {"": 18, "ai.onnx.ml": 3}
XGBOOST_LINKS = {
    **dict.fromkeys(["binary:logistic", "reg:logistic"], "Sigmoid"),
    **dict.fromkeys(["multi:softprob", "multi:softmax"], "Softmax"),
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], "Exp"),
}


def library_of(estimator: Any) -> str:
    """The name of the package that it comes from."""
    homes = {kind.__module__.partition(".")[0] for kind in type(estimator).__mro__}
    return next((name for name in ("xgboost", "lightgbm") if name in homes), "sklearn")


def columns_of_fit(estimator: Any) -> tuple[tuple[str, ...] | None, int]:
    """The names of the columns that it was fitted to, if they had any, and their number."""
    library, booster = library_of(estimator), _booster(estimator)
    if library == "xgboost":
        names, width = booster.feature_names, booster.num_features()
    elif library == "lightgbm":  # it gives an array's columns names of its own
        names, width = booster.feature_name(), booster.num_feature()
        names = None if names == [f"Column_{place}" for place in range(width)] else names
    else:
        names, width = getattr(estimator, "feature_names_in_", None), estimator.n_features_in_
    return None if names is None else tuple(map(str, names)), width


def own_categories(estimator: Any) -> dict[int, list[Any]]:
    """The categories of the columns that a booster took from a data frame, in the order of their codes."""
    library, booster = library_of(estimator), _booster(estimator)
    if library == "lightgbm" and booster.pandas_categorical:
        places = sorted(booster.params.get("categorical_column") or ())
        if len(places) != len(booster.pandas_categorical):
            raise Error("it does not say which columns its categories belong to. Give them all as unordered.")
        return dict(zip(places, booster.pandas_categorical, strict=True))
    if library != "xgboost" or "c" not in (booster.feature_types or ()):
        return {}
    found = {}
    listed = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"].get("cats", {})
    for place, entry in enumerate(listed.get("enc", ())):
        if entry.get("offsets"):  # text, as one run of bytes
            texts = np.split(np.array(entry["values"]).astype(np.uint8), entry["offsets"][1:-1])
            found[place] = [text.tobytes().decode() for text in texts]
        elif entry["values"]:
            found[place] = entry["values"]
    return found


def converted(estimator: Any) -> onnx.ModelProto:
    """A model with one input, the matrix of features."""
    width, library = columns_of_fit(estimator)[1], library_of(estimator)
    if library == "sklearn":
        return _from_scikit_learn(estimator, width)
    import onnxmltools
    from onnxmltools.convert.common.data_types import FloatTensorType as Features

    types = [("X", Features([None, width]))]
    if library == "xgboost":
        return _from_xgboost(estimator, lambda plain: onnxmltools.convert_xgboost(plain, initial_types=types))
    if hasattr(estimator, "classes_"):  # the converter takes only some types of labels
        estimator = copy.copy(estimator)
        estimator._classes = np.arange(len(estimator.classes_))
    if _booster(estimator).params.get("linear_tree"):
        raise Error("its leaves are linear models. Fit it without linear_tree.")
    return onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=False)


def with_zeros_missing(model: onnx.ModelProto, is_indicator: Array) -> None:
    """XGBoost takes the zeros of a sparse matrix as missing. Restate its splits of 0 or 1 for plain zeros."""
    given = {item.name.removeprefix("nodes_"): item for item in _trees(model).attribute}
    feature, value = np.array(given["featureids"].ints), np.array(given["values"].floats)
    true, false = np.array(given["truenodeids"].ints), np.array(given["falsenodeids"].ints)
    at_zero = np.where(given["missing_value_tracks_true"].ints, true, false)
    is_split = np.array(given["modes"].strings) != b"LEAF"
    if (is_split & ~is_indicator[feature] & (at_zero != np.where(value > 0, true, false))).any():
        raise Error(
            "it was fitted to a sparse matrix, in which XGBoost takes every 0 for a missing value. "
            "Fit it again with ColumnTransformer(..., sparse_threshold=0)."
        )
    changed = is_split & is_indicator[feature]
    given["truenodeids"].ints[:] = np.where(changed, at_zero, true).tolist()
    given["falsenodeids"].ints[:] = np.where(changed & (value > 1), true, false).tolist()
    given["values"].floats[:] = np.where(changed, 0.5, value).tolist()


def _booster(estimator: Any) -> Any:
    if hasattr(estimator, "get_booster"):
        return estimator.get_booster()
    return getattr(estimator, "booster_", estimator)


def _from_scikit_learn(estimator: Any, width: int) -> onnx.ModelProto:
    """Trees compare in float32. Anything else keeps its float64."""
    if np.any(getattr(estimator, "is_categorical_", None)):
        raise Error(
            "it splits on categories of its own, which skl2onnx does not convert. Put a OneHotEncoder before "
            "it in a pipeline, and fit it without categorical_features."
        )
    members = [*np.ravel(getattr(estimator, "estimators_", [])), estimator]
    require_size(sum(member.tree_.node_count for member in members if hasattr(member, "tree_")))

    def convert(kind: type) -> onnx.ModelProto:
        return convert_sklearn(estimator, initial_types=[("X", kind([None, width]))], target_opset=OPSETS)

    model = convert(FloatTensorType)
    kinds = {node.op_type for node in model.graph.node}
    if not any(kind.startswith("TreeEnsemble") for kind in kinds):
        return convert(DoubleTensorType)
    if getattr(estimator, "loss", None) in ("poisson", "gamma") and "Exp" not in kinds:
        _append(model, "Exp")
    return model


def _from_xgboost(estimator: Any, convert: Any) -> onnx.ModelProto:
    """The converter loses feature names, targets and some links. So it is given a plain regressor."""
    import xgboost

    booster, best = _booster(estimator), _booster(estimator).attr("best_iteration")
    if not np.isnan(getattr(estimator, "missing", np.nan)):
        raise Error(f"it takes {estimator.missing} for a missing value. Fit it with NaN for those.")
    booster = booster[: int(best) + 1] if best and booster is not estimator else booster
    saved = json.loads(booster.save_raw("json"))
    learner = saved["learner"]
    if learner["gradient_booster"]["name"] != "gbtree":
        raise Error(f"its booster is {learner['gradient_booster']['name']}. Fit it with booster='gbtree'.")
    trees, settings = learner["gradient_booster"]["model"], learner["learner_model_param"]
    require_size(sum(len(tree["parents"]) for tree in trees["trees"]))
    link, targets = XGBOOST_LINKS.get(learner["objective"]["name"]), np.array(trees["tree_info"])
    base = np.resize(json.loads(settings["base_score"]), targets.max() + 1)
    base = {"Sigmoid": logit, "Exp": np.log}.get(link or "", np.array)(base)

    trees["tree_info"] = [0] * len(targets)
    settings.update(base_score="0", num_class="0", num_target="1")
    objective = {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}}
    learner.update(feature_names=[], attributes={}, objective=objective)
    plain = xgboost.XGBRegressor()
    plain.load_model(bytearray(json.dumps(saved), "utf-8"))
    model = convert(plain)
    given = {item.name: item for item in _trees(model).attribute}
    given["target_ids"].ints[:] = targets[list(given["target_treeids"].ints)].tolist()
    given["base_values"].floats[:], given["n_targets"].i = base.tolist(), len(base)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    if link:
        _append(model, link)
    if link == "Sigmoid" and len(base) == 1 and hasattr(estimator, "predict_proba"):
        last = model.graph.output[0].name
        model.graph.initializer.append(helper.make_tensor("one", TensorProto.FLOAT, [], [1.0]))
        model.graph.node.append(helper.make_node("Sub", ["one", last], ["rest"]))
        _append(model, "Concat", "rest", axis=1)
    return model


def _trees(model: onnx.ModelProto) -> onnx.NodeProto:
    return next(node for node in model.graph.node if node.op_type.startswith("TreeEnsemble"))


def _append(model: onnx.ModelProto, kind: str, *first: str, **attributes: Any) -> None:
    """Apply an operator to the model's output."""
    output = model.graph.output[0]
    model.graph.node.append(helper.make_node(kind, [*first, output.name], [output.name + "'"], **attributes))
    output.name += "'"
