"""What `HighPass` sets aside, in torch, so that gradients pass through it."""

import torch
from torch import Tensor

from striate.errors import InputError
from striate.model.preprocessing import MIN_COVERAGE


def low_pass(signal: Tensor, weight: float, known: Tensor | None) -> Tensor:
    """The low-pass of `(batch, channels, *shape)` signals, from their `known` samples alone."""
    axes = tuple(range(2, signal.ndim))
    known = torch.ones_like(signal, dtype=torch.bool) if known is None else known
    # Torch has no Fourier transforms of half precision on the CPU.
    samples = signal.where(known, 0).to(torch.promote_types(signal.dtype, torch.float32))
    if not samples.isfinite().all():
        raise InputError("the signal must be finite; mark missing samples with a mask")
    mean = samples.sum(axes, keepdim=True) / known.sum(axes, keepdim=True).clamp(min=1)
    smooth = _smooth((samples - mean) * known, weight)
    if not known.all():
        smooth = smooth / _smooth(known.to(samples), weight).clamp(min=MIN_COVERAGE)
    return (mean + smooth).to(signal.dtype)


def _smooth(samples: Tensor, weight: float) -> Tensor:
    """Tikhonov's filter. Joining each axis to its mirror image makes the edges reflect."""
    axes = tuple(range(2, samples.ndim))
    mirrored, roughness = samples, samples.new_zeros(())
    for axis in axes:
        mirrored = torch.cat([mirrored, mirrored.flip(axis)], axis)
        frequencies_of = torch.fft.rfftfreq if axis == axes[-1] else torch.fft.fftfreq
        frequencies = frequencies_of(
            mirrored.shape[axis], dtype=samples.dtype, device=samples.device
        )
        roughness = roughness[..., None] + 4 * weight * torch.sin(torch.pi * frequencies) ** 2
    spectrum = torch.fft.rfftn(mirrored, dim=axes) / (1 + roughness)
    smooth = torch.fft.irfftn(spectrum, dim=axes)
    return smooth[tuple(map(slice, samples.shape))]
