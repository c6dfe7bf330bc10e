"""Five dictionaries as published and under our controls, and each control alone on a subset."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from striate.coding.encode import load_kernels
from striate.comparison.photos import Photo, screen, spread_evenly
from striate.comparison.study import PAPER_CUTOFFS, Study
from striate.errors import InputError
from striate.images.folders import list_inputs
from striate.learning.learn import learn_dictionary
from striate.learning.starts import random_dictionary
from striate.model.dictionary import Dictionary
from striate.model.gabor import log_gabor
from striate.plotting.document import require_room_for_report
from striate.reproduce.banks import (
    FIXED,
    FIXED_LEARNED,
    HETEROGENEOUS,
    HETEROGENEOUS_LEARNED,
    LEARNED,
    PUBLISHED_BOUNDARY,
    SCRATCH,
    UNLEARNED,
    LearnedFiles,
    papers_terms,
    published_banks,
)
from striate.reproduce.csc import evidence
from striate.reproduce.csc.admm import early_code_figures
from striate.runtime.pool import Pool
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.storage.fingerprint import versioned_fingerprint
from striate.storage.records import Records, Stage, run_stages


@dataclass(frozen=True, kw_only=True)
class Protocol:
    images: int = 300  # the most that either protocol judges
    learning_images: int | None = None  # the most that a dictionary is learned from
    learning_steps: int = 250
    sweep_images: int = 6
    control_images: int = 12  # for the fine frequency grid
    subset_images: int = 12  # for each change alone, and for the authors' solver
    crop: int = 128  # the side of what that solver codes, since it is slow
    iterations: int = 100  # of that solver
    check_images: int = 6
    # At a gap of 0.02 the fixed bank can have 6% too many non-zeros and the heterogeneous 4% too
    # few, which is more than the difference between them.
    tol: float = 0.002
    check_factor: float = 0.2  # of that gap


FULL = Protocol()
QUICK = Protocol(
    images=6,
    learning_images=48,
    learning_steps=40,
    sweep_images=1,
    control_images=4,
    subset_images=1,
    crop=64,
    check_images=1,
    tol=0.02,
)


def reproduce(
    data: PathLike,
    folder: PathLike,
    protocol: Protocol = FULL,
    *,
    learned_files: LearnedFiles | None = None,
    same_images: bool = False,
    workers: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
) -> Records:
    """Run, or resume, both protocols into `folder`.

    As published, all the images in `data` are learned from, and any may be judged. Under the
    controls every other one is learned from and kept from judging, unless `same_images` is set.
    """
    require_room_for_report(folder)
    source, learned_files = _photographs_in(Path(data)), learned_files or {}
    published = published_banks(learned_files)
    controls = {name: Dictionary.load(name) for name in UNLEARNED}
    tols = dict.fromkeys([*UNLEARNED, *LEARNED], protocol.tol)

    with Pool(workers, client, warm_up=load_kernels) as pool:
        photos, left_out = screen(list_inputs(source, Path(folder)), controls[FIXED], pool)
        if len(photos) < 2:
            raise InputError(
                f"{source} holds {len(photos)} usable images; "
                "learning and evaluation need at least two"
            )
        training, held_out = (photos, photos) if same_images else (photos[::2], photos[1::2])
        judged = _shuffled(held_out)
        everything = list(dict.fromkeys([*judged, *_shuffled(training)]))
        if protocol.learning_images:
            training = spread_evenly(training, protocol.learning_images)
            photos = everything[: protocol.learning_images]
        judged, everything = judged[: protocol.images], everything[: protocol.images]

        options = {"workers": workers, "client": client, "progress": progress}
        learn = partial(_learn, Path(folder) / "dictionaries", protocol.learning_steps, options)
        for name in LEARNED:
            controls[name] = learn(name, training)
            published[name] = published.pop(name) if name in learned_files else learn(name, photos)

        ours = Study(pool, controls, tols, PAPER_CUTOFFS)
        theirs = Study(pool, published, tols, PAPER_CUTOFFS, PUBLISHED_BOUNDARY)
        facts = {
            "protocol": asdict(protocol),
            "learned_from": len(training),
            "same_images": same_images,
            "authors_banks": sorted(learned_files),
        }
        as_published = [
            *theirs.stages(everything, sweep_images=0, left_out=left_out),
            *_at_tighter_gap(theirs, judged, protocol),
        ]
        subset = judged[: protocol.subset_images]
        stages = [
            *(replace(stage, table=evidence.PUBLISHED + stage.table) for stage in as_published),
            *ours.stages(judged, protocol.sweep_images, left_out=left_out, **facts),
            *_at_tighter_gap(ours, judged, protocol),
            *_on_fine_grid(ours, judged[: protocol.control_images]),
            *_each_control_alone(theirs, ours, subset),
            *_with_authors_solver(theirs, subset, protocol),
        ]
        return run_stages(folder, "csc", {}, stages, progress)


def _shuffled(photos: Sequence[Photo]) -> list[Photo]:
    """Any first few are a fair sample, and a larger run reuses the stages of a smaller one."""
    return [photos[place] for place in np.random.default_rng(0).permutation(len(photos))]


def _codes(table: str, study: Study, photos: Sequence[Photo]) -> Iterator[Stage]:
    for name in study.dictionaries:
        yield from study.code_stages(table, name, photos)


def _at_tighter_gap(study: Study, photos: Sequence[Photo], protocol: Protocol) -> Iterator[Stage]:
    tols = {name: protocol.check_factor * tol for name, tol in study.tols.items()}
    checked = photos[: protocol.check_images]
    return _codes(evidence.TIGHT, replace(study, tols=tols), checked)


def _on_fine_grid(study: Study, photos: Sequence[Photo]) -> Iterator[Stage]:
    banks = {FIXED: log_gabor(72, [12]), HETEROGENEOUS: log_gabor(12, np.linspace(3, 30, 6))}
    banks = {name: bank.replace(**papers_terms()) for name, bank in banks.items()}
    return _codes(evidence.FINE_GRID, replace(study, dictionaries=banks), photos)


def _each_control_alone(theirs: Study, ours: Study, photos: Sequence[Photo]) -> Iterator[Stage]:
    for change in evidence.CHANGES:
        if change.banks:
            banks = {name: ours.dictionaries[name] for name in change.banks}
            yield from _codes(change.table, replace(theirs, dictionaries=banks), photos)
        else:
            yield from _codes(change.table, replace(theirs, boundary=ours.boundary), photos)


def _with_authors_solver(
    study: Study, photos: Sequence[Photo], protocol: Protocol
) -> Iterator[Stage]:
    side, iterations = protocol.crop, protocol.iterations
    crops = [
        replace(photo, source=photo.pixels(side), digest=f"{photo.digest}, middle {side}")
        for photo in photos
    ]
    yield from _codes(evidence.CONVERGED_CROPS, study, crops)
    for name, bank in study.dictionaries.items():
        measure = partial(early_code_figures, bank, iterations, study.cutoffs.curve)
        for stage in study.image_stages(evidence.EARLY_CROPS, name, crops, measure):
            yield replace(stage, settings={**stage.settings, "tol": None, "iterations": iterations})


def _photographs_in(data: Path) -> Path:
    if not data.is_dir():
        raise InputError(
            f"{data} is not a folder; give one that holds photographs, such as Serre's 600 targets"
        )
    return data / "serre07-targets" if (data / "serre07-targets").is_dir() else data


def _learn(
    folder: Path, steps: int, options: dict[str, Any], name: str, photos: Sequence[Photo]
) -> Dictionary:
    """Learn into a file whose name says from what, so that a finished one is found again."""
    start = _start_of(name)
    key = versioned_fingerprint(start, steps, [photo.digest for photo in photos])
    path = folder / f"{name}-{key[:12]}.npz"
    if not path.exists():
        checkpoint = path.with_suffix(".checkpoint")
        sources = [photo.source for photo in photos]
        fit = learn_dictionary(sources, start, steps=steps, checkpoint=checkpoint, **options)
        fit.dictionary.save(path)
        checkpoint.unlink(missing_ok=True)
    return Dictionary.load(path)


def _start_of(learned: str) -> Dictionary:
    if learned == SCRATCH:
        return random_dictionary(Dictionary.load(FIXED).atoms.shape, **papers_terms())
    return Dictionary.load({FIXED_LEARNED: FIXED, HETEROGENEOUS_LEARNED: HETEROGENEOUS}[learned])
