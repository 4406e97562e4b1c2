"""`pyomo-icnn verify`: can a network's outputs meet some conditions on a box?"""

import json
from pathlib import Path

import click

from .. import analysis
from ..errors import Error
from ..onnx_io import load
from .options import ContextValues, context_option

EXIT_STATUS = {"safe": 0, "unsafe": 1, "unknown": 3}
KEYS = ("lower", "upper", "A", "b")


@click.command()
@click.argument("file")
@click.argument("conditions", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--timelimit", type=click.FloatRange(min=0), metavar="SECONDS")
@click.option("--logits", is_flag=True, help="A refers to the logits before a Sigmoid or Softmax head.")
@context_option
def verify(
    file: str, conditions: Path, timelimit: float | None, logits: bool, context: ContextValues
) -> None:
    """Is there an x with lower <= x <= upper and A f(x) <= b?

    CONDITIONS is a JSON file with the keys lower, upper, A and b. The exit status is 0 for safe
    (there is none), 1 for unsafe, 2 for bad input and 3 for unknown.
    """
    try:
        given = {key.lower(): entry for key, entry in json.loads(conditions.read_bytes()).items()}
    except (ValueError, AttributeError, RecursionError) as error:
        raise Error(f"'{conditions}' is not a JSON object with the keys {', '.join(KEYS)}: {error}") from None
    if missing := [key for key in KEYS if key.lower() not in given]:
        raise Error(f"'{conditions}' lacks {', '.join(missing)}.")
    lower, upper, A, b = (given[key.lower()] for key in KEYS)
    verdict = analysis.verify(load(file, context=context), lower, upper, A, b, timelimit, logits=logits)
    click.echo(verdict)
    if verdict.counterexample is not None:
        click.echo(json.dumps({"counterexample": verdict.counterexample.tolist()}))
    raise SystemExit(EXIT_STATUS[verdict.status])
