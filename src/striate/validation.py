"""Checks of what users pass in. Each raises `InputError`, calling the value by its `name`."""

import math
import numbers
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import DetachedTensorWarning, InputError, warn_the_caller

MAX_POSITIONS = 100_000_000
MAX_STACK_SAMPLES = 2_000_000_000


def without_torch(values: Any) -> Any:
    """A torch tensor on any device as an array, with a warning if that cuts off a gradient.

    Anything else comes back as it is.
    """
    torch = sys.modules.get("torch")  # there are no tensors unless it is loaded
    if torch is None or not isinstance(values, torch.Tensor):
        return values
    if values.requires_grad and torch.is_grad_enabled():
        warn_the_caller(
            "a tensor requires a gradient, but this call works on its values alone and passes no "
            "gradient back. Give tensor.detach(), or code with striate.nn, which is differentiable",
            DetachedTensorWarning,
        )
    tensor = values.detach()
    is_half = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_half else tensor).numpy(force=True)


def real_array(values: ArrayLike, name: str) -> np.ndarray:
    """`values` as a non-empty array of real numbers, not copied if it is one."""
    values = without_torch(values)
    if isinstance(values, str | os.PathLike):
        raise InputError(
            f"{name} must be an array of real numbers, got {str(values)!r}; if that is a file, "
            "open it with read_image or read_recording"
        )
    if type(values).__name__ == "ImageData":  # by name, since its module imports this one
        raise InputError(f"{name} must be an array of real numbers; pass the ImageData's pixels")
    if (mode := getattr(values, "mode", None)) in ("P", "PA", "CMYK"):  # a Pillow image
        raise InputError(
            f"{name} is an image of mode {mode}; pass image.convert('RGB'), or use read_image"
        )
    if np.ma.is_masked(values):
        raise InputError(
            f"{name} is a masked array; pass its data, and mask=~array.mask for the known samples"
        )
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be one rectangular array: {error}") from None
    if array.dtype.kind not in "buif":
        raise InputError(
            f"{name} must be an array of real numbers, got {type(values).__name__} of {array.dtype}"
        )
    if array.size == 0:
        raise InputError(f"{name} is empty: its shape is {array.shape}")
    return array


def image_array(values: ArrayLike, name: str) -> np.ndarray:
    """`values` as one grey or colour picture within the limit of size."""
    array = real_array(values, name)
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f"{name} must be grey, (h, w), or colour without alpha, (h, w, 3); "
            f"got shape {array.shape}"
        )
    require_size(array.shape[:2], name)
    return array


def mask_array(values: ArrayLike) -> np.ndarray:
    """`values` as booleans, if they are all 0 or 1."""
    array = real_array(values, "mask")
    if array.dtype != bool and not ((array == 0) | (array == 1)).all():
        raise InputError(
            "mask must be True (or 1) where the signal is known and False (or 0) elsewhere"
        )
    return array.astype(bool, copy=False)


def float_type(dtype: np.dtype) -> np.dtype:
    """The narrower of float32 and float64 that holds every value of `dtype`."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def divisor(dtype: np.dtype) -> float:
    """What `as_float` divides by: only `uint8` and `uint16` are shares of their range."""
    return float(np.iinfo(dtype).max) if dtype.kind == "u" and dtype.itemsize <= 2 else 1.0


def as_float(array: np.ndarray) -> np.ndarray:
    """`uint8` and `uint16` in [0, 1], and all other types as the plain numbers that they are."""
    if (full_range := divisor(array.dtype)) > 1:
        return np.divide(array, full_range, dtype=float_type(array.dtype))
    return array.astype(float_type(array.dtype), copy=False)


def require_finite(array: np.ndarray, name: str, advice: str = "") -> None:
    """Refuse NaN and infinity, saying where the first is. `advice` ends the message."""
    finite = np.isfinite(array)
    if not finite.all():
        first = tuple(int(i) for i in np.unravel_index(finite.argmin(), array.shape))
        count = finite.size - np.count_nonzero(finite)
        raise InputError(
            f"{name} must be finite, but has {count:,} NaN or infinite values, "
            f"first at {first}{advice}"
        )


def positive_number(value: Any, name: str, or_zero: bool = False) -> float:
    """`value` as a finite float above zero, or if `or_zero` at it."""
    number = without_torch(value).item() if getattr(value, "ndim", None) == 0 else value
    is_positive = isinstance(number, numbers.Real) and 0 < float(number) < math.inf
    if is_positive or (or_zero and isinstance(number, numbers.Real) and number == 0):
        return float(number)
    wanted = "0 or a positive" if or_zero else "a positive"
    raise InputError(f"{name} must be {wanted}, finite number, got {value!r}")


def whole_number(value: Any, name: str, minimum: int = 1) -> int:
    """`value` as an int of at least `minimum`."""
    if not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, got {value!r}")
    return int(value)


def one_of(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """`value`, if it is among the `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
    return value


def require_size(shape: tuple[int, ...], name: str) -> None:
    """Refuse a signal above the limit of size. `shape` leaves out the channels."""
    if math.prod(shape) > MAX_POSITIONS:
        size = " x ".join(map(str, shape))
        raise InputError(
            f"{name} is {size}, above the limit of 100 million pixels or samples; cut it into parts"
        )


def require_stack_size(plane: tuple[int, ...], samples: int, name: str) -> None:
    """Refuse a stack whose `plane` is above the limit, or that has too many `samples` in all."""
    require_size(plane, name)
    if samples > MAX_STACK_SAMPLES:
        raise InputError(
            f"{name} has {samples:,} samples, above the limit of 2 billion; cut it into parts"
        )
