"""How a signal is cut into tiles, and how atoms are laid out in memory for the kernels.

Every signal is `(channels, depth, height, width)` here; 1-D and 2-D signals have axes of length
one.

A *tile* is a box of at most 2,048 coefficient positions, and its *window* holds the samples that
atoms placed there can touch. Kernels work on one window at a time, in the first-level cache, and
only the copy between signal and window knows about the boundary. A coefficient's *key* is `atom <<
position_bits | position` in its tile, so sorted keys also keep each atom in cache while it is used.

Loading a vector that straddles two cache lines costs twice as much as loading one that does not,
and adding to it four times as much. The window is therefore recopied as overlapping *strips*, a
whole number of vectors wide, each starting `shifts` columns after the last. An atom's plane then
lies in one *run* of aligned vectors. Very wide atoms, and 1-D ones, have a single strip, and a run
for each row.
"""

import math
from typing import NamedTuple

import numpy as np

from striate.operators.kernels.rounding import round_taps
from striate.operators.kernels.vectors import VECTOR_BYTES

WORD_BITS = 64
_TILE_POSITIONS = 2048
_MAX_OVERLAP = 4  # strips that hold each sample more often cost more than they save
_MAX_STRIP_BYTES = 256 * 2**10
_MAX_COPIES_BYTES = 640 * 2**10  # a table with a copy for each shift must fit the second cache

Triple = tuple[int, int, int]


class Layout(NamedTuple):
    """The tiles of a signal, and their windows."""

    periodic: bool
    lead: Triple  # how far an atom reaches before its own position
    tile: Triple
    window: tuple[int, int, int, int]  # channels, planes, rows, and columns that hold samples
    pitch: int  # of a window's rows
    position_bits: int
    shifts: int  # 1 if the only strip is as wide as the window
    strips: int
    strip_width: int
    origins: np.ndarray  # (tiles, 3): the first position of each tile

    @property
    def is_cut(self) -> bool:
        """Whether the strips are narrower than the window."""
        return self.shifts > 1

    @property
    def windowing(self) -> "Layout":
        """What all signals with such tiles share, as a value that can be hashed."""
        return self._replace(periodic=False, origins=None)  # type: ignore[arg-type]


class Stencil(NamedTuple):
    """The atoms as vectors, and the vectors of a window or of its strips that they meet."""

    in_strips: bool
    spots: np.ndarray  # (positions, 2): the places of the first vector, and of the first atom
    steps: np.ndarray  # from that vector to each of the others
    run_length: int  # so many steps at a time go from one vector to the very next
    table: np.ndarray  # any margin of zeros, and then the atoms as (K, copies, d, h, C, row)
    per_atom: int  # from one atom of the table to the next
    partner: int = 0  # if the table holds pairs: from a sample of the window to its partner
    unit: float = 1.0  # of the table's numbers


