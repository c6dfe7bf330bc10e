"""Find out what noise a channel has, once for all of its planes."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from striate.errors import InputError
from striate.restoration import outliers
from striate.restoration.allowances import PROCESSED_LEVEL, is_processed
from striate.restoration.channel import Channel
from striate.restoration.estimator import KINDS, Estimate, shipped_estimator
from striate.restoration.noise import Noise
from striate.restoration.patches import Patches, PatchStatistics, describe_patches, sample_patches
from striate.restoration.profile import KNOTS, PATCH, NoiseProfile
from striate.restoration.white_noise import estimate_sigma
from striate.validation import divisor

_MOST_PATCHES, _LEAST_PATCHES = 4096, 16
_MOST_PLANES = 32
_LEAST_PIXELS = 32 * 32
_ENOUGH_TO_SHOW_NOISE = 64  # samples, whose range is then almost surely more than their sigma
_MOST_FOR_NONE = 0.005  # of the span; stronger noise is always given a kind
_BLOCK = 8
_FLAT = 1.15  # real exposures have blocks under 1 times their noise, and texture none under 1.35
_UNEQUAL_SPANS = 8.0  # a photograph's colours differ by less


@dataclass(frozen=True, eq=False)
class Assessment:
    """A channel, with its outliers among its holes, and its noise.

    Attributes:
        channel: The planes.
        profile: In their scaled units, as a batch of one.
        kind: One of `estimator.KINDS`.
        sigma: The root mean square of the noise, in the result's units.
    """

    channel: Channel
    profile: NoiseProfile
    kind: str
    sigma: float

    def report(self, outlier_share: float) -> Noise:
        """The description for users."""
        channel = self.channel
        return Noise(
            kind=self.kind,
            sigma=self.sigma,
            brightness=channel.low + (channel.high - channel.low) * np.array(KNOTS),
            levels=self.profile.variances[0].double().sqrt().numpy() * channel.unit,
            spectrum=self.profile.spectrum[0].double().exp().numpy(),
            outliers=outlier_share,
        )


def assume_white(channel: Channel, sigma: float) -> Assessment:
    """White noise of a level that is given in the result's units."""
    channel = channel.in_units_of(sigma)
    channel.require_resolvable()
    numbers = [[sigma / channel.unit], [0.0], [(channel.high - channel.low) / channel.unit]]
    level, floor, ceiling = torch.tensor(numbers, dtype=torch.float32, device="cpu")
    profile = NoiseProfile.white(level, channel.colours, floor, ceiling)
    return Assessment(channel, profile, "white" if sigma else "none", sigma)


def require_same_units(sigma: float, channels: list[Channel]) -> None:
    """Refuse a `sigma` that exceeds the whole span of the image's values."""
    span, stored = max(channel.high - channel.low for channel in channels), channels[0].stored
    if sigma > span > 0 and stored.size >= _ENOUGH_TO_SHOW_NOISE:
        shares = ""
        if (levels := divisor(stored.dtype)) > 1:
            shares = f"; in Python, {stored.dtype} counts in shares of {levels:g}"
        raise InputError(
            f"sigma is {sigma / span:.3g} times the span of the image's values, "
            f"so its units differ{shares}"
        )


def without_gross_outliers(channel: Channel) -> Channel:
    """They go first, since they would decide the scale."""
    return channel.without(lambda plane, _: outliers.far_out_of_range(plane), scaled=False)


def assess_as_white(channel: Channel) -> Assessment:
    """White noise, of the level that the patches' eigenvalues show. It needs few pixels."""
    channel.require_resolvable()
    if channel.known is not None and channel.known.mean() < 0.99:
        raise InputError("too few pixels are known to estimate the noise; give sigma")
    planes = [channel.observe(index).image[0].numpy() for index in channel.indices()]
    return assume_white(channel, estimate_sigma(np.concatenate(planes, axis=1)) * channel.unit)


