"""Verifying ACAS Xu, and what compression gains: `python -m benchmarks.verification [part]`."""

from examples import compression as example
from pyomo_icnn import analysis
from tests.corpus import acas_cases

from .report import median_timed, run_parts, write_table


def acas():
    rows = []
    for path, number, question, published in acas_cases():
        seconds, verdict = median_timed(analysis.verify, path, *question)
        assert verdict.status == published
        rows.append([path.stem, number, published, f"{seconds:.3f}"])
    if rows:
        write_table("acas", ["Network", "Property", "Verdict", "Seconds"], rows)
    else:
        print("Skipped: set PYOMO_ICNN_DATA to the folder that holds the ACAS Xu networks.")


def compression():
    write_table("compression", example.HEADER, example.compare())


if __name__ == "__main__":
    run_parts(acas, compression)
