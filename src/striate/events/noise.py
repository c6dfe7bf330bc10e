"""Coloured noise as an autoregression: each sample is predicted from those just before it.

Signals here are `(channels, d, h, w)`, and "before" is in raster order. What the prediction leaves
is white, of variance 1, and uncorrelated between channels.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from striate.events.kernels.sums import add_filtered, add_products

MAX_REACH = 24  # samples, along any axis

_MAX_LAGS = {1: MAX_REACH, 2: 12, 3: 9}  # by the number of axes
_MAX_REGRESSORS = 160  # lags times channels
_SAMPLES_PER_REGRESSOR = 20
_MAX_SAMPLES = 30_000  # on which a fit is made
# A sample counts only if all that predict it are known, so a mask limits the lags.
_MIN_SHARE_KEPT = 0.5
_RIDGE = 1e-9  # lets channels be copies or sums of each other, as after re-referencing


@dataclass(frozen=True)
class Whitening:
    """The filter `sum_i taps[i] @ signal[position - lags[i]]`."""

    lags: np.ndarray  # (n, 3), the first of which is zero
    taps: np.ndarray  # (n, channels, channels)

    @classmethod
    def white(cls, deviations: np.ndarray) -> "Whitening":
        """That of white noise with a standard deviation for each channel."""
        return cls(np.zeros((1, 3), int), np.diag(1 / deviations)[None])

    @property
    def is_coloured(self) -> bool:
        """Whether any sample helps to predict a later one."""
        return len(self.lags) > 1

    @property
    def gain(self) -> float:
        """By how much the variance of white noise grows."""
        return float(np.square(self.taps).sum() / self.taps.shape[1])

    @property
    def lead(self) -> np.ndarray:
        """By how many samples along each axis `spread` starts before its input."""
        return -self.lags.min(axis=0)

    def spread(self, signals: np.ndarray) -> np.ndarray:
        """Filter `(..., channels, d, h, w)`, taken as zero outside, and keep the whole result."""
        shape = signals.shape[-3:]
        grown = np.add(shape, np.ptp(self.lags, axis=0))
        padded = np.zeros((*signals.shape[:-3], *grown), signals.dtype)
        padded[box((0, 0, 0), shape)] = signals
        result = np.zeros_like(padded)
        delays = (self.lead + self.lags) @ (grown[1] * grown[2], grown[2], 1)
        taps, flat = self.taps.astype(signals.dtype, "C"), (-1, signals.shape[-4], grown.prod())
        for source, target in zip(padded.reshape(flat), result.reshape(flat), strict=True):
            add_filtered(taps, delays, source, target)
        return result

    def apply(self, signals: np.ndarray) -> np.ndarray:
        """Filter, and keep the input's shape."""
        return self.spread(signals)[box(self.lead, signals.shape[-3:])]

    def usable(self, known: np.ndarray) -> np.ndarray:
        """Where a filtered sample rests on known ones alone."""
        usable = known.copy()
        for lag in self.lags[1:]:
            usable &= _delayed(known, lag)
        return usable


def fit_whitening(
    noise: np.ndarray,
    known: np.ndarray,
    preferred: np.ndarray | None = None,
    floor: float = 0.0,
) -> Whitening:
    """Fit by least squares, with as many lags as the Bayesian information criterion favours.

    Args:
        noise: `(channels, d, h, w)`, of mean zero, and about as large in every channel.
        known: Of the same shape. If it differs between channels, they are taken as independent.
        preferred: `(d, h, w)`: the positions to fit on, if enough of them are usable.
        floor: The variance of white noise that is added to what is seen.
    """
    if (known != known[0]).any():
        alone = zip(noise[:, None], known[:, None], strict=True)
        return _side_by_side([fit_whitening(*each, preferred, floor) for each in alone])
    channels = len(noise)
    lags, usable = _affordable_lags(known[0], channels)
    enough = _SAMPLES_PER_REGRESSOR * channels * len(lags)
    if preferred is not None and np.count_nonzero(usable & preferred) >= enough:
        usable &= preferred
    positions = np.flatnonzero(usable)
    if not positions.size:
        return Whitening.white(np.ones(channels))
    if positions.size > _MAX_SAMPLES:  # at random, since a stride could lock on to a rhythm
        draws = np.random.default_rng(0).random(len(positions))
        positions = positions[draws < _MAX_SAMPLES / len(positions)]

    covariance = _lagged_covariance(noise, positions, np.roll(lags, -1, axis=0))
    covariance += np.diag(_RIDGE * covariance.diagonal() + floor + np.finfo(float).tiny ** 0.5)
    taps = _regress(covariance, channels, len(positions))
    return Whitening(lags[: len(taps)], taps)


