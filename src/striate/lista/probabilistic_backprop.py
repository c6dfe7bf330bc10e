"""Probabilistic backpropagation (Hernandez-Lobato and Adams, 2015) through LISTA, in torch.

`W` and `S` stand side by side as one matrix `[W S]` of shape `(D, K + D)`, with a mean and a
variance for each entry. `Z` is the normaliser of the posterior after a pair, its marginal
likelihood.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from striate.lista.hidden_layer import HiddenLayer, hidden_layer
from striate.lista.moments import Moments, dense_moments, soft_threshold_moments
from striate.model.distributions.spike_and_slab import SpikeAndSlab, normal_log_density

_LARGEST_STEP = 3.0  # posterior standard deviations
_LARGEST_VARIANCE_FACTOR = 2.0
_MOST_SHORTENINGS = 5
_SMALL_GAIN = 0.01  # nats per coefficient; a step that promises less is not worth a pass to check
_ELEMENTS_IN_CACHE = 2**18


class Weights(NamedTuple):
    """Independent Gaussians on the entries of `[W S]`."""

    mean: Tensor
    variance: Tensor

    @property
    def input(self) -> "Weights":
        """The part for `W`."""
        return Weights(self.mean[:, : -len(self.mean)], self.variance[:, : -len(self.mean)])

    @property
    def lateral(self) -> "Weights":
        """The part for `S`."""
        return Weights(self.mean[:, -len(self.mean) :], self.variance[:, -len(self.mean) :])

    def second_moment(self) -> Tensor:
        return self.mean**2 + self.variance


class Gamma(NamedTuple):
    """The distribution of a precision."""

    shape: float
    rate: float

    @property
    def expected_variance(self) -> float:
        return self.rate / (self.shape - 1)


class Likelihood(NamedTuple):
    """Pairs, and all else but the weights on which their `Z` depends."""

    observations: Tensor
    targets: Tensor
    threshold: float
    depth: int
    noise_precision: Gamma


class Layer(NamedTuple):
    """The last thresholding: the Gaussian that goes in, and the spike and slab that comes out."""

    activation: Moments  # (n, D)
    output: SpikeAndSlab


class Derivatives(NamedTuple):
    """What pairs say about the weights, summed over the pairs."""

    log_normaliser: float  # ln Z
    slope: Tensor  # d ln Z / d mean
    curvature: Tensor  # (d ln Z / d mean)^2 - 2 d ln Z / d variance
    squared_noise: float  # the expected squared output noise, given the targets


class _Gradient(NamedTuple):
    """Of each pair's `ln Z`, in the moments of one layer's activation or output; `(n, D)`."""

    by_mean: Tensor
    by_variance: Tensor


class _LateralUse(NamedTuple):
    """One product `S beta`: the moments of `beta`, and the gradient in those of the result."""

    input: Moments
    gradient: _Gradient


def update(weights: Weights, likelihood: Likelihood) -> tuple[Weights, Derivatives]:
    """One assumed-density step: `mean += variance * slope`, `variance -= variance^2 * curvature`.

    Independent Gaussians overshoot where pairs resemble each other or layers share weights, so a
    step is limited to three standard deviations, and shortened until it raises `Z`.
    """
    derivatives = differentiate(weights, likelihood)
    deviation = weights.variance.sqrt()
    # A weight whose derivatives overflowed stays as it is.
    deviations_moved = (deviation * derivatives.slope).nan_to_num_(nan=0.0, posinf=0.0, neginf=0.0)
    step = deviations_moved.clip_(-_LARGEST_STEP, _LARGEST_STEP).mul_(deviation)
    factor = (1 - weights.variance * derivatives.curvature).nan_to_num_(nan=1.0)
    factor = factor.clip_(1 / _LARGEST_VARIANCE_FACTOR, _LARGEST_VARIANCE_FACTOR)
    variance = factor.mul_(weights.variance)

    for _ in range(_MOST_SHORTENINGS):
        candidate = Weights(weights.mean + step, variance)
        promised_gain = (step * derivatives.slope).sum()
        is_small = promised_gain < _SMALL_GAIN * likelihood.targets.numel()
        if is_small or log_normaliser(candidate, likelihood) >= derivatives.log_normaliser:
            return candidate, derivatives
        step = step / 4
        variance = variance.minimum(weights.variance)
    return Weights(weights.mean, variance), derivatives


def last_layer(weights: Weights, observations: Tensor, threshold: float, depth: int) -> Layer:
    """Carry the weights' uncertainty through. As in the paper, their sharing is ignored."""
    _, activation = _propagate(weights, observations, threshold, depth)
    return Layer(activation, soft_threshold_moments(*activation, threshold))


