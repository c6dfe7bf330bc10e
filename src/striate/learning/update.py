"""One step on the atoms: projected Adam, and the moves that a gradient cannot make.

At a small penalty the residual is nearly zero, so solving exactly for the atoms at fixed codes
barely moves them. Adam's steps have a length set by the schedule alone, whatever the penalty or the
data's scale.
"""

import math
from typing import NamedTuple

import numpy as np

from striate.learning.constraints import Constraints
from striate.learning.feedback import Feedback, margins

_MAX_STEP_LENGTH = 0.25  # for atoms of norm 1
_REACH = 3.0  # the first steps have length _REACH / sqrt(steps)
_VELOCITY_DECAY = 0.65
_VARIANCE_DECAY = 0.98
_FULLY_EVENED_STEPS = 150  # a longer run evens out its crops less

_REVIEWS = 30  # of a long run
_MIN_STEPS_PER_REVIEW = 12
_REVIEW_UNTIL = 0.7  # of the run; the last steps only settle
_DEAD_USAGE = 1e-3  # of the median atom's
_DUPLICATE_CORRELATION = 0.97
_SLIDE_SIGNIFICANCE = 5  # the energy that two halves of the feedback share, over their difference
_SLIDE_LOSS_WEIGHT = 1.5  # of the energy that leaves an atom's window, against what enters it
_MIN_SLIDE_GAIN = 1e-3

_BLANK = 1e-12  # of an atom's energy: what rounding leaves when a projection takes it all
_ATOM_AXES = (1, 2, 3, 4)


class State(NamedTuple):
    """All float64, with the canonical atoms' five axes. The names are a checkpoint's entries."""

    atoms: np.ndarray
    velocity: np.ndarray
    variance: np.ndarray  # one for each atom, so that a step keeps the gradient's direction
    age: np.ndarray  # each atom's steps since it last started
    # Since the last review:
    descent: np.ndarray  # two sums, over even and odd steps
    energy: np.ndarray  # of each atom's maps
    missed: np.ndarray  # the strongest patches of the residual, at most K


def begin(atoms: np.ndarray, constraints: Constraints, rng: np.random.Generator) -> State:
    """The state before any step. Atoms that the constraints leave blank become random ones."""
    given = atoms.astype(np.float64)
    atoms = constraints.project(given)
    blank = np.flatnonzero(_energies(atoms) <= _BLANK * _energies(given))
    atoms[blank] = constraints.of_atoms(blank).project(rng.standard_normal(atoms[blank].shape))
    per_atom = np.zeros((len(atoms), 1, 1, 1, 1))
    widened = np.add(atoms.shape[2:], 2 * np.array(margins(atoms)))
    return State(
        atoms=_normalised(atoms),
        velocity=np.zeros_like(atoms),
        variance=per_atom,
        age=per_atom,
        descent=np.zeros((2, *atoms.shape[:2], *widened)),
        energy=per_atom,
        missed=atoms[:0],
    )


