"""From a user's signals to the crops that learning works on."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from striate.coding.prepare import Prepared
from striate.coding.settings import Settings
from striate.coding.sources import load_source, named
from striate.coding.streaming.stretches import LONG, Stretches, is_long
from striate.errors import InputError
from striate.images.sources import Source
from striate.learning.crops import Crop, Reservoir, crop_shape, hold_out
from striate.learning.sources import open_lazily
from striate.model.dictionary import Dictionary
from striate.operators.blur import Blur
from striate.recordings.recording import Recording
from striate.runtime.pool import Pool

_HELD_OUT_CROPS = 6
_MAX_RESERVOIR_SAMPLES = 2**25


class CropSets(NamedTuple):
    """Crops to learn from, and others by which to judge the atoms."""

    training: list[Crop]
    held_out: list[Crop]


def read_signals(
    sources: Iterable[Source],
    *,
    dictionary: Dictionary,
    settings: Settings,
    scale: float | None,
    first: Recording | None,
    pool: Pool,
    on_bad_signal: Callable[[InputError], None] | None,
) -> Iterator[Crop]:
    """Each usable signal, plane of a stack or part of a long recording, preprocessed.

    They are in the units of the penalty. Recordings are matched to the `first`, if there is one.
    """
    results: Iterable[Iterable[Crop] | InputError]
    if len(dictionary.atom_shape) == 1:
        results = (_read_recording(each, dictionary, settings, scale, first) for each in sources)
    else:
        results = pool.map(partial(_preprocess, dictionary, settings, scale), sources, chunk=2)
    are_channels_apart = (
        settings.keeps_channels and not settings.joins_channels and dictionary.channels == 1
    )
    for number, result in enumerate(results):
        try:
            if isinstance(result, InputError):
                raise result
            for crop in result:
                for part in crop.channels() if are_channels_apart else [crop]:
                    yield part._replace(signal=number)
        except InputError as error:
            if not on_bad_signal:
                raise
            on_bad_signal(error)


def draw_crops(
    signals: Iterable[Crop],
    validation: Iterable[Crop] | None,
    dictionary: Dictionary,
    wanted: int,
    rng: np.random.Generator,
    blur: Blur | None = None,
) -> CropSets:
    """Draw `wanted` training crops, or as many as memory allows, and a few held-out ones."""
    signals = iter(signals)
    head = list(islice(signals, 1))  # grouped channels are more than the atoms'
    channels = len(head[0].detail) if head else dictionary.channels
    signals = chain(iter(head), signals)
    del head
    shape = crop_shape(dictionary.atom_shape, channels, blur)
    most = _MAX_RESERVOIR_SAMPLES // (math.prod(shape) * channels)
    training = Reservoir(max(1, min(wanted, most)), shape, rng)
    held_out = Reservoir(_HELD_OUT_CROPS, shape, rng)
    if validation is None:
        for signal, is_held_out in hold_out(signals, dictionary.atom_shape):
            (held_out if is_held_out else training).offer(signal)
    else:
        for signal in signals:
            training.offer(signal)
        for signal in validation:
            held_out.offer(signal)
    if not any(crop.detail.any() for crop in training.crops()):
        raise InputError(
            "there is nothing to learn from: the signals are missing, or blank once preprocessed"
        )
    can_judge = any(crop.detail.any() for crop in held_out.crops())
    return CropSets(training.crops(), held_out.crops() if can_judge else [])


def _preprocess(
    dictionary: Dictionary,
    settings: Settings,
    scale: float | None,
    sources: list[Source],
    _threads: int,
) -> list[list[Crop] | InputError]:
    results: list[list[Crop] | InputError] = []
    for source in sources:
        try:
            if isinstance(source.signal, Recording):
                raise InputError(
                    f"{source.name} is a recording, which needs 1-D atoms; give a start that has "
                    "them, or the number of atoms and their duration"
                )
            planes = load_source(source, dictionary, settings=settings).prepare(scale)
            results.append([_in_penalty_units(prepared) for prepared in planes])
        except InputError as error:
            results.append(error)
    return results


def _read_recording(
    source: Source,
    dictionary: Dictionary,
    settings: Settings,
    scale: float | None,
    first: Recording | None,
) -> Iterator[Crop]:
    """A 1-D signal, in parts if it is long and the options allow that."""
    signal = open_lazily(source)
    if isinstance(signal, Recording):
        with named(source.name):
            signal = _matched(signal, first) if first else signal
        source = source._replace(signal=signal)
    needs_whole = (
        settings.keeps_channels
        or settings.operator
        or settings.background
        or settings.huber
        or source.sample_weights is not None
    )
    if needs_whole or not (isinstance(signal, Recording) or is_long(signal, dictionary)):
        loaded = load_source(source, dictionary, settings=settings)
        yield from map(_in_penalty_units, loaded.prepare(scale))
        return
    with named(source.name):
        stretches = Stretches(signal, dictionary, source.mask, scale)
        unit = stretches.penalty_unit if dictionary.relative_penalty else 1
        parts = math.ceil(math.prod(stretches.shape) / LONG)
        for start, stop in pairwise(np.linspace(0, stretches.length, parts + 1, dtype=int)):
            _, detail, mask, _ = stretches.read(start, stop)
            detail = (detail / unit).astype(np.float32)
            yield Crop(detail, mask, parts == 1, start=int(start), unit=unit, share=1 / parts)


def _matched(recording: Recording, first: Recording) -> Recording:
    """Refuse another rate than the first recording's, and put its channels in that one's order."""
    if not math.isclose(recording.rate, first.rate):
        raise InputError(
            f"its rate is {recording.rate:g} Hz, but the first recording's is {first.rate:g} Hz; "
            "atoms fit one rate, so resample it or leave it out"
        )
    names, wanted = recording.channel_names, first.channel_names
    is_reordered = names != wanted and sorted(names) == sorted(set(wanted))
    return recording.pick(wanted) if is_reordered else recording


def _in_penalty_units(prepared: Prepared) -> Crop:
    is_relative, weights = prepared.dictionary.relative_penalty, prepared.sample_weights
    unit = prepared.penalty_unit if is_relative else 1
    weight_unit = prepared.typical_weight if is_relative else 1
    detail = prepared.detail if unit == 1 else prepared.detail / unit
    return Crop(
        detail.astype(np.float32, copy=False),
        prepared.mask,
        sample_weights=None if weights is None else (weights / weight_unit).astype(np.float32),
        background=prepared.background and prepared.background / weight_unit,
        unit=unit,
        weight_unit=weight_unit,
    )
