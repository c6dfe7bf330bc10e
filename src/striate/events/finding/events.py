"""What `find_events` returns."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from striate.errors import InputError, require_extra
from striate.recordings.recording import Recording
from striate.runtime.notebook import ShownAsPicture
from striate.storage.atomic import PathLike, atomic_path
from striate.storage.tables import write_csv

FOUND = 0.5  # the probability above which a row counts as an event
ANNOTATION_ENDINGS = ("-annot.fif", "_annot.fif", ".txt")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Events(ShownAsPicture):
    """Learned waveforms, and a row for each of `n` occurrences, in the order of time.

    Attributes:
        time: `(n,)`: of the waveform's peak, in seconds from the recording's first sample.
        atom: `(n,)`: the waveform that fits best. Atom 0 is the most frequent.
        amplitude: `(n,)`: the height of that peak, in the unit of the channel where it is largest.
        probability: `(n,)`: that any atom fired. Rows above 0.5 count as found.
        waveforms: `(K, channels, samples)`. An event adds its amplitude times its waveform, whose
            peak is 1 or -1.
        peaks: `(K,)`: the sample of each waveform that an event's time refers to.
        recording: What was searched, with its filters.
    """

    time: np.ndarray
    atom: np.ndarray
    amplitude: np.ndarray
    probability: np.ndarray
    waveforms: np.ndarray
    peaks: np.ndarray
    recording: Recording

    _drawn_by = "draw_events"

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        atoms = len(self.waveforms)
        found = f"{self.counts.sum():,} found of {atoms} atom{'s' * (atoms > 1)}"
        return f"Events({found}, in {self.recording.duration:g} s)"

    @property
    def counts(self) -> np.ndarray:
        """How many rows of each atom are above 0.5, `(K,)`."""
        return np.bincount(self.atom[self.probability > FOUND], minlength=len(self.waveforms))

    def to_table(self) -> dict[str, np.ndarray]:
        """Lay the rows out as columns, which `pandas.DataFrame` takes.

        Returns:
            `time`, `atom`, `amplitude` and `probability`.
        """
        return {name: getattr(self, name) for name in ("time", "atom", "amplitude", "probability")}

    def to_annotations(self, min_probability: float = FOUND) -> Any:
        """Mark the events for MNE: `raw.set_annotations(events.to_annotations())`.

        Args:
            min_probability: Only rows above it are marked.

        Returns:
            `mne.Annotations` of no duration, described as "atom 0", "atom 1" and so on.
        """
        require_extra("recordings", "mne", "Writing annotations")
        import mne

        rows = self.probability > min_probability
        return mne.Annotations(self.time[rows], 0.0, [f"atom {atom}" for atom in self.atom[rows]])

    def save(self, path: PathLike) -> None:
        """Write the table, or the found events as annotations for `mne.read_annotations`.

        Args:
            path: A name that ends in `.csv`; for annotations, in `-annot.fif` or `.txt`.
        """
        name = Path(path).name.lower()
        if name.endswith(".csv"):
            self._save_table(path)
        elif name.endswith(ANNOTATION_ENDINGS):
            # MNE chooses the format by the name, which a partial file does not have.
            with tempfile.TemporaryDirectory() as folder, atomic_path(path) as partial:
                self.to_annotations().save(Path(folder, name), verbose="error")
                shutil.copyfile(Path(folder, name), partial)
        else:
            endings = " or ".join((".csv", *ANNOTATION_ENDINGS))
            raise InputError(f"cannot write {path}: name a file that ends in {endings}")

    def _save_table(self, path: PathLike) -> None:
        table = self.to_table()
        rows = (
            (f"{time:.6f}", atom, f"{amplitude:.6g}", f"{probability:.6f}")
            for time, atom, amplitude, probability in zip(*table.values(), strict=True)
        )
        write_csv(path, list(table), rows)
