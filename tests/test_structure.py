"""The shape of the package: its layers, its names, what it touches of others, and its docstrings."""

import ast
import importlib
import inspect
import re
import runpy
import textwrap
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pyomo.environ as pyo
import pytest

from pyomo_icnn import blocks, solver
from tests.released.test_released import released_names

ROOT = Path(__file__).parent.parent
LAYERS = [  # from the bottom up; the top `__init__` is called pyomo_icnn
    {"errors", "progress"},
    {"arguments", "files"},
    {"deadline"},
    {"network"},
    {"onnx_io"},
    {"backends"},
    {"formulation"},
    {"blocks"},
    {"solver"},
    {"pyomo_icnn"},
    {"learn"},
    {"analysis"},
    {"robust"},
    {"cli", "demo", "plot"},
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / "pyomo_icnn").rglob("*.py"))
}
TREES = {module: ast.parse(path.read_text("utf-8")) for module, path in PATHS.items()}
API = runpy.run_path(str(ROOT / "docs" / "api" / "conf.py"))


def layer_of(module):
    return module.split(".")[:2][-1]


def nodes(tree, *kinds):
    return [node for node in ast.walk(tree) if isinstance(node, kinds)]


def imported_names(module):
    """The dotted name of everything that a module imports, inside functions and for annotations too."""
    package = module if PATHS[module].name == "__init__.py" else module.rpartition(".")[0]
    names = {alias.name for node in nodes(TREES[module], ast.Import) for alias in node.names}
    for node in nodes(TREES[module], ast.ImportFrom):
        source = resolve_name("." * node.level + (node.module or ""), package)
        names |= {f"{source}.{alias.name}" for alias in node.names}
    return names


def own_imports(module):
    """The modules of this package that a module imports, or imports from."""
    own = (name for name in imported_names(module) if name.split(".")[0] == "pyomo_icnn")
    return {name if name in PATHS else name.rpartition(".")[0] for name in own}


def importers(library):
    return [module for module in PATHS if library in {name.split(".")[0] for name in imported_names(module)}]


def test_every_package_has_a_layer():
    assert {layer_of(module) for module in PATHS} == set(RANK)


def test_imports_point_down():
    upward = [
        f"{module} imports {other}"
        for module in PATHS
        for other in own_imports(module)
        if RANK.get(layer_of(other), len(LAYERS)) > RANK.get(layer_of(module), -1)
    ]
    assert not upward, "\n".join(upward)


@pytest.mark.parametrize("depth", [2, 3, None], ids=["packages", "subpackages", "modules"])
def test_imports_make_no_circle(depth):
    """With the modules of each package, or each subpackage, taken as one, and then singly."""

    def group(module):
        return ".".join(module.split(".")[:depth])

    graph = defaultdict(set)
    for module in PATHS:
        graph[group(module)] |= {group(other) for other in own_imports(module)} - {group(module)}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)


def test_the_core_is_free_of_pyomo():
    assert [module for module in importers("pyomo") if RANK.get(layer_of(module), -1) < RANK["blocks"]] == []


def test_only_the_back_ends_import_highspy():
    outside = [module for module in importers("highspy") if layer_of(module) != "backends"]
    assert not outside, "\n".join(outside)


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in nodes(tree, ast.ClassDef):
            homes[node.name].append(module)
    shared = [f"{name}: {', '.join(modules)}" for name, modules in homes.items() if len(modules) > 1]
    assert not shared, "\n".join(shared)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_own(attribute):
    """Whether this is `self.name`, `cls.name` or `super().name`."""
    return ast.unparse(attribute.value) in ("self", "cls", "super()")


def private_names_of_pyomo():
    """The private attributes of one of each kind of Pyomo object that a model is made of."""
    m = pyo.ConcreteModel()
    m.x, m.p = pyo.Var([0], [0]), pyo.Param([0], mutable=True, initialize=0)
    m.e, m.row = pyo.Expression(expr=m.x[0, 0] + 1), pyo.Constraint(expr=m.x[0, 0] <= m.p[0])
    m.cost, m.parts = pyo.Objective(expr=m.e), pyo.Block([0])
    objects = [m, *m.component_objects(), *m.component_data_objects(), m.e.expr, m.x.index_set()]
    return {name for item in objects for name in dir(item) if is_private(name)}


