"""From a torch module to ONNX."""

import copy
import warnings
from typing import Any

import onnx

from ..errors import Error, needs_extra

with needs_extra("train"):
    import onnxscript  # noqa: F401  (torch's exporter needs it)
    import torch


def export(module: torch.nn.Module, example_input: Any) -> onnx.ModelProto:
    """The module in eval mode. The caller's module stays as it is."""
    if example_input is None:
        raise Error("A torch module needs an example input: load(module, torch.zeros(1, n_inputs)).")
    try:
        with warnings.catch_warnings(action="ignore"):
            module = _copied(module).cpu().eval()
            examples = _tensors(
                module, example_input if isinstance(example_input, tuple) else (example_input,)
            )
            program = torch.onnx.export(module, examples, dynamo=True, verbose=False)
    except Exception as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise Error(f"torch cannot export the module for this example input: {cause}") from error
    assert program is not None
    return program.model_proto


def _copied(module: torch.nn.Module) -> torch.nn.Module:
    """A deep copy. Pruning and weight_norm keep computed weights, which torch copies only when detached."""
    attributes = (value for part in module.modules() for value in vars(part).values())
    computed = (value for value in attributes if isinstance(value, torch.Tensor) and not value.is_leaf)
    return copy.deepcopy(module, {id(tensor): tensor.detach().cpu().clone() for tensor in computed})


def _tensors(module: torch.nn.Module, examples: tuple[Any, ...]) -> tuple[torch.Tensor, ...]:
    """The examples in the float type of the weights. Integers stay so if the module needs it, for indices."""
    given = [torch.as_tensor(example, device="cpu") for example in examples]
    weights = (x for x in (*module.parameters(), *module.buffers(), *given) if x.is_floating_point())
    dtype = next((tensor.dtype for tensor in weights), torch.float32)
    floats = tuple(tensor.to(dtype) for tensor in given)
    if not all(tensor.is_floating_point() for tensor in given):
        try:
            module(*floats)
        except (RuntimeError, IndexError, TypeError):
            return tuple(x.to(dtype) if x.is_floating_point() else x for x in given)
    return floats
