"""The "icnn" solver beside its peers, on one general network: `python -m benchmarks.solver [part]`."""

from tests.corpus import published
from tests.suite import Case

from . import peers
from .contenders import on_our_block, warm_up
from .hosts import KINDS, host
from .networks import name, regressor, wells
from .racing import compare, race
from .report import run_parts

LIMIT = 30
FEW = [(2, (32, 32)), (2, (32, 32, 32)), (3, (48, 48, 48)), (4, (20,) * 5), (5, (24, 24, 24)), (5, (64, 64))]
MANY = [(8, (32, 32)), (10, (40, 40)), (12, (24, 24, 12)), (16, (30, 30)), (25, (20, 20, 10)), (30, (24, 24))]
OUTSIDE = "reach_vdp", "rl_cartpole", "sklearn_mlp_scaler"
PEERS = {"SCIP SOS1": peers.pyscipopt_ml, "SCIP big-M": peers.pyscipopt_ml_big_m, "OMLT": peers.omlt}


def _case(path, seed, *box):
    return Case.of("wide", host(path, KINDS[seed % 3], seed, *box).around, path)


def _generated(shapes):
    return {
        f"{name(n, hidden)}, {KINDS[seed % 3]}": _case(regressor(n, hidden, seed, wells), seed)
        for seed, (n, hidden) in enumerate(shapes)
    }


def _compare(part, cases):
    for peer in PEERS.values():  # so that none is timed while it imports
        race(peer, _case(regressor(2, (4,), 0), 0), limit=LIMIT)
    compare(f"solver-{part}", "benchmarks.md", cases, on_our_block("icnn"), lambda _: PEERS, LIMIT)


def few():
    cases = _generated(FEW)
    for seed, entry in enumerate(entry for entry in published() if entry.name in OUTSIDE):
        cases[f"{entry.name}, {KINDS[seed % 3]}"] = _case(entry.path, seed, entry.lower, entry.upper)
    _compare("few", cases)


def many():
    _compare("many", _generated([shape for shape in MANY for _ in range(2)]))


if __name__ == "__main__":
    run_parts(few, many, before=warm_up)
