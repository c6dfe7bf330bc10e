"""Stored codes as a torch `Dataset`."""

import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils.data import Dataset

from striate.errors import InputError
from striate.model.code import Code, geometry_of
from striate.storage.atomic import PathLike
from striate.validation import one_of


class _Item(NamedTuple):
    shape: tuple[int, ...]
    values: torch.Tensor  # all of them, or those at `places`
    places: torch.Tensor | None = None  # flat indices


class CodeDataset(Dataset[Any]):
    """float32 tensors, channels first, of what each code's coefficients carry.

    The low-pass and contrast maps never enter, so nothing leaks around the pruning.

    Args:
        codes: Files that hold codes, or a folder of them, which is taken in sorted order.
        labels: One for each code. With these, an item is a pair `(tensor, label)`.
        kind: "reconstruction" of the preprocessed signal, or "coefficients", `(K, *shape)`.
        cutoff: Coefficients of smaller magnitude are dropped.
        cache: Keep each item in memory once read; coefficients stay sparse there.

    Attributes:
        paths: The file of each item.
    """

    def __init__(
        self,
        codes: Iterable[PathLike] | PathLike,
        labels: ArrayLike | None = None,
        *,
        kind: str = "reconstruction",
        cutoff: float = 0.0,
        cache: bool = True,
    ) -> None:
        if isinstance(codes, str | os.PathLike):
            self.paths = sorted(Path(codes).rglob("*.npz"))
        else:
            self.paths = [Path(path) for path in codes]
        if not self.paths:
            raise InputError(f"there are no codes in {codes}")
        self.labels = None if labels is None else torch.tensor(np.asarray(labels))
        if self.labels is not None and self.labels.shape[:1] != (len(self.paths),):
            raise InputError(
                f"there are {len(self.paths)} codes, "
                f"but the labels have shape {tuple(self.labels.shape)}"
            )
        self._kind = one_of(kind, "kind", ("reconstruction", "coefficients"))
        self._cutoff = cutoff
        self._cache: dict[int, _Item] | None = {} if cache else None

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, item: int) -> Any:
        tensor = self.batch([item])[0]
        return tensor if self.labels is None else (tensor, self.labels[item])

    def batch(self, items: Sequence[int], device: str = "cpu") -> torch.Tensor:
        """Build a batch at once, which for coefficient maps is faster than a `DataLoader`.

        Args:
            items: The indices of codes of one shape.
            device: The torch device on which to build it.

        Returns:
            The inputs without their labels, `(len(items), channels, *shape)`.
        """
        members = [self._cached(item) for item in items]
        shapes = sorted({member.shape for member in members})
        if len(shapes) > 1:
            raise InputError(f"codes of different shapes cannot share a batch: {shapes}")
        if self._kind == "reconstruction":
            return torch.stack([member.values for member in members]).to(device)
        maps = torch.zeros(len(members), *shapes[0], dtype=torch.float32, device=device)
        for flat, member in zip(maps.flatten(1), members, strict=True):
            flat[torch.as_tensor(member.places, device=device)] = member.values.to(device)
        return maps

    def _cached(self, item: int) -> _Item:
        if self._cache is None:
            return self._read(item)
        if item not in self._cache:
            self._cache[item] = self._read(item)
        return self._cache[item]

    def _read(self, item: int) -> _Item:
        code = Code.load(self.paths[item]).without_maps()
        if self._cutoff:
            code = code.prune(self._cutoff)
        if self._kind == "coefficients":
            index_type = np.int32 if math.prod(code.dense_shape) < 2**31 else np.int64
            index = torch.from_numpy(code.index.astype(index_type))
            return _Item(code.dense_shape, torch.from_numpy(code.values.astype(np.float32)), index)
        geometry = geometry_of(code)
        detail = geometry.axes.to_canonical(code.reconstruct(preprocessed=True))
        sides = geometry.axes.without_channels(code.scene_shape)
        channels_first = detail.reshape(-1, *sides).astype(np.float32)
        return _Item(channels_first.shape, torch.from_numpy(channels_first))
