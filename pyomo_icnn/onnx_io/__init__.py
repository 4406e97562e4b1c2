"""ONNX to `Network` and back, with our metadata."""

from .load import load, open_reader
from .write import Graph, save, to_onnx

__all__ = ["Graph", "load", "open_reader", "save", "to_onnx"]
