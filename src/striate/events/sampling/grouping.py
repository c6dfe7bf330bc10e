"""From many draws of a code to one list of events."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.spatial import KDTree

from striate.events.sampling.likelihood import Draw
from striate.runtime.notebook import ShownAsPicture


@dataclass(frozen=True)
class CodeEvents(ShownAsPicture):
    """What `Posterior.events` returns: `n` events, in the order of their positions.

    Attributes:
        atom: `(n,)`.
        position: The coefficient's index in its atom's map: `(n,)`, or `(n, axes)` for images.
        amplitude: `(n,)`: the coefficient's mean, given that the event happened.
        probability: `(n,)`: that this atom fires within the tolerance of this position.
    """

    atom: np.ndarray
    position: np.ndarray
    amplitude: np.ndarray
    probability: np.ndarray

    _drawn_by = "plot_events"

    def __len__(self) -> int:
        return len(self.atom)

    def to_table(self) -> dict[str, np.ndarray]:
        """Lay the events out as columns, which `pandas.DataFrame` takes.

        Returns:
            `atom`; `position`, or for images `y` and `x`, after `z` for volumes; `amplitude` and
            `probability`.
        """
        places = {"position": self.position}
        if self.position.ndim > 1:
            places = dict(zip("zyx"[-self.position.shape[1] :], self.position.T, strict=True))
        sizes = {"amplitude": self.amplitude, "probability": self.probability}
        return {"atom": self.atom, **places, **sizes}


def group_events(draws: list[Draw], tolerance: int, least: float, axes: int) -> CodeEvents:
    """Take the best supported places in turn. Each claims one event near it from every draw."""
    events = np.concatenate([draw.events for draw in draws])
    amplitudes = np.concatenate([draw.amplitudes for draw in draws])
    owner = np.repeat(np.arange(len(draws)), [len(draw.events) for draw in draws])
    bounds = events.max(axis=0, initial=0) + 1
    keys, place = np.unique(np.ravel_multi_index(events.T, bounds), return_inverse=True)
    places = np.stack(np.unravel_index(keys, bounds), axis=1)
    neighbours = _closeness(places, tolerance)
    counts = np.bincount(place, minlength=len(places))
    by_place, starts = np.argsort(place, kind="stable"), np.append(0, np.cumsum(counts))

    unclaimed, claimed = counts.copy(), np.zeros(len(events), bool)
    ranked = np.argsort(-(neighbours @ counts), kind="stable")
    is_possible = neighbours.sign() @ counts >= least * len(draws)
    rows = []
    for centre in ranked[is_possible[ranked]].tolist():
        if 2 * unclaimed[centre] <= counts[centre]:
            continue
        span = slice(neighbours.indptr[centre], neighbours.indptr[centre + 1])
        around = neighbours.indices[span][np.argsort(-neighbours.data[span], kind="stable")]
        members = np.concatenate([by_place[starts[n] : starts[n + 1]] for n in around.tolist()])
        vacant = members[~claimed[members]]
        taken = vacant[np.unique(owner[vacant], return_index=True)[1]]
        firing = np.count_nonzero(np.bincount(owner[members]))
        # Where most of the probability is an earlier event's, this is its fringe and no new one.
        if 2 * len(taken) > firing >= least * len(draws):
            claimed[taken] = True
            np.subtract.at(unclaimed, place[taken], 1)
            rows.append((centre, amplitudes[taken].mean(), firing / len(draws)))

    centres, amplitude, probability = np.array(sorted(rows)).reshape(-1, 3).T
    chosen = places[centres.astype(int)]
    position = chosen[:, 2] if axes == 1 else chosen[:, 3 - axes : 3]
    return CodeEvents(chosen[:, 3], position, amplitude, probability)


def _closeness(places: np.ndarray, tolerance: int) -> scipy.sparse.csr_array:
    """A weight that falls with distance, between places of one atom within the tolerance."""
    apart = places * (1, 1, 1, tolerance + 1)
    pairs = KDTree(apart).query_pairs(tolerance + 0.5, p=np.inf, output_type="ndarray")
    first, second = np.concatenate([pairs, pairs[:, ::-1], np.indices((len(places), 2))[0]]).T
    weights = tolerance + 1 - np.abs(places[first] - places[second]).max(axis=1)
    return scipy.sparse.csr_array((weights, (first, second)), shape=(len(places),) * 2)
