"""Sets as ONNX files: all of a set's networks side by side, and the rest as JSON in the metadata."""

import copy
import json
import os
from typing import Any

import numpy as np
import onnx

from ...network import Affine, Builder, Network
from ...onnx_io.write import save, to_onnx

KEY, VERSION = "pyomo_icnn.uncertainty", 1


class Saved:
    """Something that `load_uncertainty` can bring back."""

    def arguments(self) -> dict[str, Any]:
        """What its constructor takes to make it again."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, atomically.

        Args:
            path: The file, which `load_uncertainty` reads.

        Raises:
            Error: If the file cannot be written.
        """
        save(_to_model(self), path)


def _to_model(saved: Saved) -> onnx.ModelProto:
    networks: list[Network] = []
    models: list[onnx.ModelProto] = []  # at most one, in a set without networks

    def encode(item: Any) -> Any:
        if isinstance(item, Saved):
            return {"kind": type(item).__name__, **item.arguments()}
        if isinstance(item, Network):
            start = sum(network.n_logits for network in networks)
            networks.append(item)
            return {"kind": "Network", "inputs": item.n_inputs, "outputs": [start, start + item.n_logits]}
        if isinstance(item, onnx.ModelProto):
            models.append(item)
            return {"kind": "Model"}
        return item.tolist()

    text = json.dumps({"version": VERSION, "set": saved}, default=encode)
    model = copy.deepcopy(models[0]) if models else to_onnx(_side_by_side(networks))
    kept = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, kept | {KEY: text})
    return model


def _side_by_side(networks: list[Network]) -> Network:
    """Each network reads the first inputs. Without any, this is the identity on one input."""
    builder = Builder(max((network.n_inputs for network in networks), default=1))
    outputs = [builder.embed(net, builder.inputs[np.arange(net.n_inputs)]) for net in networks]
    return builder.finish(Affine.stack(outputs or [builder.inputs]))
