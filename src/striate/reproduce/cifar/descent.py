"""The two ways in which a classifier's weights follow their gradients."""

import math

import torch
from torch import Tensor

from striate.reproduce.cifar.protocol import Recipe

_WARM_UP = 0.05  # of the run
_ADAM_SHARE = 0.6  # of the rate


class Descent:
    """The paper's SGD; or Muon for the convolutions, and Adam for the rest."""

    def __init__(self, network: torch.nn.Module, recipe: Recipe) -> None:
        self._recipe = recipe
        parameters = [tensor for tensor in network.parameters() if tensor.requires_grad]
        self._filters: list[Tensor] = []
        self._matrices: list[Tensor] = []
        self.optimisers: dict[str, torch.optim.Optimizer]
        if recipe.optimiser == "SGD":
            sgd = torch.optim.SGD(parameters, momentum=0.9, weight_decay=5e-4)
            self.optimisers = {"momentum": sgd}
            return
        self._filters = [tensor for tensor in parameters if tensor.ndim == 4]
        self._matrices = [_as_matrix(tensor.detach()) for tensor in self._filters]
        others = [tensor for tensor in parameters if tensor.ndim != 4]
        self.optimisers = {
            "muon": torch.optim.Muon(self._matrices, weight_decay=0, momentum=0.7, ns_steps=3),
            "adam": torch.optim.Adam(others, betas=(0.85, 0.99), fused=True),
        }

    def step(self, progress: float) -> None:
        """`progress` is the share of the run that is done after this step."""
        rate = self._recipe.rate
        if self._recipe.anneal:
            rate *= min(progress / _WARM_UP, 1 - progress)
        for tensor, matrix in zip(self._filters, self._matrices, strict=True):
            # Batch normalisation ignores a filter's size, so fixing it makes the rate an angle.
            matrix.mul_(math.sqrt(len(matrix)) / matrix.norm())
            assert tensor.grad is not None
            matrix.grad = _as_matrix(tensor.grad)
        for name, optimiser in self.optimisers.items():
            optimiser.param_groups[0]["lr"] = rate * (_ADAM_SHARE if name == "adam" else 1)
            optimiser.step()


def _as_matrix(filters: Tensor) -> Tensor:
    """A view, as Muon needs it, of filters that are stored with their channels last."""
    return filters.permute(0, 2, 3, 1).view(len(filters), -1)
