"""A coefficient's leverage: the share of its prior variance that the observations remove.

With `t` the noise's variance over the prior's spread, it is a sum over the design's `K` modes of
`weight / (eigenvalue + t)`. Every layer needs it for every sample, each with its own `t`.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from striate.lista.prior import LinearModel
from striate.model.distributions.arrays import Array

_NODES = 128  # enough for ten digits over the widest spectrum
_LEAST_EIGENVALUE = 1e-12  # of the largest; the noise's floor lies far above it


class Leverages(NamedTuple):
    """The terms of that sum, or far fewer terms that have the same sum."""

    eigenvalues: Array  # (terms,)
    weights: Array  # (terms, D)

    @classmethod
    def of(cls, model: LinearModel) -> "Leverages":
        """Those of a model in NumPy.

        `eigenvalue / (eigenvalue + t)` is a smooth step in the eigenvalue's logarithm, whatever `t`
        is. So where modes are many, it is interpolated from a few of Chebyshev's nodes.
        """
        weights = model.cross_covariance**2 / model.prior.variance
        if len(weights) <= 2 * _NODES:
            return cls(model.spectrum, weights)
        spectrum = model.spectrum.clip(min=_LEAST_EIGENVALUE * model.spectrum.max())
        logarithms = np.log(spectrum)
        middle, half_width = (logarithms.max() + logarithms.min()) / 2, np.ptp(logarithms) / 2 + 0.1
        nodes = chebpts1(_NODES)
        at_modes = chebvander((logarithms - middle) / half_width, _NODES - 1)
        interpolation = np.linalg.solve(chebvander(nodes, _NODES - 1).T, at_modes.T)
        eigenvalues = np.exp(middle + half_width * nodes)
        return cls(eigenvalues, (interpolation * eigenvalues[:, None] / spectrum) @ weights)

    def at(self, noise_ratio: Array) -> Array:
        """The leverages, `(n, D)`, for each sample's `t`, `(n, 1)`."""
        return (1 / (self.eigenvalues + noise_ratio)) @ self.weights
