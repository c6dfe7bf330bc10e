"""Scores of estimates and of beliefs. Each takes the true coefficients first."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.validation import real_array, require_finite, whole_number, without_torch


class Reliability(NamedTuple):
    """A reliability diagram: one value for each bin of spike probability, 0 where it is empty.

    Attributes:
        stated: The mean spike probability in the bin.
        observed: The share of true zeros in the bin.
        counts: The number of entries in the bin.
    """

    stated: np.ndarray
    observed: np.ndarray
    counts: np.ndarray


def relative_error(truth: ArrayLike, estimate: ArrayLike) -> float:
    """The score that Kuzin et al. call NMSE.

    Args:
        truth: The true coefficients, `(n, D)`.
        estimate: Of the same shape.

    Returns:
        The mean over rows of `||estimate - truth|| / ||truth||`. Rows of zeros are left out.
    """
    truth, estimate = _checked_estimate(truth, estimate)
    _require_a_nonzero(truth, "the relative error")
    norms = np.linalg.norm(truth, axis=-1)
    errors = np.linalg.norm(estimate - truth, axis=-1)
    return float(np.mean(errors[norms > 0] / norms[norms > 0]))


def nmse_db(truth: ArrayLike, estimate: ArrayLike) -> float:
    """The normalised squared error, in decibels.

    Args:
        truth: The true coefficients, `(n, D)`.
        estimate: Of the same shape.

    Returns:
        `10 log10(sum (estimate - truth)^2 / sum truth^2)`, over all rows at once.
    """
    truth, estimate = _checked_estimate(truth, estimate)
    _require_a_nonzero(truth, "the normalised error")
    with np.errstate(divide="ignore"):  # an exact estimate scores minus infinity
        return float(10 * np.log10(np.sum((estimate - truth) ** 2) / np.sum(truth**2)))


def f_measure(truth: ArrayLike, support: ArrayLike) -> float:
    """How well the non-zeros were found.

    Args:
        truth: The true coefficients, `(n, D)`.
        support: Of the same shape: an estimate with exact zeros, or a `SpikeAndSlab.support`.

    Returns:
        F1 of the non-zeros, over all entries at once; 1 if neither has any.
    """
    truth, support = _checked_estimate(truth, support)
    total = np.count_nonzero(truth) + np.count_nonzero(support)
    shared = np.count_nonzero((truth != 0) & (support != 0))
    return float(2 * shared / total) if total else 1.0


def reliability(truth: ArrayLike, belief: SpikeAndSlab, bins: int = 10) -> Reliability:
    """Set the stated probability of zero against how often it comes true.

    Args:
        truth: The true coefficients, `(n, D)`.
        belief: Of the same shape.
        bins: The number of equal bins of spike probability.

    Returns:
        Three arrays of shape `(bins,)`.
    """
    truth, belief = _checked_belief(truth, belief)
    bins = whole_number(bins, "bins")
    spike = belief.spike.ravel()
    bin_of_entry = np.minimum((spike * bins).astype(int), bins - 1)
    counts = np.bincount(bin_of_entry, minlength=bins)

    def mean_per_bin(values: np.ndarray) -> np.ndarray:
        return np.bincount(bin_of_entry, values, bins) / np.maximum(counts, 1)

    return Reliability(mean_per_bin(spike), mean_per_bin(truth.ravel() == 0), counts)


def calibration_error(truth: ArrayLike, belief: SpikeAndSlab, bins: int = 10) -> float:
    """The expected calibration error of the spike probability.

    Args:
        truth: The true coefficients, `(n, D)`.
        belief: Of the same shape.
        bins: The number of equal bins of spike probability.

    Returns:
        The mean gap between stated and observed in `reliability`, weighted by the counts.
    """
    diagram = reliability(truth, belief, bins)
    return float(np.average(np.abs(diagram.stated - diagram.observed), weights=diagram.counts))


def slab_coverage(truth: ArrayLike, belief: SpikeAndSlab, probability: float = 0.9) -> float:
    """Whether the slab's intervals hold what they claim.

    Args:
        truth: The true coefficients, `(n, D)`.
        belief: Of the same shape.
        probability: Of the slab's central interval.

    Returns:
        The share of the true non-zeros inside that interval. It should equal `probability`.
    """
    truth, belief = _checked_belief(truth, belief)
    _require_a_nonzero(truth, "the slab's coverage")
    lower, upper = belief.slab_interval(probability)
    is_inside = (lower <= truth) & (truth <= upper)
    return float(np.mean(is_inside[truth != 0]))


def _checked_estimate(truth: ArrayLike, estimate: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    estimate = real_array(estimate, "the estimate").astype(np.float64)
    return _checked_truth(truth, estimate.shape), estimate


def _checked_belief(truth: ArrayLike, belief: SpikeAndSlab) -> tuple[np.ndarray, SpikeAndSlab]:
    if not isinstance(belief, SpikeAndSlab):
        raise InputError(
            f"belief must be a SpikeAndSlab, from predict_distribution; got {type(belief).__name__}"
        )
    parts = map(without_torch, (belief.log_odds, belief.slab_mean, belief.slab_variance))
    return _checked_truth(truth, belief.shape), SpikeAndSlab.from_log_odds(*parts).numpy()


def _checked_truth(truth: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    truth = real_array(truth, "truth").astype(np.float64)
    require_finite(truth, "truth")
    if truth.shape != shape:
        raise InputError(
            f"the true coefficients have shape {truth.shape}, but the prediction has shape {shape}"
        )
    return truth


def _require_a_nonzero(truth: np.ndarray, score: str) -> None:
    if not truth.any():
        raise InputError(f"{score} is undefined: every true coefficient is zero")
