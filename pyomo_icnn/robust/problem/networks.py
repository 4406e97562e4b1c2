"""The network blocks of a robust problem, as rows and columns of their LP or MIP.

A block has the stage of its latest input. One that the decision alone feeds is *early*: its columns follow
from the decision by a forward pass, and all scenarios share them. The columns of any other are recourse.
The uncertain part of an input is a recourse column w, with the uncertain equation `w = that part`.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...backends import Program, Rows
from ...blocks import EmbeddedData
from ...errors import Error
from ...network import Affine, Array
from ...solver import Group, HostProblem
from ...solver.presolve import tight_box
from ...solver.search.lifting import Lifted
from .biaffine import Biaffine
from .reading import LinearModel

DECISION, EARLY, RECOURSE, LATE, UNUSED = range(5)  # the kinds of column, in their final order


class StagedNetworks:
    """A model with its blocks written out, over the decision, the early columns, and then the recourse.

    Args:
        model: Over the decision, the recourse, and then the blocks' outputs that neither lists.
        blocks: Those whose inputs and results `model` holds.
        n_first, n_recourse: The numbers of listed variables.
        box: Bounds on the scenario.

    Raises:
        Error: If an input lacks the bounds that a MIP needs, or an unlisted output is a choice of its own.

    Attributes:
        program, rows, cost: As in `Problem`.
        n_early: The number of columns before the recourse.
        has_late, has_uncertain_inputs: Whether some block is not early, and whether one takes the scenario.
        outputs: Which columns of `model` are unlisted outputs of early blocks. They follow the decision.
    """

    def __init__(
        self,
        model: LinearModel,
        blocks: Sequence[EmbeddedData],
        n_first: int,
        n_recourse: int,
        box: tuple[Array, Array],
    ) -> None:
        listed, width = n_first + n_recourse, model.program.width
        program, rows, inputs = _with_input_columns(model, box)
        self.has_uncertain_inputs = program.width > width
        groups = _groups(blocks, inputs, model.results)
        program = program.extended([_saved_box(group) for group in groups])
        host = _with_locks(program, rows.joined(model.cost), listed, box)
        self._host = HostProblem(host, np.zeros(host.width), 0.0, groups)
        self._lifted = Lifted(self._host, tight_box(self._host))
        self._is_unlisted = self._host.is_result & (np.arange(host.width) >= listed)

        counts = n_first, n_recourse, width - listed, program.width - width, 1
        kinds = self._kinds(np.repeat([DECISION, RECOURSE, EARLY, LATE, UNUSED], counts))
        for column in np.flatnonzero((kinds[:width] == EARLY) & ~self._host.exact[:width]):
            raise Error(
                f"The model may gain from '{model.variables[column].name}' lying away from its network's "
                'value. List it in first_stage or in recourse, or use relation="==".'
            )
        self.outputs = np.flatnonzero(kinds[:width] == EARLY)
        self.n_early, self.has_late = int((kinds <= EARLY).sum()), bool((kinds == LATE).any())

        order = np.argsort(kinds, kind="stable")
        position, self._order, whole = np.argsort(order), order[:-1], self._lifted.program
        kept = whole.rows[np.r_[: len(program.rows), len(host.rows) : len(whole.rows)]]
        kept = replace(kept, body=kept.body.renumbered(position, len(self._order)))
        self.program = Program(
            kept, *(part[self._order] for part in (whole.lower, whole.upper, whole.integer))
        )
        self.rows, self.cost = (part.renumbered(position, len(self._order)) for part in (rows, model.cost))

    def completed(self, decision: Array) -> Array:
        """A decision, followed by the true values of the early columns."""
        point = np.pad(decision.astype(float), (0, self._host.width - len(decision)))
        for stage in self._host.stages:
            true = stage.network.logits(stage.input_values(point))
            point[stage.results] = np.where(self._is_unlisted[stage.results], true, point[stage.results])
        return self._lifted.completed(point)[self._order[: self.n_early]]

    def _kinds(self, of_host: Array) -> Array:
        """The kind of every column, from those of the host's, in which every unlisted output is early."""

        def kind_of(copy: Group) -> int:
            return LATE if (of_host[copy.inputs.weight.indices] >= RECOURSE).any() else EARLY

        for copy in (copy for stage in self._host.stages for copy in stage):
            of_host[copy.results[self._is_unlisted[copy.results]]] = kind_of(copy)
        inner = (
            np.full(len(part.formulation.column_groups["inner"]), kind_of(part.copy))
            for part in self._lifted.parts
        )
        return np.concatenate([of_host, *inner])


def _with_input_columns(model: LinearModel, box: tuple[Array, Array]) -> tuple[Program, Biaffine, Affine]:
    """The certain rows, the uncertain rows and the blocks' inputs, with the columns w."""
    program, inputs = model.program, model.inputs
    uncertain = inputs.with_entries(inputs.param >= 0)
    has_column = np.isin(np.arange(len(inputs)), uncertain.row)
    w = Affine.placed(has_column, program.width)
    lower, upper = uncertain.interval((program.lower, program.upper), box)
    equations = uncertain.plus(-w)[has_column]
    rows = model.rows.joined(equations).joined(equations.divided(-np.ones(len(equations))))
    certain = inputs.at(np.zeros(len(box[0])))
    return program.extended([], lower[has_column], upper[has_column]), rows, certain + w


def _groups(blocks: Sequence[EmbeddedData], inputs: Affine, results: Array) -> tuple[Group, ...]:
    """A group of one copy for each block."""
    its_inputs = np.split(np.arange(len(inputs)), np.cumsum([len(block.inputs) for block in blocks]))
    its_results = np.split(results, np.cumsum([len(block.results) for block in blocks]))
    return tuple(
        Group(block.function, block.sides, inputs[rows], columns[None])
        for block, rows, columns in zip(blocks, its_inputs, its_results, strict=False)
    )


def _saved_box(group: Group) -> Rows:
    lower, upper = group.network.domain
    return Rows(group.inputs, lower, upper)[np.isfinite(lower) | np.isfinite(upper)]


def _with_locks(program: Program, rows: Biaffine, listed: int, box: tuple[Array, Array]) -> Program:
    """A host that pushes each column as the uncertain `rows` can, and each listed column both ways.

    That decides which sides of a network are needed. The rows `±column <= t` restrict nothing, as t is free.
    """
    least, most = rows.coefficient_ranges(box)
    is_listed = np.arange(program.width) < listed
    down, up = (np.flatnonzero(is_listed | pushed[: program.width]) for pushed in (most > 0, least < 0))
    pushes = Affine.stack([Affine.columns(down), -Affine.columns(up)])
    t = Affine.columns(np.full(len(pushes), program.width))
    return program.extended([Rows.between(-np.inf, pushes - t, 0)], [-np.inf])
