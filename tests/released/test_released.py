"""Files that version 0.1.0 saved still open, and the calls in its reference can still be made."""

import importlib
import inspect
import json

import numpy as np
import pyomo.environ as pyo
import pytest

import pyomo_icnn as icnn
from tests.networks import ABS, block_model
from tests.released.record import FILES, READERS

RECORDED = json.loads((FILES / "values.json").read_text())


@pytest.mark.parametrize("name", RECORDED)
def test_a_saved_file_gives_what_it_gave(name):
    found = READERS[name](FILES / name)
    for key, recorded in RECORDED[name].items():
        if np.asarray(recorded).dtype.kind == "f":
            solved = key in ("least", "worst")  # to a solver's tolerance
            np.testing.assert_allclose(found[key], recorded, 2e-4 if solved else 1e-9, 1e-12, err_msg=key)
        else:
            np.testing.assert_array_equal(found[key], recorded, err_msg=key)


def released_names():
    """Each name of the reference, with its module, and its signature or None."""
    for line in (FILES / "api.txt").read_text("utf-8").splitlines():
        if line.startswith("## "):
            module = importlib.import_module(line[3:])
        else:
            name, bracket, arguments = line.partition("(")
            yield module, name, bracket + arguments or None


def parameters_of(signature):
    """The parameters in the text of a signature."""
    namespace = {"inf": np.inf}
    exec(f"def function{signature}: pass", namespace)
    return inspect.signature(namespace["function"]).parameters


def broken_calls(old, new):
    """The parameters that a call which used to work can no longer pass, or must now pass."""
    takes_any = any(p.kind is p.VAR_KEYWORD for p in new.values())
    for place, (name, was) in enumerate(old.items()):
        if name not in new:
            if not (takes_any and was.kind is was.KEYWORD_ONLY):
                yield f"{name} is gone"
        elif was.kind is was.POSITIONAL_OR_KEYWORD and (
            list(new)[place] != name or new[name].kind != was.kind
        ):
            yield f"{name} has moved"
    for name, now in new.items():
        required = now.default is now.empty and now.kind not in (now.VAR_POSITIONAL, now.VAR_KEYWORD)
        if required and (name not in old or old[name].default is not now.empty):
            yield f"{name} is now required"


def test_every_released_name_and_argument_is_there():
    objects = {"block": block_model(ABS, [-1], [1]).net, "solver": pyo.SolverFactory("icnn")}
    broken = []
    for module, name, signature in released_names():
        first, _, method = name.partition(".")
        item = objects[first] if module is icnn and first in objects else getattr(module, first, None)
        item = getattr(item, method, None) if method else item
        if item is None:
            broken.append(f"{name} is gone")
        elif signature:
            new = {key: p for key, p in inspect.signature(item).parameters.items() if key != "self"}
            broken += [f"{name}: {fault}" for fault in broken_calls(parameters_of(signature), new)]
    assert not broken, "\n".join(broken)
