"""What both Fourier preconditioners are made of: the atoms' power, and a fade at edges and holes.

Their filters amplify the frequencies that the atoms barely reach, by up to 1e5. Cutting the output
off at an edge or a hole would spill those into the others and stall the solver. They therefore fade
out there, `W filter W + (1 - W^2) constant`, which also hides where the transform wraps around and
the signal does not.
"""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from striate.objective.problem import Problem

EDGE_GAIN = 0.5  # that constant, as a share of the inverse of the atoms' mean power
_FADE_WIDTH = 0.75  # in atoms


def principal_components(atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A basis for the channels, and in each component the atoms' summed autocorrelation."""
    flat = np.moveaxis(atoms, 1, 0).reshape(atoms.shape[1], -1)
    basis = np.linalg.eigh(np.einsum("an,bn->ab", flat, flat)).eigenvectors.T.copy()
    components = np.einsum("ab,kb...->ak...", basis, atoms)
    axes = [axis for axis in (-3, -2, -1) if atoms.shape[axis] > 1] or [-1]
    sizes = [2 * atoms.shape[axis] if atoms.shape[axis] > 1 else 1 for axis in axes]
    spectra = scipy.fft.rfftn(components, sizes, axes)
    return basis, scipy.fft.irfftn((spectra.real**2 + spectra.imag**2).sum(axis=1), sizes, axes)


def fade_of(problem: Problem, sides: Sequence[int], wraps: Sequence[bool]) -> np.ndarray | None:
    """Zero at edges and unknown samples, rising smoothly to one within an atom of these `sides`."""
    shape = problem.data.signal.shape[1:]
    factors = _edge_ramps(shape, sides, wraps)
    if problem.data.mask is not None:
        factors.append(_hole_ramp(np.all(problem.data.mask, axis=0), sides, problem.periodic))
    if not factors:
        return None
    fade = np.ones(shape, problem.dtype)
    for factor in factors:
        fade *= factor.astype(problem.dtype)
    return fade


def _edge_ramps(
    shape: Sequence[int], sides: Sequence[int], wraps: Sequence[bool]
) -> list[np.ndarray]:
    ramps = []
    for axis, place in enumerate(np.indices(shape, sparse=True)):
        side = sides[axis]
        if side > 1 and not wraps[axis]:
            distance = np.minimum(place + 1, shape[axis] - place)
            ramps.append(np.sin(np.pi / 2 * (distance / (_FADE_WIDTH * side)).clip(max=1)))
    return ramps


def _hole_ramp(known: np.ndarray, sides: Sequence[int], periodic: bool) -> np.ndarray:
    from scipy import ndimage

    box = np.array([2 * (side // 6) + 1 for side in sides])
    mode = "wrap" if periodic else "nearest"
    ramp = ndimage.minimum_filter(known, 2 * box - 1, mode=mode).astype(np.float32)
    for _ in range(2):
        ramp = ndimage.uniform_filter(ramp, box, mode=mode)
    return ramp * known
