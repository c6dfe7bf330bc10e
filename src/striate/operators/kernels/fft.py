"""Filtering a real plane by Fourier transforms that run in every lane of a vector at once.

SciPy's wheels are built for the narrowest vectors, which makes them several times slower at this.

An *element* is a vector of real parts followed by a vector of imaginary parts. Columns are
transformed two vectors at a time, one as the real part and one as the imaginary part. The half
spectrum is then stored transposed, `(bands, columns, element)`, where a band holds one vertical
frequency in each lane, so that rows are transformed in the same way.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from striate.operators.kernels.compiler import kernel, subroutine
from striate.operators.kernels.crew import Crew, claim, claimed
from striate.operators.kernels.vectors import (
    add,
    broadcast,
    fma,
    lanes,
    load,
    multiply,
    store,
    subtract,
    transpose,
    zero,
)
from striate.operators.kernels.windows import scratch


class Axis(NamedTuple):
    """The plan of the transform along one axis."""

    size: int
    radices: np.ndarray  # their product is the size; only the last may be 2
    roots: np.ndarray  # (size, 2), flat: the real and imaginary parts of exp(-2 pi i n / size)


class Plane(NamedTuple):
    """The plan of a filter, and its scratch."""

    down: Axis  # along columns
    across: Axis  # along rows
    # (bands, across.size * element) if the plane is one long signal cut into rows, else (bands, 0)
    twiddles: np.ndarray
    pitch: int  # the samples in a row of the signal, which zeros extend to the grid
    spectrum: np.ndarray  # (bands, columns * element), for whole elements of columns


@subroutine
def times(real, imaginary, by_real, by_imaginary):  # type: ignore[no-untyped-def]
    """The product of two complex vectors."""
    return (
        subtract(multiply(real, by_real), multiply(imaginary, by_imaginary)),
        fma(real, by_imaginary, multiply(imaginary, by_real)),
    )


@subroutine
def _radix_4(axis: Axis, stride: int, source: np.ndarray, target: np.ndarray) -> None:
    """One pass of Stockham's transform, after passes whose radices multiply to `stride`."""
    roots, width = axis.roots, lanes(zero(source))
    quarter, step = axis.size // 4 * 2 * width, stride * 2 * width
    for group in range(axis.size // (4 * stride)):
        root = 2 * stride * group
        cos1, sin1 = broadcast(roots, root), broadcast(roots, root + 1)
        cos2, sin2 = broadcast(roots, 2 * root), broadcast(roots, 2 * root + 1)
        cos3, sin3 = broadcast(roots, 3 * root), broadcast(roots, 3 * root + 1)
        for offset in range(0, step, 2 * width):
            at, to = group * step + offset, 4 * group * step + offset
            re0, im0 = load(source, at), load(source, at + width)
            re1, im1 = load(source, at + quarter), load(source, at + quarter + width)
            re2, im2 = load(source, at + 2 * quarter), load(source, at + 2 * quarter + width)
            re3, im3 = load(source, at + 3 * quarter), load(source, at + 3 * quarter + width)
            # The even pair's sum and difference, then the odd pair's.
            re0, im0, re2, im2 = (
                add(re0, re2),
                add(im0, im2),
                subtract(re0, re2),
                subtract(im0, im2),
            )
            re1, im1, re3, im3 = (
                add(re1, re3),
                add(im1, im3),
                subtract(re1, re3),
                subtract(im1, im3),
            )
            outputs = (
                (add(re0, re1), add(im0, im1)),
                times(add(re2, im3), subtract(im2, re3), cos1, sin1),
                times(subtract(re0, re1), subtract(im0, im1), cos2, sin2),
                times(subtract(re2, im3), add(im2, re3), cos3, sin3),
            )
            for real, imaginary in outputs:
                store(target, to, real)
                store(target, to + width, imaginary)
                to += step


@subroutine
def _last_radix_2(axis: Axis, source: np.ndarray, target: np.ndarray) -> None:
    """As `_radix_4`, for a last pass of radix 2, whose factors are all 1."""
    width = lanes(zero(source))
    half = axis.size * width
    for at in range(0, half, width):
        first, second = load(source, at), load(source, at + half)
        store(target, at, add(first, second))
        store(target, at + half, subtract(first, second))


@subroutine
def _odd_radix(axis: Axis, radix: int, stride: int, source: np.ndarray, target: np.ndarray) -> None:
    """As `_radix_4`, for an odd radix. Opposite inputs, and outputs, have conjugate factors."""
    roots, size, width = axis.roots, axis.size, lanes(zero(source))
    part, step = size // radix, stride * 2 * width
    apart = part * 2 * width
    for group in range(part // stride):
        for offset in range(0, step, 2 * width):
            at, to = group * step + offset, radix * group * step + offset
            first_real, first_imaginary = load(source, at), load(source, at + width)
            total_real, total_imaginary = first_real, first_imaginary
            for output in range(1, radix // 2 + 1):
                even_real, even_imaginary = first_real, first_imaginary
                odd_real = odd_imaginary = zero(source)
                root = 0
                for n in range(1, radix // 2 + 1):
                    root += part * output
                    root -= size if root >= size else 0
                    cos, sin = broadcast(roots, 2 * root), broadcast(roots, 2 * root + 1)
                    near, far = at + n * apart, at + (radix - n) * apart
                    re0, im0 = load(source, near), load(source, near + width)
                    re1, im1 = load(source, far), load(source, far + width)
                    even_real = fma(add(re0, re1), cos, even_real)
                    even_imaginary = fma(add(im0, im1), cos, even_imaginary)
                    odd_real = fma(subtract(im1, im0), sin, odd_real)
                    odd_imaginary = fma(subtract(re0, re1), sin, odd_imaginary)
                    if output == 1:
                        total_real = add(total_real, add(re0, re1))
                        total_imaginary = add(total_imaginary, add(im0, im1))
                outputs = (
                    (output, add(even_real, odd_real), add(even_imaginary, odd_imaginary)),
                    (
                        radix - output,
                        subtract(even_real, odd_real),
                        subtract(even_imaginary, odd_imaginary),
                    ),
                )
                for place, real, imaginary in outputs:
                    root = 2 * stride * group * place
                    cos, sin = broadcast(roots, root), broadcast(roots, root + 1)
                    real, imaginary = times(real, imaginary, cos, sin)
                    store(target, to + place * step, real)
                    store(target, to + place * step + width, imaginary)
            store(target, to, total_real)
            store(target, to + width, total_imaginary)


@subroutine
def _transform(
    axis: Axis, elements: np.ndarray, spare: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Transform `elements`, using up `spare`. Gives the array with the result, then the other."""
    stride = np.int64(1)  # a literal would have every pass compiled twice
    for radix in axis.radices:
        if radix == 4:
            _radix_4(axis, stride, elements, spare)
        elif radix == 2:
            _last_radix_2(axis, elements, spare)
        else:
            _odd_radix(axis, radix, stride, elements, spare)
        elements, spare = spare, elements
        stride *= radix
    return elements, spare


@subroutine
def _columns_forward(
    first: int, last: int, plane: Plane, samples: np.ndarray, buffers: np.ndarray
) -> None:
    """Store twice the transforms of these elements of columns, which end in zeros."""
    down, pitch, spectrum = plane.down, plane.pitch, plane.spectrum
    width, (bands, band_size) = lanes(zero(samples)), spectrum.shape
    element, square, flat = 2 * width, width * width, spectrum.reshape(-1)
    squares = buffers[2]
    for column in range(first * element, last * element, element):
        elements = buffers[0]
        for row in range(down.size):
            at = row * pitch + column
            present = max(0, min(element, pitch - column, len(samples) - at))
            whole = present == element
            for to in range(0, element, width):
                part = load(samples, at + to) if whole else zero(samples)
                store(elements, row * element + to, part)
            for n in range(0 if whole else present):
                elements[uint64(row * element + n)] = samples[uint64(at + n)]
        elements, _ = _transform(down, elements, buffers[1])
        for band in range(bands):
            # Each half of the columns is real, so symmetry parts their spectra.
            for lane in range(width):
                frequency = min(band * width + lane, down.size // 2)
                at, mirror = (
                    frequency * element,
                    (down.size - frequency if frequency else 0) * element,
                )
                real, imaginary = load(elements, at), load(elements, at + width)
                mirror_real, mirror_imaginary = (
                    load(elements, mirror),
                    load(elements, mirror + width),
                )
                store(squares, lane * width, add(real, mirror_real))
                store(squares, lane * width + square, subtract(imaginary, mirror_imaginary))
                store(squares, lane * width + 2 * square, add(imaginary, mirror_imaginary))
                store(squares, lane * width + 3 * square, subtract(mirror_real, real))
            for n in range(4):
                to = band * band_size + (column + n // 2 * width) * element + n % 2 * width
                transpose(squares, n * square, width, flat, to, element)


@subroutine
def _columns_back(
    first: int, last: int, plane: Plane, samples: np.ndarray, buffers: np.ndarray
) -> None:
    """Set these elements of columns from the conjugates of their transforms."""
    down, pitch, spectrum = plane.down, plane.pitch, plane.spectrum
    width, (bands, band_size) = lanes(zero(samples)), spectrum.shape
    element, square, flat = 2 * width, width * width, spectrum.reshape(-1)
    squares = buffers[2]
    for column in range(first * element, last * element, element):
        elements = buffers[0]
        for band in range(bands):
            for n in range(4):
                at = band * band_size + (column + n // 2 * width) * element + n % 2 * width
                transpose(flat, at, element, squares, n * square, width)
            for lane in range(min(width, down.size // 2 + 1 - band * width)):
                frequency, at = band * width + lane, lane * width
                left_real, left_imaginary = load(squares, at), load(squares, at + square)
                right_real = load(squares, at + 2 * square)
                right_imaginary = load(squares, at + 3 * square)
                to, mirror = (
                    frequency * element,
                    (down.size - frequency if frequency else 0) * element,
                )
                store(elements, mirror, add(left_real, right_imaginary))
                store(elements, mirror + width, subtract(right_real, left_imaginary))
                store(elements, to, subtract(left_real, right_imaginary))
                store(elements, to + width, add(right_real, left_imaginary))
        elements, _ = _transform(down, elements, buffers[1])
        for row in range(down.size):
            at = row * pitch + column
            present = min(element, pitch - column, len(samples) - at)
            if present == element:
                store(samples, at, load(elements, row * element))
                store(samples, at + width, load(elements, row * element + width))
            else:
                for n in range(present):
                    samples[uint64(at + n)] = elements[uint64(row * element + n)]


@subroutine
def _twist(elements: np.ndarray, twiddles: np.ndarray) -> None:
    """Multiply elements by their twiddle factors, if there are any."""
    width = lanes(zero(elements))
    for at in range(0, len(twiddles), 2 * width):
        cos, sin = load(twiddles, at), load(twiddles, at + width)
        real, imaginary = times(load(elements, at), load(elements, at + width), cos, sin)
        store(elements, at, real)
        store(elements, at + width, imaginary)


@subroutine
def band_forward(plane: Plane, band: int, buffers: np.ndarray) -> np.ndarray:
    """After `columns_forward`: twice one band of the spectrum, until the buffers are next used."""
    _twist(plane.spectrum[band], plane.twiddles[band])
    return _transform(plane.across, plane.spectrum[band], buffers[0])[0]


@subroutine
def band_input(plane: Plane, band: int, buffers: np.ndarray) -> np.ndarray:
    """Where `band_back` takes its input. It is where `band_forward` leaves its result."""
    return buffers[0] if len(plane.across.radices) % 2 else plane.spectrum[band]


@subroutine
def band_back(plane: Plane, band: int, buffers: np.ndarray) -> None:
    """Before `columns_back`. A real signal is the forward transform of its spectrum's conjugate.

    So the input is a band's conjugate, divided by the size of the grid.
    """
    spare = plane.spectrum[band] if len(plane.across.radices) % 2 else buffers[0]
    _transform(plane.across, band_input(plane, band, buffers), spare)
    _twist(plane.spectrum[band], plane.twiddles[band])


@subroutine
def columns_forward(crew: Crew, plane: Plane, samples: np.ndarray, buffers: np.ndarray) -> None:
    """The first half of the transform of flat `samples`."""
    element = 2 * lanes(zero(samples))
    while claim(crew, plane.spectrum.shape[1] // element**2):
        first, last = claimed(crew)
        _columns_forward(first, last, plane, samples, buffers)


@subroutine
def columns_back(crew: Crew, plane: Plane, samples: np.ndarray, buffers: np.ndarray) -> None:
    """The second half of the inverse transform, into flat `samples`."""
    element = 2 * lanes(zero(samples))
    while claim(crew, -(-plane.pitch // element)):
        first, last = claimed(crew)
        _columns_back(first, last, plane, samples, buffers)


@subroutine
def new_buffers(plane: Plane) -> np.ndarray:
    """One thread's scratch for a transform."""
    width = lanes(zero(plane.spectrum))
    size = max(plane.down.size, plane.across.size, 2 * width) * 2 * width
    return scratch(3 * size, plane.spectrum).reshape(3, size)


@subroutine
def filter_with(
    crew: Crew,
    plane: Plane,
    gain: np.ndarray,
    samples: np.ndarray,
    out: np.ndarray,
    buffers: np.ndarray,
) -> None:
    """Set `out` to the filtered flat `samples`, which it may be. `gain` has a row for each band."""
    columns_forward(crew, plane, samples, buffers)
    width, norm = lanes(zero(samples)), buffers[2]
    while claim(crew, len(gain)):
        norm[0] = 1 / (2 * plane.down.size * plane.across.size)
        for band in range(*claimed(crew)):
            elements, gains = band_forward(plane, band, buffers), gain[band]
            for n in range(plane.across.size):
                factor, at = multiply(load(gains, n * width), broadcast(norm, 0)), 2 * n * width
                store(elements, at, multiply(load(elements, at), factor))
                negative = subtract(zero(gains), factor)
                store(elements, at + width, multiply(load(elements, at + width), negative))
            band_back(plane, band, buffers)
    columns_back(crew, plane, out, buffers)


@kernel
def filter_plane(
    crew: Crew, plane: Plane, gain: np.ndarray, samples: np.ndarray, out: np.ndarray
) -> None:
    """`filter_with`, for Python."""
    filter_with(crew, plane, gain, samples, out, new_buffers(plane))
