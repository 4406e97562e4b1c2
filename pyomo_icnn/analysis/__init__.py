"""Questions about a network. Each result keeps what was proved apart from what was found."""

from .nearest import Nearest, adversarial_example, counterfactual
from .reduction import Reduced, compress, prune
from .regions import Region, Regions, linear_regions, region_at, region_bound
from .sets import Inclusion, bounding_box, inside_polytope, inside_set, project
from .verification import Range, Verdict, output_range, verify

__all__ = [
    "Inclusion",
    "Nearest",
    "Range",
    "Reduced",
    "Region",
    "Regions",
    "Verdict",
    "adversarial_example",
    "bounding_box",
    "compress",
    "counterfactual",
    "inside_polytope",
    "inside_set",
    "linear_regions",
    "output_range",
    "project",
    "prune",
    "region_at",
    "region_bound",
    "verify",
]
