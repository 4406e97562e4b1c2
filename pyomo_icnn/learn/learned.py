"""What learned sets and functions share: a trained module, its scaling, its box and its file."""

import copy
import math
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..arguments import points
from ..errors import Error
from ..network.metadata import Metadata
from ..onnx_io.write import Graph, save
from .data import Dataset, Split
from .loop import CHUNK, History, train, zero_small
from .modules import ACTIVATIONS, Module, array
from .saving import decoded, encode, module_of, module_state
from .scaling import Whitening


@dataclass(frozen=True)
class Schedule:
    """The user's settings for training. None means a default that follows the number of rows."""

    steps: int | None
    epochs: float | None
    batch_size: int
    rate: float | None
    seed: int
    device: str

    def options(self, rows: int, rate_factor: float) -> dict[str, Any]:
        """The arguments of `train`. `rate_factor` scales the default rate."""
        steps = self.steps
        if self.epochs is not None:
            if steps is not None:
                raise Error("Give steps or epochs, not both.")
            steps = math.ceil(self.epochs * math.ceil(rows / max(self.batch_size, 1)))
        return {
            "steps": max(600, min(10 * math.isqrt(rows), 6000)) if steps is None else steps,
            "rate": rate_factor * min(1e-3 * math.sqrt(rows), 4e-2) if self.rate is None else self.rate,
            "batch_size": self.batch_size,
            "seed": self.seed,
        }


