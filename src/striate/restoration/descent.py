"""One step of training: the loss, and the optimisers that lower it."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from striate.restoration.deconvolver import Deconvolver
from striate.restoration.layers import Filter
from striate.restoration.network import ConvLista, Prediction
from striate.restoration.observation import Observation, observe
from striate.restoration.profile import NoiseProfile
from striate.restoration.simulation.blurred import draw_blurred, draw_resized
from striate.restoration.simulation.examples import Examples, draw_examples, misjudge

_RATES = {"matrices": 0.005, "others": 0.002}
_GENTLE_RATES = {"matrices": 0.003, "others": 0.0015}  # a deconvolver's coder starts out trained
_SCORE_WEIGHT = 0.008
_TAIL = 100.0
_LARGEST_GRADIENT = 0.3
_SIDE, _LARGE_SIDE = 80, 128
_UPSCALING = {1: 0.4, 3: 0.65}  # the share of a deconvolver's steps, by its channels
_LARGE_CROPS_FROM = 0.85  # of the run; they show the network what lies far from any edge


class Descent:
    """Muon for the context's matrices and Adam for the rest, at rates that fall to 0."""

    def __init__(self, network: ConvLista | Deconvolver, bfloat16: bool) -> None:
        self.network, self.bfloat16 = network, bfloat16
        self.rates = _GENTLE_RATES if isinstance(network, Deconvolver) else _RATES
        matrices = [module.weight for module in network.modules() if isinstance(module, Filter)]
        taken = set(map(id, matrices))
        others = [tensor for tensor in network.parameters() if id(tensor) not in taken]
        self.optimisers: dict[str, torch.optim.Optimizer] = {
            "matrices": torch.optim.Muon(matrices, weight_decay=0.02, momentum=0.9),
            "others": torch.optim.Adam(others, betas=(0.9, 0.98), fused=True),
        }

    def step(
        self,
        photographs: list[np.ndarray],
        batch: int,
        progress: float,
        warmth: float,
        rng: np.random.Generator,
    ) -> float:
        """Learn from `batch` new examples, and return their loss.

        `progress` is the share of the run that is done, and `warmth` the most that the rates may
        be, as a share of their peak.
        """
        side = _SIDE
        if progress >= _LARGE_CROPS_FROM:
            batch, side = -(-batch // 2), _LARGE_SIDE
        # Sides that are no multiple of the alignment teach the network the padding of such images.
        height, width = side - rng.integers(self.network.alignment, size=2)
        loss = self._loss(photographs, batch, (height, width), rng)
        self.network.zero_grad()
        loss.backward()
        size = torch.nn.utils.clip_grad_norm_(self.network.parameters(), _LARGEST_GRADIENT)
        if size.isfinite():
            for name, optimiser in self.optimisers.items():
                optimiser.param_groups[0]["lr"] = self.rates[name] * min(warmth, 1 - progress)
                optimiser.step()
        return loss.item()

    def _loss(
        self,
        photographs: list[np.ndarray],
        batch: int,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> Tensor:
        examples, infer = self._draw(photographs, batch, shape, rng)
        like = next(self.network.parameters())
        clean = examples.clean.to(like)
        seen = observe(examples.damaged.to(like), examples.mask.to(like.device))
        noise = misjudge(examples, rng).to(like)
        with torch.autocast(like.device.type, torch.bfloat16, enabled=self.bfloat16):
            mean, variance, _ = infer(seen, noise)
        # Where a scene is overexposed, any answer between white and the truth is right.
        clean = torch.minimum(clean, mean.detach().clamp(min=1))
        # Without the divisor, heavy noise would drown the faint noise that cameras leave.
        # How hard a blur is shows only in the result.
        damaged = seen.image if isinstance(self.network, ConvLista) else mean.detach()
        difficulty = (_root_mean_square(damaged - clean) + 0.004).sqrt()
        errors = _root_mean_square(mean - clean) / difficulty
        # The variance's floor, a tenth of an 8-bit step, leaves nothing to gain on exact pixels.
        variance = variance + 1.5e-7
        surprise = (mean.detach() - clean).square() / variance
        # The Gaussian log score, but with a tail in which one wild pixel cannot rule a step.
        log_scores = -0.5 * (variance.log() + _TAIL * (surprise / _TAIL).log1p())
        return errors.mean() - _SCORE_WEIGHT * log_scores.mean()

    def _draw(
        self,
        photographs: list[np.ndarray],
        batch: int,
        shape: tuple[int, int],
        rng: np.random.Generator,
    ) -> tuple[Examples, Callable[[Observation, NoiseProfile], Prediction]]:
        """Examples of what the network is for, and how to run it on them."""
        if isinstance(self.network, ConvLista):
            return draw_examples(photographs, batch, shape, rng), self.network.infer
        if rng.random() < _UPSCALING[self.network.channels]:
            examples, optics = draw_resized(photographs, batch, shape, rng)
        else:  # fewer, since each passes the coder three times
            examples, optics = draw_blurred(photographs, -(-batch // 2), shape, rng)
        return examples, partial(self.network.infer, optics=optics)


def _root_mean_square(errors: Tensor) -> Tensor:
    return (errors.square().mean((1, 2, 3)) + 1e-8).sqrt()
