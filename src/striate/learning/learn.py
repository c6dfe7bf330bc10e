"""Learn atoms that minimise the coding objective over a collection (Ladret & Perrinet, eq. 9)."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.encode import load_kernels
from striate.coding.settings import Settings
from striate.errors import DuplicateAtomsWarning, InputError
from striate.images.sources import Masks, SampleWeights, with_sample_weights
from striate.learning import update
from striate.learning.artefacts import Artefact, find_artefacts, set_aside
from striate.learning.checkpoint import Evaluation
from striate.learning.constraints import Constraints
from striate.learning.crops import Crop
from striate.learning.pieces import SEARCHED_CROPS, Pieces
from striate.learning.reading import CropSets, draw_crops, read_signals
from striate.learning.run import Plan, Run
from striate.learning.sources import LearningSignals, learning_sources, peek, sought_for
from striate.learning.starts import Size, default_start, outline
from striate.learning.targets import penalty_for_target
from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.model.gabor_fit import refit_labels
from striate.model.preprocessing import Preprocessing
from striate.operators.blur import Blur
from striate.recordings.recording import Recording
from striate.runtime.defaults import LEARNING_BATCH
from striate.runtime.pool import Pool
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.validation import positive_number, whole_number

_MAX_ITER = 200  # for one crop


@dataclass(frozen=True)
class Fit:
    """What `learn_dictionary` returns.

    Attributes:
        dictionary: Atoms of norm 1, with the start's preprocessing and the penalty that they were
            learned at. 2-D atoms are labelled afresh, by `striate.analysis.refit_labels`.
        history: The objectives before the first step, and at intervals up to the last.
        artefacts: The stretches of recordings that were set aside. Of a long recording, only the
            part that the random crops cover is searched.
    """

    dictionary: Dictionary
    history: list[Evaluation]
    artefacts: list[Artefact] = field(default_factory=list)


def learn_dictionary(
    signals: LearningSignals,
    start: DictionaryLike | None = None,
    *,
    atoms: int | None = None,
    duration: float | None = None,
    size: Size | None = None,
    rank1: bool = False,
    zero_mean: bool = False,
    support: ArrayLike | None = None,
    restarts: int | None = None,
    keep_artefacts: bool = False,
    preprocessing: Preprocessing | str | None = None,
    penalty: float | None = None,
    target_error: float | None = None,
    target_nonzeros: int | None = None,
    scale: float | None = None,
    steps: int | None = None,
    batch: int = LEARNING_BATCH,
    seed: int = 0,
    masks: Masks = None,
    validation: LearningSignals | None = None,
    boundary: str = "zero",
    nonnegative: bool = False,
    ridge: float = 0.0,
    groups: ArrayLike | str | None = None,
    channel_axis: int | None = None,
    sample_weights: SampleWeights = None,
    huber: float | None = None,
    operator: Blur | None = None,
    background: float | None = None,
    checkpoint: PathLike | None = None,
    device: str | None = None,
    workers: int | None = None,
    client: Any = None,
    progress: Progress | None = None,
    on_bad_signal: Callable[[InputError], None] | None = None,
) -> Fit:
    """Learn atoms from the signals, starting from a dictionary or from pieces of the signals.

    Args:
        signals: An iterable of arrays, files or recordings, of any sizes; a folder, which
            stands for its recordings if the atoms are 1-D; or one `Recording` or MNE `Raw`. It is
            read once.
        start: A dictionary, a preset's name or a file; see `random_dictionary` and `log_gabor`.
            Without it or `atoms`, 96 grey log-Gabor atoms of 12x12 at four scales.
        atoms: In place of `start`, how many atoms to start from pieces of the signals. They get a
            recording's channels, as `(K, channels, n)`, or those on an array's extra axis.
        duration: Of such atoms, in seconds.
        size: Of such atoms, in samples: a length, or one for each axis.
        rank1: Make each atom one waveform, times a weight for each channel. They are the
            dictionary's `temporal_factors` and `spatial_factors`.
        zero_mean: Give each channel of each atom a mean of zero.
        support: Where each atom may be non-zero: `(K,)` or `(K, axes)` sizes of a box at its
            centre, for several scales in one dictionary, or a mask `(K, *atom_shape)`.
        restarts: Further starts to try, from pieces of the signals. Each start takes 15% of the
            steps, and the best takes all. By default 3 for 1-D `atoms`, and otherwise none.
        keep_artefacts: By default a stretch of a 1-D signal is set aside if it is far louder than
            the rest and fewer than five others look like it.
        preprocessing: In place of the start's, as in `Dictionary`, or "none". With `atoms` it is
            a high-pass, which for a recording halves waves of twice an atom's length.
        penalty: Absolute. By default it is that of `start`; if that has none, it is relative to
            each signal's scale: 0.05 of an image's white, or for 1-D atoms a level that the
            correlation between a signal and a piece of it seldom reaches.
        target_error, target_nonzeros: In place of a penalty, as in `encode`, on average over the
            signals. The start's atoms decide the penalty to learn at, and the learned ones that of
            the result.
        scale: The scale of every signal, as in `encode`. By default each has its own.
        steps: The budget. By default 100 for 1-D `atoms`, and otherwise 140.
        batch: The random crops that each step codes.
        seed: With the same signals and settings it gives the same atoms, on any number of workers.
        masks: One mask, or None, for each signal.
        validation: Signals for the held-out objective. By default an eighth of `signals` is.
        boundary: As in `encode`.
        nonnegative: As in `encode`.
        ridge, groups, channel_axis, huber, operator, background: As in `encode`. With any of the
            last four, or with `sample_weights`, a recording is read whole.
        sample_weights: As in `encode_many`.
        checkpoint: A file that is written now and then, and resumed from if it exists.
        device: As in `encode_many`.
        workers: As in `encode_many`.
        client: As in `encode_many`.
        progress: Called with the steps done and their total.
        on_bad_signal: Called with the error of a signal that cannot be used, which is then skipped.
            By default the error is raised.

    Returns:
        The learned dictionary, the history of the objective, and any artefacts.

    Warns:
        EmptyCodeWarning: If the penalty left every crop without any coefficient.
        DuplicateAtomsWarning: If some learned atoms are copies of others.
    """
    scale = None if scale is None else positive_number(scale, "scale")
    settings = Settings(
        penalty=penalty,
        target_error=target_error,
        target_nonzeros=target_nonzeros,
        boundary=boundary,
        nonnegative=nonnegative,
        ridge=ridge,
        groups=groups,
        channel_axis=channel_axis,
        huber=huber,
        operator=operator,
        background=background,
        max_iter=_MAX_ITER,
        device=device,
    )
    rng = np.random.default_rng(whole_number(seed, "seed", minimum=0))
    start = None if start is None else as_dictionary(start)
    as_sources = partial(learning_sources, sought=sought_for(start, size, duration))
    first, sources = peek(as_sources(signals, masks))
    dictionary = _first_dictionary(start, first, atoms, size, duration, preprocessing, penalty)
    if atoms and settings.keeps_channels and dictionary.channel_axis:
        grey = dictionary.atoms.take(0, dictionary.channel_axis)
        dictionary = dictionary.replace(atoms=grey, channel_axis=None)
    signal_axes = dictionary.atoms.ndim - 1 + settings.keeps_channels
    sources = with_sample_weights(sources, sample_weights, signal_axes)
    constraints = Constraints.checked(dictionary, support, zero_mean, rank1)
    is_recording = len(dictionary.atom_shape) == 1
    finds_penalty = is_recording and dictionary.penalty is None
    dictionary = dictionary.with_default_penalty()
    if settings.has_target:  # in the signals' own units
        dictionary = dictionary.replace(relative_penalty=False)
    settings.check(dictionary)
    plan = Plan.checked(steps, batch, restarts, from_waveforms=is_recording and atoms is not None)
    starts_from_pieces = plan.restarts + (atoms is not None)
    needs_pieces = finds_penalty or starts_from_pieces > 0

    with Pool(workers, client, processes=device is None, warm_up=load_kernels) as pool:
        read = partial(
            read_signals,
            dictionary=dictionary,
            settings=settings,
            scale=scale,
            first=first if isinstance(first, Recording) else None,
            pool=pool,
            on_bad_signal=on_bad_signal,
        )
        held_out = None if validation is None else read(as_sources(validation))
        wanted = max(plan.steps * plan.batch, SEARCHED_CROPS if needs_pieces else 0)
        crops = draw_crops(read(sources), held_out, dictionary, wanted, rng, operator)
        artefacts: list[Artefact] = []
        if is_recording and not keep_artefacts:
            crops, artefacts = _without_artefacts(crops, dictionary, validation is not None)

        given = dictionary.to_canonical(dictionary.atoms)
        starts = [given] if atoms is None else []
        if needs_pieces:
            pieces = Pieces(_as_atoms_see(crops.training, dictionary), given.shape, rng)
            if finds_penalty:
                found = pieces.suggest_penalty()
                dictionary = dictionary.replace(
                    penalty=found, relative_penalty=not settings.has_target
                )
            choose = partial(pieces.choose, settings.require_penalty(dictionary), nonnegative)
            starts += [choose(constraints) for _ in range(starts_from_pieces)]
        states = [update.begin(each, constraints, rng) for each in starts]
        crop_penalty = settings.require_penalty(dictionary)
        if settings.has_target:
            crop_penalty = penalty_for_target(states[0].atoms, crops.training, settings)
        elif dictionary.relative_penalty:
            crop_penalty *= settings.blur_gain
        run = Run(
            starts=states,
            penalty=crop_penalty,
            settings=settings,
            constraints=constraints,
            crops=crops,
            plan=plan,
            pool=pool,
        )
        finished = run.learn(None if checkpoint is None else Path(checkpoint), progress)
    if settings.has_target:
        found = penalty_for_target(finished.state.atoms, crops.training, settings)
        dictionary = dictionary.replace(penalty=found)
    learned = _with_atoms(dictionary, finished.state.atoms, has_changed=plan.steps > 0)
    return Fit(learned, finished.history, artefacts)


def _first_dictionary(
    start: Dictionary | None,
    first: Any,
    atoms: int | None,
    size: Size | None,
    duration: float | None,
    preprocessing: Preprocessing | str | None,
    penalty: float | None,
) -> Dictionary:
    """The start, or blank atoms that fit the `first` signal, with what the user overrules."""
    if atoms is not None and start is None:
        dictionary = outline(first, atoms, size, duration)
    elif atoms is None and size is None and duration is None:
        dictionary = default_start() if start is None else start
    else:
        raise InputError("give either a start, or the number of atoms with their duration or size")
    if preprocessing is not None:
        dictionary = dictionary.replace(preprocessing=preprocessing)
    return dictionary if penalty is None else dictionary.replace(penalty=penalty)


def _as_atoms_see(crops: list[Crop], dictionary: Dictionary) -> list[Crop]:
    """The crops with the atoms' channels, and without any background."""
    if len(crops[0].detail) != dictionary.channels:
        crops = [channel for crop in crops for channel in crop.channels()]
    return [crop.without_background() for crop in crops]


