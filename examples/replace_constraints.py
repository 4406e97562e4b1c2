"""Design a welded beam by linear programs: python -m examples.replace_constraints"""

import pyomo.environ as pyo

from pyomo_icnn.learn import replace_constraints

from .design_problems import OPTIMA, welded_beam


def main():
    m = welded_beam()
    replacement = replace_constraints(m, m.limits, m.x)
    print(replacement.learned, replacement.sweep(), sep="\n\n")
    print("\nRefined: ", replacement.refine())
    if pyo.SolverFactory("ipopt").available(exception_flag=False):
        print("Polished:", replacement.polish())
    replacement.undo()
    print(f"The beam costs {m.cost():.7g}; the best published one costs {OPTIMA[welded_beam]}.")


if __name__ == "__main__":
    main()
