"""Planning with learned dynamics, on plants of several sizes and under several hosts.

Each network is fitted to one period of a simulated plant, in the plant's own units, and gives the change
of the state. `CASES` maps a name to a function that builds the model. Every objective is minimised.

The pendulums, the tanks and the masses shaped some rules of the solver. It was not tuned to the others.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pyomo.environ as pyo

import pyomo_icnn as icnn

from .networks import cached, plain

SAMPLES, TRAINING_STEPS, SUBSTEPS = 8192, 2000, 10


@dataclass(frozen=True)
class Plant:
    """`rates(*state, *actions, *features)` is the state's derivative. The rest are ranges, and a duration."""

    rates: Callable
    states: list
    actions: list
    period: float
    features: tuple = ()

    def change(self, X):
        """Over one period, by Euler's method."""
        start, others = np.split(X.T, [len(self.states)])
        state = start
        for _ in range(SUBSTEPS):
            state = state + self.period / SUBSTEPS * np.array(self.rates(*state, *others))
        return (state - start).T

    def network(self, hidden, activation="Relu"):
        """The file of a network that is fitted to `change`."""
        name = f"{self.rates.__name__.strip('_')}_{'x'.join(map(str, hidden))}_{activation.lower()}"
        return cached(name, partial(self._fitted, hidden, activation))

    def _fitted(self, hidden, activation):
        import torch

        lower, upper = np.transpose([*self.states, *self.actions, *self.features])
        X = np.random.default_rng(0).uniform(lower, upper, (SAMPLES, len(lower)))
        Y = self.change(X)
        inputs, targets = (torch.tensor((a - a.mean(0)) / a.std(0), dtype=torch.float32) for a in (X, Y))
        torch.manual_seed(0)
        layers = [torch.nn.Linear(*sizes) for sizes in pairwise([X.shape[1], *hidden, Y.shape[1]])]
        bend = {"Relu": torch.nn.ReLU, "Tanh": torch.nn.Tanh}[activation]
        module = torch.nn.Sequential(*[part for layer in layers for part in (layer, bend())][:-1])
        optimiser = torch.optim.Adam(module.parameters(), 1e-2)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, TRAINING_STEPS)
        for batch in torch.randint(SAMPLES, (TRAINING_STEPS, 128)):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(module(inputs[batch]), targets[batch]).backward()
            optimiser.step()
            schedule.step()
        (W, b), *middle, (V, c) = ([p.detach().numpy() for p in layer.parameters()] for layer in layers)
        first, last = (
            (W / X.std(0), b - W @ (X.mean(0) / X.std(0))),
            ((V.T * Y.std(0)).T, c * Y.std(0) + Y.mean(0)),
        )
        model = plain([first, *middle, last])
        for node in model.graph.node:
            node.op_type = node.op_type.replace("Relu", activation)
        return model

    def model(self, network, periods, start, features=lambda t: ()):
        """States that follow the network from a start. The caller adds the cost."""
        m = pyo.ConcreteModel()
        m.state = pyo.Var(range(periods + 1), range(len(start)), bounds=lambda m, t, i: self.states[i])
        m.action = pyo.Var(range(periods), range(len(self.actions)), bounds=lambda m, t, i: self.actions[i])
        m.excess, m.rows = pyo.VarList(bounds=(0, None)), pyo.ConstraintList()
        for i, value in enumerate(start):
            m.state[0, i].bounds = value, value
        m.net = icnn.NetworkBlock(
            range(periods),
            network=network,
            inputs=lambda m, t: [*m.state[t, :], *m.action[t, :], *features(t)],
        )
        for t, i in np.ndindex(periods, len(start)):
            m.rows.add(m.state[t + 1, i] == m.state[t, i] + m.net[t].outputs[i])
        return m


def _distance(m, expression):
    """A variable that is at least the expression's absolute value."""
    excess = m.excess.add()
    m.rows.add(excess >= expression)
    m.rows.add(excess >= -expression)
    return excess


