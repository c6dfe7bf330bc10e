"""The prior and the noise from observations alone, by stochastic expectation-maximisation.

Gibbs sweeps draw each sample's coefficients, and the model is fitted to those draws as if they were
true. Pairs simulated from it can then train any estimator.
"""

import math
from typing import NamedTuple

import numpy as np

from striate.errors import InputError
from striate.lista.pairs import Pairs
from striate.lista.prior import coordinate_priors, pooled
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.operators.kernels.compiler import kernel

FEWEST_OBSERVATIONS = 10

_ROUNDS, _SWEEPS_PER_ROUND = 150, 4
_AVERAGED_ROUNDS = 40  # the last ones
_MAX_PRODUCTS, _MIN_SAMPLES = 10_000_000, 200  # of one sweep: samples times the design's size
_SAMPLES_PER_GROUP = 32
_FIRST_RATE, _FIRST_NOISE_SHARE = 0.1, 0.5
_COOLING = 0.93  # the least share of the noise's variance that is left after a round
_NOISE_FLOOR = 1e-6  # of an observation's variance
_ALIKE = 3.0  # sizes within this factor of the median start as equal
_SIGNIFICANCE, _INVISIBLE = 4.0, 0.5  # standard errors
_CAUTION = 4.0  # draws repeat what the model assumed, so they show less than their number says


class Generator(NamedTuple):
    """`observations = design @ coefficients + offset + noise`."""

    design: np.ndarray  # (K, D)
    prior: SpikeAndSlab  # (D,)
    offset: np.ndarray  # (K,)
    noise_variance: np.ndarray  # (K,)

    def simulate(self, count: int, rng: np.random.Generator) -> Pairs:
        """Fresh pairs.

        No observations can tell a coefficient far below its standard error from zero, so the slab's
        weight there is only its shape's doing. The sparser reading is taken.
        """
        coefficients = self.prior.sample(count, random_state=rng)
        is_live = self.noise_variance > 0
        weighted = self.design[is_live] / np.sqrt(self.noise_variance[is_live, None])
        coefficients[np.abs(coefficients) * np.linalg.norm(weighted, axis=0) < _INVISIBLE] = 0
        noise = np.sqrt(self.noise_variance) * rng.standard_normal((count, len(self.design)))
        return Pairs(coefficients @ self.design.T + self.offset + noise, coefficients)


