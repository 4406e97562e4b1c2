"""Smooth networks in nonlinear hosts, beside MAiNGO and SCIP: `python -m benchmarks.smooth`."""

from tests.suite import Case

from .contenders import on_our_block
from .flowsheets import priced, recycle
from .maingo import maingo
from .networks import name
from .racing import compare, race

LIMIT = 10
NETWORKS = [(2, (30, 30, 30), "tanh"), (4, (24, 24), "logistic"), (4, (60,), "tanh"), (6, (20, 20), "tanh")]
OURS, PEERS = on_our_block("icnn"), {"MAiNGO": maingo, "SCIP": on_our_block("scip_direct")}


def main():
    cases = {f"{name(*each[:2])}, {each[2]}": Case.of("nonlinear", priced, *each) for each in NETWORKS}
    cases["examples/flowsheet.py"] = Case.of("nonlinear", recycle)
    for case in cases.values():
        case.build()  # trains its network
    for contender in (OURS, *PEERS.values()):  # so that none is timed while it imports
        race(contender, Case.of("nonlinear", priced, 1, (3,), "tanh"), limit=5)
    compare("smooth", "nonlinear.md", cases, OURS, lambda _: PEERS, LIMIT)


if __name__ == "__main__":
    main()
