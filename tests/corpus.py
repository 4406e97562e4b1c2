"""The optional folder of outside networks, named by PYOMO_ICNN_DATA."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

DATA = Path(os.environ["PYOMO_ICNN_DATA"]).resolve() if os.environ.get("PYOMO_ICNN_DATA") else None


@dataclass
class Entry:
    path: Path
    lower: np.ndarray
    upper: np.ndarray
    facts: dict

    @property
    def name(self):
        return self.path.stem


def _entries(folder):
    if DATA is None or not (DATA / folder).is_dir():
        return []
    manifest = json.loads((DATA / folder / "manifest.json").read_text())
    files = manifest["files"] if isinstance(manifest, dict) else manifest
    return [(DATA / folder / facts["file"], facts) for facts in files]


def published():
    for path, facts in _entries("onnx"):
        box = facts["input_box"]
        box = np.load(path.parent / box["file"]) if "file" in box else box
        size = sum(np.prod([d if isinstance(d, int) else 1 for d in x["shape"]]) for x in facts["inputs"])
        lower, upper = (np.broadcast_to(np.array(box[end], float), size) for end in ("lower", "upper"))
        yield Entry(path, lower, upper, facts)


def exports():
    for path, facts in _entries("exports"):
        lower, upper = (np.concatenate([x[end] for x in facts["inputs"]]) for end in ("lower", "upper"))
        yield Entry(path, lower, upper, facts)


def smooth_peers():
    """The smooth networks that OMLT and IDAES ship. They take scaled inputs."""
    sources = json.loads((DATA / "peers" / "sources.json").read_text()) if DATA else []
    for facts in sources:
        if facts["holds"].startswith("hidden"):
            yield Entry(DATA / "peers" / facts["file"], np.array(0.0), np.array(1.0), facts)


def acas_cases():
    """Each case: the file, the property's number, `(lower, upper, A, b)` and the published verdict."""
    facts = json.loads((DATA / "onnx" / "acasxu.json").read_text()) if DATA else {"pairs": []}
    for pair in facts["pairs"]:
        question = [facts["properties"][str(pair["property"])][key] for key in ("lower", "upper", "A", "b")]
        verdict = {"SAT": "unsafe", "UNSAT": "safe"}[pair["verdict"]]
        yield DATA / "onnx" / pair["network"], pair["property"], question, verdict
