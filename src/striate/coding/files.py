"""Code files into a folder of codes, so that a stopped run resumes and a bad file stops nothing."""

import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.batch.run import FolderRun, Job
from striate.batch.tasks import Task
from striate.coding.encode import describe_doubt
from striate.coding.many import coding_pool
from striate.coding.notes import Note, describe_image
from striate.coding.scale_doubts import describe_scale_doubt
from striate.coding.settings import Settings
from striate.coding.shared_scales import Scales, kind_of, settle_scales
from striate.coding.sources import (
    DEFAULT_COLOUR,
    DEFAULT_GREY,
    RECORDINGS,
    Loaded,
    file_signal,
    load_source,
    sought_by,
)
from striate.coding.stacks import DEVICE_BATCH, encode_planes, join_planes
from striate.errors import ForeignFileError, InputError
from striate.images.folders import Inputs, list_inputs
from striate.images.sources import Source
from striate.model.code import Code
from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.recordings.read import companion_files
from striate.recordings.recording import Channels, channel_list
from striate.runtime.devices import torch_device
from striate.runtime.progress import Progress
from striate.storage.archive import was_archive
from striate.storage.atomic import PathLike
from striate.storage.fingerprint import fingerprint, hash_file
from striate.storage.receipts import Origin
from striate.validation import mask_array, positive_number, real_array

_FIGURES = ("psnr", "restored_psnr", "sparseness", "nnz", "objective", "gap", "map_bytes", "scale")


@dataclass(frozen=True)
class Outcome:
    """What became of one input: a row of `summary.csv`. The figures are its `Code`'s.

    Attributes:
        input: Its path.
        code: Its code's path from the output folder; empty if it has none.
        status: "coded", "reused", "unconverged", "failed", or "skipped" for its format.
        psnr: As in `Code`; None without a code.
        restored_psnr: As in `Code`; None without a code.
        sparseness: As in `Code`; None without a code.
        nnz: As in `Code`; None without a code.
        objective: As in `Code`; None without a code.
        gap: As in `Code`; None without a code.
        seconds: The time that coding took.
        code_bytes: The size of the code's file.
        map_bytes: As in `Code`.
        scale: As in `Code`.
        message: Why it failed or was skipped, or what is doubtful about its code, such as that
            it is empty.
    """

    input: str
    code: str
    status: str
    psnr: float | None = None
    restored_psnr: float | None = None
    sparseness: float | None = None
    nnz: int | None = None
    objective: float | None = None
    gap: float | None = None
    seconds: float | None = None
    code_bytes: int | None = None
    map_bytes: int | None = None
    message: str = ""
    scale: float | None = None


def encode_files(
    inputs: Inputs,
    output: PathLike,
    dictionary: DictionaryLike | None = None,
    *,
    mask: ArrayLike | None = None,
    sample_weights: ArrayLike | None = None,
    scale: float | None = None,
    axes: str | None = None,
    rate: float | None = None,
    channels: Channels | None = None,
    keep_maps: bool = True,
    workers: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> list[Outcome]:
    """Write a code for each image, stack, recording or `.npy` array, and a table of them all.

    A code that is already there is reused if it was made from the same bytes in the same way.

    Args:
        inputs: Files, and folders to search: for recordings if the atoms are 1-D, else for images.
        output: The folder for the codes and `summary.csv`.
        dictionary: By default "natural" or "natural-colour", by each image's colour.
        mask: True where every input is known. That of a stack may leave out its other axes.
        sample_weights: For every input, in the shape that `mask` would have.
        scale: In the inputs' stored values. By default it is a file's declared depth, or else the
            scale that the first run finds, and records, for the files of its folder and kind.
        axes: Letters such as "ZYX", in place of those that the files name.
        rate, channels: For every recording, as in `read_recording`.
        keep_maps: Whether to store any low-pass, contrast and background, which decoding needs.
        workers: The cores to use; by default, all.
        client: A Dask client, or a scheduler's address, to run on instead.
        progress: Called with the work done and its total.
        options: As in `encode_many`.

    Returns:
        One outcome for each input, in order, and then for each file of data that was skipped.
    """
    settings, folder = Settings(**options), Path(output)
    if dictionary is not None:
        dictionary = as_dictionary(dictionary)
        settings.check(dictionary)
    sought = sought_by(dictionary)
    if sought is not RECORDINGS and not (rate is None and channels is None):
        raise InputError("a rate and channels are for recordings, which need 1-D atoms")
    if settings.device and client is None:
        torch_device(settings.device)
    if settings.weights is not None:
        settings = replace(settings, weights=real_array(settings.weights, "weights"))
    recipe = _Recipe(
        dictionary=dictionary,
        settings=settings,
        mask=None if mask is None else mask_array(mask),
        sample_weights=(
            None if sample_weights is None else real_array(sample_weights, "sample_weights")
        ),
        scale=None if scale is None else positive_number(scale, "scale"),
        axes=axes,
        rate=None if rate is None else positive_number(rate, "rate"),
        channels=None if channels is None else channel_list(channels),
        keep_maps=bool(keep_maps),
    )
    run = FolderRun(list_inputs(inputs, folder, sought), folder, _name_code, Outcome)
    # One file reports its own progress, if it is coded in this process.
    is_alone = len(run.tasks) == 1 and client is None
    with coding_pool(settings, workers, client) as pool:
        scales = settle_scales(run.tasks, folder, recipe.load, pool) if scale is None else {}
        coder = _Coder(recipe, recipe.fingerprint(), scales, progress if is_alone else None)
        job = Job(coder, Outcome, together=DEVICE_BATCH if settings.device else 1)
        return run.run(job, pool, progress)


def _name_code(stem: str, _: Path) -> list[str]:
    return [f"{stem}.npz"]


@dataclass(frozen=True, kw_only=True)
class _Recipe:
    """How every file of a run is coded."""

    dictionary: Dictionary | None
    settings: Settings
    mask: np.ndarray | None
    sample_weights: np.ndarray | None
    scale: float | None
    axes: str | None
    rate: float | None
    channels: list[str | int] | None
    keep_maps: bool

    def load(self, task: Task) -> Loaded:
        signal = file_signal(task.source, self.rate, self.channels)
        source = Source(task.name, signal, self.mask, self.sample_weights)
        return load_source(source, self.dictionary, self.axes, self.settings)

    def fingerprint(self) -> str:
        defaults = () if self.dictionary else (DEFAULT_GREY, DEFAULT_COLOUR)
        return fingerprint(self, [Dictionary.load(name) for name in defaults])


@dataclass(frozen=True)
class _Coder:
    """The work on a few files, which a GPU solves together."""

    recipe: _Recipe
    fingerprint: str
    scales: Scales
    progress: Progress | None

    def __call__(self, tasks: list[Task], threads: int) -> list[Outcome]:
        start = time.perf_counter()
        origins = {task: Origin.of(task.source, task.targets[0]) for task in tasks}
        fingerprints = {task: self._fingerprint_for(task) for task in tasks}
        outcomes = {task: self._reuse(task, origins[task], fingerprints[task]) for task in tasks}
        waiting = [task for task in tasks if outcomes[task] is None]

        inputs = [self.recipe.load(task) for task in waiting]
        scales = [
            self.recipe.scale or self._shared_scale(task, kind_of(loaded))
            for task, loaded in zip(waiting, inputs, strict=True)
        ]
        coded = encode_planes(inputs, scales, self.recipe.settings, threads, self.progress)
        seconds = (time.perf_counter() - start) / max(len(waiting), 1)
        for task, loaded, planes in zip(waiting, inputs, coded, strict=True):
            code = join_planes(planes)
            kind = None if self.recipe.scale else kind_of(loaded)
            empty_planes = sum(plane.nnz == 0 and plane.misfit.energy > 0 for plane in planes)
            scale_doubt = ""
            if kind and code.scale and self.recipe.settings.follows_scale(code.dictionary):
                scale_doubt = describe_scale_doubt(loaded, code.scale, has_empty=empty_planes > 0)
            note = Note(
                **asdict(origins[task]),
                settings_sha256=fingerprints[task],
                seconds=seconds,
                axes=self.recipe.axes,
                rate=self.recipe.rate,
                channels=self.recipe.channels,
                kind=kind,
                empty_planes=empty_planes,
                scale_doubt=scale_doubt,
                image=describe_image(loaded),
            )
            code = code if self.recipe.keep_maps else code.without_maps()
            code.save(task.targets[0], note=asdict(note))
            outcomes[task] = _outcome(task, code, note, "coded")
        return [outcome for outcome in outcomes.values() if outcome]

    def _fingerprint_for(self, task: Task) -> str:
        """All that a code depends on besides its input's own bytes, which may be a mere header."""
        companions = [hash_file(path) for path in companion_files(task.source)]
        return fingerprint(self.fingerprint, companions) if companions else self.fingerprint

    def _shared_scale(self, task: Task, kind: str | None) -> float | None:
        return self.scales.get(task.group, {}).get(kind) if kind else None

    def _reuse(self, task: Task, origin: Origin, settings_sha256: str) -> Outcome | None:
        """The outcome of a code that will do; None if there is none, or it may be replaced."""
        note = _replaceable_note(task.targets[0], origin)
        wanted = (origin.source_sha256, settings_sha256)
        if note is None or (note.source_sha256, note.settings_sha256) != wanted:
            return None
        try:
            code = Code.load(task.targets[0])
        except InputError:
            return None
        if self._shared_scale(task, note.kind) not in (None, code.scale):
            return None
        return _outcome(task, code, note, "reused")


def _replaceable_note(target: Path, origin: Origin) -> Note | None:
    """The note of this input's code, if it has a sound one; an error if another file is there."""
    if not target.exists():
        return None
    reason = "is not a code that this striate wrote for an input"
    try:
        note = Note.read(target)
        if note.origin.is_same_input(origin):
            return note
        if note.source:
            reason = f"is the code of another input, {note.source}"
    except InputError as error:
        if not isinstance(error, ForeignFileError) and was_archive(target):
            return None
    raise ForeignFileError(
        f"{target} {reason}, so it is not overwritten; move it away or choose another output"
    )


def _outcome(task: Task, code: Code, note: Note, status: str) -> Outcome:
    doubt = _describe_doubts(code, note)
    return Outcome(
        task.name,
        task.result,
        status if code.converged else "unconverged",
        seconds=note.seconds,
        code_bytes=task.targets[0].stat().st_size,
        message=doubt and f"{task.name}: {doubt}",
        **{name: getattr(code, name) for name in _FIGURES},
    )


def _describe_doubts(code: Code, note: Note) -> str:
    """What is unfinished or empty in a file's code, and why its scale may not suit it."""
    doubts = [describe_doubt(code)]
    if note.empty_planes and code.nnz:
        doubts.append(
            f"the codes of {note.empty_planes} of its {code.signal_shape[0]} planes are empty: "
            f"nothing in them exceeds the penalty of {code.penalty:.3g}"
        )
    return "; ".join(filter(None, [*doubts, note.scale_doubt]))
