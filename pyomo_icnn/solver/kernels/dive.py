"""A depth-first search over a triangle relaxation, whose triangles shrink at every node.

The LP's *variables* are its columns, its inequalities' values and, last, its objective. Each constraint is
a bound on one of them, or a unit's chord `p / Mp + q / Mq <= 1`, where Mp and Mq are the upper bounds of p
and q in the node. So all have the form

    weight * v[first] + other weight * v[second] <= limit.

A vertex is given by its *active* constraints, and the `table` says how the variables move with their slacks:

    v = values + table @ slacks,     slacks >= 0.

The table's last row holds the duals. The dual simplex method keeps those non-negative while it swaps broken
constraints in. A chord is formed only when it is looked at, so shrinking a triangle costs nothing.

A node is pruned only by a bound that is worked out afresh from the root's table.
"""

import numpy as np

from ...network import Array
from .jit import kernel

Arrays = tuple[Array, ...]
VALUE, LOWER, UPPER = range(3)  # the rows of a `state`, which has a column per variable
FIRST, SECOND, WEIGHT, OTHER_WEIGHT, LIMIT = range(5)  # the entries of a constraint
SOLVED, PRUNED, DOUBTFUL = range(3)
FEASIBLE, PIVOT, TIE = 1e-8, 1e-7, 1e-9
MARGIN, SMALLEST_M, FAR = 1e-7, 1e-6, 1e6  # FAR stands for the range of a slack that has none
DRIFT = 1e-7  # between a table's objective and the bound that its duals prove
PROGRESS, ROUNDS, BISECTIONS = 0.05, 4, 4


@kernel
def dive(
    root: Arrays,
    rows: Arrays,
    pairs: Array,
    integers: Array,
    box: Array,
    cutoff: float,
    points: Array,
    left: Arrays,
) -> tuple[int, int, int]:
    """Search below one node, for as many nodes as `points` has rows.

    Args:
        root: The table, state and active constraints at the root's optimum, and the ranges of its slacks.
        rows: The LP's rows but for the chords, then its objective: starts, columns, weights, and sides.
        pairs, integers: The columns p and q of each unit, and the integer columns.
        box: The node's lower and upper bounds on the variables.
        cutoff: Points above it do not count.
        points: Takes the solution of each node that was not pruned.
        left: Takes the nodes that stay open: their bounds, boxes, and whether they need another solver.

    Returns:
        How many nodes were solved, how many points were found, and how many nodes are left.
    """
    bounds, boxes, is_doubtful = left
    most = len(bounds)
    tables, states = np.empty((most, *root[0].shape)), np.empty((most, *root[1].shape))
    actives, mates = np.empty((most, *root[2].shape)), np.full(box.shape[1], -1)
    for p, q in pairs:
        mates[p], mates[q] = q, p
    _copy(root[0], tables[0])
    _copy(root[1], states[0])
    _copy(root[2], actives[0])
    _copy(box, states[0, LOWER:])
    top = solved = found = 0
    bounds[0] = -np.inf
    while 0 <= top < most - 1 and solved < len(points):
        table, state, active = tables[top], states[top], actives[top]
        ending, bound = _bound_node(root, rows, pairs, mates, integers, table, state, active, cutoff)
        solved += 1
        if ending == PRUNED:
            top -= 1
            continue
        bounds[top] = max(bounds[top], bound)
        for i in range(points.shape[1]):
            points[found, i] = state[VALUE, i]
        found += 1
        column, mate = _choose(pairs, mates, integers, table, state, active) if ending == SOLVED else (-1, -1)
        if column < 0:
            is_doubtful[top] = True
            break
        _copy(table, tables[top + 1])
        _copy(state, states[top + 1])
        _copy(active, actives[top + 1])
        bounds[top + 1] = bounds[top]
        if mate < 0:
            states[top + 1, UPPER, column] = np.floor(state[VALUE, column])
            state[LOWER, column] = np.floor(state[VALUE, column]) + 1
        else:
            states[top + 1, UPPER, column] = state[UPPER, mate] = 0.0
        top += 1
    for level in range(top + 1):
        _copy(states[level, LOWER:], boxes[level])
    return solved, found, top + 1


