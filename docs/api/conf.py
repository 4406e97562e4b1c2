"""Sphinx's settings for the API reference, which `make docs` builds from the docstrings."""

import inspect
import re

project = "pyomo_icnn"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "code"
add_module_names = False
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False
html_show_sourcelink = html_show_copyright = False
html_theme_options = {"page_width": "1100px", "sidebar_width": "260px"}


def is_for_users(member):
    """Whether a class's member is documented for users.

    A method is if its docstring has sections, or needs none as it takes and returns nothing.
    The other methods are what one part of the package offers to another.
    """
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    if not getattr(function, "__module__", "").startswith("pyomo_icnn") or not inspect.isfunction(function):
        return False
    text = inspect.getdoc(function) or ""
    needs_no_sections = isinstance(member, property) or str(inspect.signature(function)) == "(self) -> None"
    return bool(text and (needs_no_sections or re.search("^(Args|Returns|Raises):", text, re.MULTILINE)))


def is_received(kind):
    """Whether users receive instances of a class, rather than make them."""
    is_named = kind.__name__ in ("Network", "EmbeddedData", "Replacement")
    return is_named or issubclass(kind, BaseException) or hasattr(kind, "__dataclass_fields__")


def skip_member(app, what, name, member, skip, options):
    return True if skip or (what != "module" and not is_for_users(member)) else None


def hide_constructor(app, what, name, item, options, signature, returned):
    return ("", None) if signature and inspect.isclass(item) and is_received(item) else None


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
    app.connect("autodoc-process-signature", hide_constructor)