def _without_artefacts(
    crops: CropSets, dictionary: Dictionary, is_held_out_apart: bool
) -> tuple[CropSets, list[Artefact]]:
    """Signals that are given for validation are numbered apart, and are judged as they are."""
    (length,) = dictionary.atom_shape
    searched = crops.training + ([] if is_held_out_apart else crops.held_out)
    artefacts = find_artefacts([crop.without_background() for crop in searched], length)
    training = [set_aside(crop, artefacts) for crop in crops.training]
    held_out = [set_aside(crop, [] if is_held_out_apart else artefacts) for crop in crops.held_out]
    return CropSets(training, held_out), artefacts


def _with_atoms(start: Dictionary, atoms: np.ndarray, has_changed: bool) -> Dictionary:
    """The start with these canonical atoms, labelled afresh if they have changed."""
    if has_changed and (copies := int(update.duplicates(atoms).sum())):
        message = (
            f"{copies} of the {len(atoms)} learned atoms are copies of others; "
            "lower the penalty, take more steps, or learn fewer atoms"
        )
        warnings.warn(message, DuplicateAtomsWarning, stacklevel=3)
    dictionary = start.replace(atoms=start.from_canonical(atoms).astype(start.atoms.dtype))
    is_relabelled = has_changed and len(dictionary.atom_shape) == 2
    return refit_labels(dictionary) if is_relabelled else dictionary
