"""The Pyomo components: sparse rows in, constraints out."""

from .building import refresh
from .comparison import Check
from .data import EmbeddedData, owner_of
from .hull import convex_hull
from .network_block import NetworkBlock, NetworkBlockData
from .set_block import FeasibleSetBlock, FeasibleSetBlockData

__all__ = [
    "Check",
    "EmbeddedData",
    "FeasibleSetBlock",
    "FeasibleSetBlockData",
    "NetworkBlock",
    "NetworkBlockData",
    "convex_hull",
    "owner_of",
    "refresh",
]