def plan(atoms: np.ndarray, shape: Triple, periodic: bool) -> Layout:
    """Cut signals of this shape into tiles, for `(K, channels, d, h, w)` atoms."""
    _, channels, depth, height, width = atoms.shape
    lanes = VECTOR_BYTES // atoms.itemsize
    tile = _tile_shape(shape, channels)
    window = (channels, tile[0] + depth - 1, tile[1] + height - 1, tile[2] + width - 1)
    row_width = round_up(width, lanes)
    pitch = round_up(tile[2] + row_width, lanes)

    strip_width = row_width + lanes * (row_width > _MAX_OVERLAP * (row_width - width + 1))
    shifts = strip_width - width + 1
    strips = -(-tile[2] // shifts)
    strip_bytes = strips * math.prod(window[:3]) * strip_width * atoms.itemsize
    if height == 1 or strip_width > _MAX_OVERLAP * shifts or strip_bytes > _MAX_STRIP_BYTES:
        shifts, strips, strip_width = 1, 1, pitch
    pitch = max(pitch, round_up((strips - 1) * shifts + strip_width, lanes))

    grid = [-(-size // side) for size, side in zip(shape, tile, strict=True)]
    return Layout(
        periodic=periodic,
        lead=(depth // 2, height // 2, width // 2),
        tile=tile,
        window=window,
        pitch=pitch,
        position_bits=(math.prod(tile) - 1).bit_length(),
        shifts=shifts,
        strips=strips,
        strip_width=strip_width,
        origins=np.ascontiguousarray(np.indices(grid).reshape(3, -1).T * tile),
    )


def writing_stencil(atoms: np.ndarray, layout: Layout) -> Stencil:
    """For adding atoms to a window, only ever in aligned vectors."""
    lanes = VECTOR_BYTES // atoms.itemsize
    return _stencil(atoms, layout, in_strips=True, shifts=layout.shifts if layout.is_cut else lanes)


def reading_stencil(atoms: np.ndarray, layout: Layout) -> Stencil:
    """For correlating atoms with a window as it is. The table has the atoms' rows in turn."""
    return _stencil(atoms, layout, in_strips=False, shifts=1)


def rounded_stencil(atoms: np.ndarray, layout: Layout) -> Stencil:
    """Like `reading_stencil`, in half the vectors, with errors of about 1e-4 of the samples."""
    count, channels, depth, height, width = atoms.shape
    lanes = VECTOR_BYTES // atoms.itemsize
    if height > 1:  # pair each even row with the next
        padded = np.zeros((count, channels, depth, round_up(height, 2), width), atoms.dtype)
        padded[..., :height, :] = atoms
        halves = np.stack([padded[..., 0::2, :], padded[..., 1::2, :]], axis=-1)
    else:  # pair each even vector with the next
        padded = np.zeros((count, channels, depth, 1, round_up(width, 2 * lanes)), atoms.dtype)
        padded[..., :width] = atoms
        halves = padded.reshape(count, channels, depth, 1, -1, 2, lanes).swapaxes(-1, -2)
        halves = halves.reshape(count, channels, depth, 1, -1, 2)
    lane_norms = np.abs(halves).sum(axis=(1, 2, 3, 5))
    largest_sum = lane_norms.max(axis=1).max() * -(-halves.shape[4] // lanes)
    pairs, unit = round_taps(halves, largest_sum)

    # Strips pay for being cut only if they add no vectors, and leave no load unaligned.
    in_strips = layout.is_cut and layout.strip_width == round_up(width, lanes)
    in_strips = in_strips and _can_copy(pairs, layout.shifts)
    shifts = layout.shifts if in_strips else 1
    stencil = _stencil(pairs, layout, in_strips, shifts, (2, 1) if height > 1 else (1, 2))
    return stencil._replace(partner=layout.pitch if height > 1 else lanes, unit=unit)


def _stencil(
    atoms: np.ndarray, layout: Layout, in_strips: bool, shifts: int, every: tuple[int, int] = (1, 1)
) -> Stencil:
    """Positions share their vectors in groups of `shifts`; atoms meet `every` row and vector."""
    count, channels, depth, height, width = atoms.shape
    lanes = VECTOR_BYTES // atoms.itemsize
    _, planes, rows, _ = layout.window
    pitch = layout.strip_width if in_strips else layout.pitch
    row_width, is_cut = round_up(width + shifts - 1, lanes), in_strips and layout.is_cut

    z, y, x = np.indices(layout.tile, sparse=True)
    group_size = channels * planes * rows * pitch if is_cut else shifts
    # A window holds one channel after another, and a strip each row's channels together.
    per_row, per_channel = (
        (channels * pitch, pitch) if in_strips else (pitch, planes * rows * pitch)
    )
    places, shift_of = (z * rows + y) * per_row + x // shifts * group_size, x % shifts
    z, y, channel, x = np.ix_(
        range(depth), range(height), range(channels), range(0, row_width, lanes)
    )
    steps = (z * rows + y * every[0]) * per_row + channel * per_channel + x * every[1]

    # Without a copy for each shift, loads start early, among the zeros that end the row before.
    size, margin = steps.size * lanes, round_up(shifts - 1, lanes)
    copies = shifts if _can_copy(atoms, shifts) else 1
    table = aligned_zeros((margin + count * copies * size,), atoms.dtype)
    shifted = table[margin:].reshape(count, copies, depth, height, channels, row_width)
    for shift in range(copies):
        shifted[:, shift, ..., shift : shift + width] = np.moveaxis(atoms, 1, 3)
    spots = np.broadcast_arrays(places, margin + shift_of * (size if copies > 1 else -1))
    return Stencil(
        in_strips=in_strips,
        spots=np.stack(spots, axis=-1, dtype=np.int32).reshape(-1, 2),
        steps=steps.ravel(),
        run_length=row_width // lanes * (height * channels if is_cut else 1),
        table=table,
        per_atom=copies * size,
    )


def _can_copy(atoms: np.ndarray, shifts: int) -> bool:
    width, lanes = atoms.shape[-1], VECTOR_BYTES // atoms.itemsize
    return atoms.nbytes // width * round_up(width + shifts - 1, lanes) * shifts <= _MAX_COPIES_BYTES


def _tile_shape(shape: Triple, channels: int) -> Triple:
    depth = min(shape[0], 4)
    height = min(shape[1], 8 if depth > 1 else 32 if channels == 1 else 16)
    widest = WORD_BITS
    if height < 8:
        widest = _TILE_POSITIONS // (depth * height) // WORD_BITS * WORD_BITS
    return depth, height, min(round_up(shape[2], WORD_BITS), widest)


def round_up(value: int, multiple: int) -> int:
    """The least multiple that is at least `value`."""
    return -(-value // multiple) * multiple


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line."""
    raw = np.zeros(math.prod(shape) + 16, dtype)
    start = -raw.ctypes.data % 64 // raw.itemsize
    return raw[start : start + math.prod(shape)].reshape(shape)