def _pendulum(angle, speed, torque):
    return speed, torque - np.sin(angle) - 0.1 * speed


def pendulum(periods, hidden, activation="Relu"):
    """Swing a pendulum upright, with a motor too weak to lift it. The smooth one pays for squares."""
    plant = Plant(_pendulum, [(-2.5, 4), (-2.5, 2.5)], [(-0.6, 0.6)], 0.6)
    m = plant.model(plant.network(hidden, activation), periods, [0, 0])
    size = partial(_distance, m) if activation == "Relu" else lambda expression: expression**2
    m.cost = pyo.Objective(
        expr=sum(size(m.state[t + 1, 0] - np.pi) + 0.3 * size(m.action[t, 0]) for t in range(periods))
    )
    return m


def _reactor(concentration, temperature, coolant):
    reaction = concentration * np.exp(5000 * (1 / 350 - 1 / temperature))
    return 1 - concentration - reaction, 350 - temperature + 60 * reaction + 1.5 * (coolant - temperature)


def reactor(periods, hidden):
    """Start a stirred tank, in mol/L and kelvin, with a coolant whose temperature changes slowly."""
    plant = Plant(_reactor, [(0.1, 1), (310, 375)], [(290, 360)], 0.25)
    m = plant.model(plant.network(hidden), periods, [0.9, 320])
    for before, after in pairwise(m.action.values()):
        m.rows.add((-8, after - before, 8))
    misses = (
        100 * _distance(m, m.state[t + 1, 0] - (0.4 if 2 * t < periods else 0.65)) for t in range(periods)
    )
    m.cost = pyo.Objective(expr=sum(misses) + 0.05 * sum(360 - coolant for coolant in m.action.values()))
    return m


def _house(air, floor, pump, outside):
    heat = pump * 0.35 * (floor + 283) / (floor + 25 - outside)
    loss = 0.06 * (air - outside) * (1 + 0.02 * abs(air - outside))
    return 0.35 * (floor - air) - loss, heat - 0.2 * (floor - air)


def heating(periods, hidden):
    """Switch a heat pump on and off, hour by hour, under changing prices and weather."""
    plant = Plant(_house, [(17, 25), (17, 35)], [(0, 1)], 1.0, features=((-4, 12),))
    m = plant.model(
        plant.network(hidden), periods, [20, 24], lambda t: [4 + 5 * np.sin(np.pi * (t - 9) / 12)]
    )
    m.action.domain = pyo.Binary
    prices = 0.9 + 0.5 * np.sin(np.pi * np.arange(periods) / 6)
    m.cost = pyo.Objective(
        expr=sum(
            float(prices[t]) * m.action[t, 0] + 0.3 * _distance(m, m.state[t + 1, 0] - 21)
            for t in range(periods)
        )
    )
    return m


def _fishery(prey, hunters, prey_quota, hunter_quota):
    eaten = 0.9 * prey * hunters / (prey + 400)
    caught = prey_quota * prey / (prey + 50), hunter_quota * hunters / (hunters + 20)
    return 0.8 * prey * (1 - prey / 1000) - eaten - caught[0], 0.6 * eaten - 0.15 * hunters - caught[1]


def fishery(periods, hidden):
    """Set yearly quotas for two species, within a budget over all years, and leave both stocks healthy."""
    plant = Plant(_fishery, [(150, 1000), (40, 400)], [(0, 200), (0, 60)], 1.0)
    m = plant.model(plant.network(hidden), periods, [600, 150])
    m.rows.add(sum(m.action[:, 0]) + 2 * sum(m.action[:, 1]) <= 120 * periods)
    m.rows.add(m.state[periods, 0] >= 500)
    m.rows.add(m.state[periods, 1] >= 150)
    m.cost = pyo.Objective(expr=-sum(0.95**t * (m.action[t, 0] + 5 * m.action[t, 1]) for t in range(periods)))
    return m


