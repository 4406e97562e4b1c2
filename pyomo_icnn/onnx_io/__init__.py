"""ONNX to `Network`. The way back is in `write`."""

from typing import Any

from ..network import Network

__all__ = ["load", "open_reader"]


def load(source: Any, example_input: Any = None, *, context: Any = None) -> Network:
    """Read a piecewise-linear network, and check the reading against onnxruntime.

    Args:
        source: An ONNX path or `ModelProto`, a result of `learn`, a `Network`, or a torch module.
        example_input: For a torch module: a tensor, or a tuple of tensors, with a batch of one.
        context: For a partially convex network: `{input name: values}`. The values alone are
            enough if the input is called "context" or the file's metadata names it.
    """
    if isinstance(source, Network):
        return source if context is None else source.with_context(context)
    return open_reader(source, example_input)(context)


def open_reader(source: Any, example_input: Any = None) -> Any:
    """A `Reader`, which reads a source under any number of contexts."""
    from .sources import reader_of  # onnx takes a second to import

    return reader_of(source, example_input)
