"""Whole models under "icnn" and each open peer, at one time limit: `python -m benchmarks.suite [part]`.

`generated` needs nothing but the repository. `outside` runs a suite of other people's data, which lies in
`suite/` beside the folder PYOMO_ICNN_DATA. `tables` and `chart` publish what they have saved in build/.
The variables LIMIT, CASES and CONTENDERS give the seconds, and narrow a run by lists of names.
"""

import gc
import json
import multiprocessing
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple
from statistics import median

import matplotlib.pyplot as plt
import numpy as np

import pyomo_icnn as icnn
from tests.suite import suite

from . import families, peers, tree_peers
from .contenders import on_our_block
from .maingo import maingo
from .networks import FOLDER
from .racing import Outcome, measure, race
from .report import DOCS, run_parts, write_table

LIMIT = float(os.environ.get("LIMIT", 10))
GRACE = 2.0  # times the limit, for a peer that must build a large model before its clock starts
SAVED = FOLDER.parent / "suite.json"
OURS = '"icnn"'
FAMILIES = "copies", "chains", "sets", "wide", "smooth", "nonlinear", "trees"
CONTENDERS = {  # each one's way into the families that it takes
    OURS: dict.fromkeys(FAMILIES, on_our_block("icnn")),
    "HiGHS": dict.fromkeys(FAMILIES, on_our_block("highs")),
    "SCIP": dict.fromkeys(FAMILIES, on_our_block("scip_direct")),
    "OMLT": dict.fromkeys(FAMILIES, peers.omlt) | {"trees": tree_peers.omlt},
    "PySCIPOpt-ML": dict.fromkeys(FAMILIES, peers.pyscipopt_ml) | {"trees": tree_peers.pyscipopt_ml},
    "highs-ml": dict.fromkeys(FAMILIES, peers.highs_ml),
    "MAiNGO": dict.fromkeys(("smooth", "nonlinear"), maingo),
}
TITLES = {"generated": "New cases", "outside": "Cases that we developed on"}
CASES = {}  # which the processes of the runs inherit


def _attempt(contender, name, limit):
    case = CASES[name]
    try:
        return race(CONTENDERS[contender][case.family], case, limit=limit)
    except NotImplementedError:
        return None
    except Exception as error:
        if contender != OURS and str(error).startswith("SCIP: error"):  # it gave up, in numerical trouble
            return Outcome(limit, False, np.inf, -np.inf)
        if contender != "HiGHS":  # whose interface has no one error for a model that is not linear
            raise
        return None


def _once(contender, name, limit):
    """In a process of its own, which is ended if it overstays. None if the contender refuses the model."""
    if CASES[name].family not in CONTENDERS[contender]:
        return None
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(_attempt, (contender, name, limit)).get(GRACE * limit)
        except multiprocessing.TimeoutError:
            return Outcome(GRACE * limit, False, np.inf, -np.inf)


def _is_chosen(variable, *names):
    return variable not in os.environ or bool(set(names) & set(os.environ[variable].split(",")))


def _warm_up():
    """So that no contender is timed while it imports, or loads its compiled code."""
    for case in families.tiny_cases():
        for ways in CONTENDERS.values():
            if case.family in ways:
                with suppress(Exception):  # a peer does not take it
                    race(ways[case.family], case, limit=0.1 if ways is not CONTENDERS[OURS] else 100)
    gc.freeze()


def _run(source, cases):
    _warm_up()
    CASES.update(cases)
    chosen = [contender for contender in CONTENDERS if _is_chosen("CONTENDERS", contender.strip('"'))]
    for name, case in cases.items():
        if _is_chosen("CASES", case.family, name):
            if source == "generated":
                case.build()  # trains its network
            found = {contender: measure(contender, name, limit=LIMIT, run=_once) for contender in chosen}
            print(name, *(f"{key}: {outcome}" for key, outcome in found.items()), sep=" | ", flush=True)
            saved = json.loads(SAVED.read_text()) if SAVED.exists() else {}
            entry = saved.setdefault(f"{source}/{case.family}/{name}", {})
            entry |= {key: outcome and [*map(float, astuple(outcome))] for key, outcome in found.items()}
            SAVED.write_text(json.dumps(saved))


def generated():
    _run("generated", families.generated())


def outside():
    _run("outside", suite())


def _results():
    """By source and family, and then by case: each contender's outcome, if it takes the model."""
    results = defaultdict(dict)
    for key, entry in json.loads(SAVED.read_text()).items():
        source, family, name = key.split("/")
        outcomes = {contender: Outcome(*found) for contender, found in entry.items() if found}
        for contender, outcome in list(outcomes.items()):  # HiGHS gives up on some quadratics without a word
            if contender != OURS and outcome.value == np.inf and outcome.seconds < 0.9 * LIMIT:
                del outcomes[contender]
        best = min(outcome.value for outcome in outcomes.values())
        if outcomes[OURS].bound > best + 2e-4 * (1 + abs(best)):
            raise icnn.Error(f"On {name}, a peer's point beats our bound: {outcomes}")
        results[source, family][name] = outcomes
    return results


def _summary(outcomes):
    """How many are proved, the median gap of those that have one, and how many lack a point or a bound."""
    gaps = [outcome.gap for outcome in outcomes if not outcome.finished]
    finite = [gap for gap in gaps if np.isfinite(gap)]
    parts = [f"**{len(outcomes) - len(gaps)}**", f"{len(finite)} at {median(finite):.1%}" if finite else ""]
    parts.append(f"{len(gaps) - len(finite)} none" if len(gaps) > len(finite) else "")
    return ", ".join(filter(None, parts)) if outcomes else "-"


def tables():
    results, rows, cases = _results(), [], []
    for (source, family), found in sorted(results.items(), key=lambda x: (x[0][0], FAMILIES.index(x[0][1]))):
        cells = (_summary([x[key] for x in found.values() if key in x]) for key in CONTENDERS)
        rows.append([f"{family} ({source})", len(found), *cells])
        for name, outcomes in found.items():
            others = {key: outcome for key, outcome in outcomes.items() if key != OURS}
            best = min(others, key=lambda key: others[key].rank, default=None)
            cases.append([name, outcomes[OURS], f"{others[best]}, {best}" if best else "-"])
    write_table("suite", ["Family", "Cases", *CONTENDERS], rows)
    write_table("suite-cases", ["Case", OURS, "Best peer"], cases)


def chart():
    """How many cases each contender has proved, as time goes on."""
    by_source = defaultdict(list)
    for (source, _), found in sorted(_results().items()):
        by_source[source] += found.values()
    _, (axes,) = plt.subplots(1, len(by_source), figsize=(9, 3.2), layout="constrained", squeeze=False)
    for ax, (source, cases) in zip(axes, by_source.items(), strict=True):
        for key in CONTENDERS:
            times = sorted(x[key].seconds for x in cases if key in x and x[key].finished)
            counts, width = [0, *range(1, len(times) + 1), len(times)], 3 if key == OURS else 1.2
            ax.step([0.01, *times, GRACE * LIMIT], counts, where="post", label=key, linewidth=width)
        ax.set(xscale="log", xlim=(0.03, LIMIT), ylim=(0, len(cases)), xlabel="seconds", title=TITLES[source])
        ax.set_ylabel(f"cases proved, of {len(cases)}")
        ax.xaxis.set_major_formatter("{x:g}")
    axes[0].legend(frameon=False, fontsize="small")
    plt.savefig(DOCS / "images" / "suite.png", dpi=100)


if __name__ == "__main__":
    run_parts(generated, outside, tables, chart)
