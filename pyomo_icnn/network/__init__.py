"""Networks as plain data, with their forward pass, curvature and bounds. NumPy and SciPy only."""

from .affine import Affine, Array
from .bounds import Bounds, logit_bounds
from .builder import Builder
from .graph import Node
from .head import before_head, finish_with_head, logit_sources, with_head_inside
from .layer import Layer
from .margin import largest_logit, margin
from .metadata import Metadata
from .network import Network
from .relaxation import Relaxation
from .sides import Sides, first_offender, is_convex_use, is_linear_use, is_smooth_use, needed_sides
from .stable import without_stable_units

__all__ = [
    "Affine",
    "Array",
    "Bounds",
    "Builder",
    "Layer",
    "Metadata",
    "Network",
    "Node",
    "Relaxation",
    "Sides",
    "before_head",
    "finish_with_head",
    "first_offender",
    "is_convex_use",
    "is_linear_use",
    "is_smooth_use",
    "largest_logit",
    "logit_bounds",
    "logit_sources",
    "margin",
    "needed_sides",
    "with_head_inside",
    "without_stable_units",
]
