"""A dictionary as a linear operator on sparse coefficients, for signals of one shape."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from striate.operators.kernels import layout, scan, sparse
from striate.operators.kernels.crew import run_together
from striate.operators.kernels.layout import WORD_BITS, Stencil, Triple
from striate.operators.kernels.rounding import can_round
from striate.operators.kernels.scan import Listed
from striate.operators.kernels.scan_table import ScanTable, scan_seconds, scan_table
from striate.operators.kernels.vectors import VECTOR_BYTES
from striate.runtime.memo import remembered
from striate.runtime.threads import Team

_SECONDS_PER_VECTOR = 4e-10
_POSITIONS_PER_COEFFICIENT = 8  # copying a window for so many takes as long as one coefficient
_SECONDS_PER_LISTING = 2e-9  # of one coefficient, or of one word of bits


class Support(NamedTuple):
    """Coefficients in the kernels' order: tile `t` owns `keys[starts[t] : starts[t + 1]]`."""

    starts: np.ndarray
    keys: np.ndarray


class Selection(NamedTuple):
    """Which coefficients a scan chooses. A correlation `c` scores `max(c, c / floor)`."""

    floor: float  # -1, or minus infinity if negative correlations do not count
    min_score: float
    min_share_of_best: float  # of the scores at the same position

    def as_array(self, dtype: np.dtype) -> np.ndarray:
        """As kernels take it."""
        numbers = np.empty(3, dtype)
        numbers[scan.INVERSE_FLOOR] = 1 / self.floor
        numbers[scan.MIN_SCORE] = self.min_score
        numbers[scan.MIN_SHARE_OF_BEST] = self.min_share_of_best
        return numbers


class Scores(NamedTuple):
    """What a scan found."""

    by_tile: np.ndarray  # the largest score
    errors: np.ndarray  # the most by which a rounded table has changed that; zero for any other
    chosen: np.ndarray  # the chosen coefficients, as bits for `merge`

    @property
    def largest(self) -> float:
        """No score exceeds this."""
        return float((self.by_tile + self.errors).max())

    @property
    def likely_largest(self) -> float:
        """The largest score as it was measured. Most errors are far under their bound."""
        return float(self.by_tile.max())

    @property
    def doubtful_tiles(self) -> np.ndarray:
        """Those that may hold the largest score."""
        return np.flatnonzero(self.by_tile + self.errors >= (self.by_tile - self.errors).max())


