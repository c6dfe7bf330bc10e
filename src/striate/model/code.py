"""A sparse code, with its figures and all that is needed to decode it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from striate.errors import InputError
from striate.model import code_format
from striate.model.atom_features import atom_features
from striate.model.dictionary import Dictionary
from striate.model.geometry import Forward, Geometry
from striate.model.misfit import Misfit
from striate.objective.data_term import SquaredError
from striate.objective.stopping import Bounds, Certificate
from striate.objective.terms import NumberedGroups, Terms
from striate.operators.blur import Blur
from striate.runtime.notebook import ShownAsPicture
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import PathLike
from striate.storage.packing import Quantised


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Code(ShownAsPicture):
    """What `encode` returns: the non-zero coefficients, and the problem that they solve.

    Attributes:
        index: `(nnz,)`: the increasing flat indices of the non-zeros in `dense_shape`.
        values: `(nnz,)`: the non-zeros.
        dictionary: The atoms and their preprocessing.
        signal_shape: The input's shape.
        source_dtype: The name of the input's type.
        divisor: What the input was divided by: 255 for `uint8`, 65535 for `uint16`, otherwise 1.
        scale: The input's scale in its stored values, such as 4095 for a 12-bit image. None if
            the code's file did not record it.
        penalty: The absolute penalty that was used.
        weights: `(nnz,)`: each non-zero's factor of the penalty, or None.
        nonnegative: Whether negative coefficients were forbidden. None if the code's file did not
            record it.
        boundary: "zero" or "periodic".
        mask: True where the input was known, as `(channels, depth, height, width)`, or None.
        ridge: The weight of half the code's sum of squares.
        groups: Each atom's group as a number, `(K,)`; or "channels"; or None.
        channel_axis: That of the channels which the atoms lack, counted from the end, or None.
        huber: The error beyond which the charge is linear, or None.
        sample_weights: Each sample's factor of its charge, with the mask's axes, or None.
        operator: The blur that made the signal of the scene, or None.
        background: The weight of the background's roughness, or None if there is no background.
        certificate: The lower bound on the optimum, and why the solver stopped.
    """

    index: np.ndarray
    values: np.ndarray
    dictionary: Dictionary
    signal_shape: tuple[int, ...]
    source_dtype: str
    divisor: float
    scale: float | None
    penalty: float
    weights: np.ndarray | None
    nonnegative: bool | None
    boundary: str
    mask: np.ndarray | None
    ridge: float = 0.0
    groups: np.ndarray | str | None = None
    channel_axis: int | None = None
    huber: float | None = None
    sample_weights: np.ndarray | None = None
    operator: Blur | None = None
    background: float | None = None
    certificate: Certificate
    # What preprocessing set aside, with the mask's axes:
    lowpass: Quantised | None
    contrast: Quantised | None
    # The errors of the preprocessed signal and of the restored one:
    misfit: Misfit
    restored_misfit: Misfit | None
    # The error itself, where `huber` or `sample_weights` make the objective need it:
    residual: np.ndarray | None = None
    # The background of the scene, with the mask's axes, and its part of the objective:
    background_map: np.ndarray | None = None
    roughness: float = 0.0

    _drawn_by = "plot_code"

    def __repr__(self) -> str:
        return f"Code({self.dense_shape}, nnz={self.nnz}, psnr={self.psnr:.2f}, gap={self.gap:.2g})"

    @property
    def dense_shape(self) -> tuple[int, ...]:
        """`(K, *scene_shape)`, without the channels if the atoms have them."""
        return geometry_of(self).dense_shape

    @property
    def scene_shape(self) -> tuple[int, ...]:
        """That of `reconstruct()`: the input's, times the `operator`'s step."""
        return geometry_of(self).scene_shape

    @property
    def coordinates(self) -> tuple[np.ndarray, ...]:
        """The atom and the position of each non-zero, as `np.nonzero(code.to_dense())` gives."""
        return np.unravel_index(self.index, self.dense_shape)

    @property
    def nnz(self) -> int:
        """The number of non-zeros."""
        return len(self.values)

    @property
    def sparseness(self) -> float:
        """The fraction of coefficients that are zero."""
        return 1 - self.nnz / math.prod(self.dense_shape)

    @property
    def objective(self) -> float:
        """The value of what `encode` minimised, on the preprocessed signal."""
        if self.residual is None:
            misfit = SquaredError.value_of_energy(self.misfit.energy)
        else:
            data = SquaredError(self.residual, self.mask, self.sample_weights, self.huber)
            misfit = data.value(self.residual)
        groups, thresholds = self._numbered_groups(), np.float64(self.penalty)
        if self.weights is not None:
            thresholds = thresholds * (groups.common(self.weights) if groups else self.weights)
        terms = Terms(thresholds, self.ridge or None, groups)
        charges = terms.charges(terms.norms(self.values.astype(np.float64)))
        return misfit + float(charges.sum()) + self.roughness

    @property
    def gap(self) -> float:
        """The objective exceeds the optimum by at most this fraction of itself."""
        return Bounds(self.objective, self.certificate.dual).gap

    @property
    def converged(self) -> bool:
        """Whether the solver met the stopping rule, and no pruning has since opened the gap."""
        return self.certificate.stop_reason != "max_iter" and self.gap <= self.certificate.tol

    @property
    def psnr(self) -> float:
        """In dB, of the preprocessed signal: the paper's, by which to compare dictionaries."""
        return self.misfit.psnr(self._known_samples)

    @property
    def restored_psnr(self) -> float:
        """In dB, of `reconstruct()`, after any `operator`, against the input; NaN without the maps.

        It includes the low-pass, which is stored and not coded, so it is high even for a poor code.
        """
        misfit = self.restored_misfit if self.dictionary.preprocessing else self.misfit
        return math.nan if misfit is None or not self.has_maps else misfit.psnr(self._known_samples)

    @property
    def map_bytes(self) -> int:
        """The memory of the low-pass, contrast and background maps, which files compress."""
        levels = [stored.levels for stored in (self.lowpass, self.contrast) if stored]
        return sum(each.nbytes for each in (*levels, self.background_map) if each is not None)

    @property
    def has_maps(self) -> bool:
        """Whether it holds all that `reconstruct()` needs; see `without_maps`."""
        if self.background:
            return self.background_map is not None
        return self.dictionary.preprocessing is None or self.lowpass is not None

    def to_dense(self) -> np.ndarray:
        """Every coefficient.

        Returns:
            One map for each atom, of shape `dense_shape`.
        """
        dense = np.zeros(self.dense_shape, self.values.dtype)
        dense.ravel()[self.index] = self.values
        return dense

    def to_table(self) -> dict[str, np.ndarray]:
        """Lay the non-zeros out as columns, which `pandas.DataFrame` takes.

        Pixel centres are whole numbers, with `y` counting down and `x` to the right. Near its
        centre, and at a distance `u` across its stripes, a row adds about
        `amplitude * cos(2 pi u / scale - phase)` to the image, times the atom's peak. `u` grows
        to the right of someone who faces along the orientation.

        The angles and `frequency` are the dictionary's labels. 2-D atoms whose labels are missing
        or wrong get those of a log-Gabor fit. They are NaN for an atom that has neither, except
        for an orientation that its spectrum clearly shows.

        Returns:
            Arrays of `(nnz,)`, in the order of `values`:

            - `atom`, and `channel` if each channel has its own coefficients.
            - `y` and `x`, after `z` for volumes, or else `position`: the coefficient's index in
              its map, which is where the atom's element `size // 2` lies.
            - `centre_y` and `centre_x`, after `centre_z`, or else `centre`: where the atom's
              pattern is centred. That of a learned atom may lie pixels away.
            - `amplitude`: the coefficient, with its sign.
            - `orientation_deg`: of the edge itself, not of its wave vector, in [0, 180) and
              anticlockwise from horizontal as displayed: 45 is `/`.
            - `bandwidth_deg`: the half-width of the atom's orientations.
            - `phase_deg`: in [0, 360). 0 is a bright line, and 90 an edge that is bright on the
              right. A negative amplitude adds 180.
            - `scale`: the wavelength, in samples, of the atom's mean frequency.
            - `frequency`: the log-Gabor function's nominal one, in cycles per pixel.
        """
        atom, *places = self.coordinates
        table = {"atom": atom}
        if self.channel_axis:
            table["channel"] = places.pop(self.channel_axis)
        axes = "zyx"[-len(places) :]
        names = ["position"] if len(axes) == 1 else list(axes)
        centres = ["centre"] if len(axes) == 1 else [f"centre_{axis}" for axis in axes]
        features = atom_features(self.dictionary)._asdict()
        offsets = features.pop("offsets").T[-len(axes) :]
        table |= zip(names, places, strict=True)
        table |= zip(centres, places + offsets[:, atom], strict=True)
        table["amplitude"] = self.values.copy()
        return table | {name: feature[atom] for name, feature in features.items()}

    def reconstruct(self, *, preprocessed: bool = False) -> np.ndarray:
        """The scene that this code describes, which without an `operator` is the signal.

        Args:
            preprocessed: Give only what the coefficients carry: leave the preprocessing on, and
                any background out.

        Returns:
            Floats of shape `scene_shape`, in the input's stored values over `divisor`.
        """
        if not (preprocessed or self.has_maps):
            raise InputError(
                "this code was stored without its maps, so only the preprocessed signal can be had"
            )
        scene = self._forward().synthesise(self.values)
        if self.lowpass and not preprocessed:
            scene = undo_preprocessing(scene, self.lowpass, self.contrast)
        if self.background_map is not None and not preprocessed:
            scene += self.background_map
        return geometry_of(self).axes.from_canonical(scene)

    def prune(self, threshold: float) -> "Code":
        """Drop the small coefficients.

        Args:
            threshold: The least magnitude to keep. A group stays or goes whole, by its norm.

        Returns:
            A new code, with its own exact figures.
        """
        if not threshold >= 0:
            raise InputError(f"the pruning threshold must be zero or more, got {threshold!r}")
        terms, forward = Terms(threshold, groups=self._numbered_groups()), self._forward()
        magnitudes = self.values if terms.groups is None else self.values.astype(np.float64)
        keep = terms.spread(terms.norms(magnitudes) >= threshold)
        removed = np.where(keep, 0, self.values)
        restored_misfit = residual = None
        if self.restored_misfit:
            gain = restored_gain(self.contrast, self.mask, self.values.dtype)
            restored_misfit = self.restored_misfit.without(removed, keep, gain, forward)
        if self.residual is not None:
            residual = SquaredError(self.residual, self.mask).residual(-forward(removed))
        return replace(
            self,
            index=self.index[keep],
            values=self.values[keep],
            weights=None if self.weights is None else self.weights[keep],
            misfit=self.misfit.without(removed, keep, self.mask, forward),
            restored_misfit=restored_misfit,
            residual=residual,
        )

    def without_maps(self) -> "Code":
        """Drop the dense low-pass, contrast and background maps.

        Returns:
            A new code of features alone, which can reconstruct only the preprocessed signal.
        """
        return replace(self, lowpass=None, contrast=None, background_map=None, restored_misfit=None)

    def save(self, path: PathLike, *, note: dict[str, Any] | None = None) -> None:
        """Write the code and its dictionary to one file.

        Args:
            path: The `.npz` file to write.
            note: Any JSON that `Code.read_note` should give back.
        """
        fields, arrays = code_format.to_entries(vars(self))
        save_archive(path, "code", code_format.VERSION, fields | {"note": note}, arrays)

    @staticmethod
    def load(path: PathLike) -> "Code":
        """Read a code.

        Args:
            path: A file that `save` wrote, in any version of striate up to this one.

        Returns:
            The code, with its dictionary and figures.
        """
        with open_archive(path, "code", code_format.VERSION) as (fields, arrays):
            return Code(**code_format.from_entries(fields, arrays))

    @staticmethod
    def read_note(path: PathLike) -> dict[str, Any] | None:
        """Read a code's note without its arrays.

        Args:
            path: A file that `save` wrote.

        Returns:
            The note that it was saved with, if any.
        """
        with open_archive(path, "code", code_format.VERSION, header_only=True) as (fields, _):
            return fields["note"]

    @property
    def _known_samples(self) -> int:
        if self.mask is None:
            return math.prod(self.signal_shape)
        return int(np.count_nonzero(self.mask))

    def _forward(self) -> Forward:
        return Forward(
            geometry_of(self), self.index, self.values.dtype, self.boundary == "periodic"
        )

    def _numbered_groups(self) -> NumberedGroups | None:
        if self.groups is None:
            return None
        if isinstance(self.groups, str):
            return NumberedGroups.of(geometry_of(self).split_index(self.index)[1])
        positions = math.prod(self.dense_shape[1:])
        atom, position = np.divmod(self.index, positions)
        return NumberedGroups.of(self.groups[atom] * positions + position)


