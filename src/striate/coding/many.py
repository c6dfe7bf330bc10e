"""Code a stream of signals."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from striate.coding.encode import load_kernels, warn_if_doubtful
from striate.coding.settings import Settings
from striate.coding.sources import load_source, sought_by
from striate.coding.stacks import DEVICE_BATCH, encode_planes, join_planes
from striate.images.sources import (
    Masks,
    SampleWeights,
    Signals,
    Source,
    as_sources,
    with_sample_weights,
)
from striate.model.code import Code
from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.recordings.read import is_lazy
from striate.runtime.devices import torch_device
from striate.runtime.pool import Pool


def encode_many(
    signals: Signals,
    dictionary: DictionaryLike,
    *,
    masks: Masks = None,
    sample_weights: SampleWeights = None,
    scale: float | None = None,
    workers: int | None = None,
    client: Any = None,
    **options: Any,
) -> Iterator[Code]:
    """Code each signal as `encode` would, holding only a few at a time.

    Args:
        signals: An iterable of arrays, recordings or files; or a folder, of recordings if the
            atoms are 1-D and else of images.
        dictionary: A `Dictionary`, a preset's name or a file.
        masks: One mask, or None, for each signal.
        sample_weights: One array for all signals, or a sequence with one, or None, for each.
        scale: One scale for all, in their stored values. By default each has its own.
        workers: The cores to use; by default, all.
        client: A Dask client, or a scheduler's address, to run on instead.
        options: Those of `encode`, but for `start`, `threads` and `callback`. With `channel_axis`,
            an image's file keeps its colours or channels, as its last axis.

    Returns:
        One code for each signal, in order. That of a file with a stack has the planes as its
        depth, and atoms of depth 1.
    """
    dictionary, settings = as_dictionary(dictionary), Settings(**options)
    settings.check(dictionary)
    signal_axes = dictionary.atoms.ndim - 1 + settings.keeps_channels
    sources = as_sources(signals, masks, is_lazy, sought_by(dictionary))
    sources = with_sample_weights(sources, sample_weights, signal_axes)
    applied = settings.preprocessed_by(dictionary)
    if settings.device and client is None:
        torch_device(settings.device)
    work = partial(_encode_chunk, dictionary, settings, scale)
    chunk = DEVICE_BATCH if settings.device else None

    def stream() -> Iterator[Code]:
        with coding_pool(settings, workers, client) as pool:
            for code in pool.map(work, sources, chunk):
                if code.dictionary.atoms.shape == dictionary.atoms.shape:
                    code = replace(code, dictionary=applied)  # not a worker's copy of it
                yield warn_if_doubtful(code)

    return stream()


def coding_pool(settings: Settings, workers: int | None, client: Any) -> Pool:
    """A pool for coding with these `settings`. One device is served by one process."""
    return Pool(workers, client, processes=settings.device is None, warm_up=load_kernels)


def _encode_chunk(
    dictionary: Dictionary,
    settings: Settings,
    scale: float | None,
    sources: list[Source],
    threads: int,
) -> list[Code]:
    inputs = [load_source(source, dictionary, settings=settings) for source in sources]
    coded = encode_planes(inputs, [scale] * len(inputs), settings, threads)
    return [join_planes(planes) for planes in coded]
