"""The Pyomo components: sparse rows in, constraints out."""

from .data import Check, EmbeddedData, owner_of, refresh
from .network_block import NetworkBlock, NetworkBlockData
from .set_block import FeasibleSetBlock, FeasibleSetBlockData

__all__ = [
    "Check",
    "EmbeddedData",
    "FeasibleSetBlock",
    "FeasibleSetBlockData",
    "NetworkBlock",
    "NetworkBlockData",
    "owner_of",
    "refresh",
]
