"""`pyomo-icnn inspect`: what a file holds, and what embedding it would cost."""

from collections import Counter
from textwrap import indent

import click
import numpy as np

from ..analysis.query import box, brief
from ..arguments import Indicator
from ..errors import Error
from ..formulation import embed
from ..network import Array, Network, Sides, margin
from ..network.jumps import forests
from ..onnx_io import load
from .options import ContextValues, context_option, number_list

LISTED = 10  # the curvature of more outputs is counted, not listed


@click.command()
@click.argument("file")
@click.option(
    "--lower", callback=number_list, metavar="NUMBERS", help="One bound for all inputs, or one each."
)
@click.option("--upper", callback=number_list, metavar="NUMBERS", help="[default: the saved box, else ±1]")
@context_option
def inspect(
    file: str, lower: Array | float | None, upper: Array | float | None, context: ContextValues
) -> None:
    """Print a network's shapes and curvature, and the size of each formulation."""
    net = load(file, context=context)
    if net.metadata.lower is None:
        lower, upper = -1.0 if lower is None else lower, 1.0 if upper is None else upper
    low, high = box(net, lower, upper, any_category=True)
    is_indicator = [isinstance(name, Indicator) for name in net.metadata.input_names or ()]
    low[np.flatnonzero(is_indicator)], high[np.flatnonzero(is_indicator)] = 0.0, 1.0
    facts = {
        kind: ", ".join(f"{n!r} {list(s)}" for n, s in shapes.items()) for kind, shapes in net.shapes.items()
    }
    facts["units"] = f"{net.n_units} in {len(net.layers)} layers"
    if ensembles := [forest.ensemble for forest in forests(net)]:
        trees, leaves, thresholds = np.sum(
            [(e.n_trees, e.n_leaves, len(e.thresholds)) for e in ensembles], axis=0
        )
        facts["trees"] = f"{trees} trees with {leaves} leaves and {thresholds} thresholds"
    curvature = net.curvature()
    counted = (f"{count} {name}" for name, count in Counter(curvature).items())
    facts["curvature"] = ", ".join(curvature if len(curvature) <= LISTED else counted)
    if net.head:
        facts["head"] = f"{net.head.name} (the curvature is that of its logits)"
    if net.metadata.input_names:
        facts["names"] = ", ".join(map(repr, net.metadata.input_names))
    if net.metadata.output_names and net.n_outputs > 1:
        facts["labels"] = ", ".join(map(repr, net.metadata.output_names))
    if net.metadata.levels:
        facts["levels"] = ", ".join(f"{name!r} {level:.6g}" for name, level in net.metadata.levels.items())
    facts["box"] = f"{brief(low)} to {brief(high)}"
    for name, text in facts.items():
        click.echo(f"{name:<10} {text}")
    for relation in ("==", ">=", "<=") if net.head is None or net.head.is_rising else ("==",):
        _show(f'NetworkBlock(relation="{relation}")', net, relation, low, high)
    for feasible_class in range(2 if net.n_logits <= 2 else 1):
        try:
            g = margin(net, feasible_class)
        except Error:  # its outputs are not class scores
            return
        _show(f"FeasibleSetBlock(feasible_class={feasible_class})", g, ">=", low, high)


def _show(title: str, net: Network, relation: str, lower: Array, upper: Array) -> None:
    embedding = embed(net, Sides.of(relation, net.n_logits), lower, upper, tighten_seconds=0.5)
    click.echo(f"\n{title}\n{indent(str(embedding.summary(suggest=False)), '  ')}")