@kernel
def _copy(source: Array, target: Array) -> None:
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            target[i, j] = source[i, j]


@kernel
def _bound_node(
    root: Arrays,
    rows: Arrays,
    pairs: Array,
    mates: Array,
    integers: Array,
    table: Array,
    state: Array,
    active: Array,
    cutoff: float,
) -> tuple[int, float]:
    """Solve a node's LP, and again while its solution shrinks the triangles much."""
    bound = -np.inf
    for round_ in range(ROUNDS):
        if not _propagate(rows, mates, integers, state, cutoff):
            return PRUNED, cutoff
        ending, bound = _dual_simplex(root, pairs, table, state, active, cutoff)
        if ending != SOLVED or cutoff == np.inf:
            return ending, bound
        room = cutoff - state[VALUE, -1] + 2 * DRIFT
        if _shrink(pairs, table, state, active, room) < PROGRESS * (round_ + 1):
            break
    return SOLVED, bound


@kernel
def _propagate(rows: Arrays, mates: Array, integers: Array, state: Array, cutoff: float) -> bool:
    """Narrow the columns' bounds by each row in turn. Return whether any point is left.

    Where a column of a pair is positive its mate is 0, so the mate's term is left out of its upper bound.
    """
    starts, columns, weights, sides = rows
    lower, upper, least = state[LOWER], state[UPPER], np.zeros(state.shape[1])
    for row in range(len(sides)):
        for sign in (1.0, -1.0):  # as sign * row <= ceiling
            ceiling = sides[row, 1] if sign > 0 else -sides[row, 0]
            ceiling += cutoff if row == len(sides) - 1 and sign > 0 else 0.0
            if ceiling == np.inf:
                continue
            room, unbounded = ceiling + MARGIN, 0
            for k in range(starts[row], starts[row + 1]):
                weight, i = sign * weights[k], columns[k]
                least[i] = weight * (lower[i] if weight > 0 else upper[i])
                if least[i] == -np.inf:
                    unbounded += 1
                else:
                    room -= least[i]
            if unbounded == 0 and room < 0:
                return False
            for k in range(starts[row], starts[row + 1]):
                weight, i = sign * weights[k], columns[k]
                if unbounded > (least[i] == -np.inf):
                    continue
                own = room + (least[i] if unbounded == 0 else 0.0)
                if weight < 0:
                    if own < weight * lower[i]:
                        lower[i] = own / weight
                elif mates[i] >= 0:
                    own += least[mates[i]]
                    if own < weight * upper[i]:
                        upper[i] = _big_m(own / weight, upper[i])
                elif own < weight * upper[i]:
                    upper[i] = own / weight
            for k in range(starts[row], starts[row + 1]):
                least[columns[k]] = 0.0
    for i in integers:
        lower[i], upper[i] = np.ceil(lower[i] - 1e-6), np.floor(upper[i] + 1e-6)
    for i in range(len(mates)):
        if mates[i] >= 0 and lower[i] > MARGIN:
            upper[mates[i]] = 0.0
    return True


@kernel
def _big_m(most: float, before: float) -> float:
    return min(max(most, SMALLEST_M), before) if most > 0 else 0.0


