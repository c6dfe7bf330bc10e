"""Atoms, with the preprocessing and penalty that they were made for."""

import math
import os
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model import preprocessing as preprocess
from striate.model.preprocessing import Preprocessing
from striate.model.scale import IMAGE_PENALTY, RECORDING_PENALTY
from striate.runtime.notebook import ShownAsPicture
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import PathLike
from striate.storage.fingerprint import fingerprint
from striate.validation import float_type, positive_number, real_array, require_finite

FORMAT_VERSION = 2
LABELS = ("orientation_deg", "bandwidth_deg", "phase_deg", "frequency")
MAX_ATOMS = 2**16
_PRESET_FOLDER = Path(__file__).with_name("presets")


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Dictionary(ShownAsPicture):
    """An immutable set of `K` atoms, used as given.

    Args:
        atoms: `(K, n)`, `(K, h, w)` or `(K, d, h, w)`, plus an axis of channels if `channel_axis`
            names one.
        channel_axis: Of `atoms`. It is kept counted from the end, so that it holds for signals too.
        preprocessing: "highpass", "contrast", a `HighPass` or a `ContrastNormalisation`, which
            `encode` applies first.
        penalty: What `encode` uses by default.
        relative_penalty: Whether `penalty` is a share of each signal's scale, and not absolute.
        orientation_deg: `(K,)`: of each atom's stripes, anticlockwise from horizontal, in [0, 180).
        bandwidth_deg: `(K,)`: the half-width of each atom's orientations.
        phase_deg: `(K,)`: 0 for an even atom, and 90 for an odd one.
        frequency: `(K,)`: in cycles per pixel.
    """

    atoms: np.ndarray
    _: KW_ONLY
    channel_axis: int | None  # counted from the end, so that it holds for atoms and signals alike
    preprocessing: Preprocessing | None
    penalty: float | None
    relative_penalty: bool
    orientation_deg: np.ndarray | None
    bandwidth_deg: np.ndarray | None
    phase_deg: np.ndarray | None
    frequency: np.ndarray | None

    _drawn_by = "plot_dictionary"

    def __init__(
        self,
        atoms: ArrayLike,
        *,
        channel_axis: int | None = None,
        preprocessing: Preprocessing | str | None = None,
        penalty: float | None = None,
        relative_penalty: bool = False,
        orientation_deg: ArrayLike | None = None,
        bandwidth_deg: ArrayLike | None = None,
        phase_deg: ArrayLike | None = None,
        frequency: ArrayLike | None = None,
    ) -> None:
        array = real_array(atoms, "atoms")
        array = _frozen(array, float_type(array.dtype))
        require_finite(array, "atoms")
        if not 1 <= array.ndim - 1 - (channel_axis is not None) <= 3:
            raise InputError(
                "atoms must be (K, n), (K, h, w) or (K, d, h, w), plus one axis if "
                f"channel_axis is given; got shape {array.shape} with channel_axis={channel_axis}"
            )
        if len(array) > MAX_ATOMS:
            raise InputError(f"a dictionary holds at most {MAX_ATOMS:,} atoms, got {len(array):,}")
        if channel_axis is not None and not 0 < abs(channel_axis) < array.ndim:
            raise InputError(
                f"channel_axis={channel_axis} names no axis after the first in shape {array.shape}"
            )
        labels = dict(
            zip(LABELS, (orientation_deg, bandwidth_deg, phase_deg, frequency), strict=True)
        )
        vars(self).update(
            atoms=array,
            channel_axis=channel_axis and channel_axis % -array.ndim,
            preprocessing=preprocess.as_preprocessing(preprocessing),
            penalty=None if penalty is None else positive_number(penalty, "penalty"),
            relative_penalty=bool(relative_penalty) and penalty is not None,
            **{name: _label(values, name, len(array)) for name, values in labels.items()},
        )

    def __len__(self) -> int:
        return len(self.atoms)

    def __repr__(self) -> str:
        size = "x".join(map(str, self.atom_shape))
        if self.channel_axis:
            size += f" in {self.channels} channels"
        defaults = f"preprocessing={self.preprocessing}, penalty={self.penalty}"
        return f"Dictionary({len(self)} atoms of {size}, {defaults})"

    @property
    def channels(self) -> int:
        """The length of the channel axis; 1 if there is none."""
        return self.atoms.shape[self.channel_axis] if self.channel_axis else 1

    @property
    def atom_shape(self) -> tuple[int, ...]:
        """The shape of one atom, without its channels."""
        return self.without_channels(self.atoms.shape[1:])

    @property
    def spatial_factors(self) -> np.ndarray:
        """`(K, channels)`: each atom's weights across the channels, of norm 1.

        An atom of rank 1 is its weights times its waveform; for any other, that is the nearest
        atom of rank 1. The largest weight is positive.
        """
        return factorise(self.to_canonical(self.atoms))[0]

    @property
    def temporal_factors(self) -> np.ndarray:
        """`(K, *atom_shape)`: each atom's waveform, which `spatial_factors` weigh."""
        return factorise(self.to_canonical(self.atoms))[1].reshape(-1, *self.atom_shape)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a file of this dictionary holds."""
        return fingerprint(self.to_entries())

    def replace(self, **changes: Any) -> "Dictionary":
        """Make a copy with some of the constructor's arguments changed.

        Args:
            **changes: The new arguments. A new `penalty` is absolute, unless `relative_penalty`
                comes with it.

        Returns:
            The new dictionary.
        """
        if "penalty" in changes:
            changes.setdefault("relative_penalty", False)
        return replace(self, **changes)

    def with_default_penalty(self) -> "Dictionary":
        """Supply a penalty if there is none.

        Returns:
            This dictionary if it has a penalty. Otherwise a copy with a relative one: 0.05 of an
            image's white, or one standard deviation of a recording.
        """
        if self.penalty is not None:
            return self
        default = RECORDING_PENALTY if len(self.atom_shape) == 1 else IMAGE_PENALTY
        return self.replace(penalty=default, relative_penalty=True)

    def without_channels(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Leave out the channel axis.

        Args:
            shape: That of a signal or of one atom.

        Returns:
            The other axes' lengths.
        """
        return tuple(
            size for axis, size in enumerate(shape, -len(shape)) if axis != self.channel_axis
        )

    def to_canonical(self, array: np.ndarray) -> np.ndarray:
        """View an array with the axes that the solvers use.

        Args:
            array: A signal, or a stack of them such as the atoms.

        Returns:
            A view of shape `(..., channels, depth, height, width)`.
        """
        dims = len(self.atom_shape)
        if self.channel_axis:
            array = np.moveaxis(array, self.channel_axis, -dims - 1)
        return np.expand_dims(array, tuple(range(-3 if self.channel_axis else -4, -dims)))

    def from_canonical(self, array: np.ndarray) -> np.ndarray:
        """Undo `to_canonical`.

        Args:
            array: `(..., channels, depth, height, width)`.

        Returns:
            A contiguous array whose last axes are those of one atom.
        """
        dims = len(self.atom_shape)
        array = array.squeeze(tuple(range(-3 if self.channel_axis else -4, -dims)))
        return np.ascontiguousarray(
            np.moveaxis(array, -dims - 1, self.channel_axis) if self.channel_axis else array
        )

    @staticmethod
    def from_sporco(
        array: ArrayLike, *, spatial_dims: int | None = None, **settings: Any
    ) -> "Dictionary":
        """Import atoms in SPORCO's layout.

        Args:
            array: `(n, K)`, `(h, w, K)`, `(h, w, channels, K)` or `(h, w, channels, 1, K)`.
            spatial_dims: SPORCO's `dimN`. Give 1 for `(n, channels, K)` and 3 for `(d, h, w, K)`.
            **settings: Further arguments of the constructor.

        Returns:
            A dictionary with any channels last.
        """
        stored = real_array(array, "the SPORCO dictionary")
        dims = min(2, stored.ndim - 1) if spatial_dims is None else spatial_dims
        between = stored.shape[dims:-1]
        if not 1 <= dims < stored.ndim or between[1:] not in ((), (1,)):
            raise InputError(
                f"shape {stored.shape} is not SPORCO's layout for {dims} spatial dimensions"
            )
        channels = between[:1] if between[:1] != (1,) else ()
        atoms = np.moveaxis(stored.reshape(*stored.shape[:dims], *channels, -1), -1, 0)
        return Dictionary(atoms, channel_axis=-1 if channels else None, **settings)

    @staticmethod
    def from_factors(spatial: ArrayLike, temporal: ArrayLike, **settings: Any) -> "Dictionary":
        """Make atoms of rank 1, as from alphacsc's `u_hat_` and `v_hat_`.

        Args:
            spatial: `(K, channels)`.
            temporal: `(K, n)`.
            **settings: Further arguments of the constructor.

        Returns:
            A dictionary of `(K, channels, n)` atoms.
        """
        weights, waveforms = real_array(spatial, "spatial"), real_array(temporal, "temporal")
        if not (weights.ndim == waveforms.ndim == 2 and len(weights) == len(waveforms)):
            raise InputError(
                f"the factors must be (K, channels) and (K, n), got {weights.shape} "
                f"and {waveforms.shape}"
            )
        return Dictionary(weights[:, :, None] * waveforms[:, None], channel_axis=1, **settings)

    @staticmethod
    def presets() -> list[str]:
        """List the dictionaries that come with striate.

        Returns:
            Their names, which serve wherever a dictionary is asked for.
        """
        return sorted(path.stem for path in _PRESET_FOLDER.glob("*.npz"))

    @staticmethod
    def load(source: PathLike) -> "Dictionary":
        """Read a dictionary.

        Args:
            source: A preset's name, or a file that `save` wrote.

        Returns:
            The dictionary.
        """
        if isinstance(source, str) and source in Dictionary.presets():
            return _load_preset(source)
        if not Path(source).exists():
            raise InputError(
                f"{source} is neither a file nor a preset ({', '.join(Dictionary.presets())})"
            )
        advice = "; `striate dictionary import` and Dictionary.from_sporco convert SPORCO's arrays"
        with open_archive(source, "dictionary", FORMAT_VERSION, advice=advice) as (fields, arrays):
            return Dictionary.from_entries(fields, arrays)

    def save(self, path: PathLike) -> None:
        """Write the dictionary to one file.

        Args:
            path: The `.npz` file to write.
        """
        save_archive(path, "dictionary", FORMAT_VERSION, *self.to_entries())

    def to_entries(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Describe this dictionary as any of our files holds it.

        Returns:
            The header's fields, and the named arrays.
        """
        settings = {
            "channel_axis": self.channel_axis,
            "preprocessing": preprocess.to_fields(self.preprocessing),
            "penalty": self.penalty,
            "relative_penalty": self.relative_penalty,
        }
        labels = {name: getattr(self, name) for name in LABELS}
        known = {name: label for name, label in labels.items() if label is not None}
        return {"dictionary": settings}, {"atoms": self.atoms, **known}

    @staticmethod
    def from_entries(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Dictionary":
        """Undo `to_entries`.

        Args:
            fields: A file's header, of any version.
            arrays: Its named arrays.

        Returns:
            The dictionary.
        """
        settings = fields["dictionary"]
        return Dictionary(
            arrays["atoms"],
            channel_axis=settings["channel_axis"],
            preprocessing=preprocess.from_fields(settings["preprocessing"]),
            penalty=settings["penalty"],
            relative_penalty=settings.get("relative_penalty", False),  # absent from version 1
            **{name: arrays.get(name) for name in LABELS},
        )


DictionaryLike = Dictionary | PathLike


def as_dictionary(source: DictionaryLike) -> Dictionary:
    """A dictionary as it is, or the one that a name or a path stands for."""
    if isinstance(source, Dictionary):
        return source
    if isinstance(source, str | os.PathLike):
        return Dictionary.load(source)
    raise InputError(
        f"expected a Dictionary, a preset's name or a file, got {type(source).__name__}; "
        "wrap an array as Dictionary(atoms) or Dictionary.from_sporco(array)"
    )


def factorise(atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The spatial and the temporal factors of canonical atoms, the second with their last axes."""
    flat = atoms.reshape(*atoms.shape[:2], math.prod(atoms.shape[2:]))
    spatial = np.linalg.eigh(np.einsum("kan,kbn->kab", flat, flat, dtype=np.float64))[1][..., -1]
    largest = np.take_along_axis(spatial, np.abs(spatial).argmax(axis=1, keepdims=True), axis=1)
    spatial = (spatial * np.sign(largest)).astype(atoms.dtype)
    return spatial, np.einsum("kc,kcdhw->kdhw", spatial, atoms)


@cache
def _load_preset(name: str) -> Dictionary:
    return Dictionary.load(_PRESET_FOLDER / f"{name}.npz")


def _frozen(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    copy = np.array(array, dtype, order="C")
    copy.flags.writeable = False
    return copy


def _label(values: ArrayLike | None, name: str, count: int) -> np.ndarray | None:
    if values is None:
        return None
    array = real_array(values, name)
    if array.shape != (count,):
        raise InputError(
            f"{name} must have one value for each of the {count} atoms, got shape {array.shape}"
        )
    require_finite(np.where(np.isnan(array), 0, array), name)  # NaN marks an atom without one
    return _frozen(array, np.dtype(np.float64))
