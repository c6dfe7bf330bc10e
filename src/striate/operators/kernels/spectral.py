"""ADMM's steps on a few dense maps of one channel, in one kernel; see `solvers.admm.compiled`.

Spectra are `(bands, columns * element)`, as `fft` lays them out.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels import fft
from striate.operators.kernels.compiler import kernel, subroutine
from striate.operators.kernels.crew import Crew, block_size, claim, claimed
from striate.operators.kernels.entries import project
from striate.operators.kernels.fft import Plane
from striate.operators.kernels.vectors import lanes, load, multiply, store, subtract, zero


class Maps(NamedTuple):
    """`(K, positions)` arrays, and the atoms that they belong to."""

    spectra: np.ndarray  # (K, ...): half the atoms', which undoes the transform's doubling
    floors: np.ndarray  # (K,): the lowest correlations allowed, in thresholds
    thresholds: np.ndarray
    z: np.ndarray
    work: np.ndarray


class Equation(NamedTuple):
    """`r = (D D' + rho)^-1 (s - D v)`, on spectra."""

    signal: np.ndarray
    gain: np.ndarray  # the inverse, for the real and the imaginary parts, over the grid's size
    r: np.ndarray


@kernel
def transform(crew: Crew, plane: Plane, planes: np.ndarray, out: np.ndarray) -> None:
    """Set each row of `out` to twice the spectrum of that row of `planes`."""
    buffers = fft.new_buffers(plane)
    for row in range(len(planes)):
        fft.columns_forward(crew, plane, planes[row], buffers)
        while claim(crew, out.shape[1]):
            for band in range(*claimed(crew)):
                elements = fft.band_forward(plane, band, buffers)
                for n in range(out.shape[2]):
                    out[row, band, n] = elements[n]


@kernel
def correlate(
    crew: Crew, plane: Plane, spectrum: np.ndarray, atoms: np.ndarray, out: np.ndarray
) -> None:
    """Set each row of `out` to the grid's size times a signal's correlations with that atom."""
    buffers = fft.new_buffers(plane)
    for atom in range(len(out)):
        _invert(crew, plane, spectrum, spectrum[:0], atoms[atom], out[atom], buffers)


@kernel
def take_steps(
    crew: Crew,
    plane: Plane,
    maps: Maps,
    equation: Equation,
    steps: int,
    rho: float,
    relaxation: float,
    signals: np.ndarray,
) -> None:
    """Update `z`, and leave the code in `work`. `signals` gets the last `r`, and `s - D code`."""
    buffers, r = fft.new_buffers(plane), equation.r
    for atom in range(len(maps.z)):
        _update(crew, maps, atom, rho, 0.0, np.bool_(steps > 0))
    for step in range(steps + 1):
        _residual(crew, plane, maps, equation.signal, r, buffers)
        if step == steps:
            _invert(crew, plane, r, r[:0], r[:0], signals[1], buffers)
            return
        for atom in range(len(maps.z)):
            _invert(crew, plane, r, equation.gain, maps.spectra[atom], maps.work[atom], buffers)
            _update(crew, maps, atom, rho, relaxation, step < steps - 1)
        if step == steps - 1:
            _invert(crew, plane, r, equation.gain, r[:0], signals[0], buffers)


@subroutine
def _update(
    crew: Crew, maps: Maps, atom: int, rho: float, relaxation: float, reflects: bool
) -> None:
    """Move `z` by `D'r / 2` in `work`, and replace that by the code `y`, or by `y - u`."""
    z, work, thresholds = maps.z[atom], maps.work[atom], maps.thresholds[atom]
    number, floor, size = z.dtype.type, maps.floors[atom], block_size(len(z))
    inverse_rho, share, times_u = number(1 / rho), number(relaxation), number(1 + reflects)
    while claim(crew, -(-len(z) // size)):
        first, last = claimed(crew)
        for n in range(uint64(first * size), uint64(min(last * size, len(z)))):
            high = inverse_rho * thresholds[n]
            moved = z[n] + share * (work[n] + work[n] - project(z[n], floor * high, high))
            z[n], work[n] = moved, moved - times_u * project(moved, floor * high, high)


@subroutine
def _residual(
    crew: Crew, plane: Plane, maps: Maps, signal: np.ndarray, out: np.ndarray, buffers: np.ndarray
) -> None:
    """Set `out` to the spectrum of `s - D work`."""
    width = lanes(zero(out))
    for atom in range(len(maps.z)):
        fft.columns_forward(crew, plane, maps.work[atom], buffers)
        while claim(crew, len(out)):
            for band in range(*claimed(crew)):
                elements, taps = fft.band_forward(plane, band, buffers), maps.spectra[atom, band]
                before, after = out[band] if atom else signal[band], out[band]
                for at in range(0, len(after), 2 * width):
                    of_map = load(elements, at), load(elements, at + width)
                    real, imaginary = fft.times(*of_map, load(taps, at), load(taps, at + width))
                    store(after, at, subtract(load(before, at), real))
                    store(after, at + width, subtract(load(before, at + width), imaginary))


@subroutine
def _invert(
    crew: Crew,
    plane: Plane,
    spectrum: np.ndarray,
    gain: np.ndarray,
    atom: np.ndarray,
    out: np.ndarray,
    buffers: np.ndarray,
) -> None:
    """The grid's size times the signal of `spectrum * gain * conj(atom)`; either may be empty."""
    width = lanes(zero(out))
    while claim(crew, len(spectrum)):
        for band in range(*claimed(crew)):
            elements, first = fft.band_input(plane, band, buffers), band * spectrum.shape[1]
            for at in range(0, spectrum.shape[1], 2 * width):
                here, there = first + at, first + at + width
                real, imaginary = load(spectrum, here), subtract(zero(out), load(spectrum, there))
                if len(gain):
                    real = multiply(real, load(gain, here))
                    imaginary = multiply(imaginary, load(gain, there))
                if len(atom):
                    real, imaginary = fft.times(
                        real, imaginary, load(atom, here), load(atom, there)
                    )
                store(elements, at, real)
                store(elements, at + width, imaginary)
            fft.band_back(plane, band, buffers)
    fft.columns_back(crew, plane, out, buffers)
