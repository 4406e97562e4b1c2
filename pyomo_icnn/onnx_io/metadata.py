"""Our metadata in an ONNX file: one versioned JSON object under the key "pyomo_icnn"."""

import json
import math
from dataclasses import asdict
from typing import Any

import onnx

from ..errors import Error
from ..network.metadata import Metadata

KEY = "pyomo_icnn"
VERSION = 2
SINCE_VERSION_2 = {"context_names", "output_names", "training"}  # a file without these is of version 1


def write_metadata(model: onnx.ModelProto, metadata: Metadata) -> None:
    fields = {name: value for name, value in asdict(metadata).items() if value not in (None, {})}
    version = 2 if SINCE_VERSION_2 & fields.keys() else 1
    model.metadata_props.add(key=KEY, value=json.dumps({"version": version, **fields}, allow_nan=False))


def read_metadata(model: onnx.ModelProto) -> Metadata:
    text = next((entry.value for entry in model.metadata_props if entry.key == KEY), None)
    if text is None:
        return Metadata()
    try:
        fields = json.loads(text)
        version = fields.pop("version")
        if version > VERSION:
            raise Error(f"Its metadata has version {version}; we read up to {VERSION}. Upgrade pyomo_icnn.")
        metadata = Metadata(**{name: _PARSERS[name](value) for name, value in fields.items()})
        if any(low > high for low, high in zip(metadata.lower or (), metadata.upper or (), strict=True)):
            raise ValueError("the box is empty")
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
        raise Error(f"Its '{KEY}' metadata is damaged ({error!r}). Save the network again.") from error
    return metadata


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{value} is not finite")
    return float(value)


_PARSERS: dict[str, Any] = {
    "input_names": lambda names: tuple(map(str, names)),
    "lower": lambda values: tuple(map(_number, values)),
    "upper": lambda values: tuple(map(_number, values)),
    "levels": lambda levels: {name: _number(value) for name, value in levels.items()},
    "feasible_class": int,
    "context": str,
    "output_names": lambda names: tuple(map(str, names)),
    "training": str,
    "context_names": lambda names: tuple(map(str, names)),
}
