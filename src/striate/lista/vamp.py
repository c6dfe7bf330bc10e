"""Vector approximate message passing (Rangan, Schniter and Fletcher, 2019), unrolled, in torch.

Two estimates alternate, each told only what the other adds. The linear one conditions
`N(centre, spread C)` on the observations, where `C` is the prior covariance. The other applies each
coordinate's spike-and-slab prior. Using `C` where plain VAMP has the identity makes it indifferent
to the scale of a column, and lets neighbours inform each other.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from striate.lista.leverage import Leverages
from striate.lista.prior import LinearModel
from striate.model.distributions.posterior_layer import posterior_layer
from striate.model.distributions.spike_and_slab import SpikeAndSlab

_MARGIN = 1e-6  # from values at which a formula would divide by zero


class _Gains(NamedTuple):
    """A layer's learned factors, which are all 1 in plain VAMP."""

    noise: Tensor
    reading_variance: Tensor
    log_odds: Tensor
    slab_variance: Tensor
    slab_mean: Tensor
    onsager: Tensor
    spread: Tensor


class _Blends(NamedTuple):
    """A layer's learned damping: how far, from 0 to 1, each quantity moves to its new value."""

    spread: Tensor
    reading: Tensor
    centre: Tensor


class _Reading(NamedTuple):
    """The linear estimate's message: each coefficient plus Gaussian noise; `(n, D)`."""

    value: Tensor
    variance: Tensor


# A row of corrections holds a shift of the log odds, the log gains, and the logits of the blends.
_ROW_SECTIONS = [1, len(_Gains._fields), len(_Blends._fields)]
_FIRST_BLEND_LOGITS = [-1.0, 1.5, 1.5]


def initial_corrections(depth: int) -> Tensor:
    """Damped VAMP, as a row of corrections for each layer."""
    row = [0.0] * (1 + len(_Gains._fields)) + _FIRST_BLEND_LOGITS
    return torch.tensor(row, dtype=torch.float32).repeat(depth, 1)


def unrolled_vamp(
    model: LinearModel, leverages: Leverages, corrections: Tensor, observations: Tensor
) -> SpikeAndSlab:
    """The last layer's posterior, `(n, D)`. A layer costs two products with a `(K, D)` matrix."""
    prior_variance = model.prior.variance
    rotated = observations @ model.rotation
    centre = model.prior.mean.expand(len(rotated), -1)
    spread = torch.ones_like(rotated[:, :1])
    last_reading = None

    shifts, log_gains, blend_logits = corrections.split(_ROW_SECTIONS, dim=1)
    layers = zip(shifts, log_gains.exp(), blend_logits.sigmoid(), strict=True)
    for shift, layer_gains, layer_blends in layers:
        gain, blend = _Gains(*layer_gains), _Blends(*layer_blends)

        # The residual measures the spread that the last layer only predicted.
        residual = rotated - centre @ model.rotated_design.T
        expected_power = spread * model.spectrum + model.noise_variance
        surprise = (residual**2 / expected_power).mean(dim=1, keepdim=True)
        spread = spread * (surprise + _MARGIN) ** blend.spread

        # The linear estimate, less what it was told.
        noise_ratio = gain.noise * model.noise_variance / spread
        precision = 1 / (model.spectrum + noise_ratio)
        leverage = leverages.at(noise_ratio).clip(_MARGIN, 1 - _MARGIN)
        signal_to_noise = leverage / (1 - leverage)
        reading = _Reading(
            value=centre + (residual * precision) @ model.cross_covariance / leverage,
            variance=spread * prior_variance / signal_to_noise,
        )
        if last_reading is not None:
            reading = _Reading(
                value=last_reading.value.lerp(reading.value, blend.reading),
                variance=last_reading.variance.lerp(reading.variance, blend.reading),
            )
        last_reading = reading

        # The spike-and-slab estimate, less what it was told.
        belief = posterior_layer(
            reading.value,
            noise_variance=gain.reading_variance * reading.variance,
            log_odds=gain.log_odds * model.log_odds + shift,
            slab_variance=gain.slab_variance * model.slab_variance,
            slab_mean=gain.slab_mean * model.slab_mean,
        )
        mean = belief.mean
        divergence = (belief.variance / reading.variance).sum(dim=1, keepdim=True)
        ratio = _spread_ratio(leverage, divergence)
        onsager_term = gain.onsager * ratio * signal_to_noise * (mean - reading.value)
        centre = centre.lerp(mean + onsager_term, blend.centre)
        deviation_ratio = 1 + blend.centre * ((gain.spread * ratio).sqrt() - 1)
        spread = (spread * deviation_ratio**2).clip(min=1e-12)
    return belief


def recalibrated(belief: SpikeAndSlab, calibration: Tensor) -> SpikeAndSlab:
    """Temper the log odds and widen the slab; four zeros change nothing.

    Where columns are nearly collinear, a reading's error is not Gaussian, and the last layer is
    too sure.
    """
    log_tempering, compression, shift, log_widening = calibration
    compressed = belief.log_odds.lerp(belief.log_odds.arcsinh(), compression.tanh())
    return SpikeAndSlab.from_log_odds(
        log_odds=log_tempering.exp() * compressed + shift,
        slab_mean=belief.slab_mean,
        slab_variance=log_widening.exp() * belief.slab_variance,
    )


def _spread_ratio(leverage: Tensor, divergence: Tensor) -> Tensor:
    """By what factor the spread must change for the summed leverages to equal `divergence`.

    The closed form is exact when the leverages are equal, and at the fixed point. It is bounded
    because a posterior wider than its reading would call for an infinite or negative spread.
    """
    total = leverage.sum(dim=1, keepdim=True)
    typical = (leverage**2).sum(dim=1, keepdim=True) / total
    room = (total - divergence * typical).clip(min=0.05 * total)
    return (divergence * (1 - typical) / room).clip(min=1e-4)
