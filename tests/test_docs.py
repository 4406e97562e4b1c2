"""Every Python block of the manual runs, page by page, and the package keeps to its layers."""

import ast
import re
import runpy
import shutil
from pathlib import Path

import onnx
import pytest

from tests.networks import chain, mlp

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DIAMOND = chain(([[1, 0], [-1, 0], [0, 1], [0, -1]], [0] * 4), ([[1, 1, 1, 1]], [-3]))
FILES = {"safe.onnx": DIAMOND, "loss.onnx": mlp(0, 2, 8, 1, convex=True), "heat.onnx": mlp(1, 2, 8, 8, 1)}
LAYERS = [
    {"errors", "progress"},
    {"arguments", "files"},
    {"deadline"},
    {"network"},
    {"onnx_io"},
    {"formulation"},
    {"blocks", "quick_import"},
    {"solver"},
    {"learn"},
    {"analysis"},
    {"robust"},
    {"cli", "demo", "plot"},
]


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


def test_the_api_reference_is_up_to_date():
    assert runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]() == (
        ROOT / "docs" / "api.md"
    ).read_text("utf-8")


def test_imports_point_down():
    rank = {name: level for level, names in enumerate(LAYERS) for name in names}
    for path in (ROOT / "pyomo_icnn").rglob("*.py"):
        parts = path.relative_to(ROOT / "pyomo_icnn").with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if parts[0] in rank else ():
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    assert rank.get(name.split(".")[0], rank["solver"]) <= rank[parts[0]], (
                        f"{path} imports {name}"
                    )
            elif isinstance(node, ast.Import | ast.ImportFrom) and "pyomo" in ast.unparse(node):
                assert rank[parts[0]] >= rank["blocks"], f"{path} imports Pyomo"
