"""Checks of the tensors that users give to the layer."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from striate.errors import InputError
from striate.validation import mask_array


def require_floats(tensor: Any, name: str) -> None:
    """Refuse anything but a non-empty tensor of floats."""
    if not isinstance(tensor, Tensor):
        raise InputError(f"{name} must be a torch tensor, got {type(tensor).__name__}")
    if not tensor.is_floating_point():
        raise InputError(
            f"{name} must hold floats, got {tensor.dtype}; divide 8-bit images by 255 first"
        )
    if tensor.numel() == 0:
        raise InputError(f"{name} is empty: its shape is {tuple(tensor.shape)}")


def check_atoms(atoms: Tensor) -> None:
    """Refuse atoms that are not laid out as the weight of a transposed convolution."""
    require_floats(atoms, "atoms")
    if not 3 <= atoms.ndim <= 5:
        raise InputError(
            "atoms must be (K, channels, n), (K, channels, h, w) or (K, channels, d, h, w), "
            f"got shape {tuple(atoms.shape)}; for one channel, give atoms[:, None]"
        )


def check_batch(batch: Tensor, name: str, atoms: Tensor, channels: int) -> None:
    """Refuse a batch unless it has the atoms' number of axes, and so many channels."""
    require_floats(batch, name)
    if batch.ndim != atoms.ndim or batch.shape[1] != channels:
        sides = {3: "length", 4: "height, width", 5: "depth, height, width"}[atoms.ndim]
        raise InputError(
            f"for atoms of shape {tuple(atoms.shape)}, {name} must be "
            f"(batch, {channels}, {sides}), got shape {tuple(batch.shape)}"
        )


def as_known(mask: Any, signal: Tensor) -> np.ndarray:
    """The mask as booleans of the signal's shape."""
    known = mask_array(mask)
    if not _fits(known.shape, signal.shape):
        raise InputError(
            f"mask must have the signal's shape {tuple(signal.shape)}, in which any axis may be 1; "
            f"got shape {known.shape}"
        )
    return np.broadcast_to(known, signal.shape)


def as_penalties(penalty: Any, code_shape: tuple[int, ...]) -> Tensor:
    """The penalty with all the code's axes, of which any may be 1."""
    penalties = torch.as_tensor(penalty, dtype=torch.float64, device="cpu")
    if penalties.numel() == 1 or penalties.shape == code_shape[1:2]:
        penalties = penalties.reshape(1, -1, *[1] * (len(code_shape) - 2))
    if not _fits(penalties.shape, code_shape):
        raise InputError(
            f"penalty must be a number, one for each atom {code_shape[1:2]}, or one for each "
            f"coefficient {code_shape} where any axis may be 1; got shape {tuple(penalties.shape)}"
        )
    require_positive(penalties, "penalty")
    return penalties


def require_positive(tensor: Tensor, name: str) -> None:
    """Refuse a tensor unless all of it is positive and finite."""
    if not (tensor.isfinite() & (tensor > 0)).all():
        raise InputError(
            f"{name} must be positive and finite, but ranges from {tensor.detach().min():.3g} to "
            f"{tensor.detach().max():.3g}; to learn it, learn its logarithm"
        )


def _fits(shape: tuple[int, ...], full: tuple[int, ...]) -> bool:
    return len(shape) == len(full) and all(
        given in (1, size) for given, size in zip(shape, full, strict=True)
    )
