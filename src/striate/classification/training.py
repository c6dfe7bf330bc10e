"""Train a classifier by SGD, resumably, and keep the epoch that does best on a validation split."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from striate.storage import open_archive, save_archive

FORMAT_VERSION = 1
CHECKPOINT_SECONDS = 60.0

Inputs = Callable[[Sequence[int], str], torch.Tensor]  # items and a device -> their stacked inputs


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's."""

    epochs: int = 100
    rate: float = 0.001
    momentum: float = 0.9
    weight_decay: float = 5e-4
    batch: int = 64
    seed: int = 0


class Splits(NamedTuple):
    training: range
    validation: range
    test: range


@dataclass
class Log:
    steps: int = 0
    validation: list[float] = field(default_factory=list)  # the accuracy after each epoch
    step_seconds: float = 0.0
    loading_seconds: float = 0.0  # part of step_seconds


class Trainer:
    """Every random draw follows from the seed and the step, so a resumed run equals an unbroken one."""

    def __init__(
        self,
        build: Callable[[int], torch.nn.Module],
        inputs: Inputs,
        labels: np.ndarray,
        splits: Splits,
        recipe: Recipe,
        device: str = "cpu",
    ) -> None:
        self._inputs, self._splits, self._recipe, self._device = inputs, splits, recipe, device
        self._labels = torch.tensor(labels, dtype=torch.int64)
        sample = inputs(splits.training[: 4 * recipe.batch], device)
        self._scale = math.sqrt(float(sample.square().mean())) or 1.0
        with self._own_randomness():
            torch.manual_seed(recipe.seed)
            self._network = build(sample.shape[1]).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        settings = {"lr": recipe.rate, "momentum": recipe.momentum, "weight_decay": recipe.weight_decay}
        self._optimiser = torch.optim.SGD(self._network.parameters(), **settings)  # type: ignore[arg-type]
        self._best: dict[str, torch.Tensor] = {}
        self.log = Log()

    @property
    def steps_an_epoch(self) -> int:
        return max(1, len(self._splits.training) // self._recipe.batch)

    def fit(self, checkpoint: Path, progress: Callable[[int, int], None] | None = None) -> np.ndarray:
        """Train, from `checkpoint` if it exists; return whether the best epoch gets each test item right."""
        if checkpoint.exists():
            self._load(checkpoint)
        saved, total = time.monotonic(), self._recipe.epochs * self.steps_an_epoch
        while self.log.steps < total:
            self.step()
            if self.log.steps % self.steps_an_epoch == 0:
                accuracy = float(self._correct(self._splits.validation).mean())
                if accuracy > max(self.log.validation, default=-1):
                    self._best = {name: tensor.clone() for name, tensor in self._network.state_dict().items()}
                self.log.validation.append(accuracy)
            if time.monotonic() - saved >= CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved = time.monotonic()
            if progress:
                progress(self.log.steps, total)
        self._network.load_state_dict(self._best)
        return self._correct(self._splits.test)

    def step(self) -> None:
        start, recipe = time.perf_counter(), self._recipe
        epoch, number = divmod(self.log.steps, self.steps_an_epoch)
        order = np.random.default_rng([recipe.seed, epoch]).permutation(len(self._splits.training))
        items = [self._splits.training[n] for n in order[number * recipe.batch :][: recipe.batch]]
        inputs, labels = self._load_batch(items), self._labels[items].to(self._device)
        self.log.loading_seconds += time.perf_counter() - start
        with self._own_randomness():
            torch.manual_seed(int(np.random.default_rng([recipe.seed, epoch, number + 1]).integers(2**62)))
            loss = torch.nn.functional.cross_entropy(self._network.train()(inputs), labels)
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        self.log.steps += 1
        if number + 1 == self.steps_an_epoch and not loss.isfinite():
            raise FloatingPointError(f"training diverged in epoch {epoch + 1}")
        self.log.step_seconds += time.perf_counter() - start

    def _load_batch(self, items: Sequence[int]) -> torch.Tensor:
        return self._inputs(items, self._device).div_(self._scale)

    @torch.no_grad()
    def _correct(self, items: range) -> np.ndarray:
        batches = (items[first : first + self._recipe.batch] for first in range(0, len(items), self._recipe.batch))
        guesses = torch.cat([self._network.eval()(self._load_batch(batch)).argmax(1) for batch in batches])
        return (guesses.cpu() == self._labels[items]).numpy()

    def _own_randomness(self) -> AbstractContextManager[None]:
        return torch.random.fork_rng([] if self._device == "cpu" else range(torch.cuda.device_count()))

    def _save(self, path: Path) -> None:
        momenta = {str(n): state["momentum_buffer"] for n, state in self._optimiser.state_dict()["state"].items()}
        groups = {"network": self._network.state_dict(), "best": self._best, "momentum": momenta}
        arrays = {
            f"{group}/{name}": t.cpu().numpy() for group, tensors in groups.items() for name, t in tensors.items()
        }
        save_archive(path, "training", FORMAT_VERSION, {"log": asdict(self.log)}, arrays)

    def _load(self, path: Path) -> None:
        with open_archive(path, "training", FORMAT_VERSION) as (fields, arrays):
            groups: dict[str, dict[str, torch.Tensor]] = {"network": {}, "best": {}, "momentum": {}}
            for key, array in arrays.items():
                group, _, name = key.partition("/")
                groups[group][name] = torch.from_numpy(array)
            self._network.load_state_dict(groups["network"])
            for n, parameter in enumerate(self._network.parameters()):
                self._optimiser.state[parameter]["momentum_buffer"] = torch.empty_like(parameter).copy_(
                    groups["momentum"][str(n)]
                )
            self._best, self.log = groups["best"], Log(**fields["log"])
