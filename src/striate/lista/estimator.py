"""What all estimators share: checking input, working in unit scale, and the stored format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from striate.errors import InputError
from striate.lista.execution import on_the_cpu
from striate.lista.pairs import Pairs, estimate_design
from striate.lista.prior import coordinate_priors
from striate.lista.standardisation import fit_standardisation
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import PathLike
from striate.validation import whole_number, without_torch

FORMAT_VERSION = 2
_ROWS_PER_BLOCK = 512

Result = TypeVar("Result")


class SparseRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator, ABC):
    """Learns to recover `beta`, `(D,)`, from `design @ beta + offset + noise`, `(K,)`.

    As everywhere in scikit-learn, methods call their input `X` and their target `y`: here `X` holds
    the observations and `y` the coefficients. Subclasses see both in unit scale, without an offset
    and with equal noise, so that no result depends on units. Fitted attributes are arrays and
    numbers in that scale.

    Attributes:
        observation_offset_: What is taken from each observation, `(K,)`.
        observation_weights_: What it is then multiplied by, `(K,)`; ones if all are alike.
        observation_scale_: What all are then divided by.
        coefficient_scale_: What the coefficients are divided by: a number, or `(D,)`.
    """

    design: ArrayLike | None
    _fewest_pairs: ClassVar[int] = 2
    _scales_each_coefficient: ClassVar[bool] = True
    _has_lateral_weights: ClassVar[bool] = False
    # A few steps of thresholding leave an error of about this share of the signal, and weighting an
    # observation beyond that only spoils the design's condition.
    _noise_floor: ClassVar[float] = 1e-2

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from example pairs, starting afresh.

        Args:
            X: The observations, `(n, K)`.
            y: Their true coefficients, `(n, D)`.

        Returns:
            This estimator.
        """
        return self._learn_afresh(X, y, self._fit)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Estimate the coefficients behind observations.

        Args:
            X: The observations, `(n, K)`.

        Returns:
            The estimates, `(n, D)`.
        """
        estimate = _finite_concatenation(self._map_blocks(self._predict, X))
        return self._shaped_like_targets(estimate * self.coefficient_scale_)

    def save(self, path: PathLike) -> None:
        """Write the settings and the fitted state, without pickle.

        Args:
            path: The `.npz` file to write.
        """
        check_is_fitted(self)
        state = _fitted_entries(self.__dict__) | self.get_params()
        if self.design is not None:
            state["design"] = np.asarray(without_torch(self.design), dtype=np.float64)
        if isinstance(state.get("random_state"), np.random.RandomState):
            state["random_state"] = None
        arrays, values = {}, {}
        for name, value in state.items():
            if isinstance(value, np.ndarray) and value.dtype != object:
                arrays[name] = value
            else:
                values[name] = np.asarray(value).tolist()
        fields = {"estimator": type(self).__name__, "values": values}
        save_archive(path, "estimator", FORMAT_VERSION, fields, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read an estimator of this class.

        Args:
            path: A file that `save` wrote.

        Returns:
            The fitted estimator.
        """
        with open_archive(path, "estimator", FORMAT_VERSION) as (fields, arrays):
            if fields["estimator"] != cls.__name__:
                raise InputError(f"it holds a {fields['estimator']}, not a {cls.__name__}")
            state = fields["values"] | arrays
            if fields["version"] == 1:  # it took the observations as they came
                state["observation_offset_"] = np.zeros(state["n_features_in_"])
                state["observation_weights_"] = np.ones(state["n_features_in_"])
            if "feature_names_in_" in state:
                state["feature_names_in_"] = np.array(state["feature_names_in_"], dtype=object)
            model = cls()
            model.set_params(**{name: state[name] for name in model.get_params()})
            model.__dict__.update(_fitted_entries(state))
            model._check_settings()
            with model._computing():
                probe = model._standardised(model.observation_offset_[None]) + 1
                if not np.isfinite(model._predict(probe)).all():
                    raise InputError("its weights are not finite")
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "is_fitted_", False)

    @abstractmethod
    def _check_settings(self) -> None:
        """Raise `InputError` for a bad argument of the constructor, which scikit-learn must not."""

    @abstractmethod
    def _fit(self, design: np.ndarray, pairs: Pairs) -> None:
        """Learn from a design and pairs in unit scale."""

    @abstractmethod
    def _predict(self, observations: np.ndarray) -> np.ndarray:
        """From observations to coefficients, both in unit scale."""

    def _learn_afresh(
        self, X: ArrayLike, y: ArrayLike, learn: Callable[[np.ndarray, Pairs], None]
    ) -> Self:
        """Check the input, fix the units, and hand the design and the pairs to `learn`."""
        self.is_fitted_ = False
        self._check_settings()
        y = without_torch(y)
        pairs = self._checked_pairs(X, y, reset=True)
        if pairs.size < self._fewest_pairs:
            raise InputError(
                f"{type(self).__name__} needs at least {self._fewest_pairs} pairs, "
                f"got {pairs.size} sample(s)"
            )
        if not pairs.coefficients.any() or not pairs.observations.any():
            raise InputError(
                "there is nothing to learn: the observations or the coefficients are all zero"
            )
        self.n_outputs_ = pairs.coefficients.shape[1]
        self.flat_target_ = np.asarray(y).ndim == 1
        design = self._checked_design(pairs)

        with self._computing():
            self._fit_units(design, pairs)
            pairs = self._in_unit_scale(pairs)
            if design is None:
                design = estimate_design(pairs).design
            else:
                design = design * (self.coefficient_scale_ / self.observation_scale_)
                design *= self.observation_weights_[:, None]
            learn(design, pairs)
        self.is_fitted_ = True
        return self

    def _fit_units(self, design: np.ndarray | None, pairs: Pairs) -> None:
        offset, weights = fit_standardisation(design, pairs, self._noise_floor)
        if not self._may_weight_observations:
            weights = np.ones_like(weights)
        self.observation_offset_ = offset
        self.observation_weights_ = weights
        self._fit_scales(pairs._replace(observations=(pairs.observations - offset) * weights))

    def _fit_scales(self, pairs: Pairs) -> None:
        self.observation_scale_ = _typical_size(pairs.observations)
        self.coefficient_scale_: Any = _typical_size(pairs.coefficients)
        if self._scales_each_coefficient:
            prior = coordinate_priors(pairs.coefficients / self.coefficient_scale_)
            self.coefficient_scale_ *= np.sqrt(prior.slab_mean**2 + prior.slab_variance)

    @property
    def _may_weight_observations(self) -> bool:
        return True

    def _standardised(self, observations: np.ndarray) -> np.ndarray:
        centred = observations - self.observation_offset_
        return centred * self.observation_weights_ / self.observation_scale_

    def _in_unit_scale(self, pairs: Pairs) -> Pairs:
        return Pairs(
            self._standardised(pairs.observations), pairs.coefficients / self.coefficient_scale_
        )

    def _shaped_like_targets(self, result: Any) -> Any:
        return result[:, 0] if self.flat_target_ else result

    def _computing(self) -> AbstractContextManager[None]:
        columns = self.n_features_in_ + (self.n_outputs_ if self._has_lateral_weights else 0)
        return on_the_cpu(matrix_entries=self.n_outputs_ * columns)

    def _checked_pairs(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> Pairs:
        layout: dict[str, Any] = {"dtype": np.float64, "order": "C"}
        X, y = without_torch(X), without_torch(y)
        with _as_input_error():
            X, y = validate_data(
                self, X, y, reset=reset, multi_output=True, y_numeric=True, **layout
            )
            coefficients = check_array(y, ensure_2d=False, input_name="y", **layout)
        return Pairs(np.asarray(X), coefficients.reshape(len(coefficients), -1))

    def _checked_observations(self, X: ArrayLike, *, reset: bool) -> np.ndarray:
        with _as_input_error():
            return validate_data(self, without_torch(X), reset=reset, dtype=np.float64, order="C")

    def _require(self, *settings: str) -> None:
        """Refuse a fit without coefficients, unless these settings make up for them."""
        if missing := [name for name in settings if getattr(self, name) is None]:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None; "
                f"give the coefficients, or else the {' and the '.join(missing)}"
            )

    def _checked_without_coefficients(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The design and the observations. It starts a fit afresh, and notes their shapes."""
        self.is_fitted_ = False
        self._check_settings()
        observations = self._checked_observations(X, reset=True)
        with _as_input_error():
            columns = check_array(without_torch(self.design), input_name="design").shape[1]
        self.n_outputs_, self.flat_target_ = columns, False
        design = self._checked_design(Pairs(observations, np.empty((len(observations), columns))))
        assert design is not None
        return design, observations

    def _checked_design(self, pairs: Pairs) -> np.ndarray | None:
        if self.design is None:
            return None
        with _as_input_error():
            design = check_array(without_torch(self.design), dtype=np.float64, input_name="design")
        expected = (self.n_features_in_, self.n_outputs_)
        if design.shape != expected:
            raise InputError(
                f"design has shape {design.shape}, but observations of shape "
                f"{pairs.observations.shape} and coefficients of shape {pairs.coefficients.shape} "
                f"need (K, D) = {expected}; rows are samples"
            )
        if not design.any():
            raise InputError(
                "design is all zeros, so the observations say nothing of the coefficients"
            )
        return design

    def _map_blocks(self, function: Callable[[np.ndarray], Result], X: ArrayLike) -> list[Result]:
        """Apply `function` to new observations in unit scale, in blocks that bound the memory."""
        check_is_fitted(self)
        observations = self._checked_observations(X, reset=False)
        block_starts = range(_ROWS_PER_BLOCK, len(observations), _ROWS_PER_BLOCK)
        blocks = np.split(self._standardised(observations), block_starts)
        with self._computing():
            return [function(block) for block in blocks]


class ProbabilisticRegressor(SparseRegressor):
    """A `SparseRegressor` whose prediction is the mean of a spike and slab."""

    def predict_distribution(self, X: ArrayLike) -> SpikeAndSlab:
        """Say where the coefficients behind observations may be.

        Args:
            X: The observations, `(n, K)`.

        Returns:
            The predictive distribution of each coefficient, `(n, D)`.
        """
        return self._joined(self._map_blocks(self._belief, X))

    @abstractmethod
    def _belief(self, observations: np.ndarray) -> SpikeAndSlab:
        """From observations to the distribution of their coefficients, both in unit scale."""

    def _predict(self, observations: np.ndarray) -> np.ndarray:
        return self._belief(observations).mean

    def _joined(self, blocks: list[SpikeAndSlab]) -> SpikeAndSlab:
        """One distribution in the caller's units, from blocks of rows in unit scale."""
        belief = SpikeAndSlab.from_log_odds(
            _finite_concatenation([block.log_odds for block in blocks]),
            _finite_concatenation([block.slab_mean for block in blocks]),
            _finite_concatenation([block.slab_variance for block in blocks]),
        )
        return self._shaped_like_targets(belief.scaled(self.coefficient_scale_))


def check_counts(**counts: Any) -> None:
    """Check the settings that count layers, epochs or pairs."""
    for name, count in counts.items():
        whole_number(count, f"the {name!r} parameter")


def _fitted_entries(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if name.endswith("_")}


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def _finite_concatenation(blocks: list[np.ndarray]) -> np.ndarray:
    prediction = np.concatenate(blocks)
    if not np.isfinite(prediction).all():
        raise FloatingPointError(
            "the prediction overflowed: the observations, or the depth, are far too large"
        )
    return prediction


def _typical_size(array: np.ndarray) -> float:
    """The root mean square of the non-zeros, without overflow."""
    values = array[array != 0]
    if not values.size:
        raise InputError("there is nothing to learn: the pairs are all the same")
    peak = np.abs(values).max()
    return float(peak * np.sqrt(np.mean((values / peak) ** 2)))
