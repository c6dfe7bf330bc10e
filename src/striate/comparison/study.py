"""The stages of a comparison. Each names its images and dictionary by their content."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from striate.analysis import CUTOFFS
from striate.comparison import measurements
from striate.comparison.measurements import Coder
from striate.comparison.photos import Photo, spread_evenly
from striate.model.dictionary import Dictionary
from striate.model.gabor_fit import GOOD_FIT
from striate.runtime.pool import Pool
from striate.storage.records import Row, Stage

_SWEEP_TOL = 0.01  # at a large penalty, the count of non-zeros settles long after the objective
_IMAGES_PER_STAGE = 25
_IMAGES_FOR_CUTOFFS = 4
_LARGEST_CUTOFF_PERCENTILE = 90  # of the magnitudes

Measure = Callable[[Photo, int], Row]  # an image and a number of threads -> its row


class Cutoffs(NamedTuple):
    """Pruning thresholds."""

    curve: Sequence[float]
    pictures: Sequence[float]


PAPER_CUTOFFS = Cutoffs(curve=CUTOFFS, pictures=(0.0, 0.2, 0.5))


def cutoffs_for(photos: Sequence[Photo], dictionary: Dictionary, tol: float, pool: Pool) -> Cutoffs:
    """Even, round steps up to where a tenth of this dictionary's coefficients remain."""
    work = partial(_for_each, Coder(dictionary, tol).magnitudes)
    samples = pool.map(work, spread_evenly(photos, _IMAGES_FOR_CUTOFFS))
    magnitudes = np.concatenate([[], *samples])
    if not magnitudes.size:
        return PAPER_CUTOFFS
    largest = np.percentile(magnitudes, _LARGEST_CUTOFF_PERCENTILE)
    step = float(f"{largest / (len(CUTOFFS) - 1):.2g}")
    curve = [float(f"{step * number:.4g}") for number in range(len(CUTOFFS))]
    return Cutoffs(curve, pictures=[curve[0], curve[3], curve[-1]])


@dataclass(frozen=True)
class Study:
    """Builds the stages for some dictionaries, each with its duality gap."""

    pool: Pool
    dictionaries: dict[str, Dictionary]
    tols: dict[str, float]
    cutoffs: Cutoffs
    boundary: str = "zero"
    _atom_rows: dict[str, list[Row]] = field(default_factory=dict, init=False)

    def stages(self, photos: Sequence[Photo], sweep_images: int, **facts: Any) -> list[Stage]:
        """Every analysis. `facts` are recorded for the report."""
        first = next(iter(self.dictionaries.values()))
        fields, _ = first.to_entries()
        facts |= fields["dictionary"] | {
            "dictionaries": list(self.dictionaries),
            "tols": self.tols,
            "boundary": self.boundary,
            "cutoffs": self.cutoffs.curve,
            "spread_edges": measurements.SPREAD_EDGES,
            "good_fit": GOOD_FIT,
        }
        stages = [Stage("study", "facts", lambda: [facts], facts)]
        if photos:
            example = photos[0]
            settings = {"image": [example.name, example.digest]}
            stages.append(
                Stage("patches", "example", lambda: [measurements.patch_row(example)], settings)
            )
        for name, dictionary in self.dictionaries.items():
            atoms = partial(self._atoms, name)
            stages.append(Stage("atoms", self._file_stem(name), atoms, self._settings(name, [])))
            pictures = partial(self._coder(name).pictures, self.cutoffs.pictures)
            stages += self.image_stages("examples", name, photos[:1], pictures)
            stages += self.code_stages("codes", name, photos)
            sweep = Coder(dictionary, min(self.tols[name], _SWEEP_TOL), self.boundary).sweep
            swept = spread_evenly(photos, sweep_images)
            stages += self.image_stages("sweep", name, swept, sweep)
        return stages

    def code_stages(self, table: str, name: str, photos: Sequence[Photo]) -> Iterator[Stage]:
        """Stages that put the figures of one dictionary's code of each image in `table`."""
        fitted = measurements.fitted_bandwidths(self._atoms(name))
        measure = partial(self._coder(name).figures, self.cutoffs.curve, fitted)
        return self.image_stages(table, name, photos, measure)

    def image_stages(
        self, table: str, name: str, photos: Sequence[Photo], measure: Measure
    ) -> Iterator[Stage]:
        """Stages that put what `measure` gives for each image in `table`."""
        for first in range(0, len(photos), _IMAGES_PER_STAGE):
            chunk = photos[first : first + _IMAGES_PER_STAGE]
            yield Stage(
                table,
                name=f"{self._file_stem(name)}-{first:05}",
                compute=partial(self._rows, name, measure, chunk),
                settings=self._settings(name, chunk),
            )

    def _rows(self, name: str, measure: Measure, photos: Sequence[Photo]) -> list[Row]:
        rows = self.pool.map(partial(_for_each, measure), photos)
        return [{"dictionary": name, **row} for row in rows]

    def _atoms(self, name: str) -> list[Row]:
        if name not in self._atom_rows:
            rows = measurements.atom_rows(self.dictionaries[name])
            self._atom_rows[name] = [{"dictionary": name, **row} for row in rows]
        return self._atom_rows[name]

    def _coder(self, name: str) -> Coder:
        return Coder(self.dictionaries[name], self.tols[name], self.boundary)

    def _file_stem(self, name: str) -> str:
        """A user's name for a dictionary need not be fit for a file."""
        return f"dictionary{list(self.dictionaries).index(name) + 1}"

    def _settings(self, name: str, photos: Sequence[Photo]) -> dict[str, Any]:
        return {
            "dictionary": [name, self.dictionaries[name].fingerprint],
            "tol": self.tols[name],
            "boundary": self.boundary,
            "cutoffs": self.cutoffs,
            "images": [[photo.name, photo.digest] for photo in photos],
        }


def _for_each(measure: Callable[[Photo, int], Any], photos: list[Photo], threads: int) -> list[Any]:
    return [measure(photo, threads) for photo in photos]
