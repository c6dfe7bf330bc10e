"""The distribution of a code's coefficients (Ladret and Perrinet, equation 11)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.optimize
import scipy.special
from numpy.typing import ArrayLike

from striate.model.code import Code

FEWEST_NONZEROS = 30
_BINS = 256
_LOG_SCALE_BOUNDS = (-16, 3)  # relative to the largest magnitude
_LOG_BASELINE_BOUNDS = (-25, 0)


class DiracLaplacian(NamedTuple):
    """Exact zeros, and magnitudes of density proportional to `curve`, up to the largest.

    In the paper's equation 11, `A` and `1 - A0` are two factors of one gain. `curve(0) = 1` fixes
    `A` at 1.

    Attributes:
        zeros: The share of coefficients that are exactly zero.
        scale: The paper's `B`.
        baseline: The paper's `A0`.
        largest: The largest magnitude.
        distance: Kolmogorov and Smirnov's, between the fit and the magnitudes.
    """

    zeros: float
    scale: float
    baseline: float
    largest: float
    distance: float

    def curve(self, magnitudes: ArrayLike) -> np.ndarray:
        """The density, relative to its value at zero.

        Args:
            magnitudes: Of any shape.

        Returns:
            `(1 - baseline) exp(-magnitudes / scale) + baseline`.
        """
        return (1 - self.baseline) * np.exp(-np.asarray(magnitudes) / self.scale) + self.baseline


def fit_dirac_laplacian(coefficients: Code | ArrayLike) -> DiracLaplacian | None:
    """Fit the distribution by maximum likelihood.

    Args:
        coefficients: A code, or dense coefficients of any shape.

    Returns:
        The fit, or None with fewer than 30 non-zeros.
    """
    if isinstance(coefficients, Code):
        values, zeros = coefficients.values, coefficients.sparseness
    else:
        dense = np.asarray(coefficients)
        values, zeros = dense[dense != 0], float((dense == 0).mean())
    if len(values) < FEWEST_NONZEROS:
        return None
    return _fit(values, zeros, area_to=lambda end: -np.expm1(-end))


def gaussian_distance(nonzeros: np.ndarray) -> float:
    """The `distance` of the same fit with a Gaussian in the place of the Laplacian."""
    return _fit(nonzeros, 0, lambda end: np.sqrt(np.pi) / 2 * scipy.special.erf(end)).distance


def _fit(
    values: np.ndarray, zeros: float, area_to: Callable[[np.ndarray], np.ndarray]
) -> DiracLaplacian:
    """`area_to` integrates the peak from zero, at a height and a scale of 1."""
    magnitudes = np.sort(np.abs(values)).astype(np.float64)
    largest = magnitudes[-1]
    edges = np.linspace(0, 1, _BINS + 1) ** 2  # narrow where the magnitudes crowd
    observed_cdf = np.searchsorted(magnitudes, edges * largest, side="right") / len(magnitudes)

    def fitted_cdf(logs: np.ndarray) -> np.ndarray:
        scale, baseline = np.exp(logs)
        area = (1 - baseline) * scale * area_to(edges / scale) + baseline * edges
        return area / area[-1]

    def cross_entropy(logs: np.ndarray) -> float:
        bin_probabilities = np.maximum(np.diff(fitted_cdf(logs)), 1e-300)
        return float(-np.diff(observed_cdf) @ np.log(bin_probabilities))

    search = scipy.optimize.minimize(
        cross_entropy,
        np.log([magnitudes.mean() / largest, 1e-3]),
        bounds=[_LOG_SCALE_BOUNDS, _LOG_BASELINE_BOUNDS],
        method="L-BFGS-B",
        options={"ftol": 1e-13, "gtol": 1e-8},
    )
    relative_scale, baseline = np.exp(search.x).tolist()
    return DiracLaplacian(
        zeros=zeros,
        scale=relative_scale * largest,
        baseline=baseline,
        largest=largest,
        distance=float(np.abs(fitted_cdf(search.x) - observed_cdf).max()),
    )