@dataclass(repr=False, eq=False)
class Learned:
    """A trained network in the user's units: `gain * module(scaling(x, context)) + offset`."""

    module: Module
    scaling: Whitening
    gain: np.ndarray
    offset: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    input_names: tuple[str, ...] | None
    context_names: tuple[str, ...] | None
    split: Split
    history: History = field(init=False, default_factory=History)

    @property
    def metadata(self) -> Metadata:
        """What a saved file says about itself."""
        return Metadata(
            input_names=self.input_names,
            lower=tuple(self.lower.tolist()),
            upper=tuple(self.upper.tolist()),
            context="context" if self.module.n_context else None,
            context_names=self.context_names,
        )

    def to_onnx(self) -> onnx.ModelProto:
        """Write the network in the user's units, with its names, its box and its levels.

        Returns:
            The model that `save` writes.
        """
        graph = Graph()
        return graph.model(self._write(graph), replace(self.metadata, training=encode(self._state())))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file, atomically. Modelling with it needs no torch.

        Args:
            path: Where to write it.

        Raises:
            Error: If the file cannot be written.
        """
        save(self.to_onnx(), path)

    @classmethod
    def load(cls, source: Any) -> Self:
        """Open what `save` wrote, as the result that it was.

        Args:
            source: A path, or the network that `icnn.load` read from it.

        Returns:
            The result, with its report. The losses during its training are not kept.

        Raises:
            Error: If the file holds another kind of network, or was not written by this version's `save`.
        """
        if isinstance(source, cls):
            return source
        if isinstance(source, Learned):
            raise Error(f"start must be a {cls.__name__}, not a {type(source).__name__}. Leave start out.")
        with decoded(source, cls.__name__) as state:
            none = np.zeros(0, int)
            fields = state["fields"] | {
                "module": module_of(state["module"]),
                "scaling": Whitening(**state["scaling"]),
                "split": Split(none, none, none, none, state["seen"]),
                **{name: state[name] and tuple(state[name]) for name in ("input_names", "context_names")},
            }
            return cls(**fields)._with_results(state["results"])

    def _state(self) -> dict[str, Any]:
        """What `load` needs. A subclass adds its own fields and results."""
        return {
            "kind": type(self).__name__,
            "module": module_state(self.module),
            "scaling": asdict(self.scaling),
            "seen": self.split.seen,
            "input_names": self.input_names,
            "context_names": self.context_names,
            "fields": {"gain": self.gain, "offset": self.offset, "lower": self.lower, "upper": self.upper},
        }

    def _with_results(self, results: dict[str, Any]) -> Self:
        raise NotImplementedError

    def _write(self, graph: Graph) -> dict[str, tuple[str, int]]:
        y = self.module.write(graph, *self.scaling.write(graph))
        return {"y": (graph.node("Add", graph.node("Mul", y, self.gain), self.offset), self.module.n_outputs)}

    def _describe(self, kind: str) -> str:
        module = self.module
        context = f" and {module.n_context} context values" if module.n_context else ""
        units = sum(sum(layer.widths[:-1]) for layer in module.networks())
        activation = ACTIVATIONS[module.networks()[0].activation]
        return f"Learned {kind} of {module.n_inputs} inputs{context}, with {units} {activation} units"

    def _points(self, X: ArrayLike) -> np.ndarray:
        return points(X, "X", self.module.n_inputs, self.input_names)

    def _evaluate(self, X: ArrayLike, context: ArrayLike | None) -> np.ndarray:
        rows, width = self._points(X), self.module.n_context
        if (context is None) != (width == 0):
            raise Error(f"This network was trained with {width} context values. Give context= to match.")
        extra = np.empty((1, 0)) if context is None else points(context, "context", width, self.context_names)
        if len(extra) not in (1, len(rows)):
            raise Error(f"X has {len(rows)} rows but context has {len(extra)}. Give one, or one per row.")
        return self._outputs(rows, np.broadcast_to(extra, (len(rows), width)))

    def _outputs(self, X: np.ndarray, context: np.ndarray) -> np.ndarray:
        chunks = zip(*(torch.from_numpy(part).split(CHUNK) for part in self.scaling(X, context)), strict=True)
        with torch.no_grad():
            return array(torch.cat([self.module(x, u) for x, u in chunks])) * self.gain + self.offset

    @staticmethod
    def _aligned(data: Dataset, start: "Learned | None") -> tuple[Dataset, Split | None]:
        """The data with its columns in the order of `start`, and the split that `start` was fitted with."""
        if start is None:
            return data, None
        return data.ordered(start.input_names, start.context_names), start.split

    def _resume(self, data: Dataset, n_outputs: int, activation: str | None) -> tuple[Module, Whitening]:
        """A copy of the module to go on training, once the new data are known to fit it."""
        had = self.module.n_inputs, self.module.n_context, self.module.n_outputs
        has = data.X.shape[1], data.context.shape[1], n_outputs
        if had != has:
            raise Error(f"start has {had} inputs, context values and outputs, not {has}. Leave start out.")
        if activation not in (None, own := self.module.networks()[0].activation):
            raise Error(f"start has the activation '{own}', not {activation!r}. Leave one of the two out.")
        return copy.deepcopy(self.module), self.scaling

    def _fit(
        self,
        data: Dataset,
        loss: Callable[..., Tensor],
        targets: list[np.ndarray],
        weights: np.ndarray,
        schedule: Schedule,
        sparsity: float = 0.0,
        cap: float = math.inf,
    ) -> None:
        """Train on `loss(outputs, *targets)`, and leave the module on the CPU in float64.

        `sparsity` is the price of each weight on the inputs: it stops spare units from fitting noise.
        """
        device, split = schedule.device, self.split
        try:
            self.module.float().to(device)
        except (RuntimeError, AssertionError) as error:
            raise Error(f"torch cannot use the device '{device}' ({error}). Try device='cpu'.") from error
        x, u, *wanted = (
            torch.as_tensor(values, dtype=torch.float32, device=device)
            for values in (*self.scaling(data.X, data.context), *targets)
        )

        def row_losses(rows: Tensor) -> Tensor:
            outputs = self.module(x.index_select(0, rows), u.index_select(0, rows))
            return loss(outputs, *(target.index_select(0, rows) for target in wanted))

        # A step moves a unit by more the more inputs it has, and nothing then reins in its weights.
        rate_factor = (
            min(1.0, math.sqrt(6 / self.module.n_inputs)) if self.module.convex and not sparsity else 1.0
        )
        priced = [network.Wx for network in self.module.networks()] if sparsity else []
        self.history = train(
            self.module,
            row_losses,
            split.training,
            split.validation,
            weights=weights,
            lasso=[(weight, sparsity) for weight in priced],
            cap=cap,
            **schedule.options(len(split.training), rate_factor),
        )
        matrices = [weight for network in self.module.networks() for weight in (network.Wx, *network.Wz)]
        zero_small(
            matrices, row_losses, torch.as_tensor(split.training, device=device), weights[split.training]
        )
        self.module.cpu().double()
