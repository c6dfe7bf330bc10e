"""Sparse coding and its synthesis, as differentiable functions of tensors."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from striate.coding.settings import Settings
from striate.errors import InputError
from striate.model.code_format import BOUNDARIES
from striate.nn.autograd import Optimum
from striate.nn.checks import as_known, as_penalties, check_atoms, check_batch
from striate.nn.forward import solve_batch
from striate.objective.stopping import Certificate
from striate.runtime.defaults import MAX_ITER
from striate.validation import one_of, positive_number

# Far tighter than `encode`'s, since a gradient is exact only once the support is. In float64 the
# code is also precise enough for finite differences.
_TOL, _FLOAT64_TOL = 1e-6, 1e-10
_TRANSPOSED_CONVOLUTIONS = {
    1: functional.conv_transpose1d,
    2: functional.conv_transpose2d,
    3: functional.conv_transpose3d,
}


class Solution(NamedTuple):
    """The optimal codes of a batch, with the proof of their accuracy.

    Attributes:
        code: `(batch, K, *shape)`, mostly zeros. It is differentiable.
        reconstruction: What the code makes, in the signal's shape. It is differentiable, and costs
            far less than `synthesise(code, atoms)`.
        gap: `(batch,)`: each objective exceeds its optimum by at most this fraction of itself.
        certificates: For each signal, the lower bound, the iterations and why the solver stopped.
    """

    code: Tensor
    reconstruction: Tensor
    gap: Tensor
    certificates: tuple[Certificate, ...]


def sparse_code(
    signal: Tensor,
    atoms: Tensor,
    penalty: Tensor | float,
    *,
    ridge: Tensor | float = 0.0,
    nonnegative: bool = False,
    boundary: str = "zero",
    mask: Tensor | None = None,
    start: Tensor | None = None,
    tol: float | None = None,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Code each signal of a batch, differentiably in `signal`, `atoms`, `penalty` and `ridge`.

    The forward pass is `encode`'s solver, on the CPU and on torch's number of threads. It minimises

        |mask (signal - synthesise(code, atoms))|^2 / 2 + sum(penalty |code|) + ridge |code|^2 / 2

    The backward pass differentiates the conditions of the optimum on the code's non-zeros, so its
    memory does not grow with the solver's iterations. There are no second derivatives.

    Args:
        signal: `(batch, channels, *shape)`, with one to three axes in `shape`. It is coded as it
            is, without preprocessing.
        atoms: `(K, channels, *size)`, of any norms. A coefficient puts the atom's element
            `size // 2` on its own position.
        penalty: Positive and absolute: a number, `(K,)`, or the code's shape in which any axis
            may be 1.
        ridge: Zero or more. It makes the code unique, and bounds its derivative where atoms are
            alike.
        nonnegative: Forbid negative coefficients.
        boundary: "zero" cuts atoms off at the edges, and "periodic" wraps them around.
        mask: True where the signal is known; of its shape, in which any axis may be 1.
        start: An earlier code of these signals, to start from. No gradient reaches it.
        tol: The bound on each `gap`, and the relative residual of the backward solve. By default
            1e-10 in float64, and otherwise 1e-6.
        max_iter: The budget of steps for each signal, in each pass.

    Returns:
        The codes and their reconstructions, on the signal's device and in the wider of its type
        and the atoms'.

    Warns:
        ConvergenceWarning: If a budget runs out.
        EmptyCodeWarning: If the penalty leaves no coefficient in the whole batch.
    """
    check_atoms(atoms)
    check_batch(signal, "the signal", atoms, channels=atoms.shape[1])
    code_shape = (len(signal), len(atoms), *signal.shape[2:])
    penalties = as_penalties(penalty, code_shape)
    ridge = torch.as_tensor(ridge, dtype=torch.float64, device="cpu").squeeze()
    if start is not None and start.shape != code_shape:
        raise InputError(f"start must have the code's shape {code_shape}, got {tuple(start.shape)}")
    dtype = torch.promote_types(signal.dtype, atoms.dtype)
    default_tol = _FLOAT64_TOL if dtype == torch.float64 else _TOL
    settings = Settings(
        ridge=positive_number(ridge.detach(), "ridge", or_zero=True),
        nonnegative=nonnegative,
        boundary=boundary,
        tol=default_tol if tol is None else tol,
        max_iter=max_iter,
    )
    known = None if mask is None else as_known(mask, signal)
    codes = solve_batch(signal, atoms, penalties, known, start, settings)

    size = math.prod(code_shape[1:])
    index = np.concatenate([number * size + code.index for number, code in enumerate(codes)])
    thresholds = penalties.flatten()[_broadcast_index(index, code_shape, penalties.shape)]
    # Autograd converts a gradient to its input's type, but not to its device.
    on_the_cpu = [each.to("cpu", torch.float64) for each in (signal, atoms, thresholds, ridge)]
    values, reconstruction = Optimum.apply(*on_the_cpu, codes, settings.max_iter)

    code = signal.new_zeros(math.prod(code_shape), dtype=dtype)
    code[torch.from_numpy(index)] = values.to(code)
    return Solution(
        code=code.view(code_shape),
        reconstruction=reconstruction.to(code),
        gap=code.new_tensor([each.gap for each in codes]),
        certificates=tuple(each.certificate for each in codes),
    )


def synthesise(code: Tensor, atoms: Tensor, *, boundary: str = "zero") -> Tensor:
    """Sum the atoms' convolutions with their maps, differentiably in both.

    It is made of torch's own operations, so it takes any maps and runs on any device.

    Args:
        code: `(batch, K, *shape)`.
        atoms: `(K, channels, *size)`. They need not be those that made the code.
        boundary: As in `sparse_code`.

    Returns:
        The signals, `(batch, channels, *shape)`.
    """
    check_atoms(atoms)
    check_batch(code, "the code", atoms, channels=len(atoms))
    one_of(boundary, "boundary", BOUNDARIES)
    dtype = torch.promote_types(code.dtype, atoms.dtype)
    signal = _TRANSPOSED_CONVOLUTIONS[atoms.ndim - 2](code.to(dtype), atoms.to(dtype))
    for axis in range(2, atoms.ndim):
        length, overhang = code.shape[axis], atoms.shape[axis] // 2
        inside = signal.narrow(axis, overhang, length)
        if boundary == "periodic":
            places = (torch.arange(signal.shape[axis], device=signal.device) - overhang) % length
            inside = torch.zeros_like(inside).index_add(axis, places, signal)
        signal = inside
    return signal


def _broadcast_index(index: np.ndarray, full: Sequence[int], shape: Sequence[int]) -> Tensor:
    """From flat indices into `full`, those into an array of a `shape` that broadcasts to it."""
    coordinates = np.unravel_index(index, full)
    return torch.from_numpy(np.ravel_multi_index(coordinates, shape, mode="clip"))
