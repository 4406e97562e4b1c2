"""Refusals of the networks that a method cannot handle, which name the operation."""

from ..errors import Error
from .network import Network


def require_piecewise_linear(network: Network, user: str) -> None:
    """Refuse smooth units and trees. `user` is the subject of the message."""
    for layer in network.layers:
        if not layer.operation.is_piecewise_linear:
            raise Error(
                f"{user} needs a piecewise-linear network, but this one holds {layer.operation.name}. "
                "Use a network of ReLU, leaky ReLU, abs or maximum units."
            )
