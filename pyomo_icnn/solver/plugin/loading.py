"""From an answer in columns back to a Pyomo model's variables and suffixes."""

from dataclasses import dataclass, replace

from pyomo.common.collections import ComponentMap
from pyomo.common.gc_manager import PauseGC
from pyomo.core import Suffix
from pyomo.core.base.block import BlockData
from pyomo.core.staleflag import StaleFlagManager

from ...backends import Status
from ...blocks.slivers import leave_slivers
from ...deadline import NEVER
from ...network import Array
from ..run import Settings
from ..solving import Answer
from .compile import Compiled
from .prices import can_be_priced, with_prices


def load(compiled: Compiled, point: Array) -> None:
    """Give the variables their values at a point, and mark all others as stale.

    Args:
        compiled: The model, as it was read.
        point: A value for each column.
    """
    StaleFlagManager.mark_all_as_stale()
    with PauseGC():
        for variable, number in compiled.values(point):
            if not variable.fixed:
                variable.set_value(number, skip_validation=True)
        for block, x in compiled.block_inputs(point):
            block.interior.load(x)
            leave_slivers(block)
    StaleFlagManager.mark_all_as_stale(delayed=True)


def import_suffixes(model: BlockData) -> dict[str, Suffix]:
    """Those of "dual" and "rc" that a model asks for."""
    found = {name: model.component(name) for name in ("dual", "rc")}
    return {name: s for name, s in found.items() if isinstance(s, Suffix) and s.active and s.import_enabled()}


@dataclass(frozen=True, eq=False)
class SolvedModel:
    """A model with its answer. `compiled` is None if time ran out while the model was being read."""

    model: BlockData
    compiled: Compiled | None
    answer: Answer
    settings: Settings | None = None

    @property
    def sign(self) -> int:
        """-1 if the model maximises."""
        return 1 if self.compiled is None else self.compiled.sign

    @property
    def found(self) -> tuple[Compiled, Array] | None:
        """The model as it was read and the best point, if there is one to load."""
        if self.compiled is None or self.answer.point is None or self.answer.status == Status.UNBOUNDED:
            return None
        return self.compiled, self.answer.point

    @property
    def message(self) -> str:
        """The method, and the size of its tree."""
        return f"{self.answer.method}, {self.answer.nodes} nodes" if self.answer.nodes else self.answer.method

    def sensitivities(self, name: str) -> ComponentMap | None:
        """The constraints' duals ("dual") or the variables' reduced costs ("rc"), if there are any."""
        if self.compiled is None or self.answer.duals is None:
            return None
        items = self.compiled.constraints if name == "dual" else self.compiled.variables
        numbers = self.sign * self.answer.duals[name == "rc"][: len(items)] + 0.0
        return ComponentMap(zip(items, numbers.tolist(), strict=True))

    def priced(self) -> "SolvedModel":
        """With prices for its integers, if it can have those and has none yet."""
        if self.compiled is None or self.settings is None or not can_be_priced(self.compiled.problem):
            return self
        duals = with_prices(self.compiled.problem, self.answer, self.settings, NEVER).duals
        return replace(self, answer=replace(self.answer, duals=duals))

    def load_suffixes(self) -> None:
        """Fill the import suffixes, or empty them if there are no duals."""
        for name, suffix in import_suffixes(self.model).items():
            suffix.clear()
            suffix.update(self.sensitivities(name) or {})
