"""Areas that trade through one hub bus, and share only ONNX files of what they can do and at what cost."""

from pathlib import Path

import numpy as np
import pyomo.environ as pyo
from pypower import idx_brch as branch
from pypower import idx_bus as bus

import pyomo_icnn as icnn
from pyomo_icnn.learn import Labeller, SubModel, fit_function, fit_set, sample

from .ac_model import ac_model
from .case import Grid, read_case

HUB = 1  # its bus number; the areas' buses are numbered from 1000 up
MARGINS = 0.005 * 1.3 ** np.arange(8)  # p.u. that an area's offer keeps from every limit, try by try
# An exchange is the active and reactive export in p.u., and the hub's voltage.
LOWER, UPPER = np.array([-1, -0.4, 0.94]), np.array([1, 0.4, 1.06])
TIES = {"case5_pjm": 4, "case14_ieee": 2, "case30_ieee": 2}  # each area's bus for its tie line


def area_case(name, tie, number):
    """A case with its buses renumbered, the hub as its last bus, and a 100 MVA tie line to it."""
    case, offset = read_case(name), 1000 * (number + 1)
    for table, columns in (("bus", 1), ("gen", 1), ("branch", 2)):
        case[table][:, :columns] += offset
    hub, line = np.zeros(case["bus"].shape[1]), np.zeros(case["branch"].shape[1])
    hub[[bus.BUS_I, bus.BUS_TYPE, bus.VM, bus.VMIN, bus.VMAX]] = HUB, bus.PQ, 1, LOWER[2], UPPER[2]
    line[: branch.RATE_A + 1], line[branch.BR_STATUS :] = (
        (offset + tie, HUB, 0.01, 0.08, 0, 100),
        (1, -30, 30),
    )
    return case | {"bus": np.vstack([case["bus"], hub]), "branch": np.vstack([case["branch"], line])}


def whole_case(cases):
    """The areas as one grid, for checking. The first keeps its reference bus."""
    whole = cases[0] | {
        table: np.vstack([case[table] for case in cases]) for table in ("gen", "gencost", "branch")
    }
    others = np.vstack([case["bus"][:-1] for case in cases[1:]])
    others[others[:, bus.BUS_TYPE] == bus.REF, bus.BUS_TYPE] = bus.PV
    return whole | {"bus": np.vstack([cases[0]["bus"], others])}


class Area:
    """What one operator knows: its own AC model, which Ipopt solves for a given exchange."""

    def __init__(self, case):
        self.grid = Grid(case)
        hub = len(self.grid.load) - 1
        self.model = ac_model(self.grid, hub)
        self.exchange = [*self.model.export.values(), self.model.vm[hub]]

    def publish(self, folder, samples=200, seed=0):
        """Write `set.onnx`, the exchanges that the area can meet, and `cost.onnx`, its cost for each."""
        label = Labeller(SubModel(list(self.model.physics.values()), self.exchange, self.model.cost.expr))
        X = sample(Labeller(lambda X: label(X)[:, :1], batched=True), LOWER, UPPER, samples, seed=seed)[0]
        options = {"lower": LOWER, "upper": UPPER, "holdout": 0, "seed": seed}
        directions = np.random.default_rng(seed).normal(size=(len(MARGINS), 40, 3)) / (UPPER - LOWER)
        # An LP ends in a corner of the set, so the area tries corners itself and learns until they all pass.
        for margin, tried in zip(MARGINS, directions, strict=True):
            learned = fit_set(X, violation=np.nan_to_num(label(X)[:, 0] + margin, nan=np.inf), **options)
            corners = _corners(learned, tried)
            X = np.vstack([X, corners])
            if (label(corners)[:, 0] <= 0).all():
                break
        else:
            raise icnn.Error("The area's learned set keeps offering too much. Publish with more samples.")
        met = X[label(X)[:, 0] <= 0]
        Path(folder).mkdir(parents=True, exist_ok=True)
        learned.save(Path(folder) / "set.onnx")
        fit_function(met, label(met)[:, -1], **options).save(Path(folder) / "cost.onnx")

    def dispatch(self, exchange):
        """The cheapest generator settings that give the agreed exchange."""
        for variable, value in zip(self.exchange, exchange, strict=True):
            variable.fix(value, skip_validation=True)
        results = pyo.SolverFactory("ipopt").solve(self.model, load_solutions=False)
        for variable in self.exchange:
            variable.unfix()
        if not pyo.check_optimal_termination(results):
            raise icnn.Error(f"An area cannot meet the exchange {exchange}. Publish with more samples.")
        self.model.solutions.load_from(results)
        powers, held = (
            [p.value for p in self.model.pg.values()],
            [self.model.vm[i].value for i in self.grid.held],
        )
        return self.grid.table(np.array(powers), np.array(held))


def _corners(learned, directions):
    m = pyo.ConcreteModel()
    m.x, m.direction = pyo.Var(range(3)), pyo.Param(range(3), mutable=True, initialize=1.0)
    m.inside = icnn.FeasibleSetBlock(network=learned, inputs=m.x)
    m.reach = pyo.Objective(expr=pyo.sum_product(m.direction, m.x))
    solver, corners = pyo.SolverFactory("highs"), []
    for direction in directions:
        m.direction.store_values(dict(enumerate(direction)))
        solver.solve(m)
        corners.append([x.value for x in m.x.values()])
    return np.clip(corners, LOWER, UPPER)


def coordinate(folders):
    """Each area's exchange, from one LP that sees nothing but the published files."""
    m, areas = pyo.ConcreteModel(), range(len(folders))
    m.p, m.q, m.v = pyo.Var(areas), pyo.Var(areas), pyo.Var()
    m.area = pyo.Block(areas)
    for a, folder in enumerate(folders):
        exchange = [m.p[a], m.q[a], m.v]
        m.area[a].able = icnn.FeasibleSetBlock(network=Path(folder) / "set.onnx", inputs=exchange)
        m.area[a].cost = icnn.NetworkBlock(network=Path(folder) / "cost.onnx", inputs=exchange, relation=">=")
    m.p_balance = pyo.Constraint(expr=sum(m.p.values()) == 0)
    m.q_balance = pyo.Constraint(expr=sum(m.q.values()) == 0)
    m.cost = pyo.Objective(expr=sum(m.area[a].cost.outputs[0] for a in areas))
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(m))
    return [[m.p[a].value, m.q[a].value, m.v.value] for a in areas]


def trade(cases, folder, samples=200, seed=0):
    """Publish, coordinate and dispatch: the exchanges, and {"pg", "vg"} for `whole_case(cases)`."""
    areas, folders = [Area(case) for case in cases], [Path(folder) / f"area{a}" for a in range(len(cases))]
    for area, own in zip(areas, folders, strict=True):
        area.publish(own, samples, seed)
    exchanges = coordinate(folders)
    parts = [area.dispatch(exchange) for area, exchange in zip(areas, exchanges, strict=True)]
    return exchanges, {key: [value for part in parts for value in part[key]] for key in ("pg", "vg")}
