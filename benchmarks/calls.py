"""The calls that `timing` measures. Each function sets up for a size, and returns what is to be timed."""

import json
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyomo.environ as pyo
import torch

import pyomo_icnn as icnn
from examples import capital_budgeting, design_problems, knapsack
from pyomo_icnn import analysis, learn, plot, robust
from pyomo_icnn.onnx_io.write import save
from tests.networks import block_model, mlp, model_on, optimum

from .contenders import with_sets
from .hosts import schedule
from .networks import convex_set, regressor
from .uncertainty import linear_model

CALLS = []
CLI = "-c", "from pyomo_icnn.cli import main; main()"


def timed_as(grows, usual, **calls):
    """Register `call(setup(size))` under each name, in which two underscores stand for a dot."""

    def register(setup):
        setup = cache(setup)
        for name, call in calls.items():
            CALLS.append(
                (name.replace("__", "."), grows, usual, lambda n, call=call: partial(call, setup(n)))
            )

    return register


def command(name, grows="", usual=0):
    return lambda arguments: CALLS.append((name, grows, usual, arguments))


def cube(n):
    return np.full(n, -1.0), np.full(n, 1.0)


def ball(rows, width=5):
    X = np.random.default_rng(0).uniform(-1, 1, (rows, width))
    return X, (X**2).sum(axis=1) - width / 4


def network_file(weights, convex=True):
    width = round((weights / 2) ** 0.5)
    save(mlp(0, 10, width, width, width, 1, convex=convex, dtype=np.float32), f"{weights}{convex}.onnx")
    return f"{weights}{convex}.onnx"


def drawn(draw, *arguments):
    draw(*arguments).figure.canvas.draw()


plt.switch_backend("agg")
torch.set_num_threads(1)

command("import pyomo.environ", "for comparison")(lambda _: ["-c", "import pyomo.environ"])
for module in ("", ".analysis", ".robust", ".learn"):
    command(f"import pyomo_icnn{module}")(lambda _, module=module: ["-c", f"import pyomo_icnn{module}"])
command("pyomo-icnn --help")(lambda _: [*CLI, "--help"])
command("pyomo-icnn demo")(lambda _: [*CLI, "demo"])
command("pyomo-icnn inspect", "weights", 20_000)(lambda n: [*CLI, "inspect", network_file(n)])


@command("pyomo-icnn verify", "weights", 20_000)
def _(n):
    Path("goal.json").write_text(json.dumps({"lower": -1, "upper": 1, "A": [[1]], "b": [-100]}))
    return [*CLI, "verify", network_file(n), "goal.json"]


@command("pyomo-icnn fit", "rows", 20_000)
def _(n):
    X, g = ball(n)
    np.savetxt("rows.csv", np.c_[X, g < 0], "%.6g", ",", header="a,b,c,d,e,ok", comments="")
    return [*CLI, "fit", "rows.csv", "--label", "ok", "--out", "fitted.onnx"]


timed_as("weights", 100_000, load=icnn.load)(network_file)


@timed_as(
    "rows, 3×100",
    10_000,
    Network=lambda s: s[0](s[1]),
    Network__gradient=lambda s: s[0].gradient(s[1]),
    Network__pattern=lambda s: s[0].pattern(s[1]),
)
def _(n):
    return icnn.load(network_file(20_000)), ball(n, 10)[0]


def written(network, relation):
    m = block_model(network, *cube(10), relation=relation)
    assert len(m.net.rows)
    m.x.set_values(dict.fromkeys(m.x, 0.5))
    return m


@timed_as("weights", 20_000, **{"NetworkBlock, LP": partial(written, relation=">=")})
def _(n):
    return icnn.load(network_file(n))


@timed_as("weights", 20_000, **{"NetworkBlock, MIP": partial(written, relation="==")})
def _(n):
    return icnn.load(network_file(n, convex=False))


@timed_as(
    "weights",
    20_000,
    block__summary=lambda m: m.net.summary(),
    block__check=lambda m: (m.net.initialize(), m.net.check()),
    block__rebuild=lambda m: (m.net.rebuild(), len(m.net.rows)),
    model__clone=lambda m: m.clone(),
)
def _(n):
    return written(network_file(n), ">=")


@timed_as("weights", 5_000, block__set_context=lambda m: m.net.set_context([1, 2, 3]))
def _(n):
    return block_model(learn.PICNN(5, 3, [round(n**0.5)] * 2), *cube(5), relation=">=", context=[0, 0, 0])


