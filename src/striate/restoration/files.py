"""Restore files, and give each back as it came, with a map of its errors."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.batch.run import FolderRun, Job
from striate.batch.summary import NOT_A_COLUMN
from striate.batch.tasks import Task
from striate.errors import InputError
from striate.images.axes import fit_mask
from striate.images.files import read_image_data
from striate.images.folders import Inputs
from striate.images.formats import TIFF, is_array_file
from striate.images.image import ImageData
from striate.images.writing import WRITABLE_SUFFIXES, describe_losses, require_writable
from striate.restoration.axes import Axes
from striate.restoration.calibration import Calibration
from striate.restoration.deconvolver import Deconvolver
from striate.restoration.denoising import inpaint
from striate.restoration.network import SHIPPED_FOLDER, ConvLista
from striate.restoration.optics import Optics
from striate.restoration.pipeline import restore
from striate.restoration.restored import Restored
from striate.restoration.saving import write_mean, write_std
from striate.runtime.devices import torch_device
from striate.runtime.pool import Pool
from striate.runtime.progress import Progress
from striate.storage.fingerprint import hash_file, versioned_fingerprint
from striate.storage.receipts import Origin, Outputs
from striate.validation import divisor

Draw = Callable[[Path, np.ndarray, np.ndarray | None, np.ndarray, np.ndarray], None]
"""Saves a picture of one plane: of its input, its mask if any, the result and its errors."""

_ROUNDING_NOISE = 12**-0.5


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How every file of a run is restored.

    Attributes:
        sigma: White noise's standard deviation in a file's own levels; None to find the noise.
        mask: True where the pixels are known, to inpaint.
        optics: The blur or the resize to undo, if any.
        axes: Letters such as "ZCYX", in place of those that the files name.
        calibration: A file from `striate calibrate`, which corrects the error bars.
        model: A network's file or name; by default, the shipped one.
        device: A torch device.
    """

    sigma: float | None = None
    mask: np.ndarray | None = None
    optics: Optics | None = None
    axes: str | None = None
    calibration: str | None = None
    model: str | None = None
    device: str | None = None

    def fingerprint(self) -> str:
        """Names the recipe by the contents of its files, wherever they lie."""
        contents = self.with_files(hash_file)
        shipped = [hash_file(path) for path in sorted(SHIPPED_FOLDER.glob("*.npz"))]
        return versioned_fingerprint(replace(contents, device=None), shipped)

    def with_files(self, change: Callable[[str], str]) -> "Recipe":
        """The recipe, with `change` applied to each path in it."""

        def changed(name: str | None) -> str | None:
            return change(name) if name and Path(name).is_file() else name

        return replace(self, calibration=changed(self.calibration), model=changed(self.model))


@dataclass(frozen=True)
class RestoredFile:
    """What became of one input: a row of `summary.csv`. Levels are the file's own.

    Attributes:
        input: Its path.
        output: The restored file; empty if there is none.
        status: "restored", "reused", "failed", or "skipped" for its format.
        sigma: The noise's standard deviation, as given or found.
        description: The noise, in words.
        filled: The share of the samples that were filled in.
        mean_std: The mean standard deviation of those, or else of all.
        seconds: The time that it took.
        message: Why it failed or was skipped, or what the output lacks.
        noise: The facts of each channel's noise.
    """

    input: str
    output: str
    status: str
    sigma: float | None = None
    description: str = ""
    filled: float | None = None
    mean_std: float | None = None
    seconds: float | None = None
    message: str = ""
    noise: list[dict[str, Any]] = field(default_factory=list, metadata=NOT_A_COLUMN)


