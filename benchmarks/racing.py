"""The one way in which solvers are timed, and set beside each other."""

import gc
import time
from dataclasses import dataclass
from statistics import median

import numpy as np

from .report import REPEAT_UNDER, geometric_mean, write_table


@dataclass
class Outcome:
    seconds: float
    finished: bool
    value: float
    bound: float

    @property
    def gap(self):
        return (
            (self.value - self.bound) / (abs(self.value) or abs(self.bound) or 1)
            if self.value < np.inf
            else np.inf
        )

    @property
    def rank(self):
        """Lower is better: the time of a proof, then the gap, then the value."""
        return (0, self.seconds) if self.finished else (1, self.gap, self.value)

    def __str__(self):
        if self.finished:
            return f"{self.seconds:.3g}"
        state = (
            f"gap {self.gap:.2%}" if self.gap < np.inf else "no bound" if self.value < np.inf else "no point"
        )
        return f"over {self.seconds:.3g} ({state})"


def race(contender, *args, limit):
    """One run. A contender's `prepare`, if it has one, makes its argument before the clock starts."""
    if hasattr(contender, "prepare"):
        args = (contender.prepare(*args),)
    gc.collect()
    start = time.perf_counter()
    outcome = contender(*args, limit)
    return Outcome(time.perf_counter() - start, *outcome)


def prepared_by(prepare):
    """Decorates a contender that does not take a case as it is."""

    def decorate(contender):
        contender.prepare = prepare
        return contender

    return decorate


def measure(contender, *args, limit, run=race):
    """The outcome of a run, with the median time of three if it finishes soon."""
    outcome = run(contender, *args, limit=limit)
    if outcome and outcome.finished and outcome.seconds < REPEAT_UNDER:
        others = (run(contender, *args, limit=limit).seconds for _ in range(2))
        outcome.seconds = median([outcome.seconds, *others])
    return outcome


def assert_agreement(outcomes):
    """No contender's point may beat another's bound, so those that finish have the same optimum."""
    value, bound = min(o.value for o in outcomes), max(o.bound for o in outcomes)
    assert bound <= value + 2e-4 * (1 + abs(value)), outcomes


def fastest(peers, case, limit):
    """The name and the outcome of each peer, the best first. Each gets as long as the fastest before it."""
    outcomes = {}
    for name, contender in peers.items():
        outcomes[name] = outcome = measure(contender, case, limit=limit)
        limit = min(limit, outcome.seconds)
    return sorted(outcomes.items(), key=lambda entry: entry[1].rank)


def compare(name, page, cases, ours, peers_for, limit):
    """Write the table of our time against the fastest peer's. A peer that is stopped counts with its time."""
    rows, ratios = [], []
    for label, case in cases.items():
        own, others = measure(ours, case, limit=limit), fastest(peers_for(case), case, limit)
        assert_agreement([own, *(outcome for _, outcome in others)])
        peer, best = others[0]
        ratios.append(best.seconds / own.seconds)
        is_understated = own.finished and not best.finished
        rows.append([label, own, f"{best}, {peer}", f"{'over ' * is_understated}{ratios[-1]:.1f}×"])
        print(*rows[-1], sep="\t", flush=True)
    mean = ["Geometric mean", "", "", f"**{geometric_mean(ratios):.1f}×**"]
    write_table(name, ["Case", '"icnn"', "Fastest peer", "Ratio"], [*rows, mean], page)
