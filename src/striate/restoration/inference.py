"""Run a network over the planes of a channel whose noise is known."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from striate.restoration.allowances import GRAIN, widen
from striate.restoration.assessment import Assessment
from striate.restoration.channel import Index
from striate.restoration.deconvolver import Deconvolver
from striate.restoration.layers import STRIDE
from striate.restoration.network import ConvLista, Prediction
from striate.restoration.observation import Observation
from striate.restoration.optics import Optics
from striate.restoration.tiles import MARGIN, TILE, Tiling
from striate.restoration.white_noise import unclip
from striate.validation import divisor

_MARGIN_PER_REACH = 3  # undoing a blur reaches further than the blur does


@dataclass(frozen=True, eq=False)
class Inference(ABC):
    """One channel, and the network for it."""

    assessment: Assessment

    @property
    @abstractmethod
    def coder(self) -> ConvLista:
        """The network, or the part of it that has the coefficients."""

    @property
    @abstractmethod
    def tiling(self) -> Tiling:
        """Of each plane."""

    @property
    def enlargement(self) -> int:
        """The result has this many times the channel's rows and columns."""
        return 1

    @property
    def tiles(self) -> int:
        """How often `restore` calls `on_tile`."""
        return int(np.prod(self.assessment.channel.stored.shape[:-3])) * len(self.tiling)

    def restore(self, mean: np.ndarray, std: np.ndarray, on_tile: Callable[[], None]) -> None:
        """Write to two arrays with the channel's axes, in the result's units."""
        channel, kind, sigma = self.assessment.channel, self.assessment.kind, self.assessment.sigma
        for index in channel.indices():
            plane, spread = mean[index], std[index]
            seen = self._observe(index)
            self.tiling.run(self._pixels, seen, (plane, spread), self.enlargement, on_tile)
            del seen
            if kind == "photon":
                self._keep_the_light(plane, index)
            widen(spread, plane, kind, self.assessment.profile, sigma / channel.unit)
            np.sqrt(spread, out=spread)
            spread *= channel.unit
            plane *= channel.unit
            plane += channel.low
            self._settle(plane, spread, index)

    def coefficients(self) -> np.ndarray:
        """`(3, *planes, K, h / 2, w / 2)`: the log odds, the slabs' means and their variances."""
        channel = self.assessment.channel
        grid = [-(-side * self.enlargement // STRIDE) for side in channel.stored.shape[-2:]]
        shape = (3, *channel.stored.shape[:-3], len(self.coder.log_odds), *grid)
        parts = np.empty(shape, np.float32 if 1e-9 < channel.unit < 1e9 else np.float64)
        for index in channel.indices():
            outputs = [part[index] for part in parts]
            self.tiling.run(self._belief, self._observe(index), outputs, self.enlargement / STRIDE)
        parts[1] *= channel.unit
        parts[2] *= channel.unit**2
        return parts

    @abstractmethod
    def _predict(self, tile: Observation) -> Prediction:
        """For a tile that is on the network's device."""

    @abstractmethod
    def _settle(self, mean: np.ndarray, std: np.ndarray, index: Index) -> None:
        """Impose, in place, what is known for sure of one plane."""

    def _keep_the_light(self, scaled: np.ndarray, index: Index) -> None:  # noqa: B027
        """Correct the total of a plane of photon counts, if the network needs that."""

    def _observe(self, index: Index) -> Observation:
        seen = self.assessment.channel.observe(index)
        # A hot pixel gives a whole image of doubts, which need no precision.
        return seen._replace(doubt=seen.doubt.half()) if seen.doubt.is_contiguous() else seen

    def _pixels(self, tile: Observation) -> tuple[Tensor, Tensor]:
        mean, variance, _ = self._predict(tile.to(self.coder.root_step))
        return mean, variance

    def _belief(self, tile: Observation) -> tuple[Tensor, Tensor, Tensor]:
        belief = self._predict(tile.to(self.coder.root_step)).coefficients
        return belief.log_odds, belief.slab_mean, belief.slab_variance


@dataclass(frozen=True, eq=False)
class Denoising(Inference):
    """Removes the noise, and fills the holes."""

    network: ConvLista

    @property
    def coder(self) -> ConvLista:
        return self.network

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.assessment.channel.stored.shape[-2:], self.network.alignment)

    def _predict(self, tile: Observation) -> Prediction:
        return self.network.infer(tile, self.assessment.profile.to(tile.image))

    def _settle(self, mean: np.ndarray, std: np.ndarray, index: Index) -> None:
        channel = self.assessment.channel
        known = True if channel.known is None else channel.known[index]
        # A hole may hide the brightest part, but a white-only network has never met such a one.
        bounded = True if self.network.white_only else known
        np.clip(mean, channel.low, channel.high, out=mean, where=bounded)
        if self.assessment.sigma == 0:
            np.copyto(mean, channel.values(index), where=known)
            np.copyto(std, 0, where=known)

    def _keep_the_light(self, scaled: np.ndarray, index: Index) -> None:
        """Counts are unbiased, and their total is known better than the network can know it."""
        channel = self.assessment.channel
        known = True if channel.known is None else channel.known[index]
        np.clip(scaled, 0, None, out=scaled)
        counted, restored = (
            plane.sum((1, 2), np.float64, keepdims=True, where=known)
            for plane in (channel.scaled(index), scaled)
        )
        scaled *= np.divide(counted, restored, out=np.ones_like(counted), where=restored > 0)

    def _observe(self, index: Index) -> Observation:
        if not self.network.white_only:
            return super()._observe(index)
        channel = self.assessment.channel
        level = self.assessment.sigma / channel.unit
        ceiling = float(self.assessment.profile.ceiling)
        return channel.observe(index, unclip(channel.scaled(index), level, 0, ceiling))


@dataclass(frozen=True, eq=False)
class Deconvolution(Inference):
    """Also undoes the `optics`."""

    network: Deconvolver
    optics: Optics

    @property
    def coder(self) -> ConvLista:
        return self.network.coder

    @property
    def enlargement(self) -> int:
        return self.optics.step

    @cached_property
    def tiling(self) -> Tiling:
        shape, step = self.assessment.channel.stored.shape[-2:], self.optics.step
        # A resize is undone from nearby pixels alone.
        down, across = (
            MARGIN // step + (_MARGIN_PER_REACH * reach if step == 1 else 0)
            for reach in self.optics.reach
        )
        side = max(TILE // step, 4 * down, 4 * across)
        tiling = Tiling(shape, self.network.alignment, side, (down, across))
        return replace(tiling, periodic=self.optics.periodic and len(tiling) > 1)

    def _predict(self, tile: Observation) -> Prediction:
        # Only a whole picture wraps around. A tile of one is a view of a larger scene.
        optics = replace(self.optics, periodic=self.optics.periodic and len(self.tiling) == 1)
        return self.network.infer(tile, self.assessment.profile.to(tile.image), optics)

    def _settle(self, mean: np.ndarray, std: np.ndarray, index: Index) -> None:
        channel = self.assessment.channel
        if self.optics.step > 1:
            np.hypot(std, GRAIN * channel.unit, out=std)
        if channel.high == channel.low:  # nothing sets the size of the network's errors
            mean[...], std[...] = channel.low, self.assessment.sigma
        if divisor(channel.stored.dtype) > 1:
            # Blur dims a point of light, so the scene may pass a limit that the image stays under.
            is_bounded = self.optics.step > 1 or channel.high == 1
            np.clip(mean, 0, 1 if is_bounded else None, out=mean)
