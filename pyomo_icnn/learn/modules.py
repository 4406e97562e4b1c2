"""Input-convex networks as torch modules, which also write themselves as ONNX."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import Error
from ..network.metadata import Metadata
from ..onnx_io.write import Graph

SMALL = (32, 16)  # the default widths of a network that embeds with binaries

ACTIVATIONS = {"relu": "ReLU", "softplus": "softplus", "celu": "CELU"}  # all convex and rising
SHARPNESS = 4.0  # a smooth unit is f(SHARPNESS a) / SHARPNESS, so it bends within the scaled data

# Adds `input @ weight.T + bias` to a graph, with the input's scaling folded into the weights.
Feed = Callable[[np.ndarray, np.ndarray], str]


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def _uniform(rows: int, columns: int, low: float, high: float, generator: torch.Generator) -> nn.Parameter:
    return nn.Parameter(torch.empty(rows, columns).uniform_(low, high, generator=generator))


class Module(nn.Module):
    """What fitting needs of a network: a forward pass, a projection, and a way to write it."""

    n_inputs: int
    n_outputs: int
    n_context: int = 0
    convex: bool

    def networks(self) -> list["ICNN"]:
        """List the plain networks that this one is made of.

        Returns:
            Itself, or its parts.
        """
        return [module for module in self.modules() if isinstance(module, ICNN)]

    def project(self) -> None:
        """Restore the signs that convexity needs. Call it after every optimiser step."""
        raise NotImplementedError

    def write(self, graph: Graph, feed: Feed, context: str | None) -> str:
        """Add the forward pass to `graph`, and return the name of the result."""
        raise NotImplementedError

    def to_onnx(self) -> onnx.ModelProto:
        """Write the network as it stands.

        Returns:
            A model for `icnn.load`, or for a block's `network=`.
        """
        graph = Graph()
        x = graph.input("x", self.n_inputs)
        context = graph.input("context", self.n_context) if self.n_context else None
        y = self.write(graph, lambda weight, bias: graph.linear(x, weight, bias), context)
        return graph.model({"y": (y, self.n_outputs)}, Metadata(context="context" if context else None))


class ICNN(Module):
    """z' = act(Wz z + Wx x + b) with Wz >= 0, so that every output is convex in x.

    Args:
        n_inputs, hidden, n_outputs: The widths.
        activation: "relu", or one of the smooth "softplus" and "celu".
        slope: 0 for ReLU, or the slope of leaky ReLU, below 1.
        classifier: Two logits (h0, h1) of which h1 - h0 is convex. Class 0 is the convex set.
        convex: False leaves Wz free, which gives a general ReLU network.
        seed: For the first weights.

    Raises:
        Error: If a width is not positive, the slope is out of range, or the activation is unknown.

    >>> network = ICNN(2, hidden=(8, 8))
    >>> network(torch.zeros(5, 2)).shape
    torch.Size([5, 1])
    """

    def __init__(
        self,
        n_inputs: int,
        hidden: Sequence[int] = (64, 64),
        n_outputs: int = 1,
        *,
        activation: str = "relu",
        slope: float = 0.0,
        classifier: bool = False,
        convex: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.n_inputs, self.n_outputs = n_inputs, 2 if classifier else n_outputs
        self.activation, self.slope, self.classifier, self.convex = activation, slope, classifier, convex
        if not isinstance(activation, str) or activation not in ACTIVATIONS:
            raise Error(f"activation must be one of {list(ACTIVATIONS)}, not {activation!r}.")
        if slope and activation != "relu":
            raise Error(f"slope is for a leaky ReLU. Leave it out with activation='{activation}'.")
        self.widths = [*hidden, self.n_outputs] if isinstance(hidden, Sequence | np.ndarray) else []
        if len(self.widths) < 2 or not all(isinstance(w, int | np.integer) and w > 0 for w in self.widths):
            raise Error(f"hidden must list one or more positive widths, such as (64, 64), not {hidden!r}.")
        if not 0 <= slope < 1:
            raise Error(f"slope must be at least 0 and below 1 for the network to be convex, not {slope}.")
        generator = torch.Generator().manual_seed(int(seed))
        bound = n_inputs**-0.5
        # All the pass-through layers are one matrix: a single product feeds every layer.
        self.Wx = _uniform(sum(self.widths), n_inputs, -bound, bound, generator)
        self.b = nn.Parameter(torch.empty(sum(self.widths)).uniform_(-0.5, 0.5, generator=generator))
        self.Wz = nn.ParameterList()
        for before, after in pairwise(self.widths):
            low, high = (0, 2 / before) if convex else (-(before**-0.5), before**-0.5)
            self.Wz.append(_uniform(after, before, low, high, generator))
        self.project()

    def forward(self, x: Tensor, context: None = None) -> Tensor:
        z, *fed = functional.linear(x, self.Wx, self.b).split(self.widths, dim=-1)
        for weight, passed in zip(self.Wz, fed, strict=True):
            z = functional.linear(self._activate(z), weight) + passed
        return z

    @torch.no_grad()
    def project(self) -> None:
        if not self.convex:
            return
        *inner, last = self.Wz
        for weight in inner:
            weight.clamp_(min=0)
        if self.classifier:
            last.mul_(last[1] >= last[0])
        else:
            last.clamp_(min=0)

    @torch.no_grad()
    def fold(self, matrix: np.ndarray, offset: np.ndarray) -> None:
        """After training on `matrix @ x + offset`: make the network take x itself.

        Args:
            matrix, offset: The scaling that it was trained with.

        Raises:
            Error: If the network has a context.
        """
        if self.n_context:
            raise Error(
                "A PICNN gates its inputs, so scaling cannot be folded in. Use fit_set or fit_function."
            )
        self.b.add_(self.Wx @ self.Wx.new_tensor(offset))
        self.Wx = nn.Parameter(self.Wx @ self.Wx.new_tensor(matrix))
        self.n_inputs = self.Wx.shape[1]

    @torch.no_grad()
    def surround(self, points: Tensor) -> None:
        """Before training: make the set where the outputs are negative a rough ball around `points`."""
        width = self.widths[0]
        centre, radius = points.mean(dim=0), points.var(dim=0, correction=0).mean().sqrt().clamp(min=0.1)
        axes = torch.eye(self.n_inputs)
        self.Wx[:width] = (
            torch.cat([axes, -axes])[torch.arange(width) % (2 * len(axes))] + 0.1 * self.Wx[:width]
        ) / radius
        self.Wx[width:] = 0
        self.b[:width] -= 0.5 + self.Wx[:width] @ centre
        self.b[-self.n_outputs :] -= ICNN.forward(self, points).quantile(0.8, dim=0)

    @torch.no_grad()
    def regress(self, x: np.ndarray, context: np.ndarray, wanted: np.ndarray, weights: np.ndarray) -> None:
        """After `surround`: fit each output as a multiple of its bowl plus a plane, by least squares.

        A nearly linear function then starts nearly right, with no bowl to unlearn.
        """
        x, context, wanted, weights = (part[:: 1 + len(x) // 4000] for part in (x, context, wanted, weights))
        bowls = array(ICNN.forward(self, self.Wx.new_tensor(x)))
        slopes = np.zeros((self.n_outputs, self.n_inputs + self.n_context))
        for j, row in enumerate(range(-self.n_outputs, 0)):
            A = np.column_stack([bowls[:, j], np.ones(len(x)), x, context])
            weighted = A.T * weights[:, j]
            gram, moments = weighted @ A + 1e-3 * np.eye(len(A.T)), weighted @ wanted[:, j]
            factor = max(np.linalg.solve(gram, moments)[0], 1e-3)
            plane = np.linalg.solve(gram[1:, 1:], moments[1:] - factor * gram[1:, 0])
            self.Wz[-1][j] *= factor
            self.b[row], slopes[j] = self.b[row] * factor + plane[0], plane[1:]
        self._tilt(self.Wx.new_tensor(slopes))

    def write(self, graph: Graph, feed: Feed, context: str | None) -> str:
        z, *fed = (feed(weight, bias) for weight, bias in self._pass_through())
        for weight, passed in zip(self.Wz, fed, strict=True):
            z = graph.node("Add", graph.linear(self._write_units(graph, z), array(weight)), passed)
        return z

    def _tilt(self, slopes: Tensor) -> None:
        """Set the outputs' direct weights on the inputs, followed by those on the context."""
        self.Wx[-self.n_outputs :] = slopes

    def _activate(self, z: Tensor) -> Tensor:
        if self.activation == "softplus":
            return functional.softplus(z, SHARPNESS, threshold=40)
        if self.activation == "celu":
            return functional.celu(z, 1 / SHARPNESS)
        return functional.leaky_relu(z, self.slope) if self.slope else z.relu()

    def _write_units(self, graph: Graph, z: str) -> str:
        if self.activation == "relu":
            return graph.relu(z, self.slope)
        # CELU is ELU on a scaled argument. onnxruntime has these operators for float32 only.
        sharp = graph.node("Cast", graph.node("Mul", z, SHARPNESS), to=onnx.TensorProto.FLOAT)
        units = graph.node("Softplus" if self.activation == "softplus" else "Elu", sharp)
        return graph.node("Mul", graph.node("Cast", units, to=onnx.TensorProto.DOUBLE), 1 / SHARPNESS)

    def _pass_through(self) -> list[tuple[np.ndarray, np.ndarray]]:
        layers = zip(self.Wx.split(self.widths), self.b.split(self.widths), strict=True)
        return [(array(weight), array(bias)) for weight, bias in layers]


