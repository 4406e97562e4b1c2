"""The "icnn" solver beside its peers, on one general network: `python -m benchmarks.solver [part]`."""

from pyomo_icnn.onnx_io.write import save
from tests.corpus import published

from .contenders import assert_agreement, block, omlt, race, scip, warm_up
from .hosts import KINDS, host
from .networks import FOLDER, chain_layers, name, plain, regressor, wells
from .report import geometric_mean, run_parts, write_table

LIMIT = 30
FEW = [(2, (32, 32)), (2, (32, 32, 32)), (3, (48, 48, 48)), (4, (20,) * 5), (5, (24, 24, 24)), (5, (64, 64))]
MANY = [(8, (32, 32)), (10, (40, 40)), (12, (24, 24, 12)), (16, (30, 30)), (25, (20, 20, 10)), (30, (24, 24))]
OUTSIDE = {"few": ("reach_vdp", "rl_cartpole", "sklearn_mlp_scaler"), "many": ()}
PEERS = {"SCIP SOS1": scip("sos"), "SCIP big-M": scip("bigm"), "OMLT": omlt}


def compare(part, cases):
    """Once a peer has finished, the others get only its time. Plain HiGHS gets only twice ours."""
    rows, ratios = [], []
    for label, path, problem in cases:
        own = race(block("icnn"), path, problem, limit=LIMIT)
        outcomes, limit = {}, LIMIT
        for peer, contender in PEERS.items():
            outcomes[peer] = race(contender, path, problem, limit=limit)
            limit = min(limit, outcomes[peer].seconds)
        highs = race(block("highs"), path, problem, limit=min(LIMIT, 2 * own.seconds))
        assert_agreement([own, highs, *outcomes.values()])
        peer, best = min(outcomes.items(), key=lambda entry: entry[1].rank)
        ratios.append(best.seconds / own.seconds)
        against_highs = f"{highs.seconds:.3g}" if highs.finished else f"over {highs.seconds:.2g}"
        rows.append([label, own, f"{best}, {peer}", f"{ratios[-1]:.1f}×", against_highs])
        print(*rows[-1], flush=True)
    mean = ["Geometric mean", "", "", f"**{geometric_mean(ratios):.1f}×**", ""]
    write_table(
        f"solver-{part}", ["Case", '"icnn"', "Fastest peer", "Ratio", 'Our block, "highs"'], [*rows, mean]
    )


def general(part, shapes, repeats):
    cases = []
    for seed, (n, hidden) in enumerate(shape for shape in shapes for _ in range(repeats)):
        path, kind = regressor(n, hidden, seed, wells), KINDS[seed % 3]
        cases.append((f"{name(n, hidden)}, {kind}", path, host(path, kind, seed)))
    for seed, entry in enumerate(entry for entry in published() if entry.name in OUTSIDE[part]):
        path, kind = FOLDER / entry.path.name, KINDS[seed % 3]
        save(plain(chain_layers(entry.path)), path)  # in a form that OMLT reads
        cases.append((f"{entry.name}, {kind}", path, host(path, kind, seed, entry.lower, entry.upper)))
    compare(part, cases)


def few():
    general("few", FEW, 1)


def many():
    general("many", MANY, 2)


if __name__ == "__main__":
    run_parts(few, many, before=warm_up)
