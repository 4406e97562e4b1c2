"""The sources that a network can come from."""

import os
import sys
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from ..errors import Error
from .estimators import estimator_reader, is_estimator
from .protos import tensors_of
from .reader import Reader, reading

KERAS = 'model.export("net.onnx", format="onnx")'
OTHER_FORMATS = {  # by the file's suffix: what it is, and how to get ONNX from it
    **dict.fromkeys([".keras", ".h5", ".hdf5"], ("a Keras file", f"Open it in Keras, and call {KERAS}")),
    **dict.fromkeys([".pb", ".tflite"], ("a TensorFlow file", "Convert it with tf2onnx")),
    **dict.fromkeys(
        [".pt", ".pt2", ".pth", ".ckpt", ".safetensors"],
        ("a PyTorch file", "Open it in PyTorch, and call load(module, example_input)"),
    ),
    **dict.fromkeys(
        [".pkl", ".pickle", ".joblib"],
        ("a pickle", "If you trust it, open it yourself, and pass the model to load, or to skl2onnx.to_onnx"),
    ),
    **dict.fromkeys([".gz", ".zip", ".xz", ".bz2"], ("an archive", "Unpack it first")),
    ".ort": ("a file in onnxruntime's own format", "Give the .onnx file that it was made from"),
}


def reader_of(source: Any, example_input: Any) -> Reader:
    name = "the network"
    if isinstance(source, str | os.PathLike):
        name = f"'{source}'"
        with reading(name):
            model = _read_file(Path(source).expanduser())
    elif isinstance(source, onnx.ModelProto):
        model = source
    elif hasattr(type(source), "to_onnx"):
        model = source.to_onnx()
    elif "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        from .torch_export import export

        model, name = export(source, example_input), f"the {type(source).__name__} module"
    elif is_estimator(source):
        return estimator_reader(source)
    else:
        raise Error(
            f"Cannot read a network from a {type(source).__name__}. Give an ONNX path or ModelProto, a "
            "result of learn, a torch module, or a fitted model of scikit-learn, XGBoost or LightGBM. "
            f"Convert a Keras model with {KERAS}."
        )
    with reading(name):
        if not model.graph.output:
            raise Error("it holds no graph. The file may be empty or cut short; export it again.")
        return Reader(model.SerializeToString(), name)


def _read_file(path: Path) -> onnx.ModelProto:
    """The model in a file, with its external data."""
    other_format = OTHER_FORMATS.get(path.suffix.lower())
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise Error(f"{error.strerror}. Give the path of an ONNX file.") from None
    except DecodeError:
        if not other_format:
            raise
        model = onnx.ModelProto()
    if other_format and not model.graph.output:
        raise Error("it looks like {}, and only ONNX is read. {}.".format(*other_format))
    external = {ExternalDataInfo(tensor).location for tensor in filter(uses_external_data, tensors_of(model))}
    for location in external:
        if not (path.parent / location).is_file():
            raise Error(
                f"its data file '{path.parent / location}' is missing. Keep that file beside the model."
            )
    if external:
        onnx.load_external_data_for_model(model, str(path.parent))
    return model