class Convolution:
    """`D` and `D'`, for `(K, channels, d, h, w)` atoms and `(channels, *shape)` signals.

    Signals and values must have the atoms' type.
    """

    def __init__(
        self, atoms: np.ndarray, shape: Triple, periodic: bool, team: Team | None = None
    ) -> None:
        self.atoms, self.shape, self.team = atoms, shape, team or Team()
        self.layout = layout.plan(atoms, shape, periodic)
        self.tiles = len(self.layout.origins)

    @cached_property
    def writing(self) -> Stencil:
        """The atoms as synthesis takes them."""
        return self._stencil(layout.writing_stencil)

    @cached_property
    def reading(self) -> Stencil:
        """The atoms as analysis takes them."""
        return self._stencil(layout.reading_stencil)

    @cached_property
    def rough_reading(self) -> Stencil:
        """The fastest form for an analysis that tolerates errors of 1e-4."""
        if can_round(self.atoms.dtype):
            return self._stencil(layout.rounded_stencil)
        return self.reading

    def new_windows(self) -> np.ndarray:
        """Scratch, in which a synthesis leaves each tile's part of the signal."""
        size = math.prod(self.layout.window[:3]) * self.layout.pitch
        return np.empty((self.tiles, size), self.atoms.dtype)

    @property
    def seconds_per_coefficient(self) -> float:
        """A rough cost of analysing one coefficient."""
        rows = self.atoms[0].size // self.atoms.shape[-1]
        return (rows * -(-self.atoms[0, 0, 0, 0].nbytes // VECTOR_BYTES) + 2) * _SECONDS_PER_VECTOR

    def locate(self, index: np.ndarray) -> tuple[Support, np.ndarray]:
        """The support of sorted flat indices into `(K, *shape)`, and the order it holds them in."""
        tile, keys = np.empty(len(index), np.int32), np.empty(len(index), np.int32)
        sparse.locate(self.layout, self.shape, index, tile, keys)
        narrow = tile.astype(np.min_scalar_type(self.tiles))  # which NumPy sorts by radix
        order = np.argsort(narrow, kind="stable")
        return Support(_starts(np.bincount(tile, minlength=self.tiles)), keys.take(order)), order

    def index(self, support: Support) -> np.ndarray:
        """Each coefficient's flat index into `(K, *shape)`."""
        strides = np.array([self.shape[1] * self.shape[2], self.shape[2], 1])
        within_tile = np.indices(self.layout.tile).reshape(3, -1).T @ strides
        index = np.repeat(self.layout.origins @ strides, np.diff(support.starts))
        index += within_tile.take(support.keys & (1 << self.layout.position_bits) - 1)
        index += self.atom_of(support) * np.int64(math.prod(self.shape))
        return index

    def atom_of(self, support: Support) -> np.ndarray:
        """Each coefficient's atom."""
        return support.keys >> self.layout.position_bits

    def synthesise(self, support: Support, values: np.ndarray) -> np.ndarray:
        """`D x`: the signal that these coefficients make."""
        signal = np.zeros((self.atoms.shape[1], *self.shape), self.atoms.dtype)
        arguments = self.layout, self.writing, *support, values, self.new_windows(), signal
        self.run(self.seconds(support), sparse.synthesise, *arguments)
        return signal

    def analyse(self, support: Support, signal: np.ndarray) -> np.ndarray:
        """`D' signal` on a support: the correlation of each coefficient's atom with the signal."""
        out = np.empty(len(support.keys), self.atoms.dtype)
        arguments = self.layout, self.reading, *support, signal, out
        self.run(self.seconds(support), sparse.analyse, *arguments)
        return out

    def correlate_maps(
        self, support: Support, values: np.ndarray, signal: np.ndarray
    ) -> np.ndarray:
        """The gradient of `signal . D values` in the atoms."""
        table = np.zeros_like(self.reading.table)
        sparse.accumulate_patches(self.layout, self.reading, *support, values, signal, table)
        count, channels, depth, height, width = self.atoms.shape
        rows = table.reshape(count, depth, height, channels, -1)
        return np.moveaxis(rows[..., :width], 3, 1).copy()

    def scan_table(
        self, factors: np.ndarray, fast: bool = False, rounded: bool = False
    ) -> ScanTable:
        """The atoms, each times its factor, as `scan` takes them.

        `fast` allows ten times the rounding error, and `rounded` errors of about 1e-3, which the
        scan then bounds.
        """
        rounded = rounded and can_round(self.atoms.dtype)
        scaled = (self.atoms * factors.reshape(-1, 1, 1, 1, 1)).astype(self.atoms.dtype)
        return remembered(scan_table, scaled, self.layout.windowing, fast, rounded)

    def scan(
        self,
        table: ScanTable,
        weights: np.ndarray | None,
        signal: np.ndarray,
        selection: Selection,
        tiles: np.ndarray | None = None,
    ) -> Scores:
        """Correlate a signal with every atom at every position, without storing the result.

        Args:
            table: The atoms to correlate with.
            weights: `(K or 1, *shape)`: any divisors of the correlations, of at least 1.
            signal: `(channels, *shape)`.
            selection: How to score the correlations, and which to choose.
            tiles: Scan only these.
        """
        dtype, chosen = self.atoms.dtype, self.no_choice()
        out = scan.ScanOutput(chosen, np.zeros(self.tiles), np.zeros(self.tiles))
        tiles = np.arange(self.tiles) if tiles is None else tiles
        weights = np.empty((0, 0, 0, 0), dtype) if weights is None else weights
        numbers = selection.as_array(dtype)
        seconds = scan_seconds(self.atoms, len(tiles) * math.prod(self.layout.tile))
        self.run(seconds, scan.scan, tiles, self.layout, table, weights, signal, numbers, out)
        return Scores(out.largest, out.error, chosen)

    def choose_among(
        self, support: Support, thresholds: np.ndarray, signal: np.ndarray, selection: Selection
    ) -> tuple[float, np.ndarray]:
        """A rough scan of one support, with the atoms' thresholds: its largest score, and bits."""
        out = scan.ScanOutput(self.no_choice(), np.zeros(self.tiles), np.zeros(self.tiles))
        thresholds, numbers = thresholds.astype(signal.dtype), selection.as_array(signal.dtype)
        arguments = self.layout, self.rough_reading, *support, thresholds, signal, numbers, out
        self.run(self.seconds(support), scan.choose_among, *arguments)
        return float(out.largest.max()), out.chosen

    def listed(self, chosen: np.ndarray) -> Support:
        """The coefficients that a scan chose."""
        no_values = np.empty(0, self.atoms.dtype)
        nothing = Listed(np.zeros(self.tiles + 1, np.int64), np.empty(0, np.int32), no_values)
        words = chosen.reshape(self.tiles, -1)
        support = self._add_kept(words, nothing, np.empty(0, bool))
        self._list_chosen(words, nothing, Listed(*support, no_values))
        return support

    def no_choice(self) -> np.ndarray:
        """The bits of a scan that chose nothing."""
        words = (1 << self.layout.position_bits) // WORD_BITS
        return np.zeros((self.tiles, len(self.atoms), words), np.int64)

    def merge(
        self, chosen: np.ndarray, support: Support, values: np.ndarray, keep: np.ndarray
    ) -> tuple[Support, np.ndarray]:
        """Join a scan's choice, which is used up, to the part of a support where `keep` holds.

        That part must hold all the non-zero `values`, `(n,)` or `(layers, n)`. They are returned on
        the new support.
        """
        words, rows = chosen.reshape(self.tiles, -1), np.atleast_2d(values)
        merged = self._add_kept(words, Listed(*support, rows[0]), keep)
        carried = np.zeros((*values.shape[:-1], len(merged.keys)), values.dtype)
        for old, new in zip(rows, np.atleast_2d(carried), strict=True):
            self._list_chosen(words, Listed(*support, old), Listed(*merged, new))
        return merged, carried

    def seconds(self, support: Support) -> float:
        """A rough cost of one pass over a support, on one core."""
        copying = math.prod(self.shape) / _POSITIONS_PER_COEFFICIENT
        return (len(support.keys) + copying) * self.seconds_per_coefficient

    def run(self, seconds: float, kernel: Callable[..., None], *arguments: Any) -> None:
        """Run a kernel that takes a crew, on as many threads as this much work merits."""
        run_together(self.team, seconds if self.tiles > 1 else 0, kernel, *arguments)

    def _add_kept(self, words: np.ndarray, old: Listed, keep: np.ndarray) -> Support:
        """Set the bits of the entries to `keep`. Gives their support, with its keys unset."""
        counts = np.empty(self.tiles, np.int64)
        self.run(_listing_seconds(words, old), scan.choose_also, old, keep, words, counts)
        return Support(_starts(counts), np.empty(counts.sum(), np.int32))

    def _list_chosen(self, words: np.ndarray, old: Listed, new: Listed) -> None:
        self.run(_listing_seconds(words, old), scan.list_chosen, words, old, new)

    def _stencil(self, make: Callable[..., Stencil]) -> Stencil:
        return remembered(make, self.atoms, self.layout.windowing)


class Synthesis:
    """`D` and `D'` on fixed, increasing flat indices, with values in the order of those indices."""

    def __init__(self, operator: Convolution, index: np.ndarray) -> None:
        self._operator = operator
        self._support, self._order = operator.locate(index)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The signal that these values make."""
        ordered = values.take(self._order).astype(self._operator.atoms.dtype, copy=False)
        return self._operator.synthesise(self._support, ordered)

    def adjoint(self, signal: np.ndarray) -> np.ndarray:
        """The correlation of a signal with each coefficient's atom."""
        out = np.empty(len(self._order), signal.dtype)
        out[self._order] = self._operator.analyse(self._support, signal)
        return out

    def atom_gradient(self, values: np.ndarray, signal: np.ndarray) -> np.ndarray:
        """The gradient of `signal . D values` in the atoms."""
        return self._operator.correlate_maps(self._support, values.take(self._order), signal)


def select(support: Support, keep: np.ndarray) -> tuple[Support, np.ndarray]:
    """The part of a support where `keep` holds, and the places in the support that it came from."""
    places = np.flatnonzero(keep)
    return Support(np.searchsorted(places, support.starts), support.keys.take(places)), places


def _listing_seconds(words: np.ndarray, old: Listed) -> float:
    return _SECONDS_PER_LISTING * (len(old.keys) + words.size)


def _starts(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts
