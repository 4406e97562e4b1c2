"""The sources that a network can come from."""

import copy
import os
import sys
import warnings
from pathlib import Path
from typing import Any

import onnx
from onnx import external_data_helper

from ..errors import Error, needs_extra
from .reader import Reader, reading


def reader_of(source: Any, example_input: Any) -> Reader:
    if isinstance(source, str | os.PathLike):
        return Reader(_read_file(Path(source).expanduser()), f"'{source}'")
    if isinstance(source, onnx.ModelProto):
        if any(map(external_data_helper.uses_external_data, source.graph.initializer)):
            raise Error("The model's weights are in a separate data file. Pass the model's path instead.")
        return Reader(copy.deepcopy(source), "the network")
    if hasattr(type(source), "to_onnx"):
        return Reader(source.to_onnx(), "the network")
    if "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module):
        return Reader(_export(source, example_input), f"the {type(source).__name__} module")
    raise Error(
        f"Cannot read a network from a {type(source).__name__}. Give an ONNX path or ModelProto, a result "
        "of learn, or a torch module; convert a scikit-learn model with skl2onnx.to_onnx."
    )


def _read_file(path: Path) -> onnx.ModelProto:
    with reading(f"'{path}'"):
        try:
            model = onnx.load(path, format="protobuf", load_external_data=False)
        except OSError as error:
            raise Error(f"{error.strerror}. Check the path.") from None
        for tensor in filter(external_data_helper.uses_external_data, model.graph.initializer):
            data = path.parent / external_data_helper.ExternalDataInfo(tensor).location
            if not data.is_file():
                raise Error(f"its data file '{data}' is missing. Keep that file beside the model.")
        onnx.load_external_data_for_model(model, str(path.parent))
    return model


def _export(module: Any, example_input: Any) -> onnx.ModelProto:
    with needs_extra("train"):
        import onnxscript  # noqa: F401  (torch's exporter needs it)
        import torch

    if example_input is None:
        raise Error("A torch module needs an example input: load(module, torch.zeros(1, n_inputs)).")
    examples = example_input if isinstance(example_input, tuple) else (example_input,)
    try:
        module = copy.deepcopy(module).cpu().eval()
        dtype = next((weights.dtype for weights in module.parameters()), None)
        tensors = tuple(torch.as_tensor(example, dtype=dtype, device="cpu") for example in examples)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(module, tensors, dynamo=True, verbose=False)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise Error(f"torch cannot export the module for this example input: {cause}") from error
    assert program is not None
    return program.model_proto
