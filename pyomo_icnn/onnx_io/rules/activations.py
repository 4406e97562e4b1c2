"""Smooth functions of each element. Exporters spell some out, and those are put together again."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from ...errors import Error
from ...network import Affine, Builder
from ...network.operations import Curve, Elu, Exp, Gelu, Log, NormalCdf, Sigmoid, Silu, Sine, Softplus, Tanh
from ..node import GraphNode
from ..tensors import Condition, Tensor, broadcast
from . import maxima, products
from .arithmetic import add, multiply
from .maxima import with_units
from .spatial import reduced

NEGLIGIBLE = 15.0  # past this, softplus(a) and a are the same in float32


def curve(
    operation: Curve, builder: Builder, node: GraphNode, x: Tensor, inner: float = 1.0, outer: float = 1.0
) -> Tensor:
    """`outer * operation(inner * x)`."""
    make = partial(builder.curve, operation, x.rows.scaled(inner))
    return multiply(node, with_units(builder, node, x, make, x.shape), outer)


def elu(builder: Builder, node: GraphNode, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    if alpha < 0:
        raise Error("its alpha is negative. Train it with a positive one")
    return curve(Elu(alpha), builder, node, x) if alpha else maxima.leaky(builder, node, x, 0.0)


def celu(builder: Builder, node: GraphNode, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    if alpha <= 0:
        raise Error("its alpha is not positive. Train it with a positive one")
    return curve(Elu(), builder, node, x, 1 / alpha, alpha)


def selu(
    builder: Builder,
    node: GraphNode,
    x: Tensor,
    *,
    alpha: float = 1.67326319217681884765625,
    gamma: float = 1.05070102214813232421875,
) -> Tensor:
    return multiply(node, elu(builder, node, x, alpha=alpha), gamma)


def swish(builder: Builder, node: GraphNode, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return curve(Silu(), builder, node, x, alpha, 1 / alpha) if alpha else multiply(node, x, 0.5)


def gelu(builder: Builder, node: GraphNode, x: Tensor, *, approximate: str = "none") -> Tensor:
    if approximate == "none":
        return curve(Gelu(), builder, node, x)
    cubic = add(node, x, multiply(node, products.power(builder, node, x, np.array(3)), 0.044715))
    return products.multiply(builder, node, x, curve(Sigmoid(), builder, node, cubic, np.sqrt(8 / np.pi)))


def erf(builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    return add(node, curve(NormalCdf(), builder, node, x, np.sqrt(2), 2.0), np.array(-1.0))


def mish(builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    gate = curve(Tanh(), builder, node, curve(Softplus(), builder, node, x))
    return products.multiply(builder, node, x, gate)


def hard_swish(builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    return products.multiply(builder, node, x, maxima.hard_sigmoid(builder, node, x, alpha=1 / 6))


def cosine(builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    return curve(Sine(), builder, node, add(node, x, np.array(np.pi / 2)))


def hyperbolic(sign: int, builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    """`(exp(x) + sign * exp(-x)) / 2`."""
    return add(node, curve(Exp(), builder, node, x, 1.0, 0.5), curve(Exp(), builder, node, x, -1.0, sign / 2))


def logarithm(builder: Builder, node: GraphNode, x: Tensor) -> Tensor:
    """Of a sigmoid it is concave, and of a sum of exponentials convex, which only those forms can prove."""
    rows = x.rows
    if rows.is_plain and (sigmoids := builder.terms(rows, Sigmoid)):
        return curve(Softplus(), builder, node, Tensor(sigmoids.pre_activation, x.shape), -1.0, -1.0)
    counts, has_constant = np.diff(rows.weight.indptr), rows.bias.any()
    is_sum = (rows.weight.data > 0).all() and (rows.bias > 0).all() == has_constant and not np.ptp(counts)
    exponentials = builder.terms(rows, Exp) if is_sum else None
    if not exponentials:
        return curve(Log(), builder, node, x)
    exponents = exponentials.pre_activation.shifted(np.log(rows.weight.data))
    table = np.arange(len(exponents)).reshape(len(rows), -1)
    if has_constant:
        table = np.column_stack([table, len(exponents) + np.arange(len(rows))])
        exponents = Affine.stack([exponents, Affine.constant(np.log(rows.bias))])
    return with_units(builder, node, x, partial(builder.log_sum_exp, exponents, table), x.shape)


def reduce_log_sum(builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return logarithm(builder, node, x.combine(reduced(node, x, *operands, **attributes), 1.0))


def reduce_log_sum_exp(
    builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any
) -> Tensor:
    positions = reduced(node, x, *operands, **attributes)
    make = partial(builder.log_sum_exp, x.rows, positions.reshape(-1, positions.shape[-1]))
    return with_units(builder, node, x, make, positions.shape[:-1])


def where(builder: Builder, node: GraphNode, condition: Condition, a: Any, b: Any) -> Tensor:
    """A selection that is a softplus or an ELU written out, or else one that is a maximum or a minimum."""
    sign, a, b = broadcast(condition.sign, a, b)
    for test, linear, bent in ((sign.rows, a, b), (-sign.rows, b, a)):
        if _is_guarded_softplus(builder, test, linear.rows, bent.rows):
            return bent
        if alpha := _elu_alpha(builder, test, linear.rows, bent.rows):
            return elu(builder, node, linear, alpha=alpha)
        if (found := _rescaled_elu(builder, test, linear.rows, bent.rows)) is not None:
            return elu(builder, node, replace(linear, rows=found[0]), alpha=found[1])
    return maxima.where(builder, node, condition, a, b)


def _is_guarded_softplus(builder: Builder, test: Affine, linear: Affine, bent: Affine) -> bool:
    """Whether `bent = c * softplus(a)` gives way to `linear = c * a` only where `a` is large."""
    units = builder.terms(bent, Softplus) if bent.has_single_terms else None
    if not units:
        return False
    a = units.pre_activation
    factor, steepness = (linear.shifted(-bent.bias)).multiple_of(a), test.linear.multiple_of(a.linear)
    if factor is None or steepness is None or not (steepness > 0).all():
        return False
    threshold = a.bias - test.bias / steepness
    return bool(np.allclose(factor, bent.weight.data, 1e-6, 0) and (threshold >= NEGLIGIBLE).all())


def _rescaled_elu(
    builder: Builder, test: Affine, above: Affine, below: Affine
) -> tuple[Affine, float] | None:
    """The a and the alpha, if the choice is of `elu(a)` for a positive a and else `alpha * elu(a)`."""
    units = builder.terms(above, Elu) if above.is_plain else None
    if not units or cast(Elu, units.operation).alpha != 1:
        return None
    alpha, steepness = below.multiple_of(above), test.multiple_of(units.pre_activation)
    if alpha is None or steepness is None or np.ptp(alpha) or (steepness <= 0).any():
        return None
    return units.pre_activation, float(alpha[0])


def _elu_alpha(builder: Builder, test: Affine, linear: Affine, bent: Affine) -> float:
    """The alpha for which `bent = alpha * (exp(linear) - 1)` is taken where `linear` is negative, or 0."""
    units = builder.terms(bent, Exp) if bent.has_single_terms else None
    if not units:
        return 0.0
    alpha, same, steepness = (
        bent.weight.data[0],
        units.pre_activation.multiple_of(linear),
        test.multiple_of(linear),
    )
    if same is None or steepness is None or (same != 1).any() or (steepness <= 0).any():
        return 0.0
    return max(alpha, 0.0) if (bent.weight.data == alpha).all() and (bent.bias == -alpha).all() else 0.0
