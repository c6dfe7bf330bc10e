"""From a prepared signal and the user's options to a solver's problem."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.coding.settings import Settings
from striate.errors import InputError
from striate.model.code import Code
from striate.model.geometry import Geometry
from striate.objective.background import Roughness
from striate.objective.data_term import SquaredError
from striate.objective.penalty import L1Penalty
from striate.objective.problem import Coefficients, Problem
from striate.operators.blur import Blur, BlurOperator, blurred_energies
from striate.solvers.background_fit import with_empty_background
from striate.validation import real_array, require_finite

# float32 is twice as fast, and serves while the gap and the thresholds are well above its rounding.
_FLOAT32_LIMITS = ((2e-4, 1e-4), (2e-5, 3e-3))  # the least `tol` and threshold
_MIN_THRESHOLD = 1e-30
_MAX_THRESHOLD = 1e12  # forbids a coefficient, and still leaves room to multiply
_MIN_SEEN = 1e-3  # of an atom's norm, after a blur; scaling up for less would only amplify rounding


class Posed(NamedTuple):
    """A normalised problem, and the way back to the user's units."""

    problem: Problem
    signal_unit: float  # the user's signal over the problem's
    atom_norms: np.ndarray  # (K,): the user's atoms over the problem's
    penalty: float  # the user's, absolute
    weights: np.ndarray | None  # the user's, as `(K or 1, *shape)` or `(K or 1, 1, 1, 1)`
    sample_weight_unit: float = 1.0  # the user's sample weights over the problem's
    blur_gain: float = 1.0  # the user's blur over the problem's
    least_float32_threshold: float = 0.0

    @property
    def objective_unit(self) -> float:
        """The user's objective over the problem's."""
        return self.signal_unit**2 * self.sample_weight_unit

    @property
    def scene_unit(self) -> float:
        """The user's scene and background over the problem's."""
        return self.signal_unit / self.blur_gain

    def at_penalty(self, penalty: float) -> "Posed":
        """The same problem at another of the user's penalties."""
        old = self.problem.penalty
        thresholds = (old.atom_thresholds * (penalty / self.penalty)).clip(max=_MAX_THRESHOLD)
        problem = replace(self.problem, penalty=replace(old, atom_thresholds=thresholds))
        if thresholds.min() < self.least_float32_threshold:
            problem = problem.in_float64()
        return self._replace(problem=problem, penalty=penalty)

    def coefficient_units(self, index: np.ndarray) -> np.ndarray:
        """The user's coefficients over the problem's, at these flat indices."""
        return (self.scene_unit / self.atom_norms)[index // self.problem.positions]

    def weights_at(self, index: np.ndarray) -> np.ndarray | None:
        """The user's weights at these flat indices, if there are any."""
        if self.weights is None:
            return None
        per_atom = self.weights.size == len(self.weights)
        places = index // self.problem.positions if per_atom else index
        return self.weights.ravel()[places % self.weights.size]


def pose(
    data: SquaredError,
    atoms: np.ndarray,
    penalty: float,
    settings: Settings,
    weights: np.ndarray | None = None,
    background: float | None = None,
) -> Posed:
    """Normalise a problem, and choose its precision.

    Args:
        data: The preprocessed signal, its mask and its weights, with the canonical axes. If it has
            channels that the atoms lack, they are grouped.
        atoms: `(K, channels, d, h, w)`, of any norms.
        penalty: The absolute penalty.
        settings: Gives the tolerance and the rest of the problem.
        weights: As `as_weights` gives them, for one layer.
        background: The weight of a background's roughness, if there is one.
    """
    blur, periodic = settings.operator, settings.boundary == "periodic"
    gain, labels = settings.blur_gain, settings.group_labels(len(atoms))
    if labels is not None and labels.max() + 1 == len(labels):
        labels = None
    if blur:
        blur = Blur(blur.psf / gain, blur.step)
    norms = _seen_norms(atoms, blur, labels)
    blank = norms == 0
    norms[blank] = 1
    peak = max(float(data.signal.max()), -float(data.signal.min()))
    unit = 2.0 ** math.frexp(peak)[1]  # a power of two, so that dividing by it is exact
    sample_unit, sample_weights = _relative_sample_weights(data)

    if weights is not None and labels is not None and len(weights) > 1:
        require_equal_in_groups(weights, weights[np.unique(labels, return_index=True)[1][labels]])
    least_weights = np.ones(1) if weights is None else weights.min(axis=(1, 2, 3))
    thresholds = penalty * least_weights / (unit * sample_unit * gain * norms)
    thresholds = thresholds.clip(max=_MAX_THRESHOLD)
    thresholds[blank] = _MAX_THRESHOLD
    if thresholds.min() < _MIN_THRESHOLD:
        raise InputError(
            f"a penalty of {penalty:g} is lost in the rounding of a signal whose peak is {peak:g}"
        )
    huber = settings.huber and min(max(settings.huber / unit, _MIN_THRESHOLD), _MAX_THRESHOLD)
    least_in_float32 = _least_float32_threshold(settings.tol, huber, sample_weights)
    dtype = np.float32 if thresholds.min() >= least_in_float32 else np.float64

    factors = None
    if weights is not None and weights.size > len(weights):
        factors = weights / least_weights.reshape(-1, 1, 1, 1)
        factors = factors.clip(max=_MAX_THRESHOLD).astype(dtype, order="C")
    signal = (data.signal if unit == 1 else data.signal / unit).astype(dtype, copy=False)
    if sample_weights is not None:
        sample_weights = sample_weights.astype(dtype)
    ridges = None
    if settings.ridge:
        ridges = settings.ridge / (sample_unit * (gain * norms) ** 2)
        ridges = ridges.clip(_MIN_THRESHOLD, _MAX_THRESHOLD)
    operator = BlurOperator(blur, signal.shape[1:], periodic) if blur else None
    depth, height, width = operator.scene_shape if operator else signal.shape[1:]
    shape, roughness = (depth, height, width), None
    if background:
        roughness = Roughness(background / (sample_unit * gain**2), shape, periodic)
    problem = Problem(
        data=SquaredError(signal, data.mask, sample_weights, huber),
        penalty=L1Penalty(
            thresholds,
            factors,
            settings.nonnegative,
            positions=math.prod(shape),
            atom_ridges=ridges,
            labels=labels,
            layers=len(signal) // atoms.shape[1],
        ),
        atoms=(atoms / norms.reshape(-1, 1, 1, 1, 1)).astype(dtype, order="C"),
        periodic=periodic,
        blur=operator,
        roughness=roughness,
    )
    return Posed(
        with_empty_background(problem),
        unit,
        norms,
        penalty,
        weights,
        sample_unit,
        gain,
        least_in_float32,
    )


def _least_float32_threshold(
    tol: float, huber: float | None, sample_weights: np.ndarray | None
) -> float:
    """Infinite if float32 will not serve at any."""
    least = min((limit for finest, limit in _FLOAT32_LIMITS if tol >= finest), default=math.inf)
    lightest, heaviest = (1, 1) if sample_weights is None else np.quantile(sample_weights, [0, 1])
    return least * heaviest if min(huber or 1, lightest) >= least else math.inf


def _seen_norms(atoms: np.ndarray, blur: Blur | None, labels: np.ndarray | None) -> np.ndarray:
    """Each atom's norm after any blur. A group has its largest, or its norm would be distorted."""
    norms = np.sqrt(np.square(atoms, dtype=np.float64).sum(axis=(1, 2, 3, 4)))
    if blur:
        energies = blurred_energies(blur, atoms.reshape(-1, *atoms.shape[2:]).astype(np.float64))
        norms = np.sqrt(energies.reshape(len(atoms), -1).sum(axis=1)).clip(min=_MIN_SEEN * norms)
    if labels is None:
        return norms
    largest = np.zeros(labels.max() + 1)
    np.maximum.at(largest, labels, norms)
    return largest[labels]


def _relative_sample_weights(data: SquaredError) -> tuple[float, np.ndarray | None]:
    """The weights' median, and the weights over that unless all are equal."""
    if data.weights is None:
        return 1.0, None
    unit = float(np.median(data.weights))
    return unit, None if data.weights.min() == data.weights.max() else data.weights / unit


def require_equal_in_groups(weights: np.ndarray, of_first_members: np.ndarray) -> None:
    """Refuse weights that differ from those of their groups' first members."""
    if (weights != of_first_members).any():
        raise InputError(
            "weights must be equal within a group, since they multiply the penalty on its norm"
        )


def as_weights(weights: ArrayLike | None, geometry: Geometry) -> Sequence[np.ndarray | None]:
    """Checked weights for each layer, as `(K or 1, 1, 1, 1)` or `(K or 1, *map_shape)`."""
    if weights is None:
        return [None] * geometry.layers
    dense_shape = geometry.dense_shape
    array = real_array(weights, "weights").astype(np.float64, copy=False)
    if not (np.isfinite(array) & (array > 0)).all():
        raise InputError(
            "weights must be positive and finite: an unpenalised coefficient would void the "
            "certificate. Use a small weight, or a large one to forbid a coefficient"
        )
    count, *map_shape = dense_shape
    broadcasts = array.ndim == len(dense_shape) and all(
        given in (1, size) for given, size in zip(array.shape, dense_shape, strict=True)
    )
    if not broadcasts and array.shape not in ((), (count,)):
        raise InputError(
            f"weights must be a number, one for each atom {(count,)}, or one for each coefficient "
            f"{dense_shape} where any axis may be 1; got shape {array.shape}"
        )
    if not broadcasts or array.size == len(array):
        return [array.reshape(-1, 1, 1, 1)] * geometry.layers
    maps = np.broadcast_to(array, (len(array), *map_shape))
    layers = np.moveaxis(maps, geometry.channel_axis, 0) if geometry.channel_axis else [maps]
    return [layer.reshape(len(array), *geometry.map_shape) for layer in layers]


def as_starts(
    start: Code | ArrayLike | None, parts: Sequence[Posed], geometry: Geometry
) -> list[Coefficients]:
    """For each part of a signal, a multiple of the start in its units, without forbidden values."""
    if start is None:
        return [Coefficients.empty(part.problem.dtype) for part in parts]
    if isinstance(start, Code):
        shape, index, values = start.dense_shape, start.index, start.values
    else:
        dense = real_array(start, "start")
        require_finite(dense, "start")
        shape, index = dense.shape, np.flatnonzero(dense)
        values = dense.ravel()[index]
    if shape != geometry.dense_shape:
        raise InputError(
            f"start must be a Code or an array of shape {geometry.dense_shape}, got shape {shape}"
        )
    layer_of, index = geometry.split_index(index)
    if len(values):  # its size does not matter, and must not overflow
        values = values / np.abs(values, dtype=np.float64).max()
        values /= parts[0].coefficient_units(index)
    keep = parts[0].problem.penalty.allows(values) & (values != 0)
    layer_of, index, values = layer_of[keep], index[keep], values[keep]
    if len(parts) == geometry.layers:
        layers = (layer_of == layer for layer in range(len(parts)))
        return [Coefficients(index[of_layer], values[of_layer]) for of_layer in layers]
    shared, column = np.unique(index, return_inverse=True)
    table = np.zeros((geometry.layers, len(shared)))
    table[layer_of, column] = values
    return [Coefficients(shared, table)]
