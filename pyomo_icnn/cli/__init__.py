"""The `pyomo-icnn` command."""

from typing import Any

import click

from ..errors import Error
from .fit import fit
from .inspect import inspect
from .verify import verify


class BadInput(click.ClickException):
    exit_code = 2  # as for a usage error; 1 is an answer


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise BadInput(str(error)) from error
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=Commands, commands=[fit, inspect, verify])
@click.version_option(package_name="pyomo_icnn")
def main() -> None:
    """ReLU networks from ONNX as Pyomo blocks."""


@main.command()
def demo() -> None:
    """Plan with a learned set in an LP, and check the plan."""
    from ..demo import run

    if not run():
        raise SystemExit(1)
