"""Standard non-convex test problems, as ordinary Pyomo models.

Each has its variables in `m.x` and its nonlinear constraints in `m.limits`. The problems named g are
from the CEC 2006 suite (Liang and others); the rest are the engineering problems usually run with it.
"""

from math import pi

import pyomo.environ as pyo
from pyomo.environ import sin, sqrt


def model_of(bounds):
    m = pyo.ConcreteModel()
    m.x = pyo.Var(range(len(bounds)), bounds=dict(enumerate(bounds)))
    m.limits, m.linear = pyo.ConstraintList(), pyo.ConstraintList()
    return m, list(m.x.values())


def finish(m, cost, limits):
    for limit in limits:
        m.limits.add(limit)
    m.cost = pyo.Objective(expr=cost)
    return m


def himmelblau():
    m, (a, b, c, d, e) = model_of([(78, 102), (33, 45), (27, 45), (27, 45), (27, 45)])
    limits = [
        (0, 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e, 92),
        (90, 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2, 110),
        (20, 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d, 25),
    ]
    return finish(m, 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141, limits)


def welded_beam():
    m, (weld, length, height, width) = model_of([(0.1, 2), (0.1, 10), (0.1, 10), (0.1, 2)])
    load, span, young, shear = 6000, 14, 30e6, 12e6
    radius = sqrt(length**2 / 4 + ((weld + height) / 2) ** 2)
    inertia = 2 * 2**0.5 * weld * length * (length**2 / 12 + ((weld + height) / 2) ** 2)
    direct, torsion = load / (2**0.5 * weld * length), load * (span + length / 2) * radius / inertia
    buckling = 4.013 * young * height * width**3 / 6 / span**2
    bar = 0.04811 * height * width * (span + length)
    m.linear.add(weld <= width)
    m.linear.add(weld >= 0.125)
    limits = [
        sqrt(direct**2 + direct * torsion * length / radius + torsion**2) <= 13600,
        6 * load * span / (width * height**2) <= 30000,
        4 * load * span**3 / (young * height**3 * width) <= 0.25,
        buckling * (1 - height / (2 * span) * (young / (4 * shear)) ** 0.5) >= load,
        0.10471 * weld**2 + bar <= 5,
    ]
    return finish(m, 1.10471 * weld**2 * length + bar, limits)


def pressure_vessel():
    """The plates come in whole sixteenths of an inch."""
    m, (shell, head, radius, length) = model_of([(1, 99), (1, 99), (10, 200), (10, 200)])
    shell.domain = head.domain = pyo.Integers
    shell, head = shell / 16, head / 16
    m.linear.add(shell >= 0.0193 * radius)
    m.linear.add(head >= 0.00954 * radius)
    material = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    welding = 3.1661 * shell**2 * length + 19.84 * shell**2 * radius
    return finish(m, material + welding, [pi * radius**2 * (length + 4 / 3 * radius) >= 1296000])


def speed_reducer():
    bounds = [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]
    m, (face, module, teeth, l1, l2, d1, d2) = model_of(bounds)
    teeth.domain = pyo.Integers
    m.linear.add(1.5 * d1 + 1.9 <= l1)
    m.linear.add(1.1 * d2 + 1.9 <= l2)
    limits = [
        face * module**2 * teeth >= 27,
        face * module**2 * teeth**2 >= 397.5,
        1.93 * l1**3 / (module * teeth * d1**4) <= 1,
        1.93 * l2**3 / (module * teeth * d2**4) <= 1,
        sqrt((745 * l1 / (module * teeth)) ** 2 + 16.9e6) <= 110 * d1**3,
        sqrt((745 * l2 / (module * teeth)) ** 2 + 157.5e6) <= 85 * d2**3,
        module * teeth <= 40,
        (5, face / module, 12),
    ]
    gears = 0.7854 * face * module**2 * (3.3333 * teeth**2 + 14.9334 * teeth - 43.0934)
    shafts = 7.4777 * (d1**3 + d2**3) + 0.7854 * (l1 * d1**2 + l2 * d2**2) - 1.508 * face * (d1**2 + d2**2)
    return finish(m, gears + shafts, limits)


def tension_spring():
    m, (wire, coil, turns) = model_of([(0.05, 2), (0.25, 1.3), (2, 15)])
    m.linear.add(wire + coil <= 1.5)
    limits = [
        coil**3 * turns / (71785 * wire**4) >= 1,
        (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4)) + 1 / (5108 * wire**2) <= 1,
        140.45 * wire / (coil**2 * turns) >= 1,
    ]
    return finish(m, (turns + 2) * coil * wire**2, limits)


def g06():
    """A thin crescent: 0.007% of the box."""
    m, (x, y) = model_of([(13, 100), (0, 100)])
    limits = [(x - 5) ** 2 + (y - 5) ** 2 >= 100, (x - 6) ** 2 + (y - 5) ** 2 <= 82.81]
    return finish(m, (x - 10) ** 3 + (y - 20) ** 3, limits)


def g08():
    """An objective with many local minima."""
    m, (x, y) = model_of([(0, 10), (0, 10)])
    cost = -(sin(2 * pi * x) ** 3) * sin(2 * pi * y) / (x**3 * (x + y))
    return finish(m, cost, [x**2 + 1 <= y, 1 + (y - 4) ** 2 <= x])


def g10():
    """A network of heat exchangers: 0.001% of the box, and badly scaled."""
    m, (a, b, c, d, e, f, g, h) = model_of([(100, 10000)] + [(1000, 10000)] * 2 + [(10, 1000)] * 5)
    limits = [
        d + f <= 400,
        e + g - d <= 400,
        h - e <= 100,
        a * f >= 833.33252 * d + 100 * a - 83333.333,
        b * g >= 1250 * e + b * d - 1250 * d,
        c * h >= 1250000 + c * e - 2500 * e,
    ]
    return finish(m, a + b + c, limits)


def g24():
    """A feasible set in two parts."""
    m, (x, y) = model_of([(0, 3), (0, 4)])
    limits = [y <= 2 * x**4 - 8 * x**3 + 8 * x**2 + 2, y <= 4 * x**4 - 32 * x**3 + 88 * x**2 - 96 * x + 36]
    return finish(m, -x - y, limits)


# The best objective values in the literature.
OPTIMA = {
    himmelblau: -30665.539,
    welded_beam: 1.724852,
    pressure_vessel: 6059.714,
    speed_reducer: 2994.471,
    tension_spring: 0.01266523,
    g06: -6961.814,
    g08: -0.09582504,
    g10: 7049.248,
    g24: -5.508013,
}
