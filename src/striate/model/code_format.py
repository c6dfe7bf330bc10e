"""A code's attributes as the header fields and arrays of a file, and back."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from striate.model.dictionary import Dictionary
from striate.model.geometry import Geometry
from striate.model.map_format import Smoothing, pack_map, unpack_map
from striate.model.misfit import Misfit
from striate.model.preprocessing import HighPass
from striate.objective.stopping import Certificate
from striate.operators.blur import Blur
from striate.storage import packing
from striate.storage.compression import compress, decompress
from striate.validation import one_of, positive_number, require_finite, require_stack_size

VERSION = 4
BOUNDARIES = ("zero", "periodic")
_SCALARS = (
    "signal_shape",
    "source_dtype",
    "divisor",
    "scale",
    "penalty",
    "nonnegative",
    "boundary",
    "ridge",
    "channel_axis",
    "huber",
    "background",
    "roughness",
)
_MAX_STREAMED_SAMPLES = 2**38  # a hundred days at 30 kHz
_FLOAT_MAPS = ("sample_weights", "residual", "background_map")
_PLAIN_LASSO = {  # which is all that versions 1 and 2 could hold
    "ridge": 0.0,
    "channel_axis": None,
    "huber": None,
    "background": None,
    "roughness": 0.0,
}
_MAPS = ("lowpass", "contrast")
_MISFITS = ("misfit", "restored_misfit")


def to_entries(code: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header fields and the arrays for a code's attributes."""
    fields, arrays = code["dictionary"].to_entries()
    fields |= {name: code[name] for name in _SCALARS}
    fields["certificate"] = asdict(code["certificate"])
    arrays["index"] = packing.differences(code["index"].astype(np.int64, copy=False), [1])
    arrays["values"] = code["values"]
    if code["weights"] is not None:
        arrays["weights"] = code["weights"]
    if code["mask"] is not None:
        arrays["mask"] = np.packbits(code["mask"])
    arrays |= {name: code[name] for name in _FLOAT_MAPS if code[name] is not None}
    if isinstance(code["groups"], np.ndarray):
        arrays["groups"] = code["groups"]
    elif code["groups"]:
        fields["groups"] = code["groups"]
    if blur := code["operator"]:
        fields["operator"] = {"step": blur.step, "cropped": blur.cropped}
        arrays["psf"] = blur.psf
    for name in _MAPS:
        if stored := code[name]:
            fields[name], packed = pack_map(name, stored, _smoothing(code))
            arrays |= packed
    guess = _optimal_correlation(code["values"], code["penalty"])
    for name in _MISFITS:
        if misfit := code[name]:
            fields[name] = {"energy": misfit.energy, "peak": misfit.peak}
            arrays[name] = packing.bits_from(misfit.correlation, guess)
            guess = misfit.correlation  # the restored signal's error is much the same
    fields["arrays"], entries = compress(arrays)
    return fields, entries


