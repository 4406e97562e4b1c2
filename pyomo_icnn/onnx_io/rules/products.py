"""Products of tensors that both depend on the inputs, and powers."""

from functools import partial, reduce
from typing import Any

import numpy as np

from ...errors import Error
from ...network import Affine, Builder, Node
from ...network.operations import Exp, Gelu, Log, NormalCdf, Sigmoid, Silu
from ..node import GraphNode
from ..tensors import Operand, Tensor, broadcast
from . import arithmetic
from .maxima import with_units
from .spatial import reduced

GATED = ((Sigmoid, Silu()), (NormalCdf, Gelu()))  # a gate, and `a * gate(a)` as one operation


def is_product(node: GraphNode, operands: list[Any]) -> bool:
    """Whether an operator that is usually affine is not so here."""
    varies = [isinstance(operand, Tensor) for operand in operands[:2]]
    return varies[1] if node.kind == "Div" else all(varies)


def multiply(builder: Builder, node: GraphNode, a: Operand, b: Operand) -> Tensor:
    a, b = broadcast(a, b)
    both = Tensor.joined(a.rows, a.shape, [a, b])
    return with_units(builder, node, both, partial(_product, builder, a.rows, b.rows), a.shape)


def _product(builder: Builder, first: Affine, second: Affine, node: Node) -> Affine:
    """Exporters write SiLU and GELU as `x * (c * gate(a) + d)`, with x a multiple of a."""
    for x, gate in ((first, second), (second, first)):
        for kind, gated in GATED if gate.has_single_terms else ():
            units = builder.terms(gate, kind)
            if units and (factor := x.multiple_of(units.pre_activation)) is not None:
                whole = builder.curve(gated, units.pre_activation, node)
                return whole.scaled(factor * gate.weight.data) + x.scaled(gate.bias)
    return builder.product(first, second, node)


def divide(builder: Builder, node: GraphNode, a: Operand, b: Tensor) -> Tensor:
    return multiply(builder, node, a, power(builder, node, b, np.array(-1)))


def power(builder: Builder, node: GraphNode, x: Operand, exponent: Any) -> Tensor:
    if isinstance(exponent, Tensor):
        return _exponential(builder, node, x, exponent)
    x = Tensor.of(x).broadcast(np.broadcast_shapes(x.shape, np.shape(exponent)))
    exponents = np.broadcast_to(exponent, x.shape).ravel().astype(float)

    def make(origin: Node) -> Affine:
        rows = ((exponents == each, each) for each in np.unique(exponents).tolist())
        parts = (builder.power(x.rows[at], each, origin).scattered(at) for at, each in rows)
        return reduce(Affine.__add__, parts)

    return x if (exponents == 1).all() else with_units(builder, node, x, make, x.shape)


def _exponential(builder: Builder, node: GraphNode, base: Operand, exponent: Tensor) -> Tensor:
    if isinstance(base, Tensor):
        logarithm: Operand = with_units(
            builder, node, base, partial(builder.curve, Log(), base.rows), base.shape
        )
    elif (base > 0).all():
        logarithm = np.log(base.astype(float))
    else:
        raise Error("its base is not positive, and its exponent depends on the inputs")
    x = multiply(builder, node, logarithm, exponent)
    return with_units(builder, node, x, partial(builder.curve, Exp(), x.rows), x.shape)


def matmul(builder: Builder, node: GraphNode, a: Tensor, b: Tensor) -> Tensor:
    left, right = arithmetic.paired(a.positions, b.positions)
    terms = multiply(builder, node, a.take(left), b.take(right))
    return terms.combine(terms.positions, 1.0)


def gemm(builder: Builder, node: GraphNode, *operands: Any, **attributes: Any) -> Tensor:
    return arithmetic.gemm(node, *operands, **attributes, times=partial(matmul, builder))


def reduce_prod(builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    positions = reduced(node, x, *operands, **attributes)
    return reduce(partial(multiply, builder, node), map(x.take, np.moveaxis(positions, -1, 0)))


def reduce_sum_square(
    builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any
) -> Tensor:
    return power(builder, node, x, 2).combine(reduced(node, x, *operands, **attributes), 1.0)


def reduce_l2(builder: Builder, node: GraphNode, x: Tensor, *operands: Any, **attributes: Any) -> Tensor:
    return power(builder, node, reduce_sum_square(builder, node, x, *operands, **attributes), 0.5)


def layer_norm(
    builder: Builder,
    node: GraphNode,
    x: Tensor,
    scale: Operand,
    bias: Operand | None = None,
    **attributes: Any,
) -> list[Tensor]:
    """`scale * (x - mean) * factor + bias`, then the mean, then the factor."""
    mean = _mean(x, attributes.get("axis", -1))
    centred = arithmetic.subtract(node, x, mean)
    factor = _inverse_size(builder, node, centred, **attributes)
    y = multiply(builder, node, multiply(builder, node, centred, factor), scale)
    return [y if bias is None else arithmetic.add(node, y, bias), mean, factor]


def rms_norm(builder: Builder, node: GraphNode, x: Tensor, scale: Operand, **attributes: Any) -> Tensor:
    factor = _inverse_size(builder, node, x, **attributes)
    return multiply(builder, node, multiply(builder, node, x, factor), scale)


def _inverse_size(
    builder: Builder,
    node: GraphNode,
    x: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    """`1 / sqrt(mean(x ** 2) + epsilon)`."""
    mean_square = _mean(power(builder, node, x, 2), axis)
    return power(builder, node, arithmetic.add(node, mean_square, np.array(epsilon)), -0.5)


def _mean(x: Tensor, axis: int) -> Tensor:
    """Over the axes from `axis` on, which are kept with a size of 1."""
    groups = x.positions.reshape(*x.shape[:axis], *[1] * len(x.shape[axis:]), -1)
    return x.combine(groups, 1 / groups.shape[-1])
