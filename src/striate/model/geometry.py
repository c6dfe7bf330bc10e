"""How a signal's axes, its scene and its coefficients lie to each other."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.model.dictionary import Dictionary
from striate.operators.blur import Blur, BlurOperator
from striate.operators.convolution import Convolution, Synthesis
from striate.operators.kernels.layout import Triple
from striate.runtime.threads import Team


@dataclass(frozen=True)
class Geometry:
    """The scene is what a code describes: the signal itself, unless a blur made it.

    If the signal has channels that the atoms lack, each is a *layer* with coefficients of its own,
    and the maps keep that axis where the signal has it.
    """

    dictionary: Dictionary
    signal_shape: tuple[int, ...]
    channel_axis: int | None = None  # of the layers, counted from the end
    blur: Blur | None = None

    @cached_property
    def axes(self) -> Dictionary:
        """The atoms with the signal's axes, for `to_canonical` and its kin."""
        if self.channel_axis is None:
            return self.dictionary
        atoms = np.expand_dims(self.dictionary.atoms, self.channel_axis)
        return Dictionary(atoms, channel_axis=self.channel_axis)

    @property
    def layers(self) -> int:
        """How many there are; 1 if the atoms have all the signal's axes."""
        return self.signal_shape[self.channel_axis] if self.channel_axis else 1

    @property
    def scene_shape(self) -> tuple[int, ...]:
        """With the signal's axes."""
        if self.blur is None:
            return self.signal_shape
        steps = list(self.blur.step)
        if axis := self.axes.channel_axis:
            steps.insert(len(self.signal_shape) + axis, 1)
        return tuple(size * step for size, step in zip(self.signal_shape, steps, strict=True))

    @property
    def dense_shape(self) -> tuple[int, ...]:
        """That of the maps."""
        return len(self.dictionary), *self.dictionary.without_channels(self.scene_shape)

    def canonical_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """`(channels, depth, height, width)` for the signal's shape or the scene's."""
        return self.axes.to_canonical(np.broadcast_to(False, shape)).shape

    @property
    def map_shape(self) -> Triple:
        """`(depth, height, width)` of one atom's coefficients in one layer."""
        _, depth, height, width = self.canonical_shape(self.scene_shape)
        return depth, height, width

    def blur_operator(self, periodic: bool) -> BlurOperator | None:
        """`A`, on the canonical axes."""
        shape = self.canonical_shape(self.signal_shape)[1:]
        return BlurOperator(self.blur, shape, periodic) if self.blur else None

    def split_index(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The layer of each flat index into the maps, and its index into `(K, *map_shape)`."""
        outer, inner = np.divmod(index, self._layer_stride)
        outer, layer = np.divmod(outer, self.layers)
        return layer, outer * self._layer_stride + inner

    def join_index(self, layer: np.ndarray | int, index: np.ndarray) -> np.ndarray:
        """Undo `split_index`."""
        outer, inner = np.divmod(index, self._layer_stride)
        return (outer * self.layers + layer) * self._layer_stride + inner

    @property
    def _layer_stride(self) -> int:
        return math.prod(self.scene_shape[self.channel_axis :][1:]) if self.channel_axis else 1


class Forward:
    """`A D` and its adjoint on a code's non-zeros, with the user's atoms and the canonical axes."""

    def __init__(
        self,
        geometry: Geometry,
        index: np.ndarray,
        dtype: np.dtype,
        periodic: bool,
        team: Team | None = None,
    ) -> None:
        dictionary = geometry.dictionary
        atoms = dictionary.to_canonical(dictionary.atoms).astype(dtype, order="C")
        operator = Convolution(atoms, geometry.map_shape, periodic, team)
        self._blur, self._count = geometry.blur_operator(periodic), len(index)
        self._places: list[slice | np.ndarray] = [slice(None)]
        if geometry.layers > 1:
            layer_of, index = geometry.split_index(index)
            self._places = [np.flatnonzero(layer_of == layer) for layer in range(geometry.layers)]
        self._layers = [Synthesis(operator, index[places]) for places in self._places]

    def synthesise(self, values: np.ndarray) -> np.ndarray:
        """`D x`."""
        pairs = zip(self._layers, self._places, strict=True)
        layers = [synthesis(values[places]) for synthesis, places in pairs]
        return np.concatenate(layers) if len(layers) > 1 else layers[0]

    def observe(self, scene: np.ndarray) -> np.ndarray:
        """`A scene`, which may be the same array."""
        return self._blur(scene) if self._blur else scene

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """`A D x`."""
        return self.observe(self.synthesise(values))

    def adjoint(self, signal: np.ndarray) -> np.ndarray:
        """`D'A' signal` at each non-zero."""
        scene = self._blur.adjoint(signal) if self._blur else signal
        out = np.empty(self._count, signal.dtype)
        parts = np.split(scene, len(self._layers))
        for synthesis, places, part in zip(self._layers, self._places, parts, strict=True):
            out[places] = synthesis.adjoint(part)
        return out
