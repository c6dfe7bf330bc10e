"""One step on the atoms: projected Adam, and the moves that a gradient cannot make.

At a small penalty the residual is nearly zero, so solving exactly for the atoms at fixed codes barely moves them.
Adam's steps have a length set by the schedule alone, whatever the penalty or the data's scale.
"""

import math
from typing import NamedTuple

import numpy as np

from striate.learning.evidence import Evidence, margins

RATE = 0.25  # the length of the first steps, for atoms of norm 1
MOMENTUM, MEMORY = 0.8, 0.98
REVIEW_EVERY, REVIEW_UNTIL = 15, 0.7
DEAD_SHARE, DUPLICATE = 1e-3, 0.97
_ATOM_AXES = (1, 2, 3, 4)


class State(NamedTuple):
    """All float64, with the canonical atoms' five axes."""

    atoms: np.ndarray
    velocity: np.ndarray
    variance: np.ndarray  # one for each atom, so that a step keeps the gradient's direction
    age: np.ndarray
    # Since the last review:
    descent: np.ndarray
    energy: np.ndarray
    missed: np.ndarray  # the strongest patches of the residual, at most K


def begin(atoms: np.ndarray, rng: np.random.Generator) -> State:
    atoms = atoms.astype(np.float64)
    blank = ~atoms.any(axis=_ATOM_AXES)
    atoms[blank] = rng.standard_normal(atoms[blank].shape)
    each = np.zeros((len(atoms), 1, 1, 1, 1))
    widened = [side + 2 * margin for side, margin in zip(atoms.shape[2:], margins(atoms), strict=True)]
    return State(_unit(atoms), 0 * atoms, each, each, np.zeros((*atoms.shape[:2], *widened)), each, atoms[:0])


def step(state: State, batch: list[Evidence], number: int, total: int) -> State:
    widened = np.sum([evidence.descent for evidence in batch], axis=0)
    descent = widened[_window(state.atoms, [0, 0, 0])]
    descent = descent - state.atoms * (descent * state.atoms).sum(_ATOM_AXES, keepdims=True)
    age = state.age + 1
    velocity = MOMENTUM * state.velocity + (1 - MOMENTUM) * descent
    variance = MEMORY * state.variance + (1 - MEMORY) * np.square(descent).sum(_ATOM_AXES, keepdims=True)
    spread = np.sqrt(variance / (1 - MEMORY**age))
    direction = velocity / (1 - MOMENTUM**age) / np.where(spread > 0, spread, 1)
    rate = RATE * (1 + math.cos(math.pi * number / total)) / 2

    missed = np.concatenate([state.missed, [evidence.missed for evidence in batch]])
    strongest = np.argsort(-np.square(missed).sum(_ATOM_AXES), kind="stable")[: len(state.atoms)]
    energy = state.energy + np.sum([evidence.energy for evidence in batch], axis=0).reshape(state.energy.shape)
    atoms = _unit(state.atoms + rate * direction)
    state = State(atoms, velocity, variance, age, state.descent + widened, energy, missed[strongest])
    due = (number + 1) % min(REVIEW_EVERY, max(1, total // 3)) == 0
    return _review(state, settling=number >= REVIEW_UNTIL * total) if due and number + 1 < total else state


def _review(state: State, settling: bool) -> State:
    """Slide atoms that their window cuts off, and restart unused and duplicate ones where the residual is largest."""
    atoms, energy = state.atoms.copy(), state.energy.ravel()
    changed = np.zeros(len(atoms), bool)
    if not settling:
        for k in np.flatnonzero(energy):
            if (slid := _slide(atoms[k : k + 1], state.descent[k : k + 1] / energy[k])) is not None:
                atoms[k], changed[k] = slid[0], True
        flat = atoms.reshape(len(atoms), -1)
        alike = np.triu(np.abs(np.einsum("an,bn->ab", flat, flat)) > DUPLICATE, 1).any(axis=0)
        wanting = np.flatnonzero((energy <= DEAD_SHARE * energy.mean()) | alike)
        for k, patch in zip(wanting, state.missed[state.missed.any(axis=_ATOM_AXES)], strict=False):
            atoms[k], changed[k] = _unit(patch[None])[0], True
    kept = ~changed.reshape(state.age.shape)
    adam = (state.velocity * kept, state.variance * kept, state.age * kept)
    return State(atoms, *adam, 0 * state.descent, 0 * state.energy, atoms[:0])


def _slide(atom: np.ndarray, correction: np.ndarray) -> np.ndarray | None:
    """The atom moved along one axis, if far more of its least-squares extension comes in than of itself goes out."""
    extended = correction.copy()
    extended[_window(atom, [0, 0, 0])] = atom
    outside = np.square(extended).sum() - 1
    if outside < 2e-3:
        return None
    best, best_gain = None, 0.0
    for axis, margin in enumerate(margins(atom)):
        profile = np.square(extended[_window(atom, [0, 0, 0], free=axis)]).sum(tuple({0, 1, 2, 3, 4} - {2 + axis}))
        side = len(profile) - 2 * margin
        for sign, ordered in ((-1, profile), (1, profile[::-1])):
            gained, lost = np.cumsum(ordered[:margin][::-1]), np.cumsum(ordered[margin : margin + side][::-1][:margin])
            gains = gained - 1.5 * lost - 2e-3
            if margin and gains.max() > best_gain:
                best_gain, best = gains.max(), [sign * (int(gains.argmax()) + 1) * (n == axis) for n in range(3)]
    return None if best is None else _unit(extended[_window(atom, best)])


def _window(atoms: np.ndarray, shifts: list[int], free: int | None = None) -> tuple[slice, ...]:
    """Where shifted atoms lie in their widened form; whole along the axis `free`."""
    places = zip(atoms.shape[2:], margins(atoms), shifts, strict=True)
    spans = [slice(None) if n == free else slice(m + shift, m + shift + side) for n, (side, m, shift) in enumerate(places)]
    return (slice(None), slice(None), *spans)


def _unit(atoms: np.ndarray) -> np.ndarray:
    return atoms / np.sqrt(np.square(atoms).sum(_ATOM_AXES, keepdims=True))
