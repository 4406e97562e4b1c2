"""The two-stage knapsack of Arslan and Detienne (2022).

Accept orders, see their profits fall, and then produce, repair or outsource each one.

    python -m examples.knapsack INSTANCES.json --json OUT.json
"""

import json
import time
from bisect import bisect_left
from functools import partial
from pathlib import Path

import click
import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn
from pyomo_icnn import robust
from pyomo_icnn.progress import progress

CORRELATIONS = "UN", "WC", "ASC", "SC"
ITEM_DATA = "p_bar", "p_hat", "c", "t", "f"
CORE = 24  # orders in the first dynamic programme
LARGEST_TABLE = 50_000_000  # entries of the dynamic programme


def generate(seed, n=None):
    """A random instance, drawn as the published ones were."""
    random = np.random.default_rng(seed)
    n = n or int(random.choice(range(20, 81, 10)))
    correlation, delta = random.choice(CORRELATIONS), random.choice([0.1, 0.5, 1])
    c = random.integers(1, 1001, n)
    wide, narrow = random.uniform(-1, 1, (2, n))
    profits = {"UN": random.uniform(1, 1000, n), "WC": c + 50 * wide, "ASC": c + 100 + wide, "SC": c + 100}
    p_bar = profits[correlation].clip(1)
    p_hat = p_bar * random.uniform((1 - delta) / 2, (1 + delta) / 2, n)
    extra = {"UN": random.uniform(1, c) - p_hat / 2, "WC": 25 * narrow, "ASC": c / 10 + narrow, "SC": c / 10}
    columns = p_bar, p_hat, c, p_hat / 2 + extra[correlation], p_bar * random.uniform(1.1, 1.5, n)
    return {
        "name": f"{correlation}_n{n}_seed{seed}",
        "n": n,
        "capacity": int(random.choice([40, 80]) * c.sum() // 101),
        "gamma": float(n * random.choice([0.1, 0.15, 0.2])),
        **{key: values.clip(1).astype(int).tolist() for key, values in zip(ITEM_DATA, columns, strict=True)},
    }


def problem(instance, tailored=True):
    """The instance as a robust problem. Unless `tailored`, HiGHS solves its recourse."""
    n, capacity, gamma, p_bar, p_hat, c, t, f = _numbers(instance)
    m = pyo.ConcreteModel()
    m.orders = pyo.RangeSet(0, n - 1)
    m.accept, m.produce, m.repair = (pyo.Var(m.orders, within=pyo.Binary) for _ in range(3))
    m.fall = pyo.Param(m.orders, mutable=True, initialize=0)
    m.only_accepted = pyo.Constraint(m.orders, rule=lambda m, i: m.produce[i] <= m.accept[i])
    m.only_produced = pyo.Constraint(m.orders, rule=lambda m, i: m.repair[i] <= m.produce[i])
    m.room = pyo.Constraint(expr=sum(c[i] * m.produce[i] + t[i] * m.repair[i] for i in m.orders) <= capacity)
    m.profit = pyo.Objective(
        sense=pyo.maximize,
        expr=sum(
            (p_bar[i] - f[i]) * m.accept[i]
            + f[i] * m.produce[i]
            - p_hat[i] * m.fall[i] * (m.produce[i] - m.repair[i])
            for i in m.orders
        ),
    )
    weights = np.append(c, t)
    tabular = (weights % 1 == 0).all() and n * min(capacity, weights.sum()) <= LARGEST_TABLE
    money, room = f.mean() or 1, c.mean() or 1
    shared = np.tile([capacity / room / n, gamma / n], (n, 1))
    items = np.column_stack([p_bar / money, p_hat / money, f / money, c / room, t / room, shared])
    return robust.Problem(
        m,
        first_stage=m.accept,
        recourse=[m.produce, m.repair],
        uncertain=m.fall,
        uncertainty=robust.Polyhedron.budget(n, gamma),
        recourse_solver=partial(best_production, capacity, p_hat, c, t, f) if tailored and tabular else None,
        features=robust.Features(items, items),
    )


def best_production(capacity, p_hat, c, t, f, accepted, fall):
    """The best recourse: from producing and repairing all that pays, free the excess at the least loss.

    Each accepted order has three options: it is kept, left unrepaired, or outsourced.
    """
    damage, produce = p_hat * fall, accepted > 0.5
    repair, option = produce & (damage > 0), np.zeros(len(c), int)
    if (excess := int(np.ceil(c @ produce + t @ repair - capacity))) > 0:
        freed = np.column_stack([0 * t, t * repair, c + t * repair])[produce].astype(int)
        loss = np.column_stack([0 * f, damage.clip(0), f])[produce]
        option[produce] = (_cheapest if len(freed) <= CORE else _cheapest_by_core)(freed, loss, excess)
    return np.append(produce & (option < 2), repair & (option == 0))


def _cheapest(freed, loss, needed):
    """An option for each order, such that they free at least `needed` at the least loss."""
    pad, width, freed, loss = freed.max(), max(needed, 0) + 1, freed.tolist(), loss.tolist()
    # The least loss of freeing column - pad, by orders so far.
    table = np.zeros((len(freed) + 1, pad + width))
    table[0, pad + 1 :] = np.inf
    for before, after, (_, skip, drop), (_, damage, fee) in zip(table, table[1:], freed, loss, strict=False):
        np.minimum(before[pad:], before[pad - drop :][:width] + fee, out=after[pad:])
        if skip:
            np.minimum(after[pad:], before[pad - skip :][:width] + damage, out=after[pad:])
    at, options = pad + width - 1, [0] * len(freed)
    for row in reversed(range(len(freed))):
        if table[row + 1, at] != table[row, at]:
            options[row] = 2 if table[row + 1, at] == table[row, at - freed[row][2]] + loss[row][2] else 1
            at = max(at - freed[row][options[row]], pad)
    return options


def _cheapest_by_core(freed, loss, needed):
    """The same, for many orders. A price on capacity picks an option for each, and gives a bound.

    The table is only for the orders that are nearly indifferent at that price. This core widens until a
    change to any other order is proved not to pay.
    """
    orders, pairs = np.arange(len(freed)), ([1, 2, 2], [0, 0, 1])
    more_loss, more_freed = (part[:, pairs[0]] - part[:, pairs[1]] for part in (loss, freed))
    prices = np.sort((more_loss / more_freed.clip(1)).clip(0), axis=None) * (1 + 1e-9) + 1e-12
    price = prices[
        bisect_left(prices, needed, key=lambda p: freed[orders, (loss - p * freed).argmin(1)].sum())
    ]
    net = loss - price * freed
    option, (least, second, _) = net.argmin(axis=1), np.sort(net).T
    regret, bound = second - least, price * needed + least.sum()
    by_regret, size = np.argsort(regret, kind="stable"), CORE
    while True:
        core, rest = by_regret[:size], by_regret[size:]
        option[core] = _cheapest(freed[core], loss[core], needed - freed[rest, option[rest]].sum())
        if (doubtful := (regret < loss[orders, option].sum() - bound).sum()) <= size:
            return option
        size = min(2 * size, doubtful)


def _numbers(instance):
    try:
        n, capacity, gamma = int(instance["n"]), float(instance["capacity"]), float(instance["gamma"])
        columns = np.array([instance[key] for key in ITEM_DATA], float)
    except KeyError as error:
        raise icnn.Error(f"The field {error} is missing. Add it.") from None
    except (TypeError, ValueError, OverflowError):
        columns = None
    if columns is None or n < 1 or columns.shape != (len(ITEM_DATA), n):
        raise icnn.Error(
            f"n, capacity and gamma must be numbers, and {', '.join(ITEM_DATA)} lists of n numbers."
        )
    if not all(0 <= number < np.inf for number in (capacity, gamma, *columns.ravel())):
        raise icnn.Error("All numbers must be finite and not negative.")
    return n, capacity, gamma, *columns


def _read(path):
    """The records of a file, all checked before any is solved."""
    try:
        records = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise click.ClickException(f"Cannot read '{path}' as JSON: {error}") from None
    if not isinstance(records, list) or not all(isinstance(r, dict) and "name" in r for r in records):
        raise click.ClickException(f"'{path}' must hold a list of records, each with a name.")
    for record in records:
        try:
            _numbers(record)
        except icnn.Error as error:
            raise click.ClickException(f"Instance '{record['name']}': {error}") from None
    return records


@click.command()
@click.argument("instances", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--json", "out", type=click.Path(dir_okay=False, path_type=Path), help="Write the results here."
)
def main(instances, out):
    """Solve the instances in a JSON file by the default method, or else three generated ones.

    A record has name, n, capacity, gamma, and the lists p_bar, p_hat, c, t and f.
    """
    records = _read(instances) if instances else [generate(seed, 20) for seed in range(3)]
    if out and (not out.parent.is_dir() or (instances and out.resolve() == instances.resolve())):
        raise click.ClickException(f"Cannot write '{out}'. Name a new file in a folder that exists.")
    answers, bar = [], progress(records, "Instances")
    for record in bar:
        started = time.perf_counter()
        result = robust.solve(problem(record), timelimit=None)
        seconds = time.perf_counter() - started
        x = result.decision.astype(int).tolist()
        answers.append({"name": record["name"], "x": x, "value": result.value, "seconds": seconds})
        bar.write(f"{record['name']}: profit {result.value:.2f}, at most {result.bound:.2f}, {seconds:.1f} s")
    if out:
        try:
            out.write_text(json.dumps(answers) + "\n", "utf-8")
        except OSError as error:
            raise click.ClickException(f"Cannot write '{out}': {error.strerror}.") from None


if __name__ == "__main__":
    main()
