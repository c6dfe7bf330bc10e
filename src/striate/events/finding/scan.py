"""Applying a learned model to a recording of any length, a chunk at a time."""

from functools import partial

import numpy as np

from striate.events.finding.judge import Candidates, settle
from striate.events.finding.learning import Model
from striate.events.finding.matching import Match
from striate.events.finding.rhythm import HORIZON, Rhythm
from striate.events.finding.stretch import Stretch
from striate.events.finding.waveforms import FEWEST_EVENTS
from striate.recordings.recording import Recording
from striate.runtime.progress import Progress
from striate.runtime.threads import Team

_CHUNK_VALUES = 500_000  # samples times channels
_MARGIN = HORIZON + 2  # durations, read on each side of a chunk
_RIVALS = 1 / 3  # of the duration, within which candidates may be readings of one occurrence
_EXCLUDED = 0.2  # of its density by chance, under which an interval counts as ruled out


def scan(
    recording: Recording, units: np.ndarray, model: Model, team: Team, progress: Progress | None
) -> tuple[Candidates, np.ndarray]:
    """Every occurrence with its probability, from a judge that is fitted again to them all."""
    margin = _MARGIN * model.filters.length
    step = max(_CHUNK_VALUES // recording.channels, 4 * margin)
    starts = range(0, recording.samples, step)
    found: dict[int, tuple[Candidates, Candidates]] = {}

    def match_chunk(start: int, stretch: Stretch) -> None:
        first = max(start - margin, 0)
        match = Match(stretch, model.filters)
        match.keep(model.judge.weigh(match.candidates(), stretch.samples).chances)
        candidates, decoys = (
            each._replace(time=each.time + first) for each in (match.candidates(), match.decoys())
        )
        found[start] = candidates.during(start, start + step), decoys.during(start, start + step)

    for batch in range(0, len(starts), team.size):
        tasks = []
        for start in starts[batch : batch + team.size]:  # a file's reader may not suit threads
            samples = recording.read(max(start - margin, 0), start + step + margin)
            stretch = Stretch.of(samples, units, model.filters.length)
            tasks.append(partial(match_chunk, start, stretch))
        team.run(tasks)
        if progress:
            progress(len(found), len(starts))

    candidates = Candidates.join([found[start][0] for start in starts])
    decoys = Candidates.join([found[start][1] for start in starts])
    verdict = model.judge.weigh(candidates, recording.samples)
    atoms = len(model.filters.waveforms)
    judge, verdict = settle(candidates, decoys, verdict, atoms, recording.samples)
    recurs = np.bincount(candidates.atom, verdict.chances > 0.5, atoms) >= FEWEST_EVENTS
    chances = verdict.chances * recurs[candidates.atom]
    rate = (chances.sum() + 1) / recording.samples
    return candidates, _merge_rivals(candidates, chances, judge.rhythm, rate, model.filters.length)


def _merge_rivals(
    candidates: Candidates, chances: np.ndarray, rhythm: Rhythm, rate: float, length: int
) -> np.ndarray:
    """Where the rhythm rules out an interval as short as two candidates', they are one event."""
    chances, rows = chances.copy(), np.flatnonzero(chances > 1e-3)
    merit = chances * candidates.amplitude / candidates.noise
    for index in np.flatnonzero(np.diff(candidates.time[rows]) < _RIVALS * length):
        pair = rows[index : index + 2].copy()
        if rhythm.log_density[np.ptp(candidates.time[pair])] < np.log(_EXCLUDED * rate):
            winner = pair[merit[pair].argmax()]
            # Rivals' probabilities add up. Two that are both likely are no surer than the better.
            total, best = chances[pair].sum(), chances[pair].max()
            chances[pair] = 0
            chances[winner] = total if total <= 1 else best
            rows[index + 1] = winner  # which the next candidate must contend with
    return chances
