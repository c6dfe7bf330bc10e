"""Bayesian LISTA (Kuzin, Isupova and Mihaylova, 2018), with a calibrated last layer."""

import hashlib
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.lista.calibration import calibrated_belief, fit_calibration
from striate.lista.estimator import ProbabilisticRegressor, check_counts
from striate.lista.network import Network, ista_start, ridge_start
from striate.lista.pairs import Pairs
from striate.lista.prior_refinement import initial_sites, refine_prior
from striate.lista.probabilistic_backprop import (
    Gamma,
    Layer,
    Likelihood,
    Weights,
    last_layer,
    update,
)
from striate.model.distributions.spike_and_slab import SpikeAndSlab
from striate.runtime.seeds import check_seed, draw_seed
from striate.validation import one_of

_PUBLISHED_PRECISION = Gamma(shape=6.0, rate=6.0)  # the variance that it implies is 1.2
_PUBLISHED_THRESHOLD = 0.1
_DEFAULT_EPOCHS = {"calibrated": 10, "published": 1000}
_HOLD_OUT_EVERY = 6
_MOST_HELD_OUT = 1000
# Exact zeros would let the noise precision grow without bound, and the steps with it.
_SMALLEST_NOISE_VARIANCE = 0.5
_PRIOR_ACTIVATION_VARIANCE = 0.01
# Pairs in a batch cannot correct each other, so a batch stays this many times smaller than what
# came before it. The published start is far from any posterior, and its first steps matter most.
_HISTORY_PER_BATCH = {"calibrated": 8, "published": 60}
_TOLERATED_RISE = 1.02  # of the held-out error in one pass
_CHANGED_BY_A_PASS = (
    "weight_mean_",
    "weight_variance_",
    "prior_sites_",
    "weight_precision_",
    "noise_precision_",
)