def restore_file(
    source: Path,
    output: Path,
    recipe: Recipe,
    *,
    draw: Draw | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> RestoredFile:
    """Restore one file into the file `output`, and write its `companions` beside that.

    Args:
        source: An image, a stack or a `.npy` array.
        output: Its suffix chooses the format.
        recipe: What to do.
        draw: Makes the picture; by default there is none.
        client: A Dask client, or a scheduler's address, to run on.
        progress: Called with the work done and its total.

    Returns:
        The outcome, which may be a failure.
    """
    names = [output.name, *companions(output.stem, output, has_picture=draw is not None)]
    targets = tuple(output.absolute().with_name(name) for name in names)
    task = Task(name=str(source), result=str(output), source=source.absolute(), targets=targets)
    restorer = _restorer(recipe, draw, client)
    restorer = replace(restorer, is_named=True, progress=None if client else progress)
    with Pool(client=client, processes=False) as pool:
        (outcome,) = Job(restorer, RestoredFile).run([task], pool)
    return outcome


def restore_files(
    inputs: Inputs,
    output: Path,
    recipe: Recipe,
    *,
    draw: Draw | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> list[RestoredFile]:
    """Restore files into a folder, each in its own format. A stopped run resumes.

    Args:
        inputs: Files, and folders to search.
        output: The folder for the results and `summary.csv`.
        recipe: What to do.
        draw: Makes each picture; by default there are none.
        client: A Dask client, or a scheduler's address, to run on.
        progress: Called with the files done and their total.

    Returns:
        One outcome for each input, in order, and then for each file of data that was skipped.
    """

    def naming(stem: str, source: Path) -> list[str]:
        suffix = _output_suffix(source)
        name = stem if stem.endswith(suffix) else stem + suffix
        return [name, *companions(stem, source, has_picture=draw is not None)]

    restorer = _restorer(recipe, draw, client)
    run = FolderRun(inputs, output, naming, RestoredFile)
    # Torch's own threads fill the cores, and one network for each might not fit in memory.
    with Pool(client=client, processes=False) as pool:
        return run.run(Job(restorer, RestoredFile), pool, progress)


def companions(stem: str, output: Path, has_picture: bool) -> list[str]:
    """The names of the standard deviations and of any picture, for an `output` of this `stem`."""
    std = f"{stem}-std{'.npy' if is_array_file(output) else '.tif'}"
    return [std, f"{stem}-picture.png"] if has_picture else [std]


def _output_suffix(source: Path) -> str:
    """The input's own, or TIFF's for a format that we only read."""
    suffix = source.suffix
    return suffix if suffix.lower() in WRITABLE_SUFFIXES else TIFF.suffixes[0]


def _restorer(recipe: Recipe, draw: Draw | None, client: Any) -> "_Restorer":
    if recipe.device and client is None:
        torch_device(recipe.device)
    # A fault in these would fail every file, so it is raised before any work.
    if recipe.model:
        (Deconvolver if recipe.optics else ConvLista).load(recipe.model)
    if recipe.calibration:
        Calibration.load(recipe.calibration)
    recipe = recipe.with_files(os.path.abspath)  # a worker has another working folder
    return _Restorer(recipe, recipe.fingerprint(), draw)


@dataclass(frozen=True)
class _Restorer:
    """The work on one file at a time. An output that the user named is always made anew."""

    recipe: Recipe
    fingerprint: str
    draw: Draw | None
    is_named: bool = False
    progress: Progress | None = None

    def __call__(self, tasks: list[Task], _threads: int) -> list[RestoredFile]:
        return [self._run(task) for task in tasks]

    def _run(self, task: Task) -> RestoredFile:
        outputs = Outputs(task.targets, Origin.of(task.source, task.targets[0]), self.is_named)
        if not self.is_named and (stored := outputs.stored_facts(self.fingerprint)):
            return RestoredFile(task.name, task.result, "reused", **stored)
        outputs.require_replaceable()
        start = time.perf_counter()
        image = read_image_data(task.source, self.recipe.axes)
        require_writable(Path(task.result), image)
        known = self.recipe.mask
        if known is not None:
            known = fit_mask(known, image.pixels.shape, image.axes)

        levels = divisor(image.pixels.dtype)
        restored = self._restore(image, known, levels)
        mean, std, facts = restored.mean, restored.std, _noise_facts(restored, levels)
        given = restored._given
        del restored  # it keeps a copy of the input, for its coefficients
        std *= levels
        facts |= _error_facts(std, known)

        with outputs.writing(self.fingerprint, facts) as folder:
            paths = [folder / target.name for target in task.targets]
            if self.draw:
                self.draw(paths[2], *_middle_planes(image, known, mean, std))
            mean *= levels
            lost = write_mean(paths[0], mean, image, given)
            write_std(paths[1], std, image)
            facts["message"] = describe_losses(task.result, lost) if lost else ""
            facts["seconds"] = time.perf_counter() - start
        return RestoredFile(task.name, task.result, "restored", **facts)

    def _restore(self, image: ImageData, known: np.ndarray | None, levels: float) -> Restored:
        recipe, sigma = self.recipe, self.recipe.sigma
        if sigma and sigma < _ROUNDING_NOISE and levels > 1:
            raise InputError(
                f"--sigma counts the image's own levels, 0 to {image.scale:g}, and {sigma:g} is "
                f"less than their rounding; did you mean {sigma * image.scale:.3g}?"
            )
        level = None if sigma is None else sigma / levels
        options: dict[str, Any] = {
            "calibration": recipe.calibration,
            "model": recipe.model,
            "device": recipe.device,
            "progress": self.progress,
        }
        if known is None:
            array, axes = Axes.of(image.pixels, image.axes)
            return restore(array, axes, level, optics=recipe.optics, **options)
        options["axes"] = image.axes
        return inpaint(image.pixels, known, "auto" if level is None else level, **options)


def _noise_facts(restored: Restored, levels: float) -> dict[str, Any]:
    phrases = [noise.describe(levels) for noise in restored.noise]
    if len(set(phrases)) > 1:
        phrases = [f"channel {number}: {phrase}" for number, phrase in enumerate(phrases, 1)]
    return {
        "sigma": restored.sigma * levels,
        "description": "; ".join(dict.fromkeys(phrases)),
        "noise": [noise.facts(levels) for noise in restored.noise],
    }


def _error_facts(std: np.ndarray, known: np.ndarray | None) -> dict[str, float]:
    if known is None or known.all():
        return {"filled": 0.0, "mean_std": float(std.mean(dtype=float))}
    return {
        "filled": 1 - float(known.mean()),
        "mean_std": float(std.mean(dtype=float, where=~known)),
    }


def _middle_planes(
    image: ImageData, known: np.ndarray | None, mean: np.ndarray, std: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray, np.ndarray]:
    """The input, the mask, the result and its errors, each at the middle of every stack axis."""

    def middle(array: np.ndarray) -> np.ndarray:
        sizes = zip(image.axes, array.shape, strict=True)
        place = tuple(slice(None) if axis in "YXS" else size // 2 for axis, size in sizes)
        axes = "".join(axis for axis in image.axes if axis in "YXS")
        return ImageData(array[place], axes).planes()[0]

    return middle(image.pixels), None if known is None else middle(known), middle(mean), middle(std)