@timed_as("periods, 2×64", 96, FeasibleSetBlock=lambda s: with_sets(*s))
def _(n):
    return convex_set(5, (64, 64), 0), (5, n, 0)


@timed_as("periods, 2×64", 96, **{'solve, "icnn", LP': partial(optimum, solver="icnn")})
def _(n):
    return with_sets(convex_set(5, (64, 64), 0), (5, n, 0))


def with_functions(periods):
    m = schedule(2, periods, 0)
    m.f = icnn.NetworkBlock(m.T, network=regressor(2, (32, 32), 1), inputs=lambda m, t: m.x[t, :])
    m.cost.expr += sum(m.f[t].outputs[0] for t in m.T)
    return m


timed_as("periods, 2×32", 24, drop_sides=pyo.TransformationFactory("icnn.drop_sides").apply_to)(
    with_functions
)


@timed_as("units, 3 inputs", 40, **{'solve, "icnn", MIP': partial(optimum, solver="icnn")})
def _(n):
    return block_model(regressor(3, (n // 2,) * 2, 0), *cube(3))


@timed_as(
    "units, 3 inputs",
    40,
    analysis__verify=lambda net: analysis.verify(net, -1, 1, [[1]], [-4]),
    analysis__output_range=lambda net: analysis.output_range(net, -1, 1),
    analysis__adversarial_example=lambda net: analysis.adversarial_example(net, 0, -1, 1, change=0.5),
    analysis__counterfactual=lambda net: analysis.counterfactual(net, 0, -1, 1, at_least=1),
    analysis__compress=lambda net: analysis.compress(net, -0.5, 0.5),
    analysis__region_at=lambda net: analysis.region_at(net, 0),
    analysis__region_bound=analysis.region_bound,
)
def _(n):
    return icnn.load(regressor(3, (n // 2,) * 2, 0))


@timed_as("units, 2 inputs", 40, analysis__linear_regions=lambda net: analysis.linear_regions(net, -1, 1))
def _(n):
    return icnn.load(regressor(2, (n // 2,) * 2, 0))


@timed_as("rows, 2×8", 200, analysis__prune=lambda X: analysis.prune(regressor(3, (8, 8), 0), X, 0.1))
def _(n):
    regressor(3, (8, 8), 0)
    return ball(n, 3)[0]


@timed_as(
    "units, 5 inputs",
    60,
    analysis__bounding_box=analysis.bounding_box,
    analysis__project=lambda net: analysis.project(net, 1),
    analysis__inside_polytope=lambda net: analysis.inside_polytope(net, np.eye(5), 2),
)
def _(n):
    return icnn.load(convex_set(5, (n // 2,) * 2, 0))


@timed_as(
    "units, 5 inputs",
    60,
    analysis__inside_set=lambda nets: analysis.inside_set(*nets, level=-3, other_level=15),
)
def _(n):
    return [icnn.load(convex_set(5, hidden, 0)) for hidden in ((n // 2,) * 2, (n // 3,) * 3)]


@timed_as(
    "rows, 5 inputs",
    20_000,
    learn__fit_set=lambda s: learn.fit_set(s[0], s[1] < 0),
    learn__fit_function=lambda s: learn.fit_function(*s),
    learn__sample=lambda s: learn.sample(lambda x: x @ x - 1, *cube(5), len(s[0])),
    learn__Labeller=lambda s: learn.Labeller(lambda x: x @ x - 1)(s[0]),
)
def _(n):
    learn.fit_function(*ball(100), steps=1)  # torch sets itself up on first use
    return ball(n)


timed_as("inputs, 5,000 rows", 10, **{"learn.fit_set, wide": lambda s: learn.fit_set(s[0], violation=s[1])})(
    partial(ball, 5000)
)


@timed_as("rows", 100_000, LearnedSet__contains=lambda s: s[0].contains(s[1]))
def _(n):
    X, g = ball(n)
    return learn.fit_set(X[:1000], g[:1000] < 0, steps=50), X


timed_as("rows", 10, learn__fit_ternary=lambda s: learn.fit_ternary(*s, timelimit=10))(partial(ball, width=2))


@timed_as("units", 50, learn__minimize_difference=lambda s: learn.minimize_difference(s[0], s[1], s[0].x))
def _(n):
    return model_on(*cube(5)), [mlp(seed, 5, n // 2, n // 2, 1, convex=True) for seed in (0, 1)]


def replaced(samples):
    m = design_problems.welded_beam()
    return learn.replace_constraints(m, m.limits, m.x, samples=samples)


timed_as("samples", 4000, learn__replace_constraints=replaced)(int)
timed_as(
    "samples",
    4000,
    Replacement__refine=lambda replacement: replacement.refine(),
    Replacement__sweep=lambda replacement: replacement.sweep(),
)(replaced)


def history(rows, width=10):
    random = np.random.default_rng(0)
    return 10 + random.normal(size=(rows, width)) @ random.normal(size=(width, width)) / width**0.5


FITS = {
    f'robust.fit_uncertainty, "{kind}"': partial(robust.fit_uncertainty, kind=kind)
    for kind in ("convex", "union", "deep", "ellipsoid")
}
timed_as("rows, 10 columns", 5000, **FITS)(history)
timed_as("rows", 5000, robust__fit_contextual=lambda X: robust.fit_contextual(X[:, :7], X[:, 7:]))(history)


def mixture(region):
    m = linear_model(region.size, bounds=(0, 1))
    m.total = pyo.Constraint(expr=sum(m.x.values()) == 1)
    return robust.Problem(m, uncertain=m.xi, uncertainty=region)


for kind in ("convex", "ellipsoid"):
    timed_as("parameters", 10, **{f'robust.solve, "{kind}" set': robust.solve})(
        lambda n, kind=kind: mixture(robust.fit_uncertainty(history(2000, n), kind))
    )


@timed_as(
    "parameters, deep set",
    2,
    robust__generate_constraints=lambda region: robust.generate_constraints(mixture(region.seen_only())),
    OneClassSet__worst_case=lambda region: region.worst_case(np.ones(region.size)),
    robust__load_uncertainty=lambda region: (region.save("set.onnx"), robust.load_uncertainty("set.onnx")),
)
def _(n):
    return robust.fit_uncertainty(history(2000, n), "deep")


timed_as("knapsack items", 100, robust__Problem=knapsack.problem)(partial(knapsack.generate, 0))


@cache
def value_network():
    problems = [knapsack.problem(knapsack.generate(seed, 20)) for seed in range(1, 21)]
    return robust.fit_value_network(robust.collect(problems), concave=True, steps=500)


@timed_as(
    "knapsack items",
    20,
    robust__solve=robust.solve,
    robust__static=robust.static,
    robust__relaxed=robust.relaxed,
    robust__score=lambda problem: robust.score(problem, np.ones(problem.n_first)),
    robust__collect=lambda problem: robust.collect([problem]),
    robust__neur2ro=lambda problem: robust.neur2ro(problem, value_network()),
)
def _(n):
    value_network()
    return knapsack.problem(knapsack.generate(0, n))


@timed_as("knapsack items", 20, robust__polish=robust.polish)
def _(n):
    return robust.static(knapsack.problem(knapsack.generate(0, n)))


@timed_as(
    "projects, 5 rounds",
    5,
    robust__ccg=partial(robust.ccg, iterations=5),
    robust__k_adaptable=partial(robust.k_adaptable, iterations=5),
)
def _(n):
    return capital_budgeting.problem(capital_budgeting.generate(0, n))


@timed_as("problems", 30, robust__fit_value_network=robust.fit_value_network)
def _(n):
    return robust.collect([knapsack.problem(knapsack.generate(seed, 10)) for seed in range(n)], decisions=4)


@timed_as(
    "rows",
    10_000,
    plot__region=lambda s: drawn(plot.region, s[0], s[2], s[3]),
    plot__uncertainty=lambda s: drawn(plot.uncertainty, s[1], s[2]),
    plot__training=lambda s: drawn(plot.training, s[0]),
)
def _(n):
    X, g = ball(n, 2)
    return learn.fit_set(X, g < 0, steps=100), robust.fit_uncertainty(X), X, g < 0


@timed_as("units", 20, plot__linear_regions=partial(drawn, plot.linear_regions))
def _(n):
    return analysis.linear_regions(regressor(2, (n // 2,) * 2, 0), -1, 1)


timed_as("samples", 4000, plot__sweep=partial(drawn, plot.sweep))(lambda n: replaced(n).sweep())
