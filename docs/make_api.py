"""Write api.md from the docstrings: `python docs/make_api.py`. A test checks that it is up to date."""

import importlib
import inspect
from pathlib import Path

import pyomo_icnn
from pyomo_icnn import blocks, plot, solver

PAGE = Path(__file__).with_name("api.md")
HEADER = "# API reference\n\nWritten from the docstrings by `python docs/make_api.py`.\n"

# Methods that one part of the package offers to another, as "method" or "Class.method".
INTERNAL = {"forward", "linearise", "pull_back", "regions", "with_output", "load_point", "write"}
INTERNAL |= {"admits", "joined", "largest", "project", "regress", "some_point", "surround"}
INTERNAL |= {"Problem.at", "Problem.worst_case", "arguments", "option"}
INTERNAL |= {"adopt", "advice", "build_together", "declare", "disjuncts", "implied_bounds", "is_binding"}
INTERNAL |= {"is_intact", "next_plan", "outer_components", "result_ranges", "update_after_discretization"}
INTERNAL |= {"block.violation"}


def public_names():
    """The public functions, classes and methods, as {section: {name: object}}."""
    top = {name: getattr(pyomo_icnn, name) for name in pyomo_icnn.__all__}
    sections = {"pyomo_icnn": top | {"block": blocks.EmbeddedData, "solver.solve": solver.Solver.solve}}
    for package in ("learn", "analysis", "robust"):
        module = importlib.import_module(f"pyomo_icnn.{package}")
        names = sorted({*module.__all__, *getattr(module, "TRAINING", ())})
        sections[module.__name__] = {name: getattr(module, name) for name in names}
    sections[plot.__name__] = {
        name: item
        for name, item in vars(plot).items()
        if inspect.isfunction(item) and item.__module__ == plot.__name__ and not name.startswith("_")
    }
    return {title: dict(with_methods(items)) for title, items in sections.items()}


def with_methods(items):
    """Each item, and after a class its methods that have a docstring. An inherited one is listed once."""
    for name, item in items.items():
        yield name, item
        bases = item.__mro__[::-1] if inspect.isclass(item) else ()
        unlisted = [base for base in bases if base is item or base not in items.values()]
        methods = {method: function for base in unlisted for method, function in vars(base).items()}
        for method, function in methods.items():
            ours = inspect.isfunction(function) and function.__module__.startswith("pyomo_icnn")
            internal = method.startswith("_") or not INTERNAL.isdisjoint({method, f"{name}.{method}"})
            if ours and function.__doc__ and not internal:
                yield f"{name}.{method}", function


def is_result(item):
    """Whether users receive instances of this class, rather than make them."""
    made_for_them = (Exception, KeyboardInterrupt, pyomo_icnn.Network, blocks.EmbeddedData)
    return inspect.isclass(item) and (
        issubclass(item, made_for_them) or hasattr(item, "__dataclass_fields__")
    )


def arguments(item):
    """The parameters that a user passes, without their annotations."""
    parameters = () if is_result(item) else inspect.signature(item).parameters.values()
    return [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]


def entry(name, item):
    heading = name if is_result(item) else f"{name}{inspect.Signature(arguments(item))}"
    text = inspect.getdoc(item).partition("\n>>> ")[0].strip()
    return "\n".join([heading, *(f"    {line}".rstrip() for line in text.splitlines())])


def page():
    sections = (
        f"\n## {title}\n\n```text\n" + "\n\n".join(entry(*pair) for pair in items.items()) + "\n```\n"
        for title, items in public_names().items()
    )
    return "".join([HEADER, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
