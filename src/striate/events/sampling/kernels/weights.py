"""The exact conditional of one more event in a window, with its neighbours' amplitudes free."""

import math

import numpy as np

from striate.events.kernels import subroutine
from striate.events.sampling.kernels.layout import Scratch, Tables, Terms, Window
from striate.events.sampling.kernels.numbers import decay, scaled_tail
from striate.events.sampling.kernels.overlaps import add_overlaps, overlap

_FORBIDDEN = -1e30


@subroutine
def weigh(
    tables: Tables, terms: Terms, window: Window, free: int, near: int, scratch: Scratch
) -> float:
    """Fill `scratch.weights`, and return the log of their sum before any was scaled.

    Of the `near` events, the first `free` have their amplitudes integrated out.
    """
    atoms = len(tables.gram)
    candidates = count_candidates(window, atoms)
    precision, shift, weights = scratch.precision, scratch.shift, scratch.weights
    for i in range(candidates):
        precision[i] = terms.noise_precision * scratch.energy[i] + terms.precision[i]
        shift[i] = terms.noise_precision * scratch.correlation[i] + terms.shift[i]
    log_evidence = 0.0
    for row in range(free):
        log_evidence += _integrate_out(tables, terms, window, row, free, near, scratch)

    floor = 0.0 if terms.nonnegative else _FORBIDDEN
    for i in range(candidates):
        precision[i] = max(precision[i], terms.precision[i])  # which rounding could undercut
        weights[i] = terms.log_weight[i] + 0.5 * max(shift[i], floor) ** 2 / precision[i]
    inside = 0
    for other in range(near):
        if contains(window, scratch.near[other]):
            weights[candidate_of(window, atoms, scratch.near[other])] = _FORBIDDEN
            inside += 1
    # A move lifts each of n events, or none, with probability 1 / (n + 1). This undoes that bias.
    log_of_none = math.log((inside + 2) / (inside + 1))
    return log_evidence + _exponentiate(terms, candidates, log_of_none, scratch)


@subroutine
def _integrate_out(
    tables: Tables, terms: Terms, window: Window, row: int, free: int, near: int, scratch: Scratch
) -> float:
    """Extend the Cholesky factor by one free event, and return what it adds to the log evidence."""
    event, factor, solved = scratch.near[row], scratch.cholesky, scratch.solved
    atom, candidates = event[3], count_candidates(window, len(tables.gram))
    place = event[0], event[1], event[2] * len(tables.gram) + atom
    precision = terms.noise_precision * tables.energy[place] + terms.precision[atom]
    shift = terms.noise_precision * tables.correlation[place] + terms.shift[atom]
    for other in range(near):
        if row <= other < free:
            continue
        entry = terms.noise_precision * overlap(tables, event, scratch.near[other])
        if other >= free:
            shift -= entry * scratch.near_amplitudes[other]
            continue
        for earlier in range(other):
            entry -= factor[row, earlier] * factor[other, earlier]
        factor[row, other] = entry / factor[other, other]
        precision -= factor[row, other] ** 2
        shift -= factor[row, other] * solved[other]
    factor[row, row] = math.sqrt(max(precision, terms.precision[atom]))
    solved[row] = shift / factor[row, row]

    coupling = scratch.coupling[row]
    for i in range(candidates):
        coupling[i] = 0.0
    add_overlaps(tables, event, terms.noise_precision / factor[row, row], window, coupling)
    for column in range(row):
        share, other = factor[row, column] / factor[row, row], scratch.coupling[column]
        for i in range(candidates):
            coupling[i] -= share * other[i]
    explained = solved[row]
    for i in range(candidates):
        scratch.precision[i] -= coupling[i] ** 2
        scratch.shift[i] -= coupling[i] * explained
    return terms.log_weight[atom] - math.log(factor[row, row]) + 0.5 * explained**2


@subroutine
def _exponentiate(terms: Terms, candidates: int, log_of_none: float, scratch: Scratch) -> float:
    """Turn the log weights into probabilities, and return the log of what they summed to."""
    weights, precision, shift = scratch.weights, scratch.precision, scratch.shift
    # The largest is positive, so its bits are the largest too, and a loop on integers vectorises.
    bits = np.float64(log_of_none).view(np.int64)
    for i in range(candidates):
        bits = max(bits, np.float64(weights[i]).view(np.int64))
    top = np.int64(bits).view(np.float64)
    for i in range(candidates):
        weights[i] = decay(weights[i] - top) / math.sqrt(precision[i])
    if terms.nonnegative:  # only the share of the amplitude's Gaussian above zero counts
        for i in range(candidates):
            z = shift[i] / math.sqrt(precision[i])
            tail = scaled_tail(abs(z))
            weights[i] *= 1 - tail * decay(-0.5 * z**2) if z > 0 else tail
    weights[candidates] = decay(log_of_none - top)
    total = 0.0
    for i in range(candidates + 1):
        total += weights[i]
    for i in range(candidates + 1):
        weights[i] *= 1 / total
    return top + math.log(total)


@subroutine
def count_candidates(window: Window, atoms: int) -> int:
    """The window's positions, times the atoms."""
    low, high = window
    return (high[0] - low[0]) * (high[1] - low[1]) * (high[2] - low[2]) * atoms


@subroutine
def contains(window: Window, event: np.ndarray) -> bool:
    """Whether the event is one of the window's candidates."""
    low, high = window
    in_row = low[0] <= event[0] < high[0] and low[1] <= event[1] < high[1]
    return in_row and low[2] <= event[2] < high[2]


@subroutine
def candidate_of(window: Window, atoms: int, event: np.ndarray) -> int:
    """The place of an event among the window's candidates."""
    low, high = window
    row = (event[0] - low[0]) * (high[1] - low[1]) + event[1] - low[1]
    return (row * (high[2] - low[2]) + event[2] - low[2]) * atoms + event[3]


@subroutine
def event_of(window: Window, atoms: int, candidate: int, event: np.ndarray) -> None:
    """Undo `candidate_of`, into `event`."""
    low, high = window
    rest, event[3] = divmod(candidate, atoms)
    for axis in range(2, -1, -1):
        rest, step = divmod(rest, high[axis] - low[axis])
        event[axis] = low[axis] + step