def assess(channel: Channel, may_split: bool) -> list[Assessment]:
    """Any noise. With `may_split`, three colours that are no photograph's give three channels."""
    channel.require_resolvable()
    found = _estimate(channel)
    if found is not None and found.estimate.impulses.item() > 0:
        channel = channel.without(lambda plane, _: outliers.impulses(plane))
        found = _estimate(channel)
    if found is None:
        return [assess_as_white(channel)]
    if may_split and channel.colours == 3:
        colours = [channel.colour(number) for number in range(3)]
        spans = [colour.high - colour.low for colour in colours]
        if found.estimate.photograph.item() < 0 or max(spans) > _UNEQUAL_SPANS * min(spans):
            return [assess(colour, False)[0] for colour in colours]

    assessment = found.assessment(channel)
    if assessment.kind == "none":  # a speck in a clean image may well be meant
        return [assessment]
    levels = assessment.profile.variances[0].numpy()

    def find(plane: np.ndarray, colour: int) -> np.ndarray:
        return outliers.isolated(plane, lambda at: np.sqrt(np.interp(at, KNOTS, levels[colour])))

    cleaned = channel.without(find)
    if cleaned is channel or (found := _estimate(cleaned)) is None:
        return [assessment]
    return [found.assessment(cleaned)]


def assess_reduced(channel: Channel, may_split: bool) -> list[Assessment]:
    """`assess`, for an image that was made smaller, where fine texture can pass for noise.

    Noise that is in doubt is kept, as part of the scene.
    """
    if not _is_large_enough(channel):
        return [assume_white(channel, 0.0)]
    found = assess(channel, may_split)
    if all(part.kind in ("none", "white") or _shows_alone(part) for part in found):
        return found
    return [assume_white(channel, 0.0)]


def _shows_alone(assessment: Assessment) -> bool:
    """Whether some blocks of the first plane vary no more than their noise would make them."""
    channel = assessment.channel
    plane = channel.observe(next(channel.indices())).image[0]
    blocks = plane.unfold(1, _BLOCK, _BLOCK).unfold(2, _BLOCK, _BLOCK)
    variances, means = torch.var_mean(blocks, (3, 4), correction=0)
    ratios = variances.mean(0) / assessment.profile.variance_at(means[None])[0].mean(0)
    unclipped = ratios[((means - 0.5).abs() < 0.47).any(0)].numpy()
    return unclipped.size == 0 or bool(np.quantile(unclipped, 0.05) < _FLAT**2)


def _is_large_enough(channel: Channel) -> bool:
    """For the estimator."""
    has_enough = channel.stored.size >= _LEAST_PIXELS * channel.colours
    return has_enough and min(channel.stored.shape[-2:]) >= PATCH


@dataclass(frozen=True)
class _Found:
    """The estimator's answer, and `(colours, knots)`, how much of the image is near each knot."""

    estimate: Estimate
    knot_shares: Tensor

    def assessment(self, channel: Channel) -> Assessment:
        variances = self.estimate.log_variances.exp()
        sigma = math.sqrt(float((variances[0] * self.knot_shares).sum(1).mean())) * channel.unit
        odds = dict(zip(KINDS, self.estimate.kind[0].tolist(), strict=True))
        if sigma > _MOST_FOR_NONE * channel.unit:
            del odds["none"]
        kind = max(odds, key=lambda name: odds[name])
        if kind == "white":
            return assume_white(channel, sigma)
        floor = variances.new_zeros(1)
        profile = NoiseProfile(variances, self.estimate.spectrum, floor, floor + 1)
        if is_processed(kind, profile):
            profile = profile._replace(variances=variances * PROCESSED_LEVEL**2)
            sigma *= PROCESSED_LEVEL
        return Assessment(channel, profile, kind, sigma)


@torch.no_grad()
def _estimate(channel: Channel) -> _Found | None:
    """None if the channel is too small or too blank to show the estimator enough."""
    if not _is_large_enough(channel):
        return None
    indices = list(channel.indices())
    indices = indices[:: math.ceil(len(indices) / _MOST_PLANES)]
    samples = []
    for index in indices:
        seen = channel.observe(index)
        samples.append(sample_patches(seen.image[0], seen.known[0], _MOST_PATCHES // len(indices)))
    patches = Patches(*(torch.cat(parts) for parts in zip(*samples, strict=True)))
    if len(patches.values) < _LEAST_PATCHES:
        return None
    statistics = describe_patches(patches)
    batch = PatchStatistics(*(part[None] for part in statistics))
    return _Found(shipped_estimator(channel.colours)(batch), statistics.knot_shares.mean(0))
