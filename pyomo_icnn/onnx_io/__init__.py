"""ONNX to `Network`. The way back is in `write`."""

from typing import TYPE_CHECKING, Any

from ..network import Network

if TYPE_CHECKING:
    from .reader import Reader

__all__ = ["load", "open_reader"]


def load(source: Any, example_input: Any = None, *, context: Any = None) -> Network:
    """Read a network or a tree ensemble, and check the reading against onnxruntime.

    Args:
        source: An ONNX path or `ModelProto`, a result of `learn`, a `Network`, a torch module, or a fitted
            estimator or pipeline of scikit-learn, XGBoost or LightGBM, checked against its `predict`.
        example_input: For a torch module: a tensor, or a tuple of tensors, with a batch of one.
        context: The inputs that are fixed, as `{input name: values}`: numbers, or text for a category.
            The values alone are enough if the input is called "context" or the file's metadata names it.

    Returns:
        The network. While it is in use, the same content and context give this same object again.

    Raises:
        Error: If the source is no valid model, an operator cannot be read, the context does not fit,
            or onnxruntime computes something else.
    """
    if isinstance(source, Network):
        return source if context is None else source.with_context(context)
    return open_reader(source, example_input)(context)


def open_reader(source: Any, example_input: Any = None) -> "Reader":
    """Open a source, to read it under any number of contexts.

    Args:
        source, example_input: As for `load`, but not a `Network`.

    Returns:
        A reader. Call it with a context, or with none, for a `Network`.

    Raises:
        Error: If the source holds no ONNX model.
    """
    from .sources import reader_of  # onnx takes a second to import

    return reader_of(source, example_input)
