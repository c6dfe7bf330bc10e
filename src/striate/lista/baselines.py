"""The estimators that a learned network must beat: ISTA, FISTA, the lasso and a linear map."""

import copy
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from striate.lista.estimator import SparseRegressor, check_counts
from striate.lista.lasso import Lasso
from striate.lista.network import ista_step_size
from striate.lista.pairs import Pairs
from striate.lista.prior import fit_linear_model
from striate.validation import positive_number

_PENALTY_FRACTIONS = 0.6 ** np.arange(1, 16)  # of the penalty at which every estimate is zero
_SMALLEST_GAIN = 0.002
_USEFUL_ERROR = 0.9  # relative to that of estimating zero


class Ista(SparseRegressor):
    """Proximal gradient steps from zero on `||y - design beta||^2 / 2 + penalty ||beta||_1`.

    Args:
        design: `(K, D)`. If None, it is estimated from the pairs by least squares.
        depth: The number of steps. None solves the lasso: each sample runs until its relative
            duality gap is under 1e-3.
        penalty: If None, `fit` picks the one with the least error at this depth, and weights
            observations of unequal scale or noise. A given penalty applies to the unweighted ones.

    Attributes:
        penalty_: The penalty in use.
    """

    _accelerated: ClassVar[bool] = False
    _fewest_pairs = 1
    _scales_each_coefficient = False  # that would make it a weighted lasso

    def __init__(
        self,
        design: ArrayLike | None = None,
        depth: int | None = 20,
        *,
        penalty: float | None = None,
    ) -> None:
        self.design = design
        self.depth = depth
        self.penalty = penalty

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from example pairs. With a `design` and a `penalty`, there is nothing to learn.

        Args:
            X: The observations, `(n, K)`.
            y: Their true coefficients, `(n, D)`. Without them, no offset is removed.

        Returns:
            This estimator.
        """
        if y is not None:
            return super().fit(X, y)
        self._require("design", "penalty")
        design, _ = self._checked_without_coefficients(X)
        self.observation_offset_ = np.zeros(len(design))
        self.observation_weights_ = np.ones(len(design))
        self.observation_scale_, self.coefficient_scale_ = float(np.abs(design).max()), 1.0
        self.design_ = design / self.observation_scale_
        self.step_ = ista_step_size(self.design_)
        self.penalty_ = positive_number(self.penalty, "the 'penalty' parameter")
        self.is_fitted_ = True
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Estimate the coefficients. With a `design` and a `penalty`, no `fit` need come first.

        Args:
            X: The observations, `(n, K)`.

        Returns:
            The estimates, `(n, D)`.
        """
        if self.__sklearn_is_fitted__() or self.design is None or self.penalty is None:
            return super().predict(X)
        return copy.copy(self).fit(X).predict(X)

    def _check_settings(self) -> None:
        if self.depth is not None:
            check_counts(depth=self.depth)
        if self.penalty is not None:
            positive_number(self.penalty, "the 'penalty' parameter")

    @property
    def _may_weight_observations(self) -> bool:
        return self.penalty is None

    @property
    def _penalty_unit(self) -> float:
        return self.observation_scale_**2 / self.coefficient_scale_

    def _fit(self, design: np.ndarray, pairs: Pairs) -> None:
        self.design_ = design
        self.step_ = ista_step_size(design)
        self.penalty_ = self.penalty or self._best_penalty(pairs) * self._penalty_unit

    def _best_penalty(self, pairs: Pairs) -> float:
        """Walk down from the largest useful penalty, in unit scale."""
        observations, truth = pairs.for_trials()
        largest = np.abs(pairs.observations @ self.design_).max()
        best_penalty, best_error = largest, np.inf
        estimate = np.zeros_like(truth)
        for penalty in largest * _PENALTY_FRACTIONS:
            estimate = self._estimate(observations, penalty, warm_start=estimate)
            error = float(np.linalg.norm(estimate - truth))
            has_stalled = error > (1 - _SMALLEST_GAIN) * best_error
            if error < best_error:
                best_penalty, best_error = penalty, error
            # Smaller penalties converge ever more slowly, so stop once they no longer pay.
            if has_stalled and best_error < _USEFUL_ERROR * np.linalg.norm(truth):
                break
        return best_penalty

    def _predict(self, observations: np.ndarray) -> np.ndarray:
        zeros = np.zeros((len(observations), self.n_outputs_))
        return self._estimate(observations, self.penalty_ / self._penalty_unit, warm_start=zeros)

    def _estimate(
        self, observations: np.ndarray, penalty: float, warm_start: np.ndarray
    ) -> np.ndarray:
        lasso = Lasso(self.design_, penalty, self.step_, self._accelerated)
        if self.depth is None:
            return lasso.solve(observations, warm_start)
        return lasso.unroll(observations, self.depth)


class Fista(Ista):
    """`Ista` with Beck and Teboulle's momentum. `Fista(design, depth=None)` is the converged lasso.

    Args:
        design: As in `Ista`.
        depth: As in `Ista`.
        penalty: As in `Ista`.
    """

    _accelerated = True


class LinearEstimator(SparseRegressor):
    """`mu + C X' (X C X' + noise I)^-1 (y - X mu)`, from the training mean and shrunk covariance.

    It knows nothing of sparsity, and is hard to beat when coefficients are correlated, as pixels
    are.

    Args:
        design: `X`, `(K, D)`. If None, it is estimated from the pairs by least squares.
    """

    def __init__(self, design: ArrayLike | None = None) -> None:
        self.design = design

    def _check_settings(self) -> None:
        """It has none but the design."""

    def _fit(self, design: np.ndarray, pairs: Pairs) -> None:
        model = fit_linear_model(design, pairs)
        precision = model.rotation / (model.spectrum + model.noise_variance)
        self.coef_ = (precision @ model.cross_covariance).T
        self.intercept_ = model.prior.mean - self.coef_ @ (design @ model.prior.mean)

    def _predict(self, observations: np.ndarray) -> np.ndarray:
        return observations @ self.coef_.T + self.intercept_
