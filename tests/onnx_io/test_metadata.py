"""The version that a file's metadata gets."""

import json

import onnx
import pytest

from pyomo_icnn.network import Metadata
from pyomo_icnn.onnx_io.metadata import read_metadata, write_metadata


@pytest.mark.parametrize(
    ("fields", "version"),
    [
        ({"input_names": ("a",), "feasible_class": 1}, 1),
        ({"output_names": ("y",)}, 2),
        ({"context_names": ("c",)}, 2),
        ({"training": "a note"}, 2),
    ],
)
def test_only_newer_fields_raise_the_version(fields, version):
    model = onnx.ModelProto()
    write_metadata(model, Metadata(**fields))
    assert json.loads(model.metadata_props[0].value)["version"] == version
    assert read_metadata(model) == Metadata(**fields)
