import json
import subprocess
import sys

import onnx
import pytest
from click.testing import CliRunner

from pyomo_icnn.cli import main
from tests.networks import PHI, PICNN, mlp
from tests.onnx_io.test_types import CATEGORIES


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def phi(tmp_path):
    onnx.save(PHI, tmp_path / "phi.onnx")
    return tmp_path / "phi.onnx"


def test_inspect(phi):
    text = run("inspect", phi).output
    assert "'x' [1, 2]" in text and "convex" in text
    assert 'relation="==")\n  MIP' in text and 'relation=">=")\n  LP' in text
    assert "MIP" not in run("inspect", phi, "--lower", "0,0.5", "--upper", 1).output


def test_inspect_other_kinds(tmp_path):
    onnx.save(PICNN, tmp_path / "picnn.onnx")
    onnx.save(mlp(0, 2, 4, 3, head="Softmax"), tmp_path / "classes.onnx")
    assert "convex" in run("inspect", tmp_path / "picnn.onnx", "--context", "u=0.5").output
    assert "Softmax" in run("inspect", tmp_path / "classes.onnx").output


def test_several_inputs_as_context(tmp_path):
    onnx.save(CATEGORIES, path := tmp_path / "net.onnx")
    assert "affine" in run("inspect", path, "--context", "region=north", "--context", "size=2").output
    for second in ("region=south", "2"):
        assert (
            "each name once" in run("inspect", path, "--context", "region=north", "--context", second).output
        )


def test_bad_input_is_a_message(phi):
    for result, cause in [
        (run("inspect", "none.onnx"), "none.onnx"),
        (run("inspect", phi, "--lower", "1,2,3"), "needs 2"),
    ]:
        assert result.exit_code == 2 and cause in result.output and "Traceback" not in result.output


@pytest.mark.parametrize(
    ("text", "status", "word"),
    [
        (json.dumps({"lower": -1, "upper": [1, 1], "A": [[-1]], "b": [-19]}), 0, "safe"),
        ("\ufeff" + json.dumps({"Lower": -1, "Upper": 1, "a": [-1], "B": -18}), 1, "counterexample"),
        (json.dumps({"lower": -1, "upper": 1}), 2, "lacks A, b"),
        ("[1, 2", 2, "not a JSON object"),
    ],
)
def test_verify(phi, text, status, word):
    phi.with_name("ask.json").write_text(text, "utf-8")
    result = run("verify", phi, phi.with_name("ask.json"))
    assert result.exit_code == status and word in result.output


def test_demo():
    result = run("demo")
    assert result.exit_code == 0 and "hold in 6 of 6" in result.output and "of 200 of 200" in result.output


def test_importing_leaves_the_slow_libraries_for_later():
    code = (
        "slow = {'numba', 'onnx', 'pyscipopt', 'torch'};"
        "import sys, pyomo.environ, pyomo_icnn; print(slow & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["set()"]
