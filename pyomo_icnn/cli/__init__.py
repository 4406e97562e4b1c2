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
    """Trained networks and trees as Pyomo blocks."""


@main.command()
def demo() -> None:
    """Prove a plan for 200 products optimal, and plan with a learned set in an LP."""
    from ..demo import run

    if not run():
        raise SystemExit(1)
