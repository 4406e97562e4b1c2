"""Generated cases of each family of whole models. Their networks are trained on first use."""

from tests.suite import Case

from . import chains, copies, ensembles
from .flowsheets import limited, priced, recycle, sites
from .hosts import host
from .networks import regressor, wells
from .schedules import heat, learned_set, losses, plants, storage

# The library, trees, depth, inputs, and whether the prediction is in a row and not in the objective.
ENSEMBLES = [
    ("XGBoost", 100, 4, 5, False),
    ("LightGBM", 100, 5, 10, True),
    ("Boosting", 200, 4, 15, False),
    ("Forest", 100, 8, 8, False),
    ("XGBoost", 300, 6, 12, True),
    ("LightGBM", 500, 8, 20, False),
]


def set_cases():
    small, large = learned_set(heat, 5, (48, 48)), learned_set(losses, 9, (64, 64))
    return {
        "plants-5": Case.of("sets", plants, small, 5, seed=20),
        "plants-9": Case.of("sets", plants, large, 9, seed=21),
        "plants-quadratic-5": Case.of("sets", plants, small, 5, seed=22, quadratic=0.5),
        "storage-quadratic-168": Case.of("sets", storage, large, 9, periods=168, seed=23, quadratic=0.5),
    }


def wide_cases():
    cases = {}
    shapes = (14, (32, 16), "box"), (20, (28, 28), "rows"), (40, (16, 16, 16), "limit")
    for seed, (n, hidden, kind) in enumerate(shapes, 40):
        path = regressor(n, hidden, seed, wells)
        cases[f"{kind}-{n}"] = Case.of("wide", host(path, kind, seed).around, path)
    return cases


def smooth_cases():
    return {
        "tanh-limited-3": Case.of("smooth", limited, 3, (40, 40), "tanh"),
        "logistic-limited-5": Case.of("smooth", limited, 5, (32, 16), "logistic"),
        "tanh-limited-7": Case.of("smooth", limited, 7, (30,), "tanh"),
        "tanh-sites-120": Case.of("smooth", sites, 120, (24, 16), "tanh"),
        "recycle": Case.of("nonlinear", recycle),
        "tanh-priced-5": Case.of("nonlinear", priced, 5, (24, 24), "tanh"),
        "relu-priced-4": Case.of("nonlinear", priced, 4, (32, 32), "relu"),
        "relu-sites-80": Case.of("nonlinear", sites, 80, (24, 24), "relu", squared=0.3),
    }


def tree_cases():
    return {
        f"{each[0].lower()}-{each[1]}x{each[2]}": ensembles.generated(seed, *each)
        for seed, each in enumerate(ENSEMBLES)
    }


def tiny_cases():
    """Quick ones, which between them load all that the contenders need."""
    path = regressor(12, (12, 12), 0)
    return [
        Case.of("wide", host(path, "rows", 0).around, path),
        Case.of("nonlinear", priced, 1, (3,), "tanh"),
        ensembles.generated(0, *ENSEMBLES[0]),
    ]


def generated():
    """Each case, by its name."""
    cases = {name: Case("copies", build) for name, build in copies.CASES.items()}
    cases |= {name: Case("chains", build) for name, build in chains.CASES.items()}
    return cases | set_cases() | wide_cases() | smooth_cases() | tree_cases()
