"""The orientations in an image's patches, and whether a code's atoms follow them."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.code import Code, pooled_over_channels
from striate.model.orientation import doubled_mean, gradients, half_width, stripe_angles
from striate.validation import as_float, real_array, require_finite, whole_number

PATCH = 32
_FEWEST_PATCHES = 8


def orientation_histograms(image: ArrayLike, patch: int = PATCH, bins: int = 36) -> np.ndarray:
    """Make a histogram of oriented gradients, weighted by their magnitude, for each whole patch.

    Args:
        image: Grey, `(h, w)`.
        patch: The side of a patch.
        bins: Bin `i` is centred on stripes at `180 i / bins` degrees.

    Returns:
        The histograms, `(h // patch, w // patch, bins)`.
    """
    grey = as_float(real_array(image, "the image"))
    require_finite(grey, "the image")
    if grey.ndim != 2:
        raise InputError(f"orientation histograms need a grey image, got shape {grey.shape}")
    bins = whole_number(bins, "bins")
    grey = grey - grey.flat[0]  # so that a flat image has gradients of exactly zero
    down, right = gradients(grey)
    bin_of_pixel = np.rint(stripe_angles(down, right) * bins / 180).astype(np.intp) % bins
    row, column = np.indices(grey.shape, sparse=True)
    grid = _PatchGrid(grey.shape, patch)
    return grid.histograms(row, column, np.hypot(down, right), bin_of_pixel, bins)


def orientation_spread(histograms: ArrayLike) -> np.ndarray:
    """Measure how widely orientations spread: the image's aleatoric uncertainty, to the paper.

    Args:
        histograms: `(..., bins)`, as from `orientation_histograms`.

    Returns:
        The half-width in degrees, like an atom's bandwidth, of the wrapped normal with the same
        mean resultant; `(...)`. It is at most 90, and NaN for a flat patch.
    """
    counts = np.asarray(histograms, float)
    angles = np.linspace(0, 180, counts.shape[-1], endpoint=False)
    spread = half_width(np.abs(doubled_mean(angles, counts)))
    return np.where(counts.any(axis=-1), spread, np.nan)


def patch_bandwidth(
    code: Code, bandwidths_deg: ArrayLike | None = None, patch: int = PATCH
) -> np.ndarray:
    """Find the mean bandwidth of the atoms used in each whole patch, weighted by magnitude.

    Args:
        code: Of an image, `(h, w)`.
        bandwidths_deg: `(K,)`; by default the dictionary's labels. Atoms with NaN do not count.
        patch: The side of a patch.

    Returns:
        The bandwidths, `(h // patch, w // patch)`; NaN where no atom counts.
    """
    labels = code.dictionary.bandwidth_deg
    if bandwidths_deg is not None:
        labels = np.asarray(bandwidths_deg, float)
    code = pooled_over_channels(code)
    if labels is None or labels.shape != code.dense_shape[:1] or len(code.dense_shape) != 3:
        raise InputError(
            "this needs the code of an image, and one bandwidth for each atom; "
            "refit_labels can find them"
        )
    atom, row, column = code.coordinates
    weights = np.abs(code.values) * np.isfinite(labels)[atom]
    grid = _PatchGrid(code.dense_shape[1:], patch)
    weighted_sum = grid.sums(row, column, weights * np.nan_to_num(labels)[atom])
    total_weight = grid.sums(row, column, weights)
    return weighted_sum / np.where(total_weight > 0, total_weight, np.nan)


def bandwidth_correlation(spread: np.ndarray, bandwidth: np.ndarray) -> float | None:
    """Test whether patches of wider spread use wider atoms.

    Args:
        spread: From `orientation_spread`.
        bandwidth: From `patch_bandwidth`, of the same shape.

    Returns:
        Spearman's correlation over patches; None with fewer than 8, or if either never varies.
    """
    is_usable = np.isfinite(spread) & np.isfinite(bandwidth)
    spread, bandwidth = spread[is_usable], bandwidth[is_usable]
    if len(spread) < _FEWEST_PATCHES or min(np.ptp(spread), np.ptp(bandwidth)) < 1e-6:
        return None
    return float(scipy.stats.spearmanr(spread, bandwidth).statistic)


class _PatchGrid:
    """Adds up weights at pixels, by the whole patch in which they lie."""

    def __init__(self, image_shape: tuple[int, ...], side: int) -> None:
        self._side = whole_number(side, "patch")
        self._rows, self._columns = (size // self._side for size in image_shape)

    def sums(self, row: np.ndarray, column: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.histograms(row, column, weights, np.zeros_like(row), bins=1)[..., 0]

    def histograms(
        self,
        row: np.ndarray,
        column: np.ndarray,
        weights: np.ndarray,
        bin_index: np.ndarray,
        bins: int,
    ) -> np.ndarray:
        shape = (self._rows + 1, self._columns + 1, bins)  # with the partial patches at the edges
        cell = np.ravel_multi_index((row // self._side, column // self._side, bin_index), shape)
        sums = np.bincount(cell.ravel(), weights.ravel(), minlength=np.prod(shape))
        return sums.reshape(shape)[: self._rows, : self._columns]
