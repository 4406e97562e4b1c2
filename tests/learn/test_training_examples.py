import subprocess
import sys

import matplotlib
import numpy as np
import pyomo.environ as pyo
import pytest

from examples import control, paper_figures
from pyomo_icnn.demo import plant as demo
from pyomo_icnn.demo import train


def test_the_papers_figures(tmp_path):
    matplotlib.use("Agg")
    errors = paper_figures.main(tmp_path, samples=1000, epochs=50)
    assert errors["fit_set", "disc"] < 0.03 < errors["fit_set", "star"]
    assert len(list(tmp_path.glob("paper-*.png"))) == 3


def test_control_by_one_lp_is_comfortable_and_near_the_true_optimum():
    thermostat, learned, true = control.main(rows=2000).values()
    indoor = control.temperatures(learned)
    assert indoor.min() >= 20 - 1e-6 and indoor.max() <= 25 + 1e-6
    assert control.bill(true) <= control.bill(learned) < 1.02 * control.bill(true) < control.bill(thermostat)


def best_profit():
    """By dynamic programming on a grid, with the true constraint."""
    power, heat = np.meshgrid(np.arange(0, 120.1, 0.25), np.arange(0, 100.1, 0.1), indexing="ij")
    allowed = demo.overload(np.column_stack([power.ravel(), heat.ravel()])).reshape(power.shape) <= 0
    reachable, best = abs(power[:, :1] - power[:, 0]) <= demo.RAMP, np.zeros(len(power))
    for a, b in demo.PRICES - demo.FUEL:
        gain = np.where(allowed, 4 * (a * power + b * heat), -np.inf).max(axis=1)
        best = gain + np.where(reachable, best, -np.inf).max(axis=1)
    return best.max()


@pytest.mark.parametrize("retrained", [False, True])
def test_the_demos_plan_is_feasible_and_near_the_best(retrained, tmp_path, monkeypatch):
    if retrained:
        train.train_limits(tmp_path / "plant.onnx", rows=10_000)
        monkeypatch.setattr(demo, "NETWORK", tmp_path / "plant.onnx")
    m = demo.build()
    plan, _ = demo.solve(m)
    assert (demo.overload(plan) <= 0).all()
    assert pyo.value(m.profit) == pytest.approx(best_profit(), rel=0.03)


def test_the_demo_runs_without_torch():
    script = "import sys, pyomo_icnn.demo as demo; sys.exit(not demo.run() or 'torch' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "hold in 6 of 6 periods" in result.stdout
