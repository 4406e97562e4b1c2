"""The one training loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import Error
from ..progress import progress

ROUNDS = 20  # how often a run measures its losses
PATIENCE = 8  # rounds without a better validation loss before it stops
CHUNK = 4096  # rows per forward pass when measuring
HARMLESS = 1e-3  # the share by which zeroing small weights may raise the loss


@dataclass
class History:
    """The weighted mean losses after each round of steps.

    Attributes:
        steps: How many steps were done by the end of each round.
        training, validation: The loss then, on each kind of row. The second may be empty.
        kept: The step whose weights were kept.
    """

    steps: list[int] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    kept: int = 0


def train(
    module: nn.Module,
    loss: Callable[[Tensor], Tensor],
    rows: np.ndarray,
    validation: np.ndarray | None = None,
    *,
    weights: np.ndarray | None = None,
    steps: int = 1000,
    batch_size: int = 256,
    rate: float = 1e-2,
    lasso: Sequence[tuple[Tensor, float]] = (),
    cap: float = math.inf,
    seed: int = 0,
) -> History:
    """Minimise a weighted mean loss by Adam, with a learning rate that rises to `rate` and falls to zero.

    Rows with a large loss are drawn more often and weighted down to match, so that steps are
    spent where the network is wrong. The module's `project()`, if it has one, follows every step.

    Args:
        module: Trained in place, on the device where it is.
        loss: From a tensor of row numbers to one loss per row.
        rows: The row numbers to train on.
        validation: Other row numbers. Once their loss is clearly worse than it has been, training
            stops and the earlier weights come back.
        weights: One per row number.
        lasso: Parameters, each with the price that its 1-norm adds to the loss.
        cap: The most that one row adds to a recorded loss, so that a few outliers do not stop training.
        steps: How many batches to train on.
        batch_size: Rows per batch.
        rate: The peak learning rate.
        seed: For the batches.

    Returns:
        The losses after each round of steps.

    Raises:
        Error: If a setting is not positive, or a loss is not finite.
    """
    if steps < 1 or batch_size < 1 or not 0 < rate < math.inf:
        raise Error(f"steps, batch_size and rate must be positive, not {steps}, {batch_size} and {rate}.")
    device = next(module.parameters()).device
    project = getattr(module, "project", lambda: None)
    optimiser = torch.optim.Adam(module.parameters(), betas=(0.9, 0.99), fused=True)
    random = np.random.default_rng(seed)

    def shares(chosen: np.ndarray) -> np.ndarray:
        share = np.ones(len(chosen)) if weights is None else weights[chosen]
        return share / share.sum()

    @torch.no_grad()
    def measure(chosen: np.ndarray) -> np.ndarray:
        values = torch.cat([loss(chunk) for chunk in torch.as_tensor(chosen, device=device).split(CHUNK)])
        if not values.isfinite().all():
            raise Error("Training diverged: a loss is not finite. Lower the rate, or remove extreme rows.")
        return values.cpu().double().numpy()

    history, best, share, losses = History(), None, shares(rows), np.zeros(len(rows))
    with progress(None, "Training", steps) as bar:
        for stretch in np.array_split(np.arange(steps), min(ROUNDS, math.ceil(steps / 25))):
            # Importance sampling: draw with this chance, and weigh each draw by share / chance.
            chance = share * _priority(losses, share)
            chance /= chance.sum()
            drawn = random.choice(len(rows), (len(stretch), batch_size), p=chance)
            batches = torch.as_tensor(rows[drawn], device=device)
            unbiased = share[drawn] / chance[drawn] / batch_size
            factors = torch.as_tensor(unbiased, dtype=torch.float32, device=device)
            for step, batch, factor in zip(stretch, batches, factors, strict=True):
                optimiser.param_groups[0]["lr"] = rate * _cycle((step + 0.5) / steps)
                module.zero_grad()
                (loss(batch) @ factor).backward()
                for parameter, price in lasso:
                    parameter.grad.add_(parameter.detach().sign(), alpha=price)  # type: ignore[union-attr]
                optimiser.step()
                project()
            bar.update(len(stretch))
            losses = measure(rows)
            history.steps.append(int(stretch[-1]) + 1)
            history.training.append(float(share @ np.minimum(losses, cap)))
            history.kept = history.steps[-1]
            if validation is None or not len(validation):
                continue

            # Early stopping.
            unseen = np.minimum(measure(validation), cap)
            history.validation.append(float(shares(validation) @ unseen))
            if best is None or history.validation[-1] <= min(history.validation):
                best = (
                    history.kept,
                    unseen,
                    {name: value.clone() for name, value in module.state_dict().items()},
                )
            waited = len(history.steps) - 1 - history.steps.index(best[0])
            if (waited >= PATIENCE or history.kept == steps) and _worse(unseen - best[1], shares(validation)):
                history.kept = best[0]
                module.load_state_dict(best[2])
                break
    return history


@torch.no_grad()
def zero_small(
    parameters: Sequence[Tensor], loss: Callable[[Tensor], Tensor], rows: Tensor, share: np.ndarray
) -> None:
    """Zero the weights under the largest size that leaves the weighted loss all but the same.

    Training leaves many near zero. They would cost a solver time, and spoil its scaling.
    """

    def total() -> float:
        return float(torch.cat([loss(chunk) for chunk in rows.split(CHUNK)]).cpu().numpy() @ share)

    originals, allowed = [parameter.clone() for parameter in parameters], total() * (1 + HARMLESS)
    for size in (1e-2, 3e-3, 1e-3, 1e-4, 1e-6, 0.0):
        for parameter, original in zip(parameters, originals, strict=True):
            parameter.copy_(original * (original.abs() >= size))
        if total() <= allowed:
            return


def _priority(losses: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The root of each loss, plus half its mean so that no row is left out."""
    size = np.sqrt(np.abs(losses))
    return size + (0.5 * (share @ size) or 1.0)


def _cycle(done: float) -> float:
    """The share of the peak rate, once this share of the steps is done."""
    return min(done / 0.1, (1 - done) / 0.9)


def _worse(change: np.ndarray, share: np.ndarray) -> bool:
    """Whether the mean change in loss is above zero by two standard errors, on enough rows to tell."""
    mean = share @ change
    return len(change) >= 20 and bool(mean > 2 * np.linalg.norm(share * (change - mean)))
