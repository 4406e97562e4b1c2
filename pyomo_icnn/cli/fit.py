"""`pyomo-icnn fit`: learn a feasible set from a table."""

from pathlib import Path
from typing import Any

import click

from ..errors import Error
from .table import Table


@click.command()
@click.argument("samples", type=click.Path(path_type=Path))
@click.option(
    "--label", required=True, metavar="COLUMN", help="The column that says which rows are feasible."
)
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The ONNX file to write."
)
@click.option("--feasible", metavar="VALUE", help="The label that means feasible.  [default: 1, true or yes]")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column that is not an input. Repeatable.")
@click.option(
    "--context", multiple=True, metavar="COLUMN", help="A column that the set depends on. Repeatable."
)
@click.option("--violation", multiple=True, metavar="COLUMN", help="A signed violation. Repeatable.")
@click.option("--objective", metavar="COLUMN", help="A cost: the set is most exact where it is low.")
@click.option("--parts", default=1, show_default=True, help="Fit a union of this many convex sets.")
@click.option("--steps", type=int, help="Training steps.  [default: by the number of rows]")
@click.option(
    "--decimal", type=click.Choice([".", ","]), default=".", show_default=True, help="The decimal mark."
)
@click.option("--encoding", default="utf-8-sig", help="The file's text encoding.  [default: UTF-8]")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def fit(
    samples: Path,
    label: str,
    out: Path,
    feasible: str | None,
    ignore: tuple[str, ...],
    context: tuple[str, ...],
    violation: tuple[str, ...],
    objective: str | None,
    parts: int,
    steps: int | None,
    decimal: str,
    encoding: str,
    seed: int,
) -> None:
    """Learn a convex feasible set from the rows of a CSV file.

    Every column that no option names is an input.
    """
    table = Table.read(samples, label, encoding, decimal)
    if out.exists() and out.samefile(samples):
        raise Error(f"--out would overwrite the samples in '{samples}'. Choose another path.")
    if not out.absolute().parent.is_dir():
        raise Error(f"Cannot write '{out}': the folder does not exist. Choose another path.")
    given = {"context": context, "violation": violation, "objective": (objective,) if objective else ()}
    roles = {role: list(map(table.name, names)) for role, names in given.items() if names}
    taken = {table.name(name) for name in (label, *ignore)}.union(*roles.values())
    inputs = [name for name in table.columns if name not in taken]
    if not inputs or not table.lines:
        raise Error(
            f"'{samples}' has {len(table.lines)} rows and {len(inputs)} input columns. Give some of both."
        )
    X, flags = table.numbers(inputs), table.flags(table.name(label), feasible)
    extras: dict[str, Any] = {role: table.numbers(names) for role, names in roles.items()}
    if context:  # by column, so that the file keeps the names
        extras["context"] = dict(zip(roles["context"], extras["context"].T, strict=True))

    from ..learn import fit_set  # torch takes seconds to import

    learned = fit_set(X, flags, names=inputs, parts=parts, steps=steps, seed=seed, **extras)
    learned.save(out)
    click.echo(learned)
    click.echo(f"Inputs       {', '.join(inputs)}")
    if context:
        click.echo(f"Context      {', '.join(roles['context'])}")
    click.echo(f"Saved to {out}")
