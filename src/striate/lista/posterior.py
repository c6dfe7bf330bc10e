"""An unrolled network with a spike-and-slab posterior in every layer."""

import itertools
import math
from collections.abc import Iterable
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.lista.descent import Trainable, run_adam
from striate.lista.estimator import ProbabilisticRegressor, check_counts
from striate.lista.leverage import Leverages
from striate.lista.pairs import Pairs, estimate_design
from striate.lista.prior import LinearModel, fit_linear_model, noise_variance
from striate.lista.unlabelled import FEWEST_OBSERVATIONS, fit_generator
from striate.lista.vamp import initial_corrections, recalibrated, unrolled_vamp
from striate.model.distributions.arrays import to_numpy
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.runtime.seeds import check_seed, draw_seed

_FOLDS = 5
_SIMULATED_PAIRS = 4000
_SMALLEST_BATCH, _LARGEST_BATCH = 4, 100
_LONG_PAIR = 800  # coefficients
_BATCHES_TO_DRAW_FROM = 50
_LEARNING_RATE = 0.04


class PosteriorLista(ProbabilisticRegressor):
    """Unrolled VAMP for a known design, trained on the log score: the most accurate estimator here.

    The pairs give each coordinate's spike-and-slab prior, the correlations between coordinates, and
    the noise. Each layer then learns eleven scalars, which correct for small, correlated or badly
    conditioned designs. With a known design, `fit` needs no coefficients.

    Args:
        design: `(K, D)`. If None, it is estimated by least squares, which needs many more than `D`
            pairs.
        depth: The number of layers.
        steps: The number of gradient steps, each on up to 100 pairs, and on as few as 4 where `D`
            is in the thousands.
        random_state: Chooses the folds and the batches.
    """

    _fewest_pairs = _FOLDS
    _noise_floor = 1e-5  # its linear step is exact, so it can use precise observations

    def __init__(
        self,
        design: ArrayLike | None = None,
        depth: int = 20,
        *,
        steps: int = 150,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.design = design
        self.depth = depth
        self.steps = steps
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from example pairs, or with a known design from observations alone.

        Args:
            X: The observations, `(n, K)`.
            y: Their true coefficients, `(n, D)`. Without them, the prior and the noise that make
                the observations likeliest are found, and the layers learn on simulated pairs.

        Returns:
            This estimator.
        """
        if y is not None:
            return super().fit(X, y)
        self._require("design")
        design, observations = self._checked_without_coefficients(X)
        if len(observations) < FEWEST_OBSERVATIONS:
            raise InputError(
                f"without coefficients PosteriorLista needs at least {FEWEST_OBSERVATIONS} "
                f"samples, got {len(observations)}"
            )
        rng = np.random.default_rng(draw_seed(self.random_state))
        with self._computing():
            pairs = fit_generator(design, observations, rng).simulate(_SIMULATED_PAIRS, rng)
        names = getattr(self, "feature_names_in_", None)  # simulated pairs have none
        super().fit(*pairs)
        if names is not None:
            self.feature_names_in_ = names
        return self

    def _check_settings(self) -> None:
        check_counts(depth=self.depth, steps=self.steps)
        check_seed(self.random_state)

    def _fit(self, design: np.ndarray, pairs: Pairs) -> None:
        rng = np.random.default_rng(draw_seed(self.random_state))
        batch_size = _batch_size(design.shape[1])
        # A model flatters the pairs that it came from, so each fold is scored under the others'.
        folds = np.array_split(rng.permutation(pairs.size), _FOLDS)
        # Each fold costs an eigendecomposition, and small batches have no use for them all.
        folds = folds[: math.ceil(_BATCHES_TO_DRAW_FROM * batch_size / len(folds[-1]))]
        models = [self._model_without(fold, design, pairs) for fold in folds]
        models_in_torch = [_in_torch(model, torch.float32) for model in models]
        turns = itertools.cycle(range(len(folds)))
        corrections = initial_corrections(self.depth)
        calibration = torch.zeros(4, dtype=torch.float32)

        def loss() -> torch.Tensor:
            turn = next(turns)
            batch = pairs.take(rng.permutation(folds[turn])[:batch_size])
            observations = torch.tensor(batch.observations, dtype=torch.float32)
            belief = unrolled_vamp(*models_in_torch[turn], corrections, observations)
            return -recalibrated(belief, calibration).log_prob(batch.coefficients).mean()

        weights = [Trainable(corrections, _LEARNING_RATE), Trainable(calibration, _LEARNING_RATE)]
        for _ in run_adam(loss, weights, self.steps):
            pass
        self.corrections_ = to_numpy(corrections)
        self.calibration_ = to_numpy(calibration)

        final = fit_linear_model(design, pairs)
        if self.design is None:
            held_out_noise = np.mean([model.noise_variance for model in models])
            final = final._replace(noise_variance=np.asarray(held_out_noise))
        for name, array in final._asdict().items():
            setattr(self, f"{name}_", array)

    def _model_without(self, fold: np.ndarray, design: np.ndarray, pairs: Pairs) -> LinearModel:
        others = pairs.without(fold)
        if self.design is not None:
            return fit_linear_model(design, others)
        # The error of an estimated design acts as noise, and only other pairs reveal it.
        design = estimate_design(others).design
        held_out_noise = noise_variance(design, pairs.take(fold))
        return fit_linear_model(design, others)._replace(noise_variance=held_out_noise)

    def _belief(self, observations: np.ndarray) -> SpikeAndSlab:
        model = LinearModel._make(getattr(self, f"{name}_") for name in LinearModel._fields)
        belief = unrolled_vamp(
            *_in_torch(model, torch.float64),
            torch.tensor(self.corrections_),
            torch.tensor(observations),
        )
        return recalibrated(belief, torch.tensor(self.calibration_)).numpy()


def _batch_size(coefficients: int) -> int:
    """Fewer pairs as they get longer, in inverse proportion to what one costs.

    A layer learns only eleven numbers, and every coefficient of a pair is an example for them.
    """
    size = round(_LARGEST_BATCH * (_LONG_PAIR / coefficients) ** 2)
    return min(max(size, _SMALLEST_BATCH), _LARGEST_BATCH)


def _in_torch(model: LinearModel, dtype: torch.dtype) -> tuple[LinearModel, Leverages]:
    def convert(arrays: Iterable[np.ndarray]) -> list[torch.Tensor]:
        return [torch.tensor(array, dtype=dtype) for array in arrays]

    return LinearModel._make(convert(model)), Leverages._make(convert(Leverages.of(model)))
