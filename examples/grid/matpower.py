"""Reading a MATPOWER file. It is a MATLAB program, so whatever is not plain data is refused."""

import re

import numpy as np
from scipy.io import loadmat

import pyomo_icnn as icnn

TEXT = r"'[^'\n]*'|\"[^\"\n]*\""
BLOCK_COMMENT = re.compile(r"^[ \t]*%\{[ \t]*$.*?^[ \t]*%\}[ \t]*$", re.MULTILINE | re.DOTALL)
TEXT_OR_COMMENT = re.compile(rf"({TEXT})|%.*")
HEADER = re.compile(r"\s*function\s+mpc\s*=\s*[\w.-]+(\s*\(\s*\))?[\s;]*")
ASSIGNMENT = re.compile(
    rf"mpc\.([\w.]+)\s*=\s*(\[[^\]]*\]|\{{(?:{TEXT}|[^}}'\"])*\}}|{TEXT}|[\w.+-]+)[ \t]*(?:[;,\n][\s;]*|\Z)"
)
ENDING = re.compile(r"((return|end)\b[\s;]*)*\Z")


def read_fields(path):
    """The fields of the case in a .m or .mat file: matrices, or text for all else."""
    if path.suffix == ".mat":
        return _binary_fields(path)
    source = BLOCK_COMMENT.sub(
        lambda found: "\n" * found[0].count("\n"), path.read_text("utf-8-sig", "replace")
    )
    code = TEXT_OR_COMMENT.sub(lambda found: found[1] or "", source)
    if not (statement := HEADER.match(code)):
        raise icnn.Error(f"'{path}' is not a MATPOWER case of version 2, which begins 'function mpc = ...'.")
    fields = {}
    way_out = f"Run savecase('plain.m', loadcase('{path.name}')) in MATPOWER, and give that file."
    while not ENDING.match(code, start := statement.end()):
        statement, line = ASSIGNMENT.match(code, start), code.count("\n", 0, start) + 1
        if not statement:
            quoted = code[start:].splitlines()[0].strip()
            raise icnn.Error(f"Line {line} of '{path}' is a statement, not data: `{quoted}`. {way_out}")
        name, value = statement.groups()
        try:
            fields[name] = value.strip("'\"") if value[0] in "'\"{" else _matrix(value)
        except ValueError as error:
            raise icnn.Error(
                f"mpc.{name}, from line {line} of '{path}', is not plain numbers: {error}. {way_out}"
            ) from None
    return fields


def _matrix(literal):
    continued = re.sub(r"\.\.\..*\n", " ", literal.strip("[]").replace(",", " "))
    rows = [row.split() for row in re.split("[;\n]", continued) if row.strip()]
    if len({len(row) for row in rows}) > 1:
        raise ValueError("its rows differ in length")
    return np.array(rows, dtype=float)


def _binary_fields(path):
    try:
        fields = loadmat(path, simplify_cells=True)["mpc"].items()
    except Exception as error:  # the reader has no error type of its own
        raise icnn.Error(f"'{path}' is not a MATPOWER case: {error!r}") from error
    return {
        name: np.atleast_2d(value).astype(float) if np.asarray(value).dtype.kind in "fiu" else str(value)
        for name, value in fields
    }
