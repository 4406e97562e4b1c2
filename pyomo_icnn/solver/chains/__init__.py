"""Learned dynamics: copies of networks that follow each other, period after period."""

from .period import Chain
from .search import ChainSearch
from .tube import Tube

__all__ = ["Chain", "ChainSearch", "Tube"]
