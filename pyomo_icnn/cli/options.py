"""Options that hold lists of values."""

import click
import numpy as np

from ..network import Array

ContextValues = Array | dict[str, Array] | None


def number_list(ctx: click.Context, option: click.Parameter, text: str | None) -> Array | None:
    """Parse numbers that commas or spaces separate."""
    if text is None:
        return None
    if (values := _values(text)).dtype != float:
        raise click.BadParameter("give numbers separated by commas")
    return values


def context_values(ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> ContextValues:
    """Parse one list of numbers alone, or any number of `name=values`."""
    if len(texts) == 1 and "=" not in texts[0]:
        return number_list(ctx, option, texts[0])
    named = dict(text.rsplit("=", 1) for text in texts if "=" in text)
    if len(named) < len(texts):
        raise click.BadParameter("give each as NAME=VALUES, and each name once")
    return {name: _values(text) for name, text in named.items()} or None


def _values(text: str) -> Array:
    """Numbers, or else categories."""
    try:
        return np.array(text.replace(",", " ").split(), dtype=float).squeeze()
    except ValueError:
        return np.array(text.split(","))


context_option = click.option(
    "--context",
    multiple=True,
    callback=context_values,
    metavar="[NAME=]VALUES",
    help="The context of a partially convex network, or an input to fix. Repeatable.",
)
