"""Matching pursuit on correlations, `(K, n)`. Atoms have norm 1, and `gram` is `(K, K, lags)`."""

import numpy as np

from striate.events.kernels import kernel


@kernel
def subtract(correlation: np.ndarray, gram: np.ndarray, at: int, atom: int, size: float) -> None:
    """Take one event out of the correlations."""
    first = at - gram.shape[2] // 2
    start, stop = max(first, 0), min(first + gram.shape[2], correlation.shape[1])
    for other in range(len(gram)):
        source, target = gram[atom, other, start - first :], correlation[other, start:stop]
        for i in range(len(target)):
            target[i] -= size * source[i]


@kernel
def subtract_all(
    correlation: np.ndarray, gram: np.ndarray, places: np.ndarray, sizes: np.ndarray
) -> None:
    """Take out events whose `places` are rows of a position and an atom."""
    for row in range(len(places)):
        subtract(correlation, gram, places[row, 0], places[row, 1], sizes[row])


@kernel
def pursue(
    correlation: np.ndarray,
    gram: np.ndarray,
    threshold: float,
    gap: int,
    is_open: np.ndarray,
    tops: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
) -> int:
    """Take out the largest correlation around, while any exceeds `threshold`; count the events.

    An event closes the positions within `gap`. `tops` has room for the maximum of each block, and
    an event changes only its own block and the two beside it.
    """
    block, count = gram.shape[2] // 2 + 1, 0
    for index in range(len(tops)):
        tops[index] = _best(correlation, is_open, index * block, (index + 1) * block)[0]
    index = 0
    while index < len(tops):
        if tops[index] <= threshold or (index + 1 < len(tops) and tops[index + 1] > tops[index]):
            index += 1
            continue
        if index and tops[index - 1] > tops[index]:
            index -= 1
            continue
        size, at, atom = _best(correlation, is_open, index * block, (index + 1) * block)
        subtract(correlation, gram, at, atom, size)
        places[count, 0], places[count, 1], sizes[count] = at, atom, size
        count += 1
        for position in range(max(at - gap + 1, 0), min(at + gap, len(is_open))):
            is_open[position] = False
        for near in range(max(index - 1, 0), min(index + 2, len(tops))):
            tops[near] = _best(correlation, is_open, near * block, (near + 1) * block)[0]
        index = max(index - 2, 0)
    return count


@kernel
def refit(
    correlation: np.ndarray,
    gram: np.ndarray,
    reach: int,
    is_open: np.ndarray,
    places: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Choose each event again within `reach`, now that its neighbours are taken out."""
    for row in range(len(places)):
        at = places[row, 0]
        subtract(correlation, gram, at, places[row, 1], -sizes[row])
        sizes[row], at, atom = _best(correlation, is_open, max(at - reach, 0), at + reach + 1)
        places[row, 0], places[row, 1] = at, atom
        subtract(correlation, gram, at, atom, sizes[row])


@kernel
def measure_noise(
    correlation: np.ndarray,
    gram: np.ndarray,
    reach: int,
    places: np.ndarray,
    sizes: np.ndarray,
    variances: np.ndarray,
) -> None:
    """The mean square of each event's row within `reach`, with `sizes` of it alone taken out."""
    for row in range(len(places)):
        at, atom = places[row, 0], places[row, 1]
        start, stop = max(at - reach, 0), min(at + reach + 1, correlation.shape[1])
        values, own = (
            correlation[atom, start:stop],
            gram[atom, atom, gram.shape[2] // 2 + start - at :],
        )
        total = 0.0
        for i in range(len(values)):
            total += (values[i] - sizes[row] * own[i]) ** 2
        variances[row] = total / len(values)


@kernel
def _best(
    correlation: np.ndarray, is_open: np.ndarray, start: int, stop: int
) -> tuple[float, int, int]:
    """The largest positive correlation at an open position, with that position and its atom."""
    size, at, atom = 0.0, start, 0
    for other in range(len(correlation)):
        row = correlation[other, start:stop]
        for i in range(len(row)):
            if row[i] > size and is_open[start + i]:
                size, at, atom = row[i], start + i, other
    return size, at, atom
