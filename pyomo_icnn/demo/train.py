"""Train the demo's network: python -m pyomo_icnn.demo.train"""

from pathlib import Path

import numpy as np

from ..learn import fit_set
from . import MOST, NETWORK, OUTPUTS, overload


def main(path: Path = NETWORK, rows: int = 100_000) -> None:
    """Label so many uniform `rows` by the true constraint, fit a set, and save it to `path`."""
    X = np.random.default_rng(0).uniform(0, MOST, (rows, 2))
    learned = fit_set(X, overload(X) <= 0, names=OUTPUTS, lower=0, upper=MOST, hidden=(24, 8))
    learned.save(path)
    print(learned)


if __name__ == "__main__":
    main()