@kernel
def _dual_simplex(
    root: Arrays, pairs: Array, table: Array, state: Array, active: Array, cutoff: float
) -> tuple[int, float]:
    """Pivot to the node's optimum, or past the cutoff. Return how it ended, and a proved bound."""
    values, width, duals = state[VALUE], table.shape[1], table[-1]
    broken, rates = np.empty(5), np.empty(width)
    for _ in range(20 + 4 * width):
        if values[-1] > cutoff + DRIFT or not _most_broken(pairs, table, state, broken):
            bound = _proved(root, table, state, active, duals, 1.0, broken)
            ending = PRUNED if bound > cutoff else SOLVED if bound > values[-1] - DRIFT else DOUBTFUL
            return ending, bound
        first, second = int(broken[FIRST]), int(broken[SECOND])
        for j in range(width):  # how fast each slack lowers the broken constraint
            rates[j] = -broken[WEIGHT] * table[first, j] - broken[OTHER_WEIGHT] * table[second, j]
        leaving, best = -1, 0.0
        for j in range(width):
            if rates[j] - PIVOT > best * (abs(duals[j]) + TIE) and _slack_range(state, active, j) > 0:
                leaving, best = j, (rates[j] - PIVOT) / (abs(duals[j]) + TIE)
        if leaving < 0:
            for j in range(width):
                rates[j] = -rates[j]
            is_empty = _proved(root, table, state, active, rates, 0.0, broken) > 0
            return PRUNED if is_empty else DOUBTFUL, -np.inf
        excess = broken[WEIGHT] * values[first] + broken[OTHER_WEIGHT] * values[second] - broken[LIMIT]
        for i in range(len(table)):
            factor = table[i, leaving] / rates[leaving]
            if factor != 0:
                values[i] += factor * excess
                for j in range(width):
                    table[i, j] -= factor * rates[j]
                table[i, leaving] = factor
        if first == second:  # the variable is now its own slack, exactly
            for j in range(width):
                table[first, j] = 0.0
            table[first, leaving], values[first] = -broken[WEIGHT], broken[WEIGHT] * broken[LIMIT]
        for entry in range(5):
            active[leaving, entry] = broken[entry]
    return DOUBTFUL, -np.inf


@kernel
def _most_broken(pairs: Array, table: Array, state: Array, broken: Array) -> bool:
    """Find the constraint with the steepest edge, which is its excess per length of its row, if any."""
    values, lower, upper, best = state[VALUE], state[LOWER], state[UPPER], 0.0
    for k in range(len(table) - 1 + len(pairs)):
        if k < len(table) - 1:
            first = second = k
            weight, other, limit = -1.0, 0.0, -lower[k]
            if values[k] > upper[k]:
                weight, limit = 1.0, upper[k]
        else:
            first, second = pairs[k - len(table) + 1, 0], pairs[k - len(table) + 1, 1]
            if upper[first] <= 0 or upper[second] <= 0:
                continue
            total = upper[first] + upper[second]
            weight, other = upper[second] / total, upper[first] / total
            limit = weight * upper[first]
        excess = weight * values[first] + other * values[second] - limit
        if excess > FEASIBLE:
            length = 1e-12
            for j in range(table.shape[1]):
                length += (weight * table[first, j] + other * table[second, j]) ** 2
            if excess * excess > best * length:
                best = excess * excess / length
                broken[FIRST], broken[SECOND], broken[LIMIT] = first, second, limit
                broken[WEIGHT], broken[OTHER_WEIGHT] = weight, other
    return best > 0


@kernel
def _slack_range(state: Array, active: Array, j: int) -> float:
    """The most that an active constraint's slack can be in the node."""
    first, weight, most = int(active[j, FIRST]), active[j, WEIGHT], active[j, LIMIT]
    if active[j, OTHER_WEIGHT] != 0:
        most -= active[j, OTHER_WEIGHT] * state[LOWER, int(active[j, SECOND])]
    return most - weight * state[LOWER if weight > 0 else UPPER, first]


