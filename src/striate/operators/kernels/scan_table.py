"""Atoms laid out for correlation with every position.

The fast form is Winograd's minimal filtering down the columns: four rows of results for four rows
of taps take 7 products, not 16. It halves a scan and has about ten times the rounding error.
Either form may also be rounded to pairs of 16-bit integers, which halves the products again.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from striate.operators.kernels.layout import Layout, round_up
from striate.operators.kernels.rounding import MAX_SAMPLE, round_taps
from striate.operators.kernels.vectors import RUN_BYTES

SCAN_ATOMS = 6
FAST_ROWS = 4
_POINTS = (0, 1, -1, 2, -2, 0.5)  # and infinity
_MIN_SAVED_PRODUCTS = 16  # of each result; the transforms cost about that


class ScanTable(NamedTuple):
    """Each band of `rows` rows of a window becomes `terms` rows; both are 1 in the plain form."""

    bands: int  # of each plane of the window
    to_terms: np.ndarray  # (terms, terms): from a window's rows
    to_rows: np.ndarray  # (terms, rows): from products to results
    offsets: np.ndarray  # in the transformed window, of each tap that some atom uses
    taps: np.ndarray  # (blocks of atoms, terms, offsets, SCAN_ATOMS), flat
    # If the taps are pairs of neighbours: the most that rounding can add to a correlation, in units
    # of the largest transformed sample. Otherwise 0.
    error: float = 0.0


def scan_table(atoms: np.ndarray, layout: Layout, fast: bool, rounded: bool = False) -> ScanTable:
    """Lay out `(K, channels, d, h, w)` atoms; in the fast form if that is allowed and pays."""
    count, channels, depth, height, width = atoms.shape
    saved = channels * depth * width * (height - round_up(height, FAST_ROWS) * 7 / 16)
    fast = fast and saved >= _MIN_SAVED_PRODUCTS and layout.tile[1] % FAST_ROWS == 0
    to_terms, from_taps, to_rows = _minimal_filter() if fast else np.ones((3, 1, 1))
    terms, rows = to_rows.shape

    stride = 2 if rounded else 1
    width = round_up(width, stride)
    padded = np.zeros((round_up(count, SCAN_ATOMS), channels, depth, round_up(height, rows), width))
    padded[:count, :, :, :height, : atoms.shape[-1]] = atoms
    groups = padded.shape[3] // rows
    taps = np.einsum("tr,kgrx->ktgx", from_taps, padded.reshape(len(padded), -1, rows, width))
    taps = taps.reshape(-1, SCAN_ATOMS, terms, channels * depth * groups * width)
    dtype, error = atoms.dtype, 0.0
    if rounded:
        taps, to_rows, error = _round(taps, to_rows)
    used = taps.any(axis=(0, 1, 2))

    bands = layout.tile[1] // rows + groups - 1
    channel, z, group, x = np.ix_(
        range(channels), range(depth), range(groups), range(0, width, stride)
    )
    offsets = ((channel * layout.window[1] + z) * bands + group) * terms * layout.pitch + x
    return ScanTable(
        bands=bands,
        to_terms=to_terms.astype(dtype, order="C"),
        to_rows=to_rows.astype(dtype, order="C"),
        offsets=offsets.ravel()[used],
        taps=taps[..., used].transpose(0, 2, 3, 1).ravel().astype(np.int32 if rounded else dtype),
        error=error,
    )


def _round(taps: np.ndarray, to_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The taps as pairs, `to_rows` with each term's unit, and the table's `error`."""
    pairs, units, errors = [], [], []
    for of_term in np.moveaxis(taps, 2, 0):
        largest_sum = np.abs(of_term).sum(axis=-1).max()
        rounded, unit = round_taps(of_term.reshape(*of_term.shape[:2], -1, 2), largest_sum)
        of_taps = np.abs(of_term - unit * rounded.view(np.int16)).sum(axis=-1).max()
        # Samples are off by half a unit. The other half more than covers all errors of floats.
        errors.append(of_taps + largest_sum / MAX_SAMPLE)
        pairs.append(rounded)
        units.append(unit)
    error = float((np.abs(to_rows) * np.c_[errors]).sum(axis=0).max())
    return np.stack(pairs, axis=2), to_rows * np.c_[units], error


def scan_seconds(atoms: np.ndarray, positions: int) -> float:
    """A rough cost of one scan on one core, for choices between methods and thread counts."""
    return positions * atoms.nbytes / RUN_BYTES * 6e-10


@cache
def _minimal_filter() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms of a window's rows, of the taps, and of the products.

    Correlation is the transpose of a product of polynomials, which is found by evaluating both at
    some points and interpolating.
    """

    def evaluation(degree: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, degree, increasing=True), np.eye(degree)[-1]])

    to_terms = np.linalg.inv(evaluation(len(_POINTS) + 1)).T
    sizes = np.linalg.norm(to_terms, axis=1, keepdims=True)  # terms of one size round alike
    return to_terms / sizes, evaluation(FAST_ROWS) * sizes, evaluation(FAST_ROWS)
