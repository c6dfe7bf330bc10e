"""First waveforms: moments of a recording, grouped by shape."""

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from striate.events.finding.waveforms import Occurrences, cut

MIN_MOMENTS_PER_ATOM = 10
_MAX_VALUES = 1_500_000  # of all snippets together
_SLACK = 0.3  # of a shape's length, by which a snippet may shift
_RESTARTS, _TRIAL_STEPS, _FINAL_STEPS = 16, 3, 6
# Above this quantile of their norms no snippet counts for more, so an artefact is one vote.
_LOUDEST = 0.9
# Starts are compared by this power of what they leave, so that a rare shape of its own gets an atom
# before a slight variant of a common one.
_EMPHASIS = 2


def cluster(
    whitened: np.ndarray, moments: np.ndarray, length: int, atoms: int, rng: np.random.Generator
) -> Occurrences:
    """K-means with a free amplitude and shift, from several starts; the best explains the most."""
    slack = max(int(_SLACK * length), 2)
    most = max(_MAX_VALUES // (len(whitened) * length), 3 * MIN_MOMENTS_PER_ATOM * atoms)
    if len(moments) > most:
        moments = np.sort(rng.choice(moments, most, replace=False))
    snippets = _Snippets(cut(whitened, moments, length + 2 * slack), length)
    tries = [snippets.improve(snippets.seed(atoms, rng), _TRIAL_STEPS) for _ in range(_RESTARTS)]
    best = min(tries, key=lambda shapes: np.sum(snippets.unexplained(shapes) ** _EMPHASIS))
    shift, atom, size = snippets.assign(snippets.improve(best, _FINAL_STEPS))
    time = np.clip(moments - slack + shift, 0, whitened.shape[1] - 1)
    return Occurrences(time, atom, size / snippets.gains, snippets.gains**2)


class _Snippets:
    """`(n, channels, samples)`, of which any `length` samples may hold a shape."""

    def __init__(self, values: np.ndarray, length: int) -> None:
        norms = np.sqrt(np.square(values, dtype=float).sum(axis=(1, 2))) + 1e-15
        self.gains = np.minimum(np.quantile(norms, _LOUDEST) / norms, 1)
        values = values * self.gains[:, None, None].astype(np.float32)
        self._energies = (norms * self.gains) ** 2
        self._windows = sliding_window_view(values, length, axis=2)
        self._size = scipy.fft.next_fast_len(values.shape[2], real=True)
        self._spectra = scipy.fft.rfft(values, self._size)

    def assign(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each snippet's best shift and shape, and its amplitude there."""
        spectra = scipy.fft.rfft(shapes, self._size).conj()
        product = sum(self._spectra[:, None, c] * spectra[:, c] for c in range(shapes.shape[1]))
        scores = scipy.fft.irfft(product, self._size)[..., : self._windows.shape[2]]
        shifts = scores[..., 1:-1].argmax(axis=2, keepdims=True) + 1
        # The top of a parabola, or two atoms would be spent on one shape and half a sample's shift.
        left, top, right = np.take_along_axis(scores, shifts + np.arange(-1, 2), axis=2).T
        slope = np.minimum(left, top) - np.minimum(right, top)
        curvature = 2 * top - np.minimum(left, top) - np.minimum(right, top)
        sizes = top + slope**2 / (8 * curvature + 1e-15)
        atom = sizes.argmax(axis=0)
        return shifts[np.arange(len(atom)), atom, 0], atom, sizes.max(axis=0).clip(min=0)

    def unexplained(self, shapes: np.ndarray) -> np.ndarray:
        """The energy that its best shape leaves of each snippet."""
        return (self._energies - self.assign(shapes)[2] ** 2).clip(min=1e-6 * self._energies)

    def seed(self, atoms: int, rng: np.random.Generator) -> np.ndarray:
        """Snippets drawn as in k-means++: the likelier, the more of them is still unexplained."""
        middle, left = self._windows.shape[2] // 2, self._energies
        shapes: list[np.ndarray] = []
        for _ in range(atoms):
            odds = left ** (_EMPHASIS if shapes else 1)
            chosen = rng.choice(len(left), p=odds / odds.sum())
            shapes.append(_of_unit_norm(self._windows[chosen, :, middle]))
            left = np.minimum(left, self.unexplained(shapes[-1][None]))
        return np.array(shapes)

    def improve(self, shapes: np.ndarray, steps: int) -> np.ndarray:
        """Assign the snippets and average them, in turn."""
        shapes = shapes.copy()
        for _ in range(steps):
            shift, atom, size = self.assign(shapes)
            for index in np.unique(atom):
                rows = np.flatnonzero(atom == index)
                aligned = self._windows[rows, :, shift[rows]]
                shapes[index] = _of_unit_norm(np.einsum("n,ncl->cl", size[rows], aligned))
        return shapes


def _of_unit_norm(shape: np.ndarray) -> np.ndarray:
    return shape / (float(np.square(shape, dtype=float).sum()) ** 0.5 or 1.0)