def step(
    state: State, batch: list[Feedback], number: int, total: int, constraints: Constraints
) -> State:
    """The state after step `number`, counted from 0, of a run of `total` steps."""
    weights = _crop_weights(batch, total)
    widened = np.einsum("n,n...->...", weights, [feedback.descent for feedback in batch])
    first_length = min(_MAX_STEP_LENGTH, _REACH / math.sqrt(total))
    length = first_length * (1 + math.cos(math.pi * number / total)) / 2
    state = _adam(state, widened[_window(state.atoms)], length, constraints)

    descent = state.descent.copy()
    descent[number % 2] += widened
    usage = np.einsum("n,nk->k", weights, [feedback.usage for feedback in batch])
    missed = np.concatenate([state.missed, [feedback.missed for feedback in batch]])
    strongest = np.argsort(-_energies(missed).ravel(), kind="stable")[: len(state.atoms)]
    energy = state.energy + usage.reshape(state.energy.shape)
    state = state._replace(descent=descent, energy=energy, missed=missed[strongest])

    interval = max(min(_MIN_STEPS_PER_REVIEW, total // 3), total // _REVIEWS, 1)
    due = (number + 1) % interval == 0 and number < _REVIEW_UNTIL * total
    return _review(state, constraints) if due else state


def duplicates(atoms: np.ndarray) -> np.ndarray:
    """True for each atom of norm 1 that nearly equals an earlier one, or its negative."""
    flat = atoms.reshape(len(atoms), -1)
    alike = np.abs(np.einsum("an,bn->ab", flat, flat)) > _DUPLICATE_CORRELATION
    return np.triu(alike, 1).any(axis=0)


def _crop_weights(batch: list[Feedback], total: int) -> np.ndarray:
    """Loud crops count less, so that a step rests on all of the batch.

    That trades the gradient's noise for a small bias, which pays only in a short run.
    """
    objectives = np.array([feedback.objective for feedback in batch])
    exponent = min(1, _FULLY_EVENED_STEPS / total) / 2
    return np.where(objectives > 0, objectives, 1) ** -exponent


def _adam(state: State, descent: np.ndarray, length: float, constraints: Constraints) -> State:
    """Step along the sphere on which each atom lies, and within the constraints."""
    descent = constraints.tangent(state.atoms, descent)
    tangent = descent - state.atoms * (descent * state.atoms).sum(_ATOM_AXES, keepdims=True)
    age = state.age + 1
    velocity = _VELOCITY_DECAY * state.velocity + (1 - _VELOCITY_DECAY) * tangent
    variance = _VARIANCE_DECAY * state.variance + (1 - _VARIANCE_DECAY) * _energies(tangent)
    spread = np.sqrt(variance / (1 - _VARIANCE_DECAY**age))
    direction = velocity / (1 - _VELOCITY_DECAY**age) / np.where(spread > 0, spread, 1)
    atoms = _normalised(constraints.project(state.atoms + length * direction))
    return state._replace(atoms=atoms, velocity=velocity, variance=variance, age=age)


def _review(state: State, constraints: Constraints) -> State:
    """Slide atoms that their window cuts off; restart useless ones at the largest residuals."""
    atoms, energy = state.atoms.copy(), state.energy.ravel()
    changed = np.zeros(len(atoms), bool)

    def restart(k: int, atom: np.ndarray) -> None:
        allowed = constraints.of_atoms([k]).project(atom)
        if _energies(allowed) > _BLANK * _energies(atom):
            atoms[k], changed[k] = _normalised(allowed)[0], True

    for k in np.flatnonzero(energy).tolist():
        if constraints.support is None or constraints.support[k].all():
            slid = _slide(atoms[k : k + 1], state.descent[:, k : k + 1] / energy[k])
            if slid is not None:
                restart(k, slid)

    useless = (energy <= _DEAD_USAGE * np.median(energy)) | duplicates(atoms)
    patches = state.missed[state.missed.any(axis=_ATOM_AXES)]
    for k, patch in zip(np.flatnonzero(useless).tolist(), patches, strict=False):
        restart(k, patch[None])

    kept = ~changed.reshape(state.age.shape)
    return State(
        atoms=atoms,
        velocity=state.velocity * kept,
        variance=state.variance * kept,
        age=state.age * kept,
        descent=np.zeros_like(state.descent),
        energy=np.zeros_like(state.energy),
        missed=atoms[:0],
    )


def _slide(atom: np.ndarray, halves: np.ndarray) -> np.ndarray | None:
    """The atom moved along one axis, if far more of it would enter its window than leave it.

    `halves` are two independent estimates of the atom's least-squares extension beyond its window.
    """
    halves[:, *_window(atom)] = 0
    extended = halves.sum(axis=0)
    disagreement = np.square(halves[0] - halves[1]).sum()
    if np.square(extended).sum() <= _SLIDE_SIGNIFICANCE * disagreement:
        return None
    extended[_window(atom)] = atom

    best_window, best_gain = None, 0.0
    for axis, margin in zip((2, 3, 4), margins(atom), strict=True):
        window = list(_window(atom))
        window[axis] = slice(None)
        other_axes = tuple(other for other in range(atom.ndim) if other != axis)
        profile = np.square(extended[tuple(window)]).sum(other_axes)
        for shift in (*range(-1, -margin - 1, -1), *range(1, margin + 1)):
            gain = _slide_gain(profile if shift < 0 else profile[::-1], margin, abs(shift))
            if gain > best_gain:
                window[axis] = slice(margin + shift, margin + shift + atom.shape[axis])
                best_window, best_gain = tuple(window), gain
    return None if best_window is None else extended[best_window]


def _slide_gain(profile: np.ndarray, margin: int, distance: int) -> float:
    """What a window gains by moving `distance` samples back along a widened atom's energies."""
    entering = profile[margin - distance : margin].sum()
    leaving = profile[-margin - distance : -margin].sum()
    return float(entering - _SLIDE_LOSS_WEIGHT * leaving - _MIN_SLIDE_GAIN)


def _window(atoms: np.ndarray) -> tuple[slice, ...]:
    """Where atoms lie in their widened form."""
    sides = zip(margins(atoms), atoms.shape[2:], strict=True)
    return slice(None), slice(None), *(slice(margin, margin + side) for margin, side in sides)


def _energies(atoms: np.ndarray) -> np.ndarray:
    return np.square(atoms).sum(_ATOM_AXES, keepdims=True)


def _normalised(atoms: np.ndarray) -> np.ndarray:
    return atoms / np.sqrt(_energies(atoms))
