"""The coefficients of a whole data set: many images to a file, and the inputs made of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from striate.model.code import Code
from striate.model.dictionary import Dictionary
from striate.operators.convolution import Convolution, Synthesis
from striate.storage.archive import open_archive, save_archive
from striate.storage.atomic import PathLike

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Coefficients:
    """Each image's `Code.index` and `Code.values`. A `Code`'s file would repeat the dictionary."""

    shape: tuple[int, ...]  # of one image's maps: (K, height, width)
    indices: list[np.ndarray]
    values: list[np.ndarray]

    @staticmethod
    def of(codes: Iterable[Code]) -> "Coefficients":
        listed = list(codes)
        indices = [code.index.astype(np.int32) for code in listed]
        return Coefficients(listed[0].dense_shape, indices, [code.values for code in listed])

    def save(self, path: PathLike) -> None:
        arrays = {
            "counts": np.array([len(index) for index in self.indices]),
            "indices": np.concatenate(self.indices),
            "values": np.concatenate(self.values),
        }
        save_archive(path, "coefficients", FORMAT_VERSION, {"shape": self.shape}, arrays)

    @staticmethod
    def load(paths: Iterable[PathLike]) -> "Coefficients":
        """The images of several files, in order."""
        indices, values = [], []
        for path in paths:
            with open_archive(path, "coefficients", FORMAT_VERSION) as (fields, arrays):
                shape, ends = tuple(fields["shape"]), np.cumsum(arrays["counts"])[:-1]
                if not ((arrays["indices"] >= 0) & (arrays["indices"] < math.prod(shape))).all():
                    raise ValueError("a coefficient lies outside its maps")
                indices += np.split(arrays["indices"], ends)
                values += np.split(arrays["values"], ends)
        return Coefficients(shape, indices, values)

    def pruned(self, cutoff: float) -> "Coefficients":
        if not cutoff:
            return self
        masks = [np.abs(values) >= cutoff for values in self.values]
        return Coefficients(
            self.shape,
            [index[keep] for index, keep in zip(self.indices, masks, strict=True)],
            [values[keep] for values, keep in zip(self.values, masks, strict=True)],
        )

    def reconstructions(self, dictionary: Dictionary) -> torch.Tensor:
        """What the coefficients carry under a periodic boundary, `(images, 1, height, width)`."""
        _, height, width = self.shape
        atoms = np.ascontiguousarray(dictionary.to_canonical(dictionary.atoms))
        operator = Convolution(atoms, (1, height, width), periodic=True)
        images = np.empty((len(self.indices), 1, height, width), np.float32)
        for image, index, values in zip(images, self.indices, self.values, strict=True):
            image[:] = Synthesis(operator, index.astype(np.int64))(values)[:, 0]
        return torch.from_numpy(images)

    def maps(self, items: Sequence[int], device: str) -> torch.Tensor:
        """Dense maps, `(len(items), K, height, width)`, stored with their channels last."""
        atoms, height, width = self.shape
        counts = [len(self.indices[item]) for item in items]
        index = np.concatenate([self.indices[item] for item in items])
        atom, position = np.divmod(index, height * width)
        image = np.repeat(np.arange(len(items)), counts)
        places = torch.from_numpy((image * height * width + position) * atoms + atom)
        values = torch.from_numpy(np.concatenate([self.values[item] for item in items]))
        maps = torch.zeros(len(items), height, width, atoms, dtype=values.dtype, device=device)
        maps.view(-1)[places.to(device)] = values.to(device)
        return maps.permute(0, 3, 1, 2)