def log_normaliser(weights: Weights, likelihood: Likelihood) -> Tensor:
    """`ln Z`, summed over the pairs."""
    weights, likelihood = _in_working_precision(weights, likelihood)
    layer = last_layer(weights, likelihood.observations, likelihood.threshold, likelihood.depth)
    return torch.logaddexp(*_log_normaliser_terms(layer.output, likelihood)).sum()


def differentiate(weights: Weights, likelihood: Likelihood) -> Derivatives:
    """Differentiate each pair's `ln Z` in the weights' means and variances.

    Autograd serves the last layer. The others have short closed forms, and walking back through
    them by hand also yields what autograd sums away: each pair's own slope, whose square the update
    needs.
    """
    weights, likelihood = _in_working_precision(weights, likelihood)
    observations, threshold = likelihood.observations, likelihood.threshold
    hidden, activation = _propagate(weights, observations, threshold, likelihood.depth)

    with torch.enable_grad():
        mean = activation.mean.detach().requires_grad_()
        variance = activation.variance.detach().requires_grad_()
        output = soft_threshold_moments(mean, variance, threshold)
        log_spike_term, log_slab_term = _log_normaliser_terms(output, likelihood)
        total = torch.logaddexp(log_spike_term, log_slab_term).sum()
        gradient = _Gradient(*torch.autograd.grad(total, (mean, variance)))
    with torch.no_grad():
        slab_probability = torch.sigmoid(log_slab_term - log_spike_term)
        squared_noise = _squared_noise(output, slab_probability, likelihood)

    lateral = weights.lateral
    lateral_square = lateral.second_moment()
    drive = gradient  # `W y` enters every layer, so it gathers all their gradients
    uses = []
    for layer in reversed(hidden):
        moments = layer.output
        uses.append(_LateralUse(moments, gradient))
        through_variance = 2 * moments.mean * (gradient.by_variance @ lateral.variance)
        at_output = _Gradient(
            by_mean=gradient.by_mean @ lateral.mean + through_variance,
            by_variance=gradient.by_variance @ lateral_square,
        )
        gradient = _through_threshold(layer, at_output)
        drive = _Gradient(
            drive.by_mean + gradient.by_mean, drive.by_variance + gradient.by_variance
        )

    input_slope = drive.by_mean.T @ observations
    input_curvature = (drive.by_mean**2 - 2 * drive.by_variance).T @ observations**2
    lateral_slope, lateral_curvature = _lateral_derivatives(lateral.mean, uses)
    return Derivatives(
        log_normaliser=total.item(),
        slope=torch.cat([input_slope, lateral_slope], dim=1),
        curvature=torch.cat([input_curvature, lateral_curvature], dim=1),
        squared_noise=squared_noise,
    )


def _in_working_precision(weights: Weights, likelihood: Likelihood) -> tuple[Weights, Likelihood]:
    """Single precision is twice as fast, but overflows while variances grow from layer to layer."""
    if weights.variance.sum(dim=1).max() >= 2:
        return weights, likelihood
    likelihood = likelihood._replace(
        observations=likelihood.observations.float(), targets=likelihood.targets.float()
    )
    return Weights(weights.mean.float(), weights.variance.float()), likelihood


def _propagate(
    weights: Weights, observations: Tensor, threshold: float, depth: int
) -> tuple[list[HiddenLayer], Moments]:
    """The thresholdings but the last, and the Gaussian that goes into the last."""
    lateral = weights.lateral
    lateral_square = lateral.second_moment()
    drive = dense_moments(observations, None, weights.input.mean, weights.input.variance)
    hidden, activation = [], drive
    for _ in range(depth - 1):
        layer = hidden_layer(activation, threshold)
        feedback = dense_moments(*layer.output, lateral.mean, lateral.variance, lateral_square)
        activation = Moments(drive.mean + feedback.mean, drive.variance + feedback.variance)
        hidden.append(layer)
    return hidden, activation