def _tanks(*values):
    out, (left, right) = 0.25 * np.sqrt(np.maximum(values[:4], 0)), values[4:]
    return (
        0.4 * left + out[2] - out[0],
        0.4 * right + out[3] - out[1],
        0.6 * right - out[2],
        0.6 * left - out[3],
    )


def tanks(periods, hidden):
    """Bring the lower two of four tanks to their levels, with two pumps that feed them crosswise."""
    plant = Plant(_tanks, [(0, 20)] * 4, [(0, 2)] * 2, 3.0)
    m = plant.model(plant.network(hidden), periods, [4, 12, 2, 6])
    misses = (
        _distance(m, m.state[t + 1, i] - level) for t in range(periods) for i, level in enumerate([12, 9])
    )
    m.cost = pyo.Objective(expr=sum(misses) + 0.5 * sum(m.action.values()))
    return m


def _masses(*values):
    positions, speeds, (first, last) = np.array(values[:3]), np.array(values[3:6]), values[6:]
    stretch = np.diff(positions, axis=0, prepend=0, append=0)
    pushes = np.diff(stretch + 0.2 * stretch**3, axis=0) + np.array([first, 0 * first, last])
    return *speeds, *(pushes - 0.1 * speeds)


def masses(periods, hidden):
    """Calm three masses between stiffening springs, by pushing the outer two."""
    plant = Plant(_masses, [(-1.5, 1.5)] * 6, [(-0.5, 0.5)] * 2, 0.4)
    m = plant.model(plant.network(hidden), periods, [0.8, 0, -0.4, 0, 0.5, 0])
    m.cost = pyo.Objective(
        expr=sum(_distance(m, m.state[t + 1, i]) for t in range(periods) for i in range(3))
    )
    return m


def _epidemic(susceptible, exposed, infectious, distancing):
    infections = 3 * (1 - distancing) * susceptible * infectious / 1e6
    return -infections, infections - 1.4 * exposed, 1.4 * exposed - infectious


def epidemic(periods, hidden):
    """Choose how far to cut contacts in each week, against infections and the size of their peak."""
    plant = Plant(_epidemic, [(2e5, 1e6), (0, 1e5), (0, 1e5)], [(0, 0.8)], 1.0)
    m = plant.model(plant.network(hidden), periods, [9.5e5, 2e4, 2e4])
    m.peak = pyo.Var(bounds=(0, 1e5))
    for infectious in m.state[:, 2]:
        m.rows.add(infectious <= m.peak)
    m.cost = pyo.Objective(expr=sum(m.state[:, 2]) + 5 * m.peak + 1.5e5 * sum(m.action.values()))
    return m


def _boat(east, north, heading):
    return np.cos(heading) - 0.8 * np.exp(-((north - 2.5) ** 2)), np.sin(heading) + 0.3 * np.sin(east)


def boat(periods, hidden):
    """Steer a boat across a current to a far shore."""
    plant = Plant(_boat, [(-1, 6), (0, 6)], [(-1, 2.5)], 0.5)
    m = plant.model(plant.network(hidden), periods, [0, 0.2])
    m.cost = pyo.Objective(expr=sum(_distance(m, place - 5) for (t, _), place in m.state.items() if t))
    return m


CASES = {
    "pendulum-20": partial(pendulum, 20, (24, 24)),
    "pendulum-squared-20": partial(pendulum, 20, (16, 16), "Tanh"),
    "reactor-16": partial(reactor, 16, (20, 20)),
    "heating-48": partial(heating, 48, (16, 16)),
    "fishery-15": partial(fishery, 15, (40,)),
    "tanks-12": partial(tanks, 12, (32,)),
    "masses-8": partial(masses, 8, (48,)),
    "epidemic-14": partial(epidemic, 14, (24, 24)),
    "boat-18": partial(boat, 18, (48, 48)),
}