class BayesianLista(ProbabilisticRegressor):
    """LISTA, `beta <- h(W y + S beta)`, with Gaussian posteriors on `W` and `S`.

    It is trained by probabilistic backpropagation.

    Args:
        design: `(K, D)`, used to choose the starting weights. If None, it is estimated from the
            pairs by least squares.
        depth: The number of thresholdings.
        settings: `"calibrated"` works in unit scale, starts from (and centres the prior on) a tuned
            ridge iteration, and learns the noise above a floor. It holds out a sixth of the pairs,
            to undo harmful epochs and to fit the last layer. `"published"` is the authors' method
            in the data's own units: ISTA's start, threshold 0.1, prior and noise variances of 1.2,
            and an overconfident predictive distribution that holds the weights' uncertainty alone.
        epochs: Passes of `fit`: 10 by default, and 1,000 for `"published"`.
        batch_size: The most pairs in one assumed-density step; the paper takes one. Early batches
            are smaller.
        random_state: Orders the pairs.

    Attributes:
        weight_mean_: The posterior mean of `[W S]`, `(D, K + D)`, for pairs in unit scale.
        weight_variance_: Its posterior variance.
        weight_precision_: Shape and rate of the Gamma posterior on the prior precision, `(2, 2)`:
            one row for `W` and one for `S`.
        noise_precision_: Shape and rate of the Gamma posterior on the output's noise precision.
    """

    _fewest_pairs = _HOLD_OUT_EVERY
    _has_lateral_weights = True

    def __init__(
        self,
        design: ArrayLike | None = None,
        depth: int = 20,
        *,
        settings: Literal["calibrated", "published"] = "calibrated",
        epochs: int | None = None,
        batch_size: int = 100,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.design = design
        self.depth = depth
        self.settings = settings
        self.epochs = epochs
        self.batch_size = batch_size
        self.random_state = random_state

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Make one pass over some pairs.

        The first call fixes the units and the start, so give it a fair sample. A pair that was seen
        before keeps its role, so repeated passes never train on the held-out pairs.

        Args:
            X: The observations, `(n, K)`.
            y: Their true coefficients, `(n, D)`.

        Returns:
            This estimator.
        """

        def first_pass(design: np.ndarray, pairs: Pairs) -> None:
            self._train(self._start(design, pairs), epochs=1)

        if not self.__sklearn_is_fitted__():
            return self._learn_afresh(X, y, first_pass)
        pairs = self._checked_pairs(X, y, reset=False)
        width = pairs.coefficients.shape[1]
        if width != self.n_outputs_:
            raise InputError(f"expected {self.n_outputs_} coefficients per sample, got {width}")
        with self._computing():
            self._train(self._hold_out(self._in_unit_scale(pairs)), epochs=1)
        return self

    def weight_uncertainty(self, X: ArrayLike) -> SpikeAndSlab:
        """The paper's output: the spread that uncertain weights cause.

        It vanishes with training while the problem stays ambiguous, so it is no error bar for the
        coefficients.

        Args:
            X: The observations, `(n, K)`.

        Returns:
            The distribution of the network's output, `(n, D)`.
        """
        layers = self._map_blocks(self._last_layer, X)
        return self._joined([layer.output.numpy() for layer in layers])

    @property
    def _is_calibrated(self) -> bool:
        return self.settings == "calibrated"

    def _check_settings(self) -> None:
        one_of(self.settings, "the 'settings' parameter", tuple(_DEFAULT_EPOCHS))
        check_counts(depth=self.depth, batch_size=self.batch_size)
        if self.epochs is not None:
            check_counts(epochs=self.epochs)
        check_seed(self.random_state)

    def _fit_scales(self, pairs: Pairs) -> None:
        if self._is_calibrated:
            super()._fit_scales(pairs)
        else:
            self.observation_scale_ = self.coefficient_scale_ = 1.0

    def _fit(self, design: np.ndarray, pairs: Pairs) -> None:
        self._train(self._start(design, pairs), self.epochs or _DEFAULT_EPOCHS[self.settings])

    def _start(self, design: np.ndarray, pairs: Pairs) -> Pairs:
        """Set the posterior to the prior, and return the pairs to train on."""
        self.seed_ = draw_seed(self.random_state)
        self.n_updates_ = 0
        self.held_out_ = np.empty((0, self.n_features_in_ + self.n_outputs_))
        self.fingerprints_ = np.empty(0, np.uint64)
        self.is_held_out_ = np.empty(0, bool)
        if not self._is_calibrated:
            start = ista_start(design, _PUBLISHED_THRESHOLD)
            self._set_prior(start, np.zeros_like(start.stacked()), _PUBLISHED_PRECISION)
            return pairs

        shuffled = pairs.take(np.random.default_rng(self.seed_).permutation(pairs.size))
        self._hold_out(shuffled)  # assigns the roles at random, and the next call finds them again
        training = self._hold_out(pairs)
        if not training.size:
            raise InputError("BayesianLista needs at least 2 different pairs, but all are the same")
        start = ridge_start(design, training, self.depth)
        centre = start.stacked()
        # Repeated passes count the same pairs again, and would drag a vague hyperprior to zero or
        # to infinity, so this one weighs as much as the weights do.
        shape = _PUBLISHED_PRECISION.shape + centre.size
        terms_per_activation = centre.shape[1]
        rate = (shape - 1) * _PRIOR_ACTIVATION_VARIANCE / terms_per_activation
        self._set_prior(start, centre, Gamma(shape, rate))
        return training

    def _set_prior(self, start: Network, centre: np.ndarray, precision: Gamma) -> None:
        self.threshold_ = start.threshold
        self.weight_mean_ = start.stacked()
        self.weight_variance_ = np.full_like(centre, precision.expected_variance)
        self.prior_mean_ = centre
        self.prior_sites_ = initial_sites(self.weight_variance_)
        self.weight_precision_ = np.array([precision, precision])
        self.noise_precision_ = np.array(_PUBLISHED_PRECISION)

    def _hold_out(self, pairs: Pairs) -> Pairs:
        """Move every sixth new pair to the held-out set, and return those that are not in it."""
        if not self._is_calibrated:
            return pairs
        rows = np.hstack(pairs)
        keys = [_identify(row) for row in rows]
        seen = zip(self.fingerprints_.tolist(), self.is_held_out_.tolist(), strict=True)
        is_held_out = dict(seen)
        added: list[int] = []
        for row, key in enumerate(keys):
            if key in is_held_out:
                continue
            has_room = len(self.held_out_) + len(added) < _MOST_HELD_OUT
            is_held_out[key] = has_room and len(is_held_out) % _HOLD_OUT_EVERY == 0
            if is_held_out[key]:
                added.append(row)
        self.held_out_ = np.vstack([self.held_out_, rows[added]])
        self.fingerprints_ = np.array(list(is_held_out.keys()), np.uint64)
        self.is_held_out_ = np.array(list(is_held_out.values()))
        return pairs.take([not is_held_out[key] for key in keys])

    def _train(self, pairs: Pairs, epochs: int) -> None:
        if not self._is_calibrated:
            for _ in range(epochs):
                self._make_pass(pairs)
            return

        held_out = Pairs(*np.hsplit(self.held_out_, [self.n_features_in_]))
        best_error = min(
            self._error(self.prior_mean_, held_out), self._error(self.weight_mean_, held_out)
        )
        for _ in range(epochs):
            before = {name: getattr(self, name) for name in _CHANGED_BY_A_PASS}
            self._make_pass(pairs)
            error = self._error(self.weight_mean_, held_out)
            if error <= _TOLERATED_RISE * best_error:
                best_error = min(best_error, error)
            else:  # the steps were too long
                self.__dict__.update(before)
                self.weight_variance_ = self.weight_variance_ / 4
        activation = self._last_layer(held_out.observations).activation.mean.numpy()
        self.calibration_ = fit_calibration(activation, self.threshold_, held_out.coefficients)

    def _make_pass(self, pairs: Pairs) -> None:
        """Assumed-density steps over all pairs, then expectation propagation for the prior."""
        weights = self._weights()
        waiting = np.random.default_rng([self.seed_, self.n_updates_]).permutation(pairs.size)
        largest_batch = min(max(pairs.size // 10, 10), self.batch_size)
        while len(waiting):
            size = np.clip(self.n_updates_ // _HISTORY_PER_BATCH[self.settings], 1, largest_batch)
            rows, waiting = np.split(waiting, [size])
            likelihood = Likelihood(
                observations=torch.tensor(pairs.observations[rows]),
                targets=torch.tensor(pairs.coefficients[rows]),
                threshold=self.threshold_,
                depth=self.depth,
                noise_precision=Gamma(*self.noise_precision_.tolist()),
            )
            weights, derivatives = update(weights, likelihood)
            self.n_updates_ += len(rows)
            if self._is_calibrated:
                self._update_noise(derivatives.squared_noise, likelihood.targets.numel())
        self._refine_prior(weights)

    def _update_noise(self, squared_noise: float, entries: int) -> None:
        squared_noise = np.fmax(squared_noise, _SMALLEST_NOISE_VARIANCE * entries)
        self.noise_precision_ = self.noise_precision_ + np.array([entries, squared_noise]) / 2

    def _refine_prior(self, weights: Weights) -> None:
        # The kernel works in place, and a pass may be undone, so it gets copies.
        offset = weights.mean.numpy() - self.prior_mean_
        variance = weights.variance.numpy()
        sites = self.prior_sites_.copy()
        precisions = self.weight_precision_.copy()
        inputs = self.n_features_in_
        for part, precision in zip((np.s_[:, :inputs], np.s_[:, inputs:]), precisions, strict=True):
            refine_prior(offset[part], variance[part], sites[part], precision)
        self.weight_mean_ = self.prior_mean_ + offset
        self.weight_variance_ = variance
        self.prior_sites_ = sites
        self.weight_precision_ = precisions

    def _error(self, weight_mean: np.ndarray, pairs: Pairs) -> float:
        network = Network.from_stacked(weight_mean, self.threshold_)
        with np.errstate(over="ignore", invalid="ignore"):
            estimate = network(pairs.observations, self.depth)
            return float(np.mean((estimate - pairs.coefficients) ** 2))

    def _weights(self) -> Weights:
        return Weights(torch.tensor(self.weight_mean_), torch.tensor(self.weight_variance_))

    def _last_layer(self, observations: np.ndarray) -> Layer:
        return last_layer(self._weights(), torch.tensor(observations), self.threshold_, self.depth)

    def _belief(self, observations: np.ndarray) -> SpikeAndSlab:
        layer = self._last_layer(observations)
        if not self._is_calibrated:
            return layer.output.numpy()
        return calibrated_belief(layer.activation.mean.numpy(), self.threshold_, self.calibration_)


def _identify(pair: np.ndarray) -> int:
    """A key by which a pair is known again, also by a stored estimator."""
    return int.from_bytes(hashlib.blake2b(pair.tobytes(), digest_size=8).digest())
