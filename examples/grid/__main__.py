"""python -m examples.grid CASE.m --json OUT"""

import json
from pathlib import Path

import click

import pyomo_icnn as icnn

from .case import Grid, read_case
from .dispatch import dispatch
from .reference import TOLERANCE, ac_optimum, check, dc_optimum


@click.command()
@click.argument("source", metavar="CASE")
@click.option("--json", "out", type=click.Path(dir_okay=False, path_type=Path), help="Write pg and vg here.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--jobs", type=int, default=1, show_default=True, help="Processes that run power flows.")
def main(source, out, seed, jobs):
    """Find an AC-feasible dispatch by LPs. CASE is a MATPOWER file, or a PGLib name such as case14_ieee."""
    if out and not out.parent.is_dir():
        raise click.ClickException(f"There is no folder '{out.parent}'. Create it, or choose another --json.")
    if out and out.resolve() == Path(source).resolve():
        raise click.ClickException("--json would overwrite the case. Choose another file.")
    try:
        case = read_case(source)
        settings, replacement = dispatch(Grid(case), seed, jobs)
    except icnn.Error as error:
        raise click.ClickException(str(error)) from error
    cost, violation = check(case, **settings)
    if violation > TOLERANCE:
        raise click.ClickException(f"PYPOWER finds a violation of {violation:.2g} p.u. Nothing was written.")
    if out:
        out.write_text(json.dumps(settings) + "\n")
    print(
        f"Learned  {cost:12.2f} $/h, AC-feasible by PYPOWER, after {len(replacement.labeller):,} power flows"
    )
    optimum, (dc_cost, dc_powers) = ac_optimum(case), dc_optimum(case)
    print(f"AC-OPF   {optimum:12.2f} $/h: the gap is {cost / optimum - 1:.3%}")
    violation = check(case, dc_powers, settings["vg"])[1]
    print(f"DC-OPF   {dc_cost:12.2f} $/h, with an AC violation of {violation:.2g} p.u.")


if __name__ == "__main__":
    main()