def private_names_of_ours():
    """The private methods and attributes that the package's own classes declare."""
    classes = [node for tree in TREES.values() for node in nodes(tree, ast.ClassDef)]
    names = {node.name for owner in classes for node in nodes(owner, ast.FunctionDef)}
    names |= {node.id for owner in classes for node in nodes(owner, ast.Name)}
    names |= {node.attr for owner in classes for node in nodes(owner, ast.Attribute) if is_own(node)}
    return set(filter(is_private, names))


def pyomo_insides(module, ours, pyomos):
    """What a module uses of Pyomo's private names. Overriding a method of a base class does not count."""
    tree = TREES[module]
    imports = (name for name in imported_names(module) if name.split(".")[0] == "pyomo")
    used = {name for name in imports if any(map(is_private, name.split(".")))}
    on_others = {node.attr for node in nodes(tree, ast.Attribute) if not is_own(node)}
    for call in nodes(tree, ast.Call):
        if re.search("(get|set|has|del)attr(__)?$", ast.unparse(call.func)):
            on_others |= {str(item.value) for item in call.args[1:2] if isinstance(item, ast.Constant)}
    used |= {name for name in on_others if is_private(name) and (name in pyomos or name not in ours)}
    for node in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        bases = getattr(importlib.import_module(module), node.name).__mro__
        if any(base.__module__.startswith("pyomo.") for base in bases):
            used |= {item.attr for item in nodes(node, ast.Attribute)} & pyomos
    return used


def test_one_file_touches_the_insides_of_pyomo():
    ours, pyomos = private_names_of_ours(), private_names_of_pyomo()
    modules = [module for module in PATHS if RANK.get(layer_of(module), -1) >= RANK["blocks"]]
    found = {module: names for module in modules if (names := pyomo_insides(module, ours, pyomos))}
    assert len(found) <= 1, "\n".join(f"{module}: {sorted(names)}" for module, names in found.items())


def public_names(section):
    """What the API reference lists for a module, as {name: function or class}."""
    module = importlib.import_module(section)
    defined = (name for name, item in vars(module).items() if getattr(item, "__module__", "") == section)
    names = [*getattr(module, "__all__", defined), *getattr(module, "TRAINING", ())]
    items = {name: getattr(module, name) for name in names if not is_private(name)}
    if section == "pyomo_icnn":
        items |= {"block": blocks.EmbeddedData, "solver.solve": solver.Solver.solve}
    return items | {
        f"{name}.{method}": member
        for name, item in items.items()
        if inspect.isclass(item)
        for method, member in inspect.getmembers(item, inspect.isroutine)
        if not method.startswith("_") and API["is_for_users"](member)
    }


def docstring_gaps(item):
    """What the docstring of a function, or of a class for its constructor, leaves out."""
    text = inspect.getdoc(item) or ""
    listed = re.search(r"^Args:\n((?: +.*\n?)+)", text, re.MULTILINE)
    labels = re.findall(r"^ {4}(\S[^:]*):", listed[1] if listed else "", re.MULTILINE)
    documented = set(re.findall(r"\w+", " ".join(labels)))
    if inspect.isclass(item) and API["is_received"](item):
        return []
    gaps = [name for name in inspect.signature(item).parameters if name not in {"self", *documented}]
    function = inspect.unwrap(item.__init__ if inspect.isclass(item) else item)
    if not getattr(function, "__module__", "").startswith("pyomo_icnn"):
        return gaps
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    if ast.unparse(definition.returns) != "None" and not re.search("^(Returns|Yields):", text, re.MULTILINE):
        gaps.append("Returns:")
    raised = [node for node in nodes(definition, ast.Raise) if "NotImplemented" not in ast.unparse(node)]
    if raised and not re.search("^Raises:", text, re.MULTILINE):
        gaps.append("Raises:")
    return gaps


@pytest.mark.parametrize("section", ["", ".learn", ".analysis", ".robust", ".plot"])
def test_public_docstrings_are_complete(section):
    items = public_names(f"pyomo_icnn{section}")
    gaps = [
        f"{name} lacks {', '.join(gaps)}" for name, item in items.items() if (gaps := docstring_gaps(item))
    ]
    released = {name for at, name, call in released_names() if call and at.__name__ == f"pyomo_icnn{section}"}
    gaps += [f"{name} has no Args:, Returns: or Raises:" for name in released - set(items)]
    assert not gaps, "\n".join(gaps)
