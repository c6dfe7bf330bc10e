"""What learned atoms must satisfy besides their norm: a support, a mean of zero, and rank 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.dictionary import Dictionary, factorise
from striate.validation import real_array

_SPATIAL_AXES = (2, 3, 4)


@dataclass(frozen=True)
class Constraints:
    """Each projection keeps what the earlier ones gave, since all channels share a support.

    Atoms are canonical: `(K, channels, depth, height, width)`.
    """

    support: np.ndarray | None = None  # (K, 1, depth, height, width): True where an atom may be
    zero_mean: bool = False  # of each channel
    rank1: bool = False  # a weight for each channel, times one waveform

    @classmethod
    def checked(
        cls, dictionary: Dictionary, support: ArrayLike | None, zero_mean: bool, rank1: bool
    ) -> "Constraints":
        """From the arguments of `learn_dictionary`, for atoms like these."""
        mask = None if support is None else _as_support(support, dictionary)
        smallest = np.prod(dictionary.atom_shape) if mask is None else mask.sum(_SPATIAL_AXES).min()
        if smallest < 1 + bool(zero_mean):
            raise InputError(
                "each atom needs a support of at least one sample, and two for a mean of zero"
            )
        return cls(mask, bool(zero_mean), bool(rank1) and dictionary.channels > 1)

    def of_atoms(self, which: np.ndarray | list[int]) -> "Constraints":
        """The constraints on these atoms alone, in this order."""
        support = None if self.support is None else self.support[which]
        return Constraints(support, self.zero_mean, self.rank1)

    def project(self, atoms: np.ndarray) -> np.ndarray:
        """The nearest atoms that are allowed, of any norm."""
        atoms = self._project_linearly(atoms)
        if not self.rank1:
            return atoms
        spatial, _ = factorise(atoms)
        return _along(spatial, atoms)

    def tangent(self, atoms: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The part of a `change` to allowed atoms of norm 1 that keeps them allowed."""
        change = self._project_linearly(change)
        if not self.rank1:
            return change
        spatial, temporal = factorise(atoms)
        of_waveform = _along(spatial, change)
        weights = np.einsum("kcdhw,kdhw->kc", change - of_waveform, temporal)
        return of_waveform + np.einsum("kc,kdhw->kcdhw", weights, temporal)

    def _project_linearly(self, atoms: np.ndarray) -> np.ndarray:
        inside = True if self.support is None else self.support
        if self.zero_mean:
            atoms = atoms - atoms.mean(_SPATIAL_AXES, keepdims=True, where=inside)
        return atoms if self.support is None else atoms * self.support


def _along(spatial: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """The part of each atom that has these weights, of norm 1, across its channels."""
    return np.einsum("kc,kdhw->kcdhw", spatial, np.einsum("kc,kcdhw->kdhw", spatial, atoms))


def _as_support(support: ArrayLike, dictionary: Dictionary) -> np.ndarray:
    """Masks as they are, or boxes of the given sizes around each atom's element `size // 2`."""
    array, count, shape = real_array(support, "support"), len(dictionary), dictionary.atom_shape
    canonical = (count, 1, *(1, 1, *shape)[-3:])
    if array.shape == (count, *shape) and np.isin(array, (0, 1)).all():
        return array.astype(bool).reshape(canonical)
    if array.shape not in ((count,), (count, len(shape))) or array.dtype.kind not in "iu":
        raise InputError(
            f"support must give each of the {count} atoms a whole size, or one for each axis, "
            f"or be a mask of shape {(count, *shape)}; got {array.dtype} of shape {array.shape}"
        )
    sizes = np.broadcast_to(array.reshape(count, -1), (count, len(shape)))
    if (sizes > shape).any():
        raise InputError(f"a support cannot be larger than the atoms, which are {shape}")
    mask = np.zeros((count, *shape), bool)
    for box, sides in zip(mask, sizes.tolist(), strict=True):
        firsts = [whole // 2 - side // 2 for whole, side in zip(shape, sides, strict=True)]
        box[*(slice(first, first + side) for first, side in zip(firsts, sides, strict=True))] = True
    return mask.reshape(canonical)