def _log_normaliser_terms(output: SpikeAndSlab, likelihood: Likelihood) -> tuple[Tensor, Tensor]:
    """The logs of the spike's and the slab's term in each factor of the poster's normaliser.

    With `m` and `v` the slab's, and the noise precision `Gamma(shape, rate)`, a factor is

        spike T(target; 0, rate / shape, 2 shape) + (1 - spike) N(target; m, v + rate / (shape - 1))
    """
    targets, noise = likelihood.targets, likelihood.noise_precision
    log_gamma_ratio = math.lgamma(noise.shape + 0.5) - math.lgamma(noise.shape)
    constant = log_gamma_ratio - 0.5 * math.log(2 * math.pi * noise.rate)
    student = constant - (noise.shape + 0.5) * torch.log1p(targets**2 / (2 * noise.rate))
    normal = normal_log_density(
        targets, output.slab_mean, output.slab_variance + noise.expected_variance
    )
    log_sigmoid = torch.nn.functional.logsigmoid
    return log_sigmoid(-output.log_odds) + student, log_sigmoid(output.log_odds) + normal


def _squared_noise(output: SpikeAndSlab, slab_probability: Tensor, likelihood: Likelihood) -> float:
    """`slab_probability` is that of the output being non-zero, once the target is known."""
    targets, noise_variance = likelihood.targets, likelihood.noise_precision.expected_variance
    noise_share = noise_variance / (noise_variance + output.slab_variance)
    on_slab = (noise_share * (targets - output.slab_mean)) ** 2 + noise_share * output.slab_variance
    return torch.lerp(targets**2, on_slab, slab_probability).sum().item()


def _through_threshold(layer: HiddenLayer, at_output: _Gradient) -> _Gradient:
    """From gradients in the output's mean `M` and variance `V` to those in the input's `m` and `v`.

    With `q` the probability of a non-zero output:

        dM/dm = q     dV/dm = 2 M (1 - q)     dV/dv = q - 2 M dM/dv
    """
    cross = 2 * layer.output.mean * at_output.by_variance
    through_mean = layer.mean_by_variance * (at_output.by_mean - cross)
    return _Gradient(
        by_mean=torch.lerp(cross, at_output.by_mean, layer.slab),
        by_variance=torch.addcmul(through_mean, layer.slab, at_output.by_variance),
    )


def _lateral_derivatives(lateral_mean: Tensor, uses: list[_LateralUse]) -> tuple[Tensor, Tensor]:
    """The slope and the curvature for `S`."""
    slope = torch.zeros_like(lateral_mean)
    curvature = torch.zeros_like(lateral_mean)
    if not uses:
        return slope, curvature
    # Each has the axes (pair, layer, coefficient).
    mean = torch.stack([use.input.mean for use in uses], dim=1)
    variance = torch.stack([use.input.variance for use in uses], dim=1)
    by_mean = torch.stack([use.gradient.by_mean for use in uses], dim=1)
    by_variance = torch.stack([use.gradient.by_variance for use in uses], dim=1)
    curvature -= 2 * by_variance.flatten(0, 1).T @ (variance + mean**2).flatten(0, 1)

    # Each pair's slope is a whole D x D matrix, so take only as many pairs as stay in the cache.
    pairs_at_once = max(1, _ELEMENTS_IN_CACHE // lateral_mean.numel())
    for first in range(0, len(mean), pairs_at_once):
        rows = slice(first, first + pairs_at_once)
        # by_mean' mean + 2 S * (by_variance' variance), in place
        slopes = (by_variance[rows].mT @ variance[rows]).mul_(lateral_mean)
        slopes.baddbmm_(by_mean[rows].mT, mean[rows], beta=2)
        slope += slopes.sum(0)
        curvature += slopes.square_().sum(0)
    return slope, curvature