@kernel
def _proved(
    root: Arrays,
    table: Array,
    state: Array,
    active: Array,
    multipliers: Array,
    of_objective: float,
    broken: Array,
) -> float:
    """The least value of the Lagrangian, which holds whatever rounding did to the multipliers.

    It is the objective, or else the `broken` constraint, plus each active constraint times its multiplier.
    """
    factors, least = np.zeros(len(table)), 0.0
    if of_objective:
        factors[-1] = 1.0
    else:
        factors[int(broken[FIRST])] += broken[WEIGHT]
        factors[int(broken[SECOND])] += broken[OTHER_WEIGHT]
        least -= broken[LIMIT]
    for j in range(len(active)):
        factors[int(active[j, FIRST])] += multipliers[j] * active[j, WEIGHT]
        factors[int(active[j, SECOND])] += multipliers[j] * active[j, OTHER_WEIGHT]
        least -= multipliers[j] * active[j, LIMIT]
        if multipliers[j] < 0:
            least += multipliers[j] * min(max(_slack_range(state, active, j), 0.0), FAR)
    residuals = np.zeros(len(active))
    for i in range(len(table)):
        if factors[i] != 0:
            least += factors[i] * root[1][VALUE, i]
            for j in range(len(active)):
                residuals[j] += factors[i] * root[0][i, j]
    for j in range(len(active)):
        least -= max(-residuals[j], 0.0) * min(root[3][j], FAR)
    return least if least < np.inf else -np.inf  # after an overflow, nothing is proved


@kernel
def _shrink(pairs: Array, table: Array, state: Array, active: Array, room: float) -> float:
    """Lower each Mp and Mq to what the slacks allow while they raise the objective by at most `room`.

    For any price m >= 0 on that room, a function with the `rates` rises by no more than

        m * room + sum of max(rate - m * dual, 0) * range of the slack.

    Returns:
        The largest share that a triangle lost.
    """
    values, upper, width, progress = state[VALUE], state[UPPER], table.shape[1], 0.0
    ranges, costs, gains = np.empty(width), np.empty(width), np.empty(width)
    for j in range(width):
        ranges[j] = min(max(_slack_range(state, active, j), 0.0), FAR)
        room -= min(table[-1, j], 0.0) * ranges[j]
    for j in range(width):
        ranges[j] = min(ranges[j], room / table[-1, j]) if table[-1, j] > 0 else ranges[j]
        costs[j] = max(table[-1, j], 0.0) * ranges[j]
    for k in range(2 * len(pairs)):
        own, mate = pairs[k // 2, k % 2], pairs[k // 2, 1 - k % 2]
        if upper[own] <= 0 or upper[mate] <= 0:
            continue
        rise = 0.0
        for j in range(width):
            gains[j] = (table[own, j] - table[mate, j]) * ranges[j]
            rise += max(gains[j], 0.0)
        cheap, dear = 0.0, rise / room
        for _ in range(BISECTIONS):
            price, total, spent = (cheap + dear) / 2, 0.0, 0.0
            for j in range(width):
                net = gains[j] - price * costs[j]
                total += max(net, 0.0)
                spent += costs[j] if net > 0 else 0.0
            rise = min(rise, total + price * room)
            cheap, dear = (price, dear) if spent > room else (cheap, price)
        most = _big_m(values[own] - values[mate] + rise * (1 + MARGIN) + MARGIN, upper[own])
        progress, upper[own] = max(progress, 1 - most / upper[own]), most
    return progress


@kernel
def _choose(
    pairs: Array, mates: Array, integers: Array, table: Array, state: Array, active: Array
) -> tuple[int, int]:
    """The integer column and -1, or the pair, to branch on. At a true point there is none: -1 and -1.

    A unit scores by its chord's dual and its height, and by how far it is from both of its pieces.
    """
    values, upper = state[VALUE], state[UPPER]
    column, mate, best = -1, -1, 1e-7
    for i in integers:
        fraction = abs(values[i] - np.floor(values[i] + 0.5))
        if fraction > best:
            column, best = i, fraction
    if column >= 0:
        return column, mate
    worth, best = np.full(len(values), 1e-20), 0.0
    for j in range(len(active)):
        if active[j, OTHER_WEIGHT] != 0:
            worth[int(active[j, FIRST])] += abs(table[-1, j]) * active[j, LIMIT]
    for p, q in pairs:
        if min(values[p], values[q]) > 2 * FEASIBLE and upper[p] > 0 and upper[q] > 0:
            shares = values[p] / upper[p], values[q] / upper[q]
            score = worth[p] * np.sqrt(shares[0] * shares[1])
            if score > best:
                best = score
                column, mate = (p, q) if shares[0] < shares[1] else (q, p)
    return column, mate
