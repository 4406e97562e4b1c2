"""Write api.md from the docstrings: `python docs/make_api.py`. A test checks that it is up to date."""

import importlib
import inspect
from pathlib import Path

import pyomo_icnn
from pyomo_icnn import blocks, plot, solver

PAGE = Path(__file__).with_name("api.md")
HEADER = "# API reference\n\nWritten from the docstrings by `python docs/make_api.py`.\n"


def entry(name, item):
    parameters = inspect.signature(item).parameters.values() if not is_result(item) else ()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    heading = name if is_result(item) else f"{name}{inspect.Signature(bare)}"
    text = inspect.getdoc(item).partition("\n>>> ")[0].strip()
    return "\n".join([heading, *(f"    {line}".rstrip() for line in text.splitlines())])


def is_result(item):
    """Whether users receive instances of this class, rather than make them."""
    made_for_them = (Exception, KeyboardInterrupt, pyomo_icnn.Network, blocks.EmbeddedData)
    return inspect.isclass(item) and (
        issubclass(item, made_for_them) or hasattr(item, "__dataclass_fields__")
    )


def section(title, items):
    entries = []
    for name, item in items.items():
        entries.append(entry(name, item))
        methods = vars(item).items() if inspect.isclass(item) else ()
        for method, function in methods:
            internal = method.startswith("_") or not INTERNAL.isdisjoint({method, f"{name}.{method}"})
            if inspect.isfunction(function) and function.__doc__ and not internal:
                entries.append(entry(f"{name}.{method}", function))
    return f"\n## {title}\n\n```text\n" + "\n\n".join(entries) + "\n```\n"


INTERNAL = {"forward", "linearise", "pull_back", "regions", "with_output", "load_point", "write"}
INTERNAL |= {"admits", "joined", "largest", "project", "regress", "some_point", "surround"}
INTERNAL |= {"Problem.at", "Problem.worst_case"}


def page():
    top = {name: getattr(pyomo_icnn, name) for name in pyomo_icnn.__all__}
    sections = [
        section("pyomo_icnn", top | {"block": blocks.EmbeddedData, "solver.solve": solver.Solver.solve})
    ]
    for name in ("learn", "analysis", "robust"):
        module = importlib.import_module(f"pyomo_icnn.{name}")
        names = sorted([*module.__all__, *getattr(module, "TRAINING", ())])
        sections.append(section(module.__name__, {name: getattr(module, name) for name in names}))
    own = {n: f for n, f in vars(plot).items() if inspect.isfunction(f) and f.__module__ == plot.__name__}
    return "".join([HEADER, *sections, section(plot.__name__, {n: f for n, f in own.items() if n[0] != "_"})])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
