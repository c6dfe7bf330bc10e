"""What the training pairs say about each coefficient before any observation, by empirical Bayes."""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, logit, polygamma

from striate.lista.pairs import Pairs
from striate.model.distributions.arrays import Array
from striate.model.distributions.spike_and_slab import SpikeAndSlab

# Relative to the observations' power. It keeps noiseless problems well posed in single precision.
_NOISE_FLOOR = 1e-6


class LinearModel(NamedTuple):
    """The prior and the design. `C` is the prior covariance, and `X C X' = U diag(spectrum) U'`."""

    log_odds: Array  # (D,)
    slab_mean: Array  # (D,)
    slab_variance: Array  # (D,)
    rotation: Array  # U, (K, K)
    rotated_design: Array  # U' X, (K, D)
    cross_covariance: Array  # U' X C, (K, D)
    spectrum: Array  # (K,)
    noise_variance: Array  # ()

    @property
    def prior(self) -> SpikeAndSlab:
        return SpikeAndSlab.from_log_odds(self.log_odds, self.slab_mean, self.slab_variance)


class _Correlation(NamedTuple):
    """The matrix `factor' factor + diag(remainder)`, which is never formed."""

    factor: np.ndarray  # (n, D)
    remainder: np.ndarray  # (D,)


def fit_linear_model(design: np.ndarray, pairs: Pairs) -> LinearModel:
    """Estimate the prior of each coordinate, the correlations between them, and the noise."""
    prior = coordinate_priors(pairs.coefficients)
    factor, remainder = _shrunk_correlation(pairs.coefficients)
    deviation = np.sqrt(prior.variance)
    scaled_design = design * deviation
    correlated = (scaled_design @ factor.T) @ factor + scaled_design * remainder
    cross_covariance = correlated * deviation
    spectrum, rotation = np.linalg.eigh(cross_covariance @ design.T)
    return LinearModel(
        log_odds=prior.log_odds,
        slab_mean=prior.slab_mean,
        slab_variance=prior.slab_variance,
        rotation=rotation,
        rotated_design=rotation.T @ design,
        cross_covariance=rotation.T @ cross_covariance,
        spectrum=spectrum.clip(min=0),
        noise_variance=noise_variance(design, pairs),
    )


def noise_variance(design: np.ndarray, pairs: Pairs) -> np.ndarray:
    """The mean squared residual of the pairs, above a small floor."""
    floor = _NOISE_FLOOR * np.mean(pairs.observations**2)
    return np.asarray(np.mean(pairs.residuals(design) ** 2) + floor)


def coordinate_priors(coefficients: np.ndarray) -> SpikeAndSlab:
    """Each coordinate's rate and slab, pooled with the others' as far as they differ by chance."""
    is_nonzero = coefficients != 0
    counts = is_nonzero.sum(axis=0)
    means = coefficients.sum(axis=0) / np.maximum(counts, 1)
    squared_deviations = ((coefficients - means) ** 2 * is_nonzero).sum(axis=0)
    freedom = np.maximum(counts - 1, 1)
    # The second term keeps a slab open when a coordinate's few non-zeros happen to be equal.
    variances = squared_deviations / freedom + 1e-3 * means**2

    # The logarithm of a sample variance has a known bias and a known variance.
    has_variance = counts > 1
    log_variances = np.log(np.where(has_variance, variances, 1.0))
    unbiased = log_variances - digamma(freedom / 2) + np.log(freedom / 2)
    slab_variance = np.exp(pooled(unbiased, polygamma(1, freedom / 2), has_variance))
    slab_mean = pooled(means, slab_variance / np.maximum(counts, 1), counts > 0)
    log_odds = logit(_pooled_rates(counts, len(coefficients)))
    return SpikeAndSlab.from_log_odds(log_odds, slab_mean, slab_variance)


def _pooled_rates(counts: np.ndarray, trials: int) -> np.ndarray:
    """Posterior means in a beta-binomial model, fitted by its moments."""
    rate = (counts.sum() + 0.5) / (trials * len(counts) + 1)
    variance_between = np.var(counts / trials) - rate * (1 - rate) / trials
    prior_trials = max(rate * (1 - rate) / max(variance_between, 1e-12) - 1, 1)
    return (counts + prior_trials * rate) / (trials + prior_trials)


def pooled(
    estimates: np.ndarray, sampling_variances: np.ndarray, is_usable: np.ndarray
) -> np.ndarray:
    """Posterior means in DerSimonian and Laird's random-effects model."""
    if is_usable.sum() < 2:
        return np.full_like(estimates, estimates[is_usable].sum())
    values = estimates[is_usable]
    weights = 1 / sampling_variances[is_usable]
    heterogeneity = weights @ (values - np.average(values, weights=weights)) ** 2
    excess = max(heterogeneity - (len(values) - 1), 0)
    variance_between = excess / max(weights.sum() - weights @ weights / weights.sum(), 1e-12)
    centre = np.average(values, weights=1 / (sampling_variances[is_usable] + variance_between))
    trust = is_usable * variance_between / (variance_between + sampling_variances)
    return centre + trust * (estimates - centre)


def _shrunk_correlation(coefficients: np.ndarray) -> _Correlation:
    """Schafer and Strimmer's estimate of the correlation matrix."""
    samples, coordinates = coefficients.shape
    centred = coefficients - coefficients.mean(axis=0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-100)
    squares = unit**2
    diagonal = squares.sum(axis=0)
    gram = unit @ unit.T if samples < coordinates else unit.T @ unit  # both have the same norm
    off_diagonal = np.sum(gram**2) - diagonal @ diagonal
    by_chance = np.sum(squares.sum(axis=1) ** 2) - np.sum(squares**2) - off_diagonal / samples
    kept = np.clip(1 - by_chance / off_diagonal, 0, 0.99) if off_diagonal > 1e-9 else 0.0
    return _Correlation(np.sqrt(kept) * unit, 1 - kept * diagonal)