def fit_generator(
    design: np.ndarray, observations: np.ndarray, rng: np.random.Generator
) -> Generator:
    """The model under which `(n, K)` observations are likeliest, in their own units."""
    most = max(_MAX_PRODUCTS // design.size, _MIN_SAMPLES)
    observations = observations[rng.permutation(len(observations))[:most]]
    is_live = np.ptp(observations, axis=0) > 0
    if not design[is_live].any():
        raise InputError("there is nothing to learn: the observations are all the same")
    peak = np.abs(observations).max()  # squares of the caller's units might overflow
    row_units = peak * _unless_alike((observations[:, is_live] / peak).std(axis=0))
    scaled = design[is_live] / row_units[:, None]
    column_units = _unless_alike(np.hypot.reduce(scaled, axis=0))
    model = _fit_in_unit_scale(scaled / column_units, observations[:, is_live] / row_units, rng)

    offset, noise_variance = observations[0].copy(), np.zeros(len(design))  # of stuck sensors
    offset[is_live] = model.offset * row_units
    noise_variance[is_live] = model.noise_variance * row_units**2
    prior = model.prior.scaled(1 / column_units)
    return Generator(design * is_live[:, None], prior, offset, noise_variance)


def _fit_in_unit_scale(
    design: np.ndarray, observations: np.ndarray, rng: np.random.Generator
) -> Generator:
    model = _first_guess(design, observations)
    coefficients = np.zeros((len(observations), design.shape[1]))
    transposed = design.T.astype(np.float32, order="C")  # its rounding is far below the noise floor
    history = []
    for _ in range(_ROUNDS):
        weights, prior = model.noise_variance**-0.5, model.prior
        errors = observations - model.offset - coefficients.astype(np.float32) @ transposed
        # The observations may lie column by column, and a sweep would then be ten times as slow.
        residuals = (errors * weights).astype(np.float32, order="C")
        columns = transposed * weights.astype(np.float32)
        slab = np.stack([prior.log_odds, prior.slab_mean, prior.slab_variance], axis=1)
        _sweep(columns, slab, residuals, coefficients, _SWEEPS_PER_ROUND, rng)
        model = _refit(model, residuals / weights + model.offset, coefficients)
        history.append(model)

    recent = history[-_AVERAGED_ROUNDS:]
    priors = [(m.prior.log_odds, m.prior.slab_mean, m.prior.slab_variance) for m in recent]
    return Generator(
        design,
        SpikeAndSlab.from_log_odds(*np.mean(priors, axis=0)),
        np.mean([model.offset for model in recent], axis=0),
        np.mean([model.noise_variance for model in recent], axis=0),
    )


def _first_guess(design: np.ndarray, observations: np.ndarray) -> Generator:
    """Hot, with half of the variance as noise, so that the largest coefficients settle first."""
    rows, columns = design.shape
    mean, sums = observations.mean(axis=0), design.sum(axis=1)
    common = sums @ mean / max(sums @ sums, np.finfo(float).tiny)  # a mean of all coefficients
    # Sparse coefficients vary by more than their means differ, so only an offset leaves much more.
    has_offset = np.abs(mean - common * sums) > _SIGNIFICANCE
    offset = mean if has_offset.any() else np.zeros(rows)
    slab_variance = (1 - _FIRST_NOISE_SHARE) * rows / (_FIRST_RATE * np.sum(design**2))
    first = math.log(_FIRST_RATE / (1 - _FIRST_RATE)), 0.0, slab_variance
    prior = SpikeAndSlab.from_log_odds(*(np.full(columns, value) for value in first))
    return Generator(design, prior, offset, np.full(rows, _FIRST_NOISE_SHARE))


def _refit(model: Generator, errors: np.ndarray, coefficients: np.ndarray) -> Generator:
    """The model that best explains these coefficients, and the `errors` that they leave."""
    count, rows = errors.shape
    mean, variance = errors.mean(axis=0), errors.var(axis=0, ddof=1) + _NOISE_FLOOR
    chi_square = count * np.sum(mean**2 / variance)
    offset = mean * (chi_square > rows + _SIGNIFICANCE * math.sqrt(2 * rows))

    variance = np.mean((errors - offset) ** 2, axis=0) + _NOISE_FLOOR
    shared = np.exp(pooled(np.log(variance), np.full(rows, _CAUTION * 2 / count), variance > 0))
    shared *= np.mean(variance / shared)
    noise_variance = np.maximum(shared, _COOLING * model.noise_variance)
    has_slab = (np.count_nonzero(coefficients, axis=0) > 1).any()
    prior = coordinate_priors(coefficients) if has_slab else model.prior
    return Generator(model.design, prior, offset, noise_variance)


def _unless_alike(sizes: np.ndarray) -> np.ndarray:
    """The median size, except for those far from it, which are in units of their own."""
    median = np.median(sizes[sizes > 0])
    is_apart = (sizes > _ALIKE * median) | ((sizes > 0) & (sizes < median / _ALIKE))
    return np.where(is_apart, sizes, median)


@kernel
def _sweep(
    columns: np.ndarray,
    slab: np.ndarray,
    residuals: np.ndarray,
    coefficients: np.ndarray,
    sweeps: int,
    rng: np.random.Generator,
) -> None:
    """Redraw each coefficient in turn, in place. The noise has variance 1.

    `columns` is `(D, K)`; it and `residuals` are float32. A row of `slab` holds the prior's log
    odds, mean and variance.
    """
    energies = (columns**2).sum(axis=1).astype(np.float64)
    precisions = energies + 1 / slab[:, 2]
    prior_shifts = slab[:, 1] / slab[:, 2]
    constants = slab[:, 0] - 0.5 * (np.log(precisions * slab[:, 2]) + prior_shifts * slab[:, 1])
    # A column is fetched from memory once for a group of samples, whose residuals stay in cache.
    for first in range(0, len(residuals), _SAMPLES_PER_GROUP):
        for step in range(sweeps * len(columns)):
            j = step % len(columns)
            column = columns[j]
            for sample in range(first, min(first + _SAMPLES_PER_GROUP, len(residuals))):
                residual, old = residuals[sample], coefficients[sample, j]
                correlation = np.float32(0)
                for k in range(len(column)):
                    correlation += column[k] * residual[k]
                shift = prior_shifts[j] + energies[j] * old + correlation
                log_odds, new = constants[j] + 0.5 * shift**2 / precisions[j], 0.0
                if rng.random() * (1 + math.exp(-log_odds)) < 1:
                    new = shift / precisions[j] + rng.standard_normal() / math.sqrt(precisions[j])
                if new != old:
                    coefficients[sample, j], change = new, np.float32(new - old)
                    for k in range(len(column)):
                        residual[k] -= change * column[k]
