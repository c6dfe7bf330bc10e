"""Code each image once with each dictionary, and train networks for each row of the table."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from striate.coding.many import encode_many
from striate.errors import InputError
from striate.images.colour import to_grey
from striate.model.dictionary import Dictionary
from striate.model.preprocessing import ContrastNormalisation
from striate.plotting.document import require_room_for_report
from striate.reproduce.banks import PUBLISHED_BOUNDARY, LearnedFiles, published_banks
from striate.reproduce.cifar.codes import Coefficients
from striate.reproduce.cifar.dataset import CLASSES, load_cifar10
from striate.reproduce.cifar.protocol import CONDITIONS, DICTIONARIES, PRESETS, Condition, Protocol
from striate.reproduce.cifar.training import BatchLoader, Splits, Trainer
from striate.reproduce.cifar.vgg import vgg16
from striate.runtime.devices import torch_device
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.storage.fingerprint import fingerprint, versioned_fingerprint
from striate.storage.records import Records, Row, Stage, run_stages
from striate.validation import as_float

_IMAGES_PER_FILE = 500
_KEY_LENGTH = 12
_ANY_KEY = "[0-9a-f]" * _KEY_LENGTH


class _Inputs(NamedTuple):
    batch: BatchLoader
    nonzeros: float | None = None  # the mean for an image


def reproduce(
    data: PathLike,
    folder: PathLike,
    protocol: Protocol,
    *,
    learned_files: LearnedFiles | None = None,
    download: bool = False,
    device: str | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Records:
    """Run, or resume, every row into `folder`. `data` is the folder of the CIFAR-10 files."""
    require_room_for_report(folder)
    if device:
        torch_device(device)  # refuse a missing one before any work
    learned_files = learned_files or {}
    banks = banks_for(learned_files)
    images, labels = _first_images(data, protocol, download)
    experiment = Experiment(
        Path(folder), protocol, banks, images, labels, device, workers, progress
    )
    settings = {
        "protocol": protocol.shared_settings(),
        "paper": PRESETS["paper"].shared_settings(),
        "data": experiment.data_fingerprint,
        "authors_banks": sorted(learned_files),
    }
    return run_stages(folder, "cifar", settings, list(experiment.stages()))


def banks_for(learned_files: LearnedFiles) -> dict[str, Dictionary]:
    """The authors' four, with our presets for the learned ones that have no file."""
    return {name: Dictionary.load(name) for name in DICTIONARIES} | published_banks(learned_files)