def box(corner: np.ndarray | tuple[int, ...], shape: tuple[int, ...]) -> tuple:
    """The index of a box in an array's last three axes."""
    return ..., *(slice(start, start + size) for start, size in zip(corner, shape, strict=True))


def _causal_lags(shape: tuple[int, ...]) -> np.ndarray:
    """Zero, and then the steps back in raster order, the shortest first."""
    axes = sum(size > 1 for size in shape) or 1
    reach = _MAX_LAGS[1] if axes == 1 else 2
    steps = itertools.product(*(range(-reach, reach + 1) if size > 1 else [0] for size in shape))
    causal = sorted((step for step in steps if step >= (0, 0, 0)), key=lambda s: math.hypot(*s))
    return np.array(causal[: _MAX_LAGS[axes] + 1])


def _affordable_lags(known: np.ndarray, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """As many lags as the known samples can support, and where all of them are known."""
    lags, usable, total = _causal_lags(known.shape), known.copy(), np.count_nonzero(known)
    for count, lag in enumerate(lags[1:], 1):
        narrower = usable & _delayed(known, lag)
        needed = max(_MIN_SHARE_KEPT * total, _SAMPLES_PER_REGRESSOR * channels * (count + 1))
        is_too_large = count > 2 and count * channels > _MAX_REGRESSORS
        if is_too_large or np.count_nonzero(narrower) < needed:
            return lags[:count], usable
        usable = narrower
    return lags, usable


def _delayed(known: np.ndarray, lag: np.ndarray) -> np.ndarray:
    result = np.zeros_like(known)
    shape = tuple(np.maximum(known.shape[-3:] - abs(lag), 0))
    result[box(np.maximum(lag, 0), shape)] = known[box(np.maximum(-lag, 0), shape)]
    return result


def _lagged_covariance(noise: np.ndarray, positions: np.ndarray, lags: np.ndarray) -> np.ndarray:
    channels, _, height, width = noise.shape
    flat = noise.reshape(channels, -1).astype(np.float64, copy=False)
    steps = lags @ (height * width, width, 1)
    rows = np.concatenate([flat.take(positions - step, axis=1) for step in steps])
    products = np.zeros((len(rows), len(rows)))
    add_products(rows, products)
    return (products + np.tril(products, -1).T) / len(positions)


def _regress(covariance: np.ndarray, channels: int, samples: int) -> np.ndarray:
    """The taps, from the covariance of all lags and, last, of the present.

    LAPACK rounds differently on each number of cores, so the algebra is written out.
    """
    factor = _cholesky(covariance)
    present, past = factor[-channels:], len(covariance) - channels
    # What the first lags leave is the product of the factor's remaining columns.
    remainders = [present[:, used:] for used in range(0, past + 1, channels)]
    roots = [_cholesky(np.einsum("ik,jk->ij", part, part)) for part in remainders]
    misfits = [2 * samples * np.log(root.diagonal()).sum() for root in roots]
    order = int(np.argmin(misfits + np.arange(len(roots)) * channels**2 * math.log(samples)))

    used = order * channels
    weights = _solve_lower(factor[:used, :used].T[::-1, ::-1], present[:, :used].T[::-1])[::-1]
    taps = _solve_lower(roots[order], np.hstack([np.eye(channels), -weights.T]))
    return taps.reshape(channels, order + 1, channels).swapaxes(0, 1)


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    factor = np.zeros_like(matrix)
    for j in range(len(matrix)):
        column = matrix[j:, j] - np.einsum("ik,k->i", factor[j:, :j], factor[j, :j])
        column[0] = max(column[0], _RIDGE / 2 * matrix[j, j])  # which rounding could undercut
        factor[j:, j] = column / math.sqrt(column[0])
    return factor


def _solve_lower(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    solution = np.zeros(right.shape)
    for i in range(len(matrix)):
        solution[i] = (right[i] - np.einsum("k,kj->j", matrix[i, :i], solution[:i])) / matrix[i, i]
    return solution


def _side_by_side(parts: list[Whitening]) -> Whitening:
    lags = max((part.lags for part in parts), key=len)
    taps = np.zeros((len(lags), len(parts), len(parts)))
    for channel, part in enumerate(parts):
        taps[: len(part.lags), channel, channel] = part.taps[:, 0, 0]
    return Whitening(lags, taps)
