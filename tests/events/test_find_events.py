import itertools

import numpy as np
import pytest
import scipy.signal

import striate
from striate.events.finding import scan, stretch
from striate.events.finding.parts import find_parts
from striate.events.finding.rhythm import Rhythm
from striate.events.finding.waveforms import Occurrences

RATE, DURATION = 200, 0.3
TICKS = np.linspace(0, 1, 60)
SHAPES = np.array(
    [
        np.exp(-(((TICKS - 0.25) / 0.05) ** 2)) - 0.4 * np.exp(-(((TICKS - 0.55) / 0.12) ** 2)),
        -np.hanning(60) * np.cos(5 * np.pi * (TICKS - TICKS[30])),
    ]
)


def planted(noise, samples=40_000, rest=70, seed=0):
    """Two waveforms, the first twice as often, in coloured noise; with their peaks and sizes."""
    rng = np.random.default_rng(seed)
    starts = 50 + np.cumsum(rest + rng.exponential(100, samples // 100)).astype(int)
    starts = starts[starts < samples - 100]
    atoms, sizes = (rng.random(len(starts)) < 1 / 3).astype(int), rng.uniform(0.7, 1.3, len(starts))
    signal = noise * scipy.signal.lfilter([0.44], [1, -0.9], rng.standard_normal(samples))
    for start, atom, size in zip(starts, atoms, sizes, strict=True):
        signal[start : start + 60] += size * SHAPES[atom]
    return signal, (starts + np.abs(SHAPES).argmax(axis=1)[atoms]) / RATE, atoms, sizes


def find(signal, atoms=2, **options):
    return striate.find_events(signal, DURATION, atoms, rate=RATE, **options)


def are_near(times, others):
    return np.abs(times[:, None] - others).min(axis=1) < DURATION / 4


def test_each_occurrence_gets_one_row_at_its_peak_with_its_atom_and_height():
    signal, times, atoms, sizes = planted(0.05)
    events = find(signal, highpass=0.2)
    np.testing.assert_allclose(events.time, times, atol=1.01 / RATE)
    np.testing.assert_array_equal(events.atom, atoms)
    np.testing.assert_allclose(events.amplitude, sizes, atol=0.15)
    assert np.median(events.probability) > 0.99
    np.testing.assert_allclose(events.waveforms[[0, 1], 0, events.peaks], [1, -1])
    for waveform, shape in zip(events.waveforms[:, 0], SHAPES, strict=True):
        match = np.correlate(waveform, shape, "full").max()
        assert match > 0.99 * np.linalg.norm(waveform) * np.linalg.norm(shape)


def test_spare_atoms_add_no_rows():
    signal, times, *_ = planted(0.05)
    events = find(signal, atoms=5)
    assert events.counts.sum() == len(times)
    assert are_near(times, events.time).all()


def test_probabilities_hold_in_heavy_noise():
    signal, times, *_ = planted(0.35, 120_000)
    events = find(signal)
    happened = are_near(events.time, times)
    assert np.mean(events.probability < 0.9) > 0.1
    assert happened[events.probability > 0.99].mean() > 0.99
    assert happened.mean() == pytest.approx(events.probability.mean(), abs=0.05)


@pytest.mark.parametrize("channels", [1, 8])
def test_noise_alone_has_no_events(channels):
    noise = np.cumsum(np.random.default_rng(0).standard_normal((channels, 10_000)), axis=1)
    assert find(noise).counts.sum() == 0


def test_artefacts_gaps_and_a_flat_channel_harm_nothing_else():
    signal, times, *_ = planted(0.05)
    values = np.stack([signal, np.full_like(signal, 3.0)])
    values[0, 9000:9300] += 300 * np.random.default_rng(0).standard_normal(300)
    values[:, 20_000:24_000] = values[:, ::23] = np.nan
    events = find(values)

    def clear(seconds):
        return seconds[(np.abs(seconds - 45.75) > 3) & (np.abs(seconds - 110) > 10.3)]

    found = events.time[events.probability > 0.5]
    np.testing.assert_allclose(clear(found), clear(times), atol=2.01 / RATE)
    assert np.count_nonzero(~are_near(found, times)) <= 2


def test_neither_units_nor_threads_change_the_result(monkeypatch):
    monkeypatch.setattr(scan, "_CHUNK_VALUES", 7000)
    signal = planted(0.2)[0]
    first, second = find(signal, threads=1), find(signal * 2.0**-30, threads=3)
    for name in ("time", "atom", "probability"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    np.testing.assert_array_equal(first.amplitude, second.amplitude * 2.0**30)


def test_a_long_recording_is_read_in_parts_that_leave_no_seams(monkeypatch):
    signal, times, *_ = planted(0.05)
    monkeypatch.setattr(scan, "_CHUNK_VALUES", 2000)
    monkeypatch.setattr(stretch, "_LEARNING_VALUES", 10_000)
    sizes, read = [], striate.Recording.read

    def counting(self, *span):
        sizes.append((values := read(self, *span)).size)
        return values

    monkeypatch.setattr(striate.Recording, "read", counting)
    np.testing.assert_allclose(find(signal).time, times, atol=1.01 / RATE)
    assert max(sizes) < len(signal) / 4


def test_the_rhythm_sums_over_all_choices_of_events():
    times, ratios = np.array([3, 5, 12, 14, 40, 44]), np.array([2.0, 1, 3, 0.5, 2.5, 4])
    rhythm = Rhythm(np.log(np.random.default_rng(0).uniform(0.01, 0.2, 10)), tail_rate=0.05)
    total, chances = 0.0, np.zeros(6)
    for chosen in map(np.array, itertools.product([False, True], repeat=6)):
        gaps = np.diff([-10, *times[chosen], 60])
        log_prior = rhythm.log_density[np.minimum(gaps, 9)] - 0.05 * np.maximum(gaps - 9, 0)
        weight = np.exp(log_prior.sum() + ratios[chosen].sum())
        total, chances = total + weight, chances + weight * chosen
    np.testing.assert_allclose(rhythm.weigh(times, ratios, 50)[0], chances / total)


def test_an_atom_that_always_follows_another_is_a_part_of_it():
    first = np.arange(20) * 300
    times = np.concatenate([first, first + 60, first[::3] + 40])  # always, and only sometimes
    order = np.argsort(times)
    events = Occurrences(times[order], np.repeat([0, 1, 2], [20, 20, 7])[order], *np.ones((2, 47)))
    assert find_parts(events, np.array([9.0, 4, 5]), length=100).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("signal", "duration", "message"),
    [
        (np.ones(1000), 0.3, "flat"),
        (np.full(1000, np.nan), 0.3, "missing"),
        (np.arange(1000.0), 60, "in seconds"),
        (np.arange(1000.0), 0.01, "2 samples"),
    ],
)
def test_what_cannot_hold_events_is_refused(signal, duration, message):
    with pytest.raises(striate.InputError, match=message):
        striate.find_events(signal, duration, rate=RATE)
