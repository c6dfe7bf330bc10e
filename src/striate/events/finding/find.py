"""From a recording to its waveforms and a table of their occurrences."""

from typing import Any

import numpy as np

from striate.errors import InputError
from striate.events.finding.events import FOUND, Events
from striate.events.finding.judge import Candidates
from striate.events.finding.learning import learn
from striate.events.finding.matching import Filters
from striate.events.finding.scan import scan
from striate.events.finding.stretch import read_scaled
from striate.events.finding.waveforms import kept_part, peak_of
from striate.recordings.read import read_recording
from striate.recordings.recording import Channels, Recording
from striate.runtime.progress import Progress
from striate.runtime.threads import Team, count_cores
from striate.validation import positive_number, whole_number

_DRIFT_CYCLES = 0.3  # per duration: the default high-pass
_MIN_LENGTH = 5  # samples in a duration
_MIN_DURATIONS = 5  # in a recording
_MAX_ATOMS = 64
_MAX_THREADS = 4  # each holds a chunk, and more would only wait for the reading


def find_events(
    recording: Any,
    duration: float,
    atoms: int = 3,
    *,
    rate: float | None = None,
    channels: Channels | None = None,
    highpass: float | None = None,
    lowpass: float | None = None,
    notch: float | None = None,
    min_probability: float = 0.1,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Events:
    """Learn the waveforms that recur in a recording, and say when each occurred and how surely.

    It needs no labels, works in any units, and holds only a part of a long recording in memory.

    Args:
        recording: A `Recording`, a file, an MNE `Raw`, or an array with its `rate`.
        duration: Of a waveform, in seconds.
        atoms: How many waveforms to learn. One that is upside down counts as another.
        rate: As in `read_recording`.
        channels: As in `read_recording`.
        highpass: In hertz. By default it is `0.3 / duration`, which removes drift.
        lowpass: In hertz. The noise is whitened anyway, so this is seldom needed.
        notch: In hertz: the mains frequency.
        min_probability: Less likely rows are left out.
        seed: The same seed gives the same result.
        threads: By default, up to four cores. The result does not depend on it.
        progress: Called with the chunks that were searched and their total, after learning.

    Returns:
        The waveforms, and one row for each occurrence, with its `time`, `atom`, `amplitude` and
        `probability`.
    """
    duration, atoms = positive_number(duration, "duration"), whole_number(atoms, "atoms")
    if atoms > _MAX_ATOMS:
        raise InputError(f"atoms must be at most {_MAX_ATOMS}, got {atoms}")
    least = positive_number(min_probability, "min_probability", or_zero=True)
    rng, cores = np.random.default_rng(whole_number(seed, "seed", minimum=0)), count_cores(threads)
    source = read_recording(recording, rate=rate, channels=channels)
    length = _length_in_samples(duration, source)
    filtered = source.filter(
        _DRIFT_CYCLES / duration if highpass is None else highpass, lowpass, notch
    )

    stretch, units = read_scaled(filtered, source, length)
    model = learn(stretch, length, atoms, rng)
    del stretch
    with Team(min(cores, _MAX_THREADS)) as team:
        candidates, chances = scan(filtered, units, model, team, progress)
    rows = chances > least
    return _assemble(candidates.take(rows), chances[rows], model.filters, units, filtered)


def _length_in_samples(duration: float, recording: Recording) -> int:
    length = round(duration * recording.rate)
    if length < _MIN_LENGTH:
        raise InputError(
            f"duration is in seconds: {duration:g} s is {length} samples at {recording.rate:g} Hz, "
            f"and a waveform needs at least {_MIN_LENGTH}"
        )
    if _MIN_DURATIONS * length > recording.samples:
        raise InputError(
            f"duration is in seconds: {recording.name} lasts {recording.duration:g} s, too short "
            f"to learn waveforms of {duration:g} s, which takes {_MIN_DURATIONS} times that"
        )
    return length


def _assemble(
    events: Candidates, chances: np.ndarray, filters: Filters, units: np.ndarray, source: Recording
) -> Events:
    """In seconds and in the recording's units, with the most frequent atom first."""
    length, middle = filters.length, filters.waveforms.shape[2] // 2
    in_own_units = filters.waveforms * np.where(np.isinf(units), 0, units)[:, None]
    comparable = filters.waveforms
    if len(set(source.units)) == 1:
        comparable = in_own_units / units[np.isfinite(units)].max()
    waveforms, peaks, delays, heights = [], [], [], []
    for waveform, compared, whitened in zip(in_own_units, comparable, filters.atoms, strict=True):
        part, peak = kept_part(compared, length), peak_of(compared, whitened, length)
        height = abs(waveform[np.abs(compared[:, peak]).argmax(), peak]) or 1.0
        waveforms.append(waveform[:, part] / height)
        peaks.append(np.clip(peak - part.start, 0, length - 1))
        delays.append(peak - middle)
        heights.append(height)

    sample = np.clip(events.time + np.take(delays, events.atom), 0, source.samples - 1)
    rows = np.argsort(sample, kind="stable")
    counts = np.bincount(events.atom[chances > FOUND], minlength=len(waveforms))
    order = np.argsort(-counts, kind="stable")
    return Events(
        time=sample[rows] / source.rate,
        atom=np.argsort(order)[events.atom[rows]],
        amplitude=(events.amplitude * np.take(heights, events.atom))[rows],
        probability=chances[rows],
        waveforms=np.array(waveforms)[order],
        peaks=np.array(peaks)[order],
        recording=source,
    )