def from_entries(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """A code's attributes, checked, from a file of any version."""
    if fields["version"] == 1:
        fields = _upgrade_version_1(fields)
    if fields["version"] <= 2:
        fields = _PLAIN_LASSO | fields
    unpack = _unpack_versions_1_to_3 if fields["version"] <= 3 else _unpack
    arrays = unpack(fields, arrays)
    geometry = _read_geometry(fields, arrays)
    dictionary, shape = geometry.dictionary, geometry.signal_shape
    canonical = geometry.canonical_shape(shape)

    code: dict[str, Any] = dict.fromkeys(("mask", *_MAPS, *_FLOAT_MAPS, *_MISFITS))
    code.update(
        index=arrays["index"],
        values=arrays["values"],
        weights=arrays.get("weights"),
        dictionary=dictionary,
        signal_shape=shape,
        source_dtype=np.dtype(fields["source_dtype"]).name,
        divisor=positive_number(fields["divisor"], "divisor"),
        scale=fields["scale"] and positive_number(fields["scale"], "scale"),
        penalty=positive_number(fields["penalty"], "penalty"),
        nonnegative=fields["nonnegative"],
        boundary=one_of(fields["boundary"], "boundary", BOUNDARIES),
        ridge=positive_number(fields["ridge"], "ridge", or_zero=True),
        groups=_read_groups(fields, arrays, geometry),
        channel_axis=geometry.channel_axis,
        huber=fields["huber"] and positive_number(fields["huber"], "huber"),
        operator=geometry.blur,
        background=fields["background"] and positive_number(fields["background"], "background"),
        roughness=positive_number(fields["roughness"], "roughness", or_zero=True),
        certificate=Certificate(**fields["certificate"]),
    )
    if "mask" in arrays:
        bits = np.unpackbits(arrays["mask"])[: math.prod(canonical)]
        code["mask"] = bits.view(bool).reshape(canonical)
    for name in fields.keys() & _MAPS:
        levels = arrays[name].reshape(canonical)
        code[name] = packing.Quantised(levels, fields[name]["low"], fields[name]["step"])
    for name in arrays.keys() & _FLOAT_MAPS:
        of_scene = name == "background_map"
        wanted = geometry.canonical_shape(geometry.scene_shape) if of_scene else canonical
        code[name] = arrays[name].reshape(wanted)
    for name in fields.keys() & _MISFITS:
        code[name] = Misfit(correlation=arrays[name], **fields[name])
    _check_coefficients(code, math.prod(geometry.dense_shape))
    return code


def _smoothing(code: Mapping[str, Any]) -> Smoothing | None:
    preprocessing = code["dictionary"].preprocessing
    if not isinstance(preprocessing, HighPass):
        return None
    return Smoothing(preprocessing.weight, (code["scale"] or code["divisor"]) / code["divisor"])


def _optimal_correlation(values: np.ndarray, penalty: float) -> np.ndarray:
    """That of the error with each atom in use, at the optimum of a plain lasso."""
    return np.copysign(np.float64(penalty), values)


def _unpack(fields: dict[str, Any], entries: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays = decompress(fields["arrays"], entries)
    arrays["index"] = packing.sums(arrays["index"].astype(np.int64, copy=False), [1])
    for name in fields.keys() & _MAPS:
        arrays[name] = unpack_map(name, fields[name], arrays)
    guess = _optimal_correlation(arrays["values"], fields["penalty"])
    for name in _MISFITS:
        if name in fields:
            arrays[name] = guess = packing.add_bits(arrays[name], guess)
    return arrays


def _unpack_versions_1_to_3(
    fields: dict[str, Any], entries: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    arrays = entries | {"index": packing.from_byte_planes(entries["index"], np.int64)}
    for name in fields.keys() & _MAPS:
        arrays[name] = packing.from_byte_planes(entries[name], np.uint16)
    return arrays


def _read_geometry(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Geometry:
    dictionary, axis = Dictionary.from_entries(fields, arrays), fields["channel_axis"]
    shape = tuple(map(int, fields["signal_shape"]))
    blur = Blur(arrays["psf"], **fields["operator"]) if "operator" in fields else None
    geometry = Geometry(dictionary, shape, axis, blur)
    if axis is not None and (dictionary.channel_axis or axis not in range(-len(shape), 0)):
        raise ValueError("its channels do not fit its atoms")
    sides = geometry.axes.without_channels(geometry.scene_shape)
    is_stack = len(sides) == 3 and dictionary.atom_shape[0] == 1  # coded plane by plane
    if len(sides) > 1 or sides[0] > _MAX_STREAMED_SAMPLES:
        require_stack_size(sides[1:] if is_stack else sides, math.prod(sides), "its signal")
    canonical = geometry.canonical_shape(shape)
    channels = dictionary.channels * geometry.layers
    if len(canonical) != 4 or canonical[0] != channels or 0 in canonical:
        raise ValueError("its signal does not fit its atoms")
    return geometry


def _read_groups(
    fields: dict[str, Any], arrays: dict[str, np.ndarray], geometry: Geometry
) -> np.ndarray | str | None:
    if "groups" in fields:
        return one_of(fields["groups"], "groups", ("channels",))
    labels = arrays.get("groups")
    if labels is not None and labels.shape != (len(geometry.dictionary),):
        raise ValueError("its groups do not fit its atoms")
    return labels


def _upgrade_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 divided every integer type by its largest value, and recorded less."""
    source = np.dtype(fields["source_dtype"])
    return fields | {
        "divisor": np.iinfo(source).max if source.kind in "iu" else 1,
        "scale": None,
        "nonnegative": None,
        "certificate": fields["certificate"] | {"stop_reason": None},
    }


def _check_coefficients(code: dict[str, Any], dense_size: int) -> None:
    """Kernels check no bounds, so a file must not be able to send them astray."""
    index, values = code["index"], code["values"]
    columns = [index, values, code["weights"], code["misfit"].correlation]
    if code["restored_misfit"]:
        columns.append(code["restored_misfit"].correlation)
    if (
        values.dtype not in (np.float32, np.float64)
        or any(column.shape != (len(values),) for column in columns if column is not None)
        or (np.diff(index, prepend=-1, append=dense_size) <= 0).any()
        or (index < 0).any()
    ):
        raise ValueError("its coefficients do not fit its shape")
    require_finite(values, "its values")
