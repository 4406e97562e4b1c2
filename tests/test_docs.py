"""Every Python block of the manual runs, page by page."""

import re
import shutil
from pathlib import Path

import onnx
import pytest

from tests.networks import chain, mlp

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DIAMOND = chain(([[1, 0], [-1, 0], [0, 1], [0, -1]], [0] * 4), ([[1, 1, 1, 1]], [-3]))
FILES = {"safe.onnx": DIAMOND, "loss.onnx": mlp(0, 2, 8, 1, convex=True), "heat.onnx": mlp(1, 2, 8, 8, 1)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    if 'SolverFactory("ipopt")' in text and not shutil.which("ipopt"):
        pytest.skip("needs Ipopt")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for name, model in FILES.items():
        onnx.save(model, name)
    namespace = {}
    for code in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(code, page.name, "exec"), namespace)