@dataclass(frozen=True)
class Experiment:
    """The images come in the order of their splits: training, validation, test."""

    folder: Path
    protocol: Protocol
    banks: dict[str, Dictionary]
    images: np.ndarray
    labels: np.ndarray
    device: str | None = None
    workers: int | None = None
    progress: Progress | None = None
    _last_inputs: dict[Condition, _Inputs] = field(default_factory=dict, init=False)

    @cached_property
    def data_fingerprint(self) -> str:
        return fingerprint(self.images, self.labels)

    def stages(self) -> Iterator[Stage]:
        """One for each network."""
        for condition in CONDITIONS:
            for seed in range(self.protocol.seeds):
                compute = partial(self.train, condition, seed)
                settings = self._settings(condition)
                yield Stage("networks", f"{condition.name}-seed{seed}", compute, settings)

    def train(self, condition: Condition, seed: int) -> list[Row]:
        trainer = self.trainer(condition, seed)
        # Without striate's version, since an upgrade should not cost days of training.
        key = fingerprint(
            self.data_fingerprint, self.protocol.shared_settings(), self._settings(condition)
        )
        name = f"{condition.name}-seed{seed}-{key[:_KEY_LENGTH]}.checkpoint"
        checkpoint = self.folder / "checkpoints" / name
        if not checkpoint.exists():
            for earlier in self._earlier_checkpoints(condition, seed):
                if trainer.start_from(earlier):
                    break
        is_correct = trainer.fit(checkpoint, self.progress)
        checkpoint.unlink(missing_ok=True)
        measured = {
            "correct": is_correct.astype(int),
            "nonzeros": self._inputs(condition).nonzeros,
            "epochs": self.protocol.recipe_for(condition).epochs,
        }
        return [condition._asdict() | {"seed": seed} | measured | asdict(trainer.log)]

    def trainer(self, condition: Condition, seed: int = 0) -> Trainer:
        protocol = self.protocol
        first_test = protocol.training + protocol.validation
        splits = Splits(
            training=range(protocol.training),
            validation=range(protocol.training, first_test),
            test=range(first_test, len(self.images)),
        )
        network = partial(vgg16, classes=CLASSES, width=protocol.width, compact=protocol.compact)
        inputs, recipe = self._inputs(condition).batch, protocol.recipe_for(condition)
        return Trainer(network, inputs, self.labels, splits, recipe, seed, self.device or "cpu")

    def code(self, name: str) -> Coefficients:
        """Every image's coefficients, from files that are written if they are missing."""
        bank, size, tol = self.banks[name], self.protocol.size, self.protocol.tol
        key = versioned_fingerprint(self.data_fingerprint, bank.atoms, size, tol)
        root = self.folder / "codes" / f"{name}-{key[:_KEY_LENGTH]}"
        files = {
            root / f"{first:05}.npz": self.images[first : first + _IMAGES_PER_FILE]
            for first in range(0, len(self.images), _IMAGES_PER_FILE)
        }
        missing = {path: images for path, images in files.items() if not path.exists()}
        codes = encode_many(
            (_resized_grey(image, size) for images in missing.values() for image in images),
            bank,
            scale=1,
            tol=tol,
            boundary=PUBLISHED_BOUNDARY,
            device=self.device,
            workers=self.workers,
        )
        for done, (path, images) in enumerate(missing.items(), 1):
            Coefficients.of(islice(codes, len(images))).save(path)
            if self.progress:
                self.progress(done, len(missing))
        return Coefficients.load(files)

    def _settings(self, condition: Condition) -> Row:
        atoms = condition.dictionary and fingerprint(self.banks[condition.dictionary].atoms)
        recipe = asdict(self.protocol.recipe_for(condition))
        return condition._asdict() | {"atoms": atoms, "recipe": recipe}

    def _earlier_checkpoints(self, condition: Condition, seed: int) -> list[Path]:
        """This network's, from other settings or an earlier striate; the newest first."""
        folder = self.folder / "checkpoints"
        paths = list(folder.glob(f"{condition.name}-seed{seed}-{_ANY_KEY}.checkpoint"))
        if seed == 0 and condition == self._row_of_seedless_checkpoint(condition.input):
            paths += folder.glob(f"{condition.input}-{_ANY_KEY}.checkpoint")
        return sorted(paths, key=lambda path: path.stat().st_mtime, reverse=True)

    def _row_of_seedless_checkpoint(self, kind: str) -> Condition:
        """0.1.0 named one by its kind of input alone. Its row is the first without a record."""
        rows = [condition for condition in CONDITIONS if condition.input == kind]
        records = self.folder / "records" / "networks"
        return next((row for row in rows if not (records / f"{row.name}.json").exists()), rows[0])

    def _inputs(self, condition: Condition) -> _Inputs:
        """Those of one row are kept, for its other seeds."""
        if condition not in self._last_inputs:
            self._last_inputs.clear()
            self._last_inputs[condition] = self._make_inputs(condition)
        return self._last_inputs[condition]

    def _make_inputs(self, condition: Condition) -> _Inputs:
        if condition.dictionary is None:
            return _Inputs(partial(_take, self._uncoded(condition.input == "normalised")))
        coefficients = self.code(condition.dictionary).pruned(condition.cutoff)
        nonzeros = float(np.mean([len(values) for values in coefficients.values]))
        if condition.input == "coefficients":
            return _Inputs(coefficients.maps, nonzeros)
        images = coefficients.reconstructions(self.banks[condition.dictionary])
        return _Inputs(partial(_take, images), nonzeros)

    def _uncoded(self, is_normalised: bool) -> torch.Tensor:
        size = self.protocol.size
        tensors = np.empty((len(self.images), 1, size, size), np.float32)
        for tensor, image in zip(tensors, self.images, strict=True):
            grey = _resized_grey(image, size)[None]
            tensor[:] = ContrastNormalisation().split(grey).detail if is_normalised else grey - 0.5
        return torch.from_numpy(tensors)


def _take(images: torch.Tensor, items: Sequence[int], device: str) -> torch.Tensor:
    return images[list(items)].to(device)


def _resized_grey(image: np.ndarray, size: int) -> np.ndarray:
    grey = Image.fromarray(to_grey(as_float(image)))
    return np.asarray(grey.resize((size, size), Image.Resampling.BILINEAR))


def _first_images(
    data: PathLike, protocol: Protocol, download: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The images and labels that the protocol needs. Each official split comes shuffled."""
    counts = {"train": protocol.training + protocol.validation, "test": protocol.test}
    kept_images, kept_labels = [], []
    for split in ("train", "test"):
        images, labels = load_cifar10(data, split, download=download)
        count = counts[split]
        if len(images) < count:
            raise InputError(
                f"{data} has {len(images):,} {split} images, and this preset needs {count:,}"
            )
        kept_images.append(images[:count])
        kept_labels.append(labels[:count])
    return np.concatenate(kept_images), np.concatenate(kept_labels)
