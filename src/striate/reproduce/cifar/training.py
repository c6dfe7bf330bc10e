"""Train a classifier resumably, and keep the epoch that does best on a validation split."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from striate.reproduce.cifar.descent import Descent
from striate.reproduce.cifar.protocol import Recipe
from striate.runtime.devices import has_native_bfloat16
from striate.runtime.progress import Progress
from striate.storage.training_state import TrainingState, saved_tensors

BatchLoader = Callable[[Sequence[int], str], torch.Tensor]  # items and a device -> their inputs

_ITEMS_FOR_SCALE = 256


class Splits(NamedTuple):
    training: range
    validation: range
    test: range


@dataclass
class Log:
    steps: int = 0
    validation: list[float] = field(default_factory=list)  # the accuracy of each candidate
    step_seconds: float = 0.0
    loading_seconds: float = 0.0  # part of step_seconds
    start: str | None = None  # the checkpoint of another recipe, if its weights began this run


class Trainer:
    """Every random draw follows from the seed and the step, so resuming changes nothing."""

    def __init__(
        self,
        build_network: Callable[[torch.Tensor], torch.nn.Module],
        inputs: BatchLoader,
        labels: np.ndarray,
        splits: Splits,
        recipe: Recipe,
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        """`build_network` takes a sample of the training inputs."""
        self._inputs = inputs
        self._labels = torch.tensor(labels, dtype=torch.int64)
        self._splits = splits
        self._recipe = recipe
        self._seed = seed
        self._device = device
        self._uses_bfloat16 = recipe.bfloat16 and has_native_bfloat16(device)
        sample = inputs(splits.training[:_ITEMS_FOR_SCALE], device)
        self._input_scale = math.sqrt(float(sample.square().mean())) or 1.0
        with self._seeded(seed):
            network = build_network(sample / self._input_scale)
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._best = copy.deepcopy(self.network)
        self._descent = Descent(self.network, recipe)
        self._steps_per_epoch = max(1, len(splits.training) // recipe.batch)
        self._total_steps = max(1, round(recipe.epochs * self._steps_per_epoch))
        self._starts_mirrored = np.random.default_rng(seed).random(len(labels)) < 0.5
        self.log = Log()

    def start_from(self, checkpoint: Path) -> bool:
        """Take the weights of another recipe's checkpoint, if all the convolutions are alike."""
        saved, own = saved_tensors(checkpoint).get("network", {}), self.network.state_dict()
        fitting = {
            name: tensor
            for name, tensor in saved.items()
            if name in own and own[name].shape == tensor.shape
        }
        if any(tensor.ndim == 4 and name not in fitting for name, tensor in own.items()):
            return False
        self.network.load_state_dict(fitting, strict=False)
        self.log.start = checkpoint.name
        return True

    def fit(self, checkpoint: Path, progress: Progress | None = None) -> np.ndarray:
        """Train, from `checkpoint` if it exists.

        Returns:
            Whether the best epoch's network gets each test item right.
        """
        parts = {"network": self.network, "best": self._best, **self._descent.optimisers}
        state = TrainingState(checkpoint, f"{self._recipe}, seed {self._seed}", parts)
        self.log = Log(**asdict(self.log) | state.resume())
        with state.saving_on_interrupt():
            while self.log.steps < self._total_steps:
                self.step()
                if self._is_candidate:
                    self._validate()
                state.save_if_due(asdict(self.log))
                if progress:
                    progress(self.log.steps, self._total_steps)
        self.network.load_state_dict(self._best.state_dict())
        return self._is_correct(self._splits.test)

    def step(self) -> None:
        started = time.perf_counter()
        recipe, training = self._recipe, self._splits.training
        epoch, step_in_epoch = divmod(self.log.steps, self._steps_per_epoch)
        order = np.random.default_rng([self._seed, 1, epoch]).permutation(len(training))
        first = step_in_epoch * recipe.batch
        items = [training[place] for place in order[first : first + recipe.batch]]
        inputs = self._load(items)
        if recipe.flips:  # by turns, so that two epochs show both sides of every image
            is_mirrored = torch.from_numpy(self._starts_mirrored[items] ^ bool(epoch % 2))
            inputs[is_mirrored] = inputs[is_mirrored].flip(-1)
        labels = self._labels[items].to(self._device)
        self.log.loading_seconds += time.perf_counter() - started

        dropout_rng = np.random.default_rng([self._seed, 2, self.log.steps])
        with self._seeded(int(dropout_rng.integers(2**62))):
            scores = self._scores(self.network.train(), inputs)
        loss = cross_entropy(scores, labels, label_smoothing=recipe.label_smoothing)
        self.network.zero_grad()
        loss.backward()
        self.log.steps += 1
        self._descent.step(self.log.steps / self._total_steps)
        # Reading the loss waits for the device, so it is done seldom.
        if self._is_candidate and not loss.isfinite():
            raise FloatingPointError(f"training diverged in epoch {epoch + 1}")
        self.log.step_seconds += time.perf_counter() - started

    @property
    def _is_candidate(self) -> bool:
        """Whether this network may be the one kept. A falling rate makes the last the best."""
        ends_epoch = self.log.steps % self._steps_per_epoch == 0
        return self.log.steps == self._total_steps or (ends_epoch and not self._recipe.anneal)

    def _validate(self) -> None:
        accuracy = float(self._is_correct(self._splits.validation).mean())
        if accuracy > max(self.log.validation, default=-math.inf):
            self._best.load_state_dict(self.network.state_dict())
        self.log.validation.append(accuracy)

    def _load(self, items: Sequence[int]) -> torch.Tensor:
        return self._inputs(items, self._device).div_(self._input_scale)

    def _scores(self, network: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self._uses_bfloat16):
            return network(inputs).float()

    @torch.no_grad()
    def _is_correct(self, items: range) -> np.ndarray:
        network, guesses = self.network.eval(), []
        for first in range(0, len(items), self._recipe.batch):
            inputs = self._load(items[first : first + self._recipe.batch])
            scores = self._scores(network, inputs)
            if self._recipe.flips:
                scores += self._scores(network, inputs.flip(-1))
            guesses.append(scores.argmax(dim=1))
        return (torch.cat(guesses).cpu() == self._labels[items]).numpy()

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        """Layers draw from torch's global generators, which are put back afterwards."""
        gpus = [] if self._device == "cpu" else range(torch.cuda.device_count())
        with torch.random.fork_rng(gpus):
            torch.manual_seed(seed)
            yield