class PICNN(ICNN):
    """A partially input-convex network: an ICNN in x for each context, and free in the context.

    z' = act(Wz (z * relu(Wzu u + bz)) + Wx (x * (Wxu u + bx)) + Wu u + b), where u is the context
    together with `context_width` ReLU features of it.

    Args:
        n_inputs, hidden, n_outputs, activation, slope, classifier, convex, seed: As for `ICNN`.
        n_context: How many values the context has.
        context_width: How many features are learned from it.

    Raises:
        Error: As for `ICNN`.

    >>> network = PICNN(2, 3, hidden=(8, 8))
    >>> network(torch.zeros(5, 2), torch.ones(5, 3)).shape
    torch.Size([5, 1])
    """

    def __init__(
        self,
        n_inputs: int,
        n_context: int,
        hidden: Sequence[int] = (64, 64),
        n_outputs: int = 1,
        *,
        context_width: int = 32,
        activation: str = "relu",
        slope: float = 0.0,
        classifier: bool = False,
        convex: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(
            n_inputs,
            hidden,
            n_outputs,
            activation=activation,
            slope=slope,
            classifier=classifier,
            convex=convex,
            seed=seed,
        )
        self.n_context = n_context
        generator = torch.Generator().manual_seed(int(seed) + 1)
        bound = n_context**-0.5
        self.W = _uniform(context_width, n_context, -bound, bound, generator)
        self.c = nn.Parameter(torch.empty(context_width).uniform_(-0.5, 0.5, generator=generator))
        # One matrix gives, for each layer, the gate on z, the gate on x and the shift.
        # It starts at zero and the gates at one, so training begins from a plain ICNN.
        self.sizes = [
            size for before, after in pairwise([0, *self.widths]) for size in (before, n_inputs, after)
        ]
        self.Wu = nn.Parameter(torch.zeros(sum(self.sizes), n_context + context_width))
        self.damping = (n_context + context_width) ** -0.5  # else a step moves the gates too far

    def forward(self, x: Tensor, context: Tensor) -> Tensor:  # type: ignore[override]
        u = torch.cat([context, functional.linear(context, self.W, self.c).relu()], dim=-1)
        parts = functional.linear(u * self.damping, self.Wu).split(self.sizes, dim=-1)
        z, *fed = (
            functional.linear(x * (1 + gate), weight, bias) + shift
            for weight, bias, gate, shift in zip(
                self.Wx.split(self.widths), self.b.split(self.widths), parts[1::3], parts[2::3], strict=True
            )
        )
        for weight, passed, gate in zip(self.Wz, fed, parts[3::3], strict=True):
            z = functional.linear(self._activate(z) * (1 + gate).relu(), weight) + passed
        return z

    def write(self, graph: Graph, feed: Feed, context: str | None) -> str:
        assert context is not None
        x = feed(np.eye(self.n_inputs), np.zeros(self.n_inputs))
        u = graph.node(
            "Concat", context, graph.relu(graph.linear(context, array(self.W), array(self.c))), axis=1
        )
        parts = [array(part) * self.damping for part in self.Wu.split(self.sizes)]

        def gate(weight: np.ndarray) -> str:
            return graph.linear(u, weight, np.ones(len(weight)))

        z, *fed = (
            graph.node("Add", graph.linear(graph.node("Mul", x, gate(Wxu)), Wx, b), graph.linear(u, Wu))
            for (Wx, b), Wxu, Wu in zip(self._pass_through(), parts[1::3], parts[2::3], strict=True)
        )
        for weight, passed, Wzu in zip(self.Wz, fed, parts[3::3], strict=True):
            gated = graph.node("Mul", self._write_units(graph, z), graph.relu(gate(Wzu)))
            z = graph.node("Add", graph.linear(gated, array(weight)), passed)
        return z

    def _tilt(self, slopes: Tensor) -> None:
        super()._tilt(slopes[:, : self.n_inputs])
        self.Wu[-self.n_outputs :, : self.n_context] = slopes[:, self.n_inputs :] / self.damping


class _Combination(Module):
    def __init__(self, parts: Sequence[ICNN]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)
        self.convex = False
        first = parts[0]
        self.n_inputs, self.n_context, self.n_outputs = first.n_inputs, first.n_context, first.n_outputs

    def project(self) -> None:
        for part in self.networks():
            part.project()


class Union(_Combination):
    """The smallest of several one-output networks: its sublevel set is the union of theirs."""

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return torch.stack([part(x, context) for part in self.networks()]).amin(dim=0)

    def write(self, graph: Graph, feed: Feed, context: str | None) -> str:
        return graph.node("Min", *(part.write(graph, feed, context) for part in self.networks()))


class Difference(_Combination):
    """The first of two networks minus the second. Any continuous function is close to one."""

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        added, subtracted = self.networks()
        return added(x, context) - subtracted(x, context)

    def write(self, graph: Graph, feed: Feed, context: str | None) -> str:
        return graph.node("Sub", *(part.write(graph, feed, context) for part in self.networks()))


def make_network(
    points: np.ndarray,
    n_context: int,
    hidden: Sequence[int] | None,
    n_outputs: int,
    convex: bool,
    seed: int,
    activation: str | None,
) -> ICNN:
    """A network to train on scaled data. A convex one starts as a bowl around `points`."""
    width = points.shape[1]
    if hidden is None:
        hidden = (max(48, min(8 * width, 128), 2 * width), 32, 16) if convex else SMALL
    activation = "relu" if activation is None else activation
    if n_context:
        network: ICNN = PICNN(
            width, n_context, hidden, n_outputs, activation=activation, convex=convex, seed=seed
        )
    else:
        network = ICNN(width, hidden, n_outputs, activation=activation, convex=convex, seed=seed)
    if convex:
        network.surround(torch.as_tensor(points[:: 1 + len(points) // 5000], dtype=torch.float32))
    return network
