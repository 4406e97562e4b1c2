"""What a file keeps so that training can go on from it: plain data as JSON, with arrays in base 64."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ..errors import Error
from ..network import Network
from ..onnx_io import open_reader
from .modules import ICNN, PICNN, Difference, Module, Union, array

COMBINATIONS = {kind.__name__: kind for kind in (Union, Difference)}


def encode(state: dict[str, Any]) -> str:
    """The text for `Metadata.training`."""

    def plain(values: np.ndarray | np.generic) -> Any:
        if isinstance(values, np.generic):
            return values.item()
        values = values.astype("<u4" if values.dtype.kind == "u" else "<f8")
        data = base64.b64encode(values.tobytes()).decode()
        return {"array": data, "is_whole": values.dtype.kind == "u", "shape": values.shape}

    return json.dumps(state, default=plain)


@contextmanager
def decoded(source: Any, kind: str) -> Iterator[dict[str, Any]]:
    """The state that a saved or loaded network keeps. Whatever goes wrong in its use counts as damage."""

    def restored(fields: dict[str, Any]) -> Any:
        if "array" not in fields:
            return fields
        data = bytearray(base64.b64decode(fields["array"]))
        return np.frombuffer(data, "<u4" if fields["is_whole"] else "<f8").reshape(fields["shape"])

    text = (source if isinstance(source, Network) else open_reader(source)).metadata.training
    if text is None:
        raise Error(
            "This network keeps nothing to go on from: it was not saved by learn, or by an earlier version. "
            "Fit it again, or put it in a FeasibleSetBlock and call repair."
        )
    try:
        state = json.loads(text, object_hook=restored)
        if state.pop("kind") != kind:
            raise Error(f"start must be a {kind}, but this is another kind of network. Leave start out.")
        yield state
    except Error:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise Error(
            f"What the network keeps of its training is damaged ({error!r}). Fit it again."
        ) from error


def module_state(module: Module) -> dict[str, Any]:
    """A module's shape and weights."""
    parts = [
        {
            "inputs": [part.n_inputs, *([part.n_context] if part.n_context else [])],
            "widths": part.widths,
            "options": {"convex": part.convex, "activation": part.activation},
            "weights": {name: array(weight) for name, weight in part.state_dict().items()},
        }
        for part in module.networks()
    ]
    return {"kind": type(module).__name__, "parts": parts}


def module_of(state: dict[str, Any]) -> Module:
    """The module that `module_state` described."""
    parts = []
    for part in state["parts"]:
        kind: Any = PICNN if len(part["inputs"]) > 1 else ICNN
        *hidden, n_outputs = part["widths"]
        parts.append(kind(*part["inputs"], hidden, n_outputs, **part["options"]).double())
        parts[-1].load_state_dict({name: torch.from_numpy(w) for name, w in part["weights"].items()})
    return COMBINATIONS[state["kind"]](parts) if state["kind"] in COMBINATIONS else parts[0]
