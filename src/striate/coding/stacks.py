"""Code inputs that may be stacks: plane by plane, into one code for each input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice, starmap

import numpy as np

from striate.coding.driver import encode_prepared
from striate.coding.settings import Settings
from striate.coding.sources import Loaded, named
from striate.coding.streaming.encode import encode_streamed
from striate.errors import InputError
from striate.model.code import Code
from striate.model.dictionary import Dictionary
from striate.model.misfit import Misfit
from striate.operators.blur import Blur
from striate.runtime.progress import Progress
from striate.storage.packing import Quantised

DEVICE_BATCH = 64  # signals that are offered to a GPU at once


def encode_planes(
    inputs: Sequence[Loaded],
    scales: Sequence[float | None],
    settings: Settings,
    threads: int,
    progress: Progress | None = None,
) -> list[list[Code]]:
    """Code every signal of every input.

    Args:
        inputs: Pictures, stacks or arrays.
        scales: For each, its scale or None for its own.
        settings: For all.
        threads: How many to use.
        progress: Called with the signals done, which may be a fraction, and their total.

    Returns:
        For each input, the codes of its planes, which `join_planes` makes into one.
    """
    for loaded in inputs:
        if len(loaded.signals) > 1 and len(loaded.dictionary.atom_shape) != 2:
            raise InputError(
                f"{loaded.name} holds {len(loaded.signals)} volumes, but a code of 3-D atoms "
                "holds one; save them apart, or use 2-D atoms"
            )
    total, codes = sum(len(loaded.signals) for loaded in inputs), list[Code]()

    def report(_: int, gap: float) -> None:
        if progress:  # the gap falls from 1 to tol at a roughly even rate of digits
            share = np.log(np.clip(gap, settings.tol, 1)) / np.log(min(settings.tol, 0.5))
            progress(len(codes) + float(share), total)

    scaled = zip(inputs, scales, strict=True)
    for is_whole, group in groupby(scaled, lambda pair: pair[0].streamed is None):
        if is_whole:
            prepared = chain.from_iterable(starmap(Loaded.prepare, group))
            while batch := list(islice(prepared, DEVICE_BATCH if settings.device else 1)):
                callback = report if progress else None
                codes += encode_prepared(batch, settings, threads, callback=callback)
        else:
            codes += [_encode_long(loaded, scale, threads) for loaded, scale in group]
    remaining: Iterator[Code] = iter(codes)
    return [list(islice(remaining, len(loaded.signals))) for loaded in inputs]


def _encode_long(loaded: Loaded, scale: float | None, threads: int) -> Code:
    (mask,) = loaded.masks
    with named(loaded.name):
        return encode_streamed(
            loaded.streamed, loaded.dictionary, loaded.settings, mask, scale, threads, None
        )


def join_planes(planes: Sequence[Code]) -> Code:
    """One code for a stack, whose atoms are those of its `planes` with a depth of 1.

    The planes' problems are independent, so their objectives and their bounds add up.
    """
    first = planes[0]
    if len(planes) == 1:
        return first
    positions = int(np.prod(first.dense_shape[1:]))
    places = []
    for number, plane in enumerate(planes):
        atom, position = np.divmod(plane.index, positions)
        places.append((atom * len(planes) + number) * positions + position)
    index = np.concatenate(places)
    order = np.argsort(index)

    weights = None
    if first.weights is not None or any(plane.penalty != first.penalty for plane in planes):
        weights = np.concatenate([_weights_at(first.penalty, plane) for plane in planes])[order]
    blur = first.operator
    worst = min(planes, key=lambda plane: plane.converged).certificate
    return replace(
        first,
        index=index[order],
        values=np.concatenate([plane.values for plane in planes])[order],
        weights=weights,
        dictionary=first.dictionary.replace(atoms=first.dictionary.atoms[:, None]),
        signal_shape=(len(planes), *first.signal_shape),
        mask=_join_masks(planes),
        sample_weights=_join_arrays([plane.sample_weights for plane in planes]),
        residual=_join_arrays([plane.residual for plane in planes]),
        background_map=_join_arrays([plane.background_map for plane in planes]),
        roughness=sum(plane.roughness for plane in planes),
        operator=blur and Blur(blur.psf[None], (1, *blur.step), cropped=blur.cropped),
        certificate=replace(
            worst,
            dual=sum(plane.certificate.dual for plane in planes),
            iterations=max(plane.certificate.iterations for plane in planes),
        ),
        lowpass=_join_maps([plane.lowpass for plane in planes], first.values.dtype),
        contrast=_join_maps([plane.contrast for plane in planes], first.values.dtype),
        misfit=_join_misfits([plane.misfit for plane in planes], order),
        restored_misfit=first.restored_misfit
        and _join_misfits([plane.restored_misfit for plane in planes], order),
    )


def plane_dictionary(dictionary: Dictionary) -> Dictionary:
    """The 2-D atoms that a joined code's `dictionary` stands for; any other as it is."""
    if len(dictionary.atom_shape) == 3 and dictionary.atoms.shape[1] == 1:
        return dictionary.replace(atoms=dictionary.atoms[:, 0])
    return dictionary


def _weights_at(penalty: float, plane: Code) -> np.ndarray:
    """The weights that give a plane's charges under another penalty; a target finds it its own."""
    weights = np.ones(plane.nnz) if plane.weights is None else plane.weights
    return weights * (plane.penalty / penalty)


def _join_arrays(arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    given = [array for array in arrays if array is not None]
    return np.concatenate(given, axis=1) if given else None


def _join_masks(planes: Sequence[Code]) -> np.ndarray | None:
    masks = [plane.mask for plane in planes]
    given = next((mask for mask in masks if mask is not None), None)
    if given is None:
        return None
    return np.concatenate([np.ones_like(given) if m is None else m for m in masks], axis=1)


def _join_maps(maps: Sequence[Quantised | None], dtype: np.dtype) -> Quantised | None:
    expanded = [each.expand(dtype) for each in maps if each]
    return Quantised.of(np.concatenate(expanded, axis=1)) if expanded else None


def _join_misfits(misfits: Sequence[Misfit | None], order: np.ndarray) -> Misfit:
    given = [misfit for misfit in misfits if misfit]
    return Misfit(
        energy=sum(misfit.energy for misfit in given),
        correlation=np.concatenate([misfit.correlation for misfit in given])[order],
        peak=max(misfit.peak for misfit in given),
    )
