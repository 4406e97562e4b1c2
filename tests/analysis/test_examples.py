import matplotlib
import numpy as np
import pytest

import pyomo_icnn as icnn
from examples import compression, digits
from tests.networks import mlp

matplotlib.use("agg")


def test_digits(tmp_path):
    ((attack, edit),) = digits.main(tmp_path / "digits.png", count=1)
    assert attack.status == edit.status == "optimal"
    assert 0 < attack.radius < edit.radius and (tmp_path / "digits.png").stat().st_size > 1000


def test_compression():
    trained, compressed, pruned = compression.compare((12, 12), timelimit=1)
    assert trained[1] > compressed[1] >= pruned[1]
    assert float(trained[3]) == pytest.approx(float(compressed[3]), abs=2e-4) and float(pruned[2]) <= 0.1


def test_drawn_regions_fill_the_box():
    regions = icnn.analysis.linear_regions(mlp(0, 2, 6, 6, 1), -1, 1)
    corners = [path.vertices.T for path in icnn.plot.linear_regions(regions).collections[0].get_paths()]
    assert len(corners) == regions.count
    assert sum(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in corners) == pytest.approx(4)