def geometry_of(code: Code) -> Geometry:
    """How a code's signal, scene and coefficients lie to each other."""
    return Geometry(code.dictionary, code.signal_shape, code.channel_axis, code.operator)


def pooled_over_channels(code: Code) -> Code:
    """For pictures and counts alone: each atom's norm over a code's `channel_axis`, if any."""
    if code.channel_axis is None:
        return code
    geometry = geometry_of(code)
    index, group = np.unique(geometry.split_index(code.index)[1], return_inverse=True)
    norms = np.sqrt(np.bincount(group, code.values**2)).astype(code.values.dtype)
    shape = geometry.axes.without_channels(code.signal_shape)
    return replace(code, index=index, values=norms, signal_shape=shape, channel_axis=None)


def undo_preprocessing(
    detail: np.ndarray, lowpass: Quantised, contrast: Quantised | None
) -> np.ndarray:
    """Turn `detail` into `lowpass + contrast * detail`, in place."""
    if contrast:
        detail *= contrast.expand(detail.dtype)
    detail += lowpass.expand(detail.dtype)
    return detail


def restored_gain(
    contrast: Quantised | None, mask: np.ndarray | None, dtype: np.dtype
) -> np.ndarray | None:
    """What multiplies `D x` in the error of the restored signal."""
    if contrast is None:
        return mask
    return contrast.expand(dtype) if mask is None else contrast.expand(dtype) * mask
