"""LISTA (Gregor and LeCun, 2010), trained by backpropagation."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from striate.lista.descent import Trainable, run_adam
from striate.lista.estimator import SparseRegressor, check_counts
from striate.lista.network import Network, ridge_start
from striate.lista.pairs import Pairs
from striate.model.distributions.arrays import to_numpy
from striate.runtime.seeds import check_seed, draw_seed

_BATCH_SIZE = 100
_MOST_HELD_OUT = 500
_STEPS_PER_CHECK = 10
_WEIGHT_RATE = 0.1
_THRESHOLD_RATE = 0.01


class Lista(SparseRegressor):
    """`beta <- h(W y + S beta)`, with `W`, `S` and the threshold of `h` learned by Adam.

    It starts from a tuned ridge iteration. A tenth of the pairs is held out, and the weights that
    do best on them are kept. Predictions are exactly sparse.

    Args:
        design: `(K, D)`, used to choose the starting weights. If None, it is estimated from the
            pairs by least squares.
        depth: The number of thresholdings.
        steps: The number of gradient steps, each on up to 100 pairs.
        random_state: Chooses the held-out pairs and the batches.
    """

    _has_lateral_weights = True

    def __init__(
        self,
        design: ArrayLike | None = None,
        depth: int = 20,
        *,
        steps: int = 300,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.design = design
        self.depth = depth
        self.steps = steps
        self.random_state = random_state

    def _check_settings(self) -> None:
        check_counts(depth=self.depth, steps=self.steps)
        check_seed(self.random_state)

    def _fit(self, design: np.ndarray, pairs: Pairs) -> None:
        rng = np.random.default_rng(draw_seed(self.random_state))
        held_out_count = np.clip(pairs.size // 10, 1, _MOST_HELD_OUT)
        held_out, training = np.split(rng.permutation(pairs.size), [held_out_count])
        start = ridge_start(design, pairs.take(training), self.depth)

        observations = _tensor(pairs.observations)
        truth = _tensor(pairs.coefficients)
        input_weights = _tensor(start.input_weights)
        lateral_weights = _tensor(start.lateral_weights)
        log_threshold = _tensor(np.log(start.threshold))

        def error(rows: np.ndarray) -> torch.Tensor:
            network = Network(input_weights, lateral_weights, log_threshold.exp())
            return (network(observations[rows], self.depth) - truth[rows]).square().mean()

        def batch_error() -> torch.Tensor:
            return error(rng.permutation(training)[:_BATCH_SIZE])

        # Adam moves every weight by about its rate, and in each layer an activation sums K or D
        # such moves.
        weights = [
            Trainable(input_weights, _WEIGHT_RATE / (self.depth**0.5 * self.n_features_in_)),
            Trainable(lateral_weights, _WEIGHT_RATE / (self.depth**0.5 * self.n_outputs_)),
            Trainable(log_threshold, _THRESHOLD_RATE),
        ]
        best, best_error = start, error(held_out).item()
        for step in run_adam(batch_error, weights, self.steps):
            if (self.steps - step) % _STEPS_PER_CHECK:
                continue
            held_out_error = error(held_out).item()
            if held_out_error < best_error:
                threshold = log_threshold.exp().item()
                best = Network(to_numpy(input_weights), to_numpy(lateral_weights), threshold)
                best_error = held_out_error
        self.input_weights_ = best.input_weights
        self.lateral_weights_ = best.lateral_weights
        self.threshold_ = best.threshold

    def _predict(self, observations: np.ndarray) -> np.ndarray:
        network = Network(self.input_weights_, self.lateral_weights_, self.threshold_)
        return network(observations, self.depth)


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)
